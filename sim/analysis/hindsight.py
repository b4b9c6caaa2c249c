"""A lower bound on every policy: each token is cached as well as if the future were known.

The bound relaxes the rules, so no policy can beat it. Tokens are cached one by one, entries are
readable at once, and there is no limit on breakpoints or lookback. In a leaf, which ends its
prompts, a token keeps the TTL that it was written with, and the best sequence of actions is found
exactly. Elsewhere a later breakpoint can cache it for any TTL, so it pays the cheapest write and
the cheapest pings.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from sim.analysis.cost_table import CostTable, Total
from sim.analysis.pricing import SlicePricer
from sim.analysis.slices import TrafficSlice
from sim.arrays import Bools, Floats, Ints, make_constant, take_rows
from sim.engines.gaps import NEVER
from sim.policy import HINDSIGHT
from sim.rules import Tier
from sim.usage import Usage
from sim.workload import NONE, Workload

_UNCACHED, _READ = -1, -2
"""An action on a run of tokens. Any other is the index of the tier that writes it."""
_PRICE_SAMPLE_SIZE = 1000
"""The requests whose prices decide which tier has the cheapest write."""


@dataclass(frozen=True)
class _Prices:
    """Dollars per token, for some requests. Pings may be short, so they pay the lowest band."""

    tiers: list[Tier]
    input: Floats
    read: Floats
    write: list[Floats]
    ping_read: Floats
    ping_write: list[Floats]

    def take_rows(self, rows: Ints) -> "_Prices":
        return _Prices(
            self.tiers,
            input=take_rows(self.input, rows),
            read=take_rows(self.read, rows),
            write=[take_rows(price, rows) for price in self.write],
            ping_read=take_rows(self.ping_read, rows),
            ping_write=[take_rows(price, rows) for price in self.ping_write],
        )

    def compute_ping_cost(self, gap_us: Ints, tier_index: int) -> Floats:
        """Return the price of a live entry after `gap_us`: by pings throughout, or one rewrite."""
        ping_count = np.maximum(gap_us - 1, 0) // self.tiers[tier_index].ttl_us
        rewrite_usd = self.ping_write[tier_index]
        refresh_usd = np.minimum(ping_count * self.ping_read, rewrite_usd)
        return np.where(gap_us == NEVER, rewrite_usd, refresh_usd)

    def compute_min_ping_cost(self, gap_us: Ints) -> Floats:
        """Return the lowest `compute_ping_cost` of any tier."""
        longest_index = int(np.argmax([tier.ttl_us for tier in self.tiers]))
        return reduce(np.minimum, self.ping_write, self.compute_ping_cost(gap_us, longest_index))


class _TokenRuns(NamedTuple):
    request: Ints
    tokens: Ints
    action: Ints
    ping_usd: Floats
    """Dollars per token of the pings before a read."""


def compute_lower_bound(pricer: SlicePricer) -> CostTable:
    """Return the table of the one policy `hindsight` on the slice of `pricer`."""
    traffic = pricer.traffic
    workload, prices = traffic.workload, _build_prices(traffic)
    request_count = len(workload)
    token_runs = [*_optimize_prefixes(traffic, prices), *_optimize_contexts(traffic, prices)]

    def sum_tokens(action: int) -> Ints:
        parts = (
            np.bincount(runs.request, runs.tokens * (runs.action == action), request_count)
            for runs in token_runs
        )
        return sum(parts, np.zeros(request_count)).astype(np.int64)

    read = sum_tokens(_READ)
    written = {tier: sum_tokens(index) for index, tier in enumerate(prices.tiers)}
    ping_usd = np.zeros(request_count)
    for runs in token_runs:
        ping_usd += np.bincount(runs.request, runs.tokens * runs.ping_usd, request_count)
    if billed := workload.billed:  # traffic outside the log refreshed some prefixes at no cost
        unpinged = billed.read if billed.pinged_read is None else billed.read - billed.pinged_read
        free_read = np.maximum(unpinged - read, 0)
        ping_usd *= np.maximum(read - unpinged, 0) / np.maximum(read, 1)
        read = read + free_read
        written = {tier: np.maximum(tokens - free_read, 0) for tier, tokens in written.items()}
    uncached = workload.prompt - read - sum(written.values())
    usage = Usage(uncached, read, written, workload.output)
    table = pricer.price_usage(HINDSIGHT, usage)

    rows = workload.first_counted_row + np.flatnonzero(ping_usd[workload.first_counted_row :] > 0)
    ping_tokens = ping_usd[rows] / np.maximum(prices.ping_read[rows], 1e-30)
    ping_count = int(np.ceil(ping_tokens / read[rows] - 1e-9).sum())
    totals = {Total.PINGS: ping_count, Total.READ_TOKENS: round(ping_tokens.sum())}
    return pricer.add_pings(table, rows, ping_usd[rows], totals, {})


def extend_bound_to_ranges(table: CostTable) -> CostTable:
    """Return `table` with `hindsight` no higher than any policy under any assumption.

    It was found on the inferred conversations, and others that the log allows may cost less.
    """
    if HINDSIGHT not in table or not table.offsets_usd:
        return table
    lowest_usd, bound_usd = (
        table.list_possible_costs(table.policies).min(),
        table.get_input_usd(HINDSIGHT),
    )
    if lowest_usd >= bound_usd:
        return table
    row, input_usd, totals = table.get_row(HINDSIGHT), table.input_usd.copy(), table.totals.copy()
    input_usd[row] *= lowest_usd / bound_usd
    totals[row, : Total.PING_USD + 1] *= lowest_usd / bound_usd
    return replace(table, input_usd=input_usd, totals=totals)


def _build_prices(traffic: TrafficSlice) -> _Prices:
    # Storage is sold for any TTL, so the bound never expires it and leaves out its price.
    tiers = [
        replace(tier, stored=False, ttl_us=NEVER) if tier.stored else tier
        for tier in traffic.cache.rules.tiers
    ]
    actual, lowest = traffic.tariff, traffic.build_tariff(make_constant(0, len(traffic.workload)))
    write, ping_write = (
        [tariff.get_write_price(tier) for tier in tiers] for tariff in (actual, lowest)
    )
    return _Prices(tiers, actual.input, actual.read, write, lowest.read, ping_write)


def _optimize_prefixes(traffic: TrafficSlice, prices: _Prices) -> list[_TokenRuns]:
    """Return the actions on the inner nodes of the prefix tree, and those on its leaves."""
    workload, prefixes = traffic.workload, traffic.index.prefixes
    has_successor = np.zeros(len(workload.tree) + 1, dtype=np.bool_)  # NONE indexes the last
    has_successor[workload.tree.parent] = True
    has_successor[traffic.index.contexts.gather_column(workload.prefix)] = True
    is_inner = has_successor[prefixes.node]
    tokens, gaps = prefixes.compute_increments(np.arange(len(prefixes))), prefixes.gaps
    gap_us = _clip_to_window(gaps.since_previous, prefixes.gather_column(workload.time), workload)

    rows = np.flatnonzero(is_inner)
    request = prefixes.request[rows]
    action, ping_usd, _ = _choose_token_actions(
        prices.take_rows(request), gap_us[rows], gaps.until_next[rows], is_sent_again=True
    )
    inner_runs = _TokenRuns(request, tokens[rows], action, ping_usd)

    is_reused = (gaps.since_previous != NEVER) | (gaps.until_next != NEVER)
    rows = gaps.order[(~is_inner & is_reused)[gaps.order]]
    request = prefixes.request[rows]
    action, ping_usd = _optimize_token_actions(
        prices.take_rows(request), gap_us[rows], is_warm_up=request < workload.first_counted_row
    )
    return [inner_runs, _TokenRuns(request, tokens[rows], action, ping_usd)]


def _optimize_contexts(traffic: TrafficSlice, prices: _Prices) -> list[_TokenRuns]:
    """Return the actions on each turn's history, and those on its new tokens."""
    workload, prefixes, contexts = traffic.workload, traffic.index.prefixes, traffic.index.contexts
    gaps, length, request = contexts.gaps, contexts.length, contexts.request
    sorted_length = gaps.sort_by_key(length)
    previous_length, next_length = (gaps.restore_order(np.roll(sorted_length, n)) for n in (1, -1))
    shared = np.minimum(
        contexts.gather_column(prefixes.find_max_by_request(prefixes.length)), length
    )
    history_end = np.clip(previous_length * (gaps.since_previous != NEVER), shared, length)
    gap_us = _clip_to_window(gaps.since_previous, contexts.gather_column(workload.time), workload)
    history_action, ping_usd, miss_action = _choose_token_actions(
        prices.take_rows(request), gap_us, gaps.until_next, is_sent_again=next_length >= length
    )
    return [
        _TokenRuns(request, history_end - shared, history_action, ping_usd),
        _TokenRuns(request, length - history_end, miss_action, np.zeros(len(contexts))),
    ]


