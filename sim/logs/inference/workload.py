"""From billed calls to a Workload: what each request continues, and what requests share."""

from collections.abc import Iterator, Sequence

import numpy as np

from sim.arrays import Bools, Ints
from sim.groups import broadcast_any
from sim.logs.inference import policies
from sim.logs.inference.bills import Bills, build_bills
from sim.logs.inference.links import Links, link_turns
from sim.logs.inference.sharing import infer_sharing
from sim.logs.inference.threads import build_threads
from sim.logs.log import Calls
from sim.notes import Note, make_note
from sim.rules import CacheRules
from sim.units import DAY, MILLISECOND
from sim.workload import NONE, AlternativeSharing, Billed, Workload

_MIN_SHARE_FOR_NOTE = 0.1
"""Uncertainty about a smaller share of the requests appears only in the cost range."""


def infer_workload(
    calls: Calls, rules: Sequence[CacheRules], main: CacheRules
) -> tuple[Workload, tuple[Note, ...]]:
    """Return a Workload with the rows of `calls` in the same order, and notes on the inference.

    `rules` has one entry for each model, and `main` is the cache whose policies are studied.
    """
    return infer_from_bills(build_bills(calls, rules), rules, main)


def infer_from_bills(
    bills: Bills, rules: Sequence[CacheRules], main: CacheRules
) -> tuple[Workload, tuple[Note, ...]]:
    calls, links = bills.calls, link_turns(bills)
    bills = policies.infer_unwritten_tiers(bills, links)
    is_caching_off = policies.mark_caching_off(bills, links)
    is_prefix_only = policies.mark_prefix_only(bills, links)
    cacheable = np.where(is_caching_off | is_prefix_only, bills.prompt, bills.cached)

    threads = build_threads(bills, links, is_prefix_only, cacheable)
    midnight_ms = -int(calls.time[0]) % DAY // MILLISECOND
    sharing, alternatives, is_unidentifiable = infer_sharing(threads, midnight_ms)
    prefix = sharing.get_row_nodes(threads, cacheable)
    shared = sharing.tree.get_lengths(prefix)
    is_single_turn = (np.bincount(threads.row_thread) == 1)[threads.row_thread]
    has_no_history = (cacheable == shared) | (is_caching_off & (calls.conversation == NONE))
    is_one_shot = is_single_turn & has_no_history
    conversation = np.where(is_one_shot, NONE, _assign_conversations(calls, links))

    is_foreign = np.array([model_rules != main for model_rules in rules])[calls.model.codes]
    policy, policy_strings = policies.assign_policies(
        bills, main, is_caching_off | is_foreign, is_prefix_only, shared
    )
    error_probability = links.resumes.error_probability
    billed = Billed(
        calls.read,
        bills.written,
        policy,
        policy_strings,
        link_error_probability=error_probability if error_probability.any() else None,
        compacted=calls.compacted,
        diagnosis=calls.miss_reason.codes,
        diagnoses=calls.miss_reason.names,
        has_prefix_ids=bool(np.mean(threads.prefix_id != NONE) > 0.5),
    )
    origin_us = int(calls.time[0]) if calls.dated else None
    delays_us = calls.first_token[calls.first_token != NONE]
    workload = Workload.build(
        calls.time - (origin_us or 0),
        bills.prompt,
        output=calls.output,
        prefix=prefix,
        context=np.where(is_one_shot | (cacheable == 0), NONE, links.context),
        cached=cacheable,
        conversation=conversation,
        session=_assign_sessions(calls, conversation),
        class_index=calls.traffic_class.codes,
        class_names=_sanitize_class_names(calls.traffic_class.names),
        model=calls.model.codes,
        models=calls.model.names,
        workspace=calls.workspace,
        modifiers=calls.modifiers,
        web_searches=calls.web_searches if calls.web_searches.any() else 0,
        tree=sharing.tree,
        origin=origin_us,
        first_token_delay_us=int(np.median(delays_us)) if len(delays_us) else None,
        billed=billed,
        alternative_sharings=tuple(
            AlternativeSharing(bound, other.tree, other.get_row_nodes(threads, cacheable))
            for bound, other in alternatives.items()
        ),
    )
    notes = (
        *_list_link_notes(bills, links),
        *_list_prefix_notes(
            is_unidentifiable[threads.row_thread] & ~is_foreign,
            sharing.is_sampled[threads.row_thread] & ~is_foreign,
        ),
        *_list_policy_notes(main, is_prefix_only, bills.hides_writes & ~is_foreign),
    )
    return workload, notes


def _assign_conversations(calls: Calls, links: Links) -> Ints:
    """Return the logged ids, which a resumed thread keeps, or new ids where those do not serve."""
    logged_ids = calls.conversation[links.thread]
    new_ids = int(calls.conversation.max()) + 1 + links.thread
    return np.where((logged_ids == NONE) | links.is_interleaved[links.thread], new_ids, logged_ids)


def _assign_sessions(calls: Calls, conversation: Ints) -> Ints:
    new_ids = np.where(conversation == NONE, NONE, int(calls.session.max()) + 1 + conversation)
    return np.where(calls.session == NONE, new_ids, calls.session)


def _sanitize_class_names(logged_names: Sequence[str]) -> tuple[str, ...]:
    """Return distinct names, none of which is empty."""
    names: dict[str, None] = {}
    for name in logged_names:
        name = name.strip() or ("all" if len(logged_names) == 1 else "other")
        while name in names:
            name += "_"
        names[name] = None
    return tuple(names)


def _list_link_notes(bills: Bills, links: Links) -> Iterator[Note]:
    has_no_id = bills.calls.conversation == NONE
    uses_cache = bills.calls.read + bills.cached * ~bills.hides_writes > 0
    is_linkable = broadcast_any(bills.policy_cohort, uses_cache)
    if count := int((has_no_id & is_linkable).sum()):
        yield make_note(
            "conversations_inferred",
            count=count,
            linked_count=int((has_no_id & (links.previous != NONE)).sum()),
            uncertain_count=len(links.resumes.rows),
        )
    if count := int(links.is_interleaved.sum()):
        yield make_note("interleaved_threads_separated", count=count)
    if count := int((has_no_id & ~is_linkable).sum()):
        yield make_note("conversations_unidentifiable", count=count)


def _list_prefix_notes(is_unidentifiable: Bools, is_sampled: Bools) -> Iterator[Note]:
    if is_unidentifiable.mean() > _MIN_SHARE_FOR_NOTE:
        yield make_note("sharing_unidentifiable", count=int(is_unidentifiable.sum()))
    if is_sampled.mean() > _MIN_SHARE_FOR_NOTE:
        yield make_note("prefix_variants_estimated")


def _list_policy_notes(
    main: CacheRules, is_prefix_only: Bools, hides_writes: Bools
) -> Iterator[Note]:
    if count := int(is_prefix_only.sum()):
        yield make_note("history_assumed_cacheable", count=count)
    if not main.tiers[0].automatic and (count := int(hides_writes.sum())):
        yield make_note("write_counts_missing", count=count)
