"""Recognizing the pings and pre-warming requests in a log, which are policy and not traffic.

Such a request adds nothing to a prompt that others send. That alone could be a customer's, so it
must also ask for no output where customers do, or come on a timer.
"""

import numpy as np

from sim.arrays import Bools, Ints
from sim.groups import (
    broadcast_any,
    combine_keys,
    find_modes,
    find_nearest_known_rows,
    find_previous_rows,
    rank_keys,
)
from sim.logs.inference.bills import MAX_FRAMING_TOKENS, MAX_WRITE_DELAY_US, Bills
from sim.logs.inference.timers import find_timer
from sim.units import MINUTE
from sim.workload import NONE

_MAX_OUTPUT_TOKENS = 1
"""`max_tokens` is 0, or 1 where the API requires more."""
_MIN_COUNT, _MIN_SHARE = 3, 0.005
"""Fewer, unless a timer sent them, may be customers whose replies failed."""
_MIN_USUAL_SHARE = 0.95
_MAX_PREWARM_LEAD_US = MINUTE


def mark_keep_alives(bills: Bills) -> Bools:
    """Return whether each row is a ping or a pre-warming request."""
    calls, scope = bills.calls, bills.scope
    has_no_output = calls.output <= _MAX_OUTPUT_TOKENS
    is_silent = has_no_output & (bills.cached > 0) & (calls.parent == NONE)
    is_silent &= calls.web_searches == 0
    is_hit = (calls.read == bills.cached // bills.read_step * bills.read_step) & (calls.read > 0)
    if np.count_nonzero(is_silent) < _MIN_COUNT:
        return np.zeros(len(bills), dtype=np.bool_)
    has_tail = bills.prompt - bills.cached > MAX_FRAMING_TOKENS
    cached_key, read_key = _index_sizes(bills)
    reader_counts = np.bincount(read_key, minlength=2 * len(bills))[cached_key]
    # One successor reads a turn. Several requests read what a keep-alive writes.
    is_empty = is_silent & ~has_tail & (is_hit | (reader_counts > 1))
    is_empty |= _mark_late_pings(bills, cached_key, is_silent & ~has_tail & ~is_hit)
    is_resent = is_silent & has_tail & is_hit
    is_resent &= find_previous_rows(combine_keys(scope, bills.prompt)) != NONE

    def mark_usual(flags: Bools, among: Bools) -> Bools:
        """Return whether nearly all the rows `among` in each row's scope have `flags`."""
        counts = np.bincount(scope, among)
        is_usual: Bools = np.bincount(scope, among & flags) > _MIN_USUAL_SHARE * counts
        return is_usual[scope]

    is_new = ~is_empty & ~is_resent
    customers_have_output = mark_usual(~has_no_output, among=is_new)
    is_common = np.bincount(scope, is_empty) >= _MIN_SHARE * np.bincount(scope)
    is_keep_alive: Bools = is_empty & customers_have_output & is_common[scope]
    is_sent_by_customer = np.isin(cached_key, np.append(cached_key[is_new], read_key[is_new]))
    is_keep_alive &= is_sent_by_customer & _mark_constant_tails(bills, is_empty)
    is_write = is_empty & ~is_hit & ~is_keep_alive
    if is_write.any():  # a pre-warming request comes just before requests that add a question
        reader = find_next_readers(bills)
        is_prompt = calls.time[reader] - calls.time <= MAX_WRITE_DELAY_US
        is_keep_alive |= is_write & mark_usual(
            (reader != NONE) & is_prompt & has_tail[reader], is_write
        )
    # A job that sends one prompt on a timer is a customer, unless its replies are cut short.
    is_keep_alive |= _mark_timed(bills, is_resent & customers_have_output)
    is_ping = is_empty & is_hit & broadcast_any(scope, is_new & (calls.read > 0))
    if (is_ping & ~is_keep_alive).any():
        is_keep_alive |= _mark_timed(bills, is_ping)
    is_keep_alive &= (np.bincount(scope, is_keep_alive) >= _MIN_COUNT)[scope]
    return is_keep_alive


def mark_prewarms(bills: Bills, is_keep_alive: Bools) -> Bools:
    """Return the keep-alives that pre-warm a prefix. Any other that writes is a ping that missed.

    They are told apart by whether a reader usually follows such a write at once.
    """
    time_us, scope, reader = bills.calls.time, bills.policy_scope, find_next_readers(bills)
    is_write = is_keep_alive & (bills.calls.read < bills.cached) & ~bills.hides_writes
    is_followed = is_write & (reader != NONE) & (time_us[reader] - time_us <= _MAX_PREWARM_LEAD_US)
    is_usual: Bools = 2 * np.bincount(scope, is_followed) > np.bincount(scope, is_write)
    return is_write & is_usual[scope]


def find_next_readers(bills: Bills) -> Ints:
    """Return the next row that reads exactly what each row wrote up to, or NONE."""
    is_write = bills.cached > bills.calls.read
    keys = combine_keys(bills.scope, bills.cached)[::-1]
    rows = find_nearest_known_rows(keys, ~is_write[::-1])[::-1]
    readers = len(bills) - 1 - rows
    return np.where(is_write & (rows != NONE) & (readers > np.arange(len(bills))), readers, NONE)


def _mark_late_pings(bills: Bills, cached_key: Ints, is_silent_write: Bools) -> Bools:
    """Return the silent writes that repeat a recent entry, in scopes where most of them do.

    A customer's prompt has the size of a recent one only by chance.
    """
    time_us, scope, previous = bills.calls.time, bills.scope, find_previous_rows(cached_key)
    is_recent = time_us - time_us[previous] <= 2 * bills.ttl_table_us.max()
    is_repeat: Bools = is_silent_write & (previous != NONE) & is_recent
    is_usual: Bools = 2 * np.bincount(scope, is_repeat) > np.bincount(scope, is_silent_write)
    return is_repeat & is_usual[scope]


def _mark_constant_tails(bills: Bills, is_empty: Bools) -> Bools:
    """Return whether the empty rows of each row's cohort mostly end in the same filler.

    A classifier's short questions vary in length.
    """
    cohort, tails = bills.cohort[is_empty], (bills.prompt - bills.cached)[is_empty]
    cohort_count = int(bills.cohort.max()) + 1
    modal_counts = find_modes(cohort, tails, cohort_count)[1]
    is_constant: Bools = 2 * modal_counts >= np.bincount(cohort, minlength=cohort_count)
    return is_constant[bills.cohort]


def _index_sizes(bills: Bills) -> list[Ints]:
    """Return keys for each row's cached tokens and for its read, which are equal if those are."""
    keys = combine_keys(np.tile(bills.scope, 2), np.append(bills.cached, bills.calls.read))
    return np.split(rank_keys(keys), 2)


def _mark_timed(bills: Bills, is_candidate: Bools) -> Bools:
    """Return the candidates of each cohort in which they follow other requests by one interval."""
    is_timed, time_us = np.zeros_like(is_candidate), bills.calls.time
    for cohort in np.flatnonzero(np.bincount(bills.cohort, is_candidate) >= _MIN_COUNT):
        candidates = np.flatnonzero(is_candidate & (bills.cohort == cohort))
        rows = np.flatnonzero(bills.scope == bills.scope[candidates[0]])
        ttl_us = int(bills.get_ttls_us(bills.shared_tier)[rows].max())
        is_timed[candidates] = find_timer(time_us[candidates], time_us[rows], ttl_us) is not None
    return is_timed