def _clip_to_window(gap_us: Ints, time: Ints, workload: Workload) -> Ints:
    """Return the part of each gap after the warm-up, since no policy pays for earlier pings."""
    if not workload.first_counted_row:
        return gap_us
    return np.where(gap_us == NEVER, NEVER, np.clip(time - workload.start, 0, gap_us))


def _choose_token_actions(
    prices: _Prices, gap_us: Ints, next_gap_us: Ints, is_sent_again: Bools | bool
) -> tuple[Ints, Floats, Ints]:
    """Return the action and ping cost of tokens last sent `gap_us` ago, and the action on a miss.

    The premium for a write is charged only where the very next access would repay it.
    """
    write_totals = [np.nan_to_num(price[:_PRICE_SAMPLE_SIZE]).sum() for price in prices.write]
    cheapest_index = int(np.argmin(write_totals))
    write_usd = prices.write[cheapest_index]
    next_hit_usd = prices.compute_min_ping_cost(next_gap_us) + prices.read
    is_repaid = (
        is_sent_again & (next_gap_us != NEVER) & (next_hit_usd + write_usd <= 2 * prices.input)
    )
    is_written = is_repaid | (write_usd < prices.input)
    ping_usd = prices.compute_min_ping_cost(gap_us)
    is_read = ping_usd + prices.read < np.where(is_written, write_usd, prices.input)
    miss_action = np.where(is_written, cheapest_index, _UNCACHED)
    return np.where(is_read, _READ, miss_action), np.where(is_read, ping_usd, 0), miss_action


def _optimize_token_actions(
    prices: _Prices, gap_us: Ints, is_warm_up: Bools
) -> tuple[Ints, Floats]:
    """Return the cheapest actions, and their ping costs, for accesses that are sorted by key.

    They are a shortest path through the entry's states: 0 is uncached, and t + 1 is tier t.
    """
    action, ping_usd = np.full(len(gap_us), _READ), np.zeros(len(gap_us))
    # Where one read repays any write's premium or a change of tier, a short gap is always a hit.
    premium_usd = reduce(np.minimum, prices.write) - prices.input
    is_repaid = not np.any(premium_usd > prices.input - prices.read)
    max_short_gap_us = min(tier.ttl_us for tier in prices.tiers) if is_repaid else NONE
    rows = np.flatnonzero(gap_us > min(max_short_gap_us, NEVER - 1))
    if not len(rows):
        return action, ping_usd
    prices, precedes_short_gap = prices.take_rows(rows), np.diff(rows, append=len(gap_us)) > 1

    miss_usd = np.array([prices.input, *prices.write])
    # The pings that make an access a hit, by the states before and after it, and by access.
    keep_alive_usd = np.empty((len(miss_usd), *miss_usd.shape))
    keep_alive_usd[:] = [reduce(np.minimum, prices.ping_write), *prices.ping_write]
    for state in range(1, len(miss_usd)):
        cost_usd = prices.compute_ping_cost(gap_us[rows], state - 1)
        keep_alive_usd[state, 0] = keep_alive_usd[state, state] = cost_usd
    step_usd = np.nan_to_num(np.minimum(keep_alive_usd + prices.read, miss_usd))
    step_usd[:, :, is_warm_up[rows]] = 0
    step_usd[:, 0, precedes_short_gap] = np.inf

    states, steps = _find_cheapest_path(step_usd), np.arange(len(rows))
    path_ping_usd = keep_alive_usd[states[:-1], states[1:], steps]
    is_read = path_ping_usd + prices.read < miss_usd[states[1:], steps]
    action[rows] = np.where(is_read, _READ, states[1:] - 1)
    ping_usd[rows] = np.where(is_read, path_ping_usd, 0)
    return action, ping_usd


def _find_cheapest_path(costs: Floats) -> Ints:
    """Return the n + 1 states with the lowest total of `costs[from, to, step]` over n steps.

    Each level of the recursion merges pairs of steps by a min-plus product, which numpy vectorizes.
    """
    state_count, _, step_count = costs.shape
    if step_count == 1:
        return np.array(np.unravel_index(np.argmin(costs), (state_count, state_count)))
    if step_count % 2:
        identity = np.where(np.eye(state_count), 0, np.inf)[:, :, None]
        return _find_cheapest_path(np.concatenate([costs, identity], axis=2))[:-1]
    first, second = costs[:, :, 0::2], costs[:, :, 1::2]
    via_state = (first[:, state, None] + second[None, state] for state in range(state_count))
    path, pairs = np.empty(step_count + 1, dtype=np.int64), np.arange(step_count // 2)
    path[0::2] = ends = _find_cheapest_path(reduce(np.minimum, via_state))
    path[1::2] = np.argmin(first[ends[:-1], :, pairs] + second[:, ends[1:], pairs].T, axis=1)
    return path
