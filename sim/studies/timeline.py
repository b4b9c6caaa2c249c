"""The writes, reads, pings and expiries of a few cache entries, under each policy."""

from dataclasses import replace

import numpy as np

from sim.analysis.candidates import Candidate, list_default_candidates, parse_candidates
from sim.analysis.loading import load_source
from sim.analysis.search.policies import tune_candidates
from sim.analysis.source import TrafficSource
from sim.arrays import Ints
from sim.config import TimelineConfig
from sim.engines.segments import SegmentTable
from sim.engines.simulate import SimulationResult
from sim.errors import InputError
from sim.policy import NO_CACHING
from sim.results.timeline import Lane, Timeline
from sim.studies.provenance import describe_source
from sim.units import HOUR, MINUTE, SECOND, format_duration, parse_duration
from sim.workload import NONE, Workload

MAX_ENTRIES, MAX_POLICIES, MAX_LANES = 8, 8, 24
_DEFAULT_WINDOW_US, _START_STEP_US, _MIN_REQUESTS = 3 * HOUR, 15 * MINUTE, 6
_DEFAULT_ENTRIES, _MAX_MARKS = 4, 500


def run_timeline(config: TimelineConfig) -> Timeline:
    if config.engine == "exact":
        raise InputError("A timeline needs requests, and the closed form has none. Drop `engine=`.")
    source = load_source(config)
    candidates = _list_candidates(source, config)
    source = source.with_warm_up(max(candidate.retention_us for candidate in candidates))
    candidates = tune_candidates(source, candidates)
    entry_count = _get_entry_count(config.entries, len(candidates))
    traffic = source.get_slice(0)
    workload, origin = traffic.workload, traffic.workload.start
    start, end = _choose_window(workload, config)
    # Counting the warm-up makes the engines report its pings, which keep entries alive.
    traffic = replace(traffic, workload=replace(workload, start=min(origin, int(workload.time[0]))))
    results = {c.name: c.run_on(traffic, source.engine).result for c in candidates}
    requests = np.arange(np.searchsorted(workload.time, end, side="right"))
    segments = {name: result.get_segments(requests) for name, result in results.items()}
    first = candidates[0].name
    if not (entries := _find_busiest_entries(results[first], segments[first], start, entry_count)):
        raise InputError(
            f"Nothing in {source.name} can be cached from {format_duration(start - origin)} to "
            f"{format_duration(end - origin)}: there is no request, or none with a prefix of the "
            "model's minimum size. Try another `start=` or `window=`."
        )
    engines = "+".join(sorted({result.engine for result in results.values()}))
    return Timeline(
        **describe_source(source, traffic.tariff.list_price_rows(), engines),
        start_seconds=(start - origin) / SECOND,
        end_seconds=(end - origin) / SECOND,
        policies=list(results),
        resolved={c.name: c.resolved for c in candidates if c.resolved},
        lanes=[
            _build_lane(
                entry, policy, results[policy], segments[policy], rows, (start, end, origin)
            )
            for entry, rows in entries.items()
            for policy in results
        ],
    )


def _list_candidates(source: TrafficSource, config: TimelineConfig) -> list[Candidate]:
    candidates = parse_candidates(source, config.policies) or [
        candidate
        for candidate in list_default_candidates(source)
        if candidate.is_simulated and not candidate.is_optional and candidate.name != NO_CACHING
    ]
    for candidate in candidates:
        if not candidate.is_simulated:
            raise InputError(
                f"{candidate.name} has no entries to follow. Name policies like 5m,1h."
            )
    if not 0 < len(candidates) <= MAX_POLICIES:
        raise InputError(f"A timeline takes from 1 up to {MAX_POLICIES} policies that cache.")
    return candidates


def _get_entry_count(requested: int | None, policy_count: int) -> int:
    max_count = min(MAX_ENTRIES, MAX_LANES // policy_count)
    if requested is None:
        return min(_DEFAULT_ENTRIES, max_count * 2 // 3)
    if requested > max_count:
        raise InputError(
            f"With these policies, `entries=` is from 1 to {max_count}, not {requested}."
        )
    return requested


def _choose_window(workload: Workload, config: TimelineConfig) -> tuple[int, int]:
    offsets, span_us = (
        workload.time[workload.first_counted_row :] - workload.start,
        workload.end - workload.start,
    )
    if not len(offsets):
        raise InputError("There is no request to follow. Use a longer `duration=`.")
    start = int(offsets[0]) // _START_STEP_US * _START_STEP_US
    if config.start is not None and (start := parse_duration(config.start)) > span_us:
        raise InputError(f"`start=` is past the end of the traffic, at {format_duration(span_us)}.")
    if config.window is None:
        last_row = min(int(np.searchsorted(offsets, start)) + _MIN_REQUESTS, len(offsets)) - 1
        length_us = max(_DEFAULT_WINDOW_US, (int(offsets[last_row]) - start) // HOUR * HOUR + HOUR)
    elif (length_us := parse_duration(config.window)) < SECOND:
        raise InputError(f"`window=` is 1s or more, not {config.window!r}.")
    start += workload.start
    return start, max(min(start + length_us, workload.end), start + SECOND)


def _find_busiest_entries(
    result: SimulationResult, segments: SegmentTable, start: int, count: int
) -> dict[str, Ints]:
    """Return the segment rows by name: half shared prefixes and half conversations, if possible."""
    prefixes, tree = result.plan.prefixes, result.plan.workload.tree
    rows, prefix_count = np.flatnonzero(segments.time >= start), len(segments.prefix_rows)
    prefix_rows, context_rows = rows[rows < prefix_count], rows[rows >= prefix_count]
    prefix_rows = prefix_rows[prefixes.is_marked[segments.prefix_rows[prefix_rows]]]
    prefix_keys, context_keys = (
        _rank_keys(segments, r)[:count] for r in (prefix_rows, context_rows)
    )
    prefix_keys = prefix_keys[: max((count + 1) // 2, count - len(context_keys))]
    entries = [np.flatnonzero(segments.key == key) for key in [*prefix_keys, *context_keys][:count]]
    nodes = (prefixes.node[segments.prefix_rows[rows[0]]] for rows in entries[: len(prefix_keys)])
    names = [tree.layers[tree.layer[node]] for node in nodes]
    names += ["conversation"] * (len(entries) - len(names))
    return {
        f"{name} {names[: index + 1].count(name)}" if names.count(name) > 1 else name: rows
        for index, (name, rows) in enumerate(zip(names, entries, strict=True))
    }


def _rank_keys(segments: SegmentTable, rows: Ints) -> list[int]:
    """Return the keys of `rows`, most used first. Of keys that always co-occur, keep the last."""
    keys, requests = segments.key[rows][::-1], segments.request[rows][::-1]
    distinct, last, counts = np.unique(keys, return_index=True, return_counts=True)
    order = np.lexsort((last, -counts))
    signature = counts * (requests.max(initial=0) + 1) + requests[last]
    first = np.unique(signature[order], return_index=True)[1]
    ranked: list[int] = distinct[order[np.sort(first)]].tolist()
    return ranked


def _build_lane(
    entry: str,
    policy: str,
    result: SimulationResult,
    segments: SegmentTable,
    rows: Ints,
    window: tuple[int, int, int],
) -> Lane:
    """`window` is its start, its end, and the time from which the lane counts seconds."""
    start, end, origin = window
    request, time, length = segments.request[rows], segments.time[rows], segments.end[rows]
    ttl_us, hit, expiry = segments.ttl_us[rows], segments.hit[rows], segments.expiry_time[rows]

    pings = result.pings
    row = np.minimum(np.searchsorted(request, pings.request), len(request) - 1)
    reaches_entry = (request[row] == pings.request) & (pings.prompt >= length[row])
    run, ping_time = pings.expand_runs(np.flatnonzero(reaches_entry))
    ping_hit = pings.read[run] >= length[row[run]]
    extends = ~ping_hit | all(tier.refreshes for tier in result.plan.tiers)
    ping_expiry = np.where(extends, ping_time + ttl_us[row[run]], NONE)

    alive = _merge_intervals(np.append(time, ping_time), np.append(expiry, ping_expiry))
    alive = alive[(alive[:, 1] >= start) & (alive[:, 0] <= end)]
    is_marked = ttl_us != NONE
    events = {
        "writes": np.append(time[is_marked & ~hit], ping_time[~ping_hit]),
        "reads": time[is_marked & hit],
        "pings": ping_time,
        "unmarked": time[~is_marked],
        "expiries": alive[:, 1],
    }
    events = {kind: times[(start <= times) & (times <= end)] for kind, times in events.items()}
    return Lane(
        entry=entry,
        policy=policy,
        tokens=int(length.max()),
        counts={kind: len(times) for kind, times in events.items()},
        times={k: ((_thin_times(times) - origin) / SECOND).tolist() for k, times in events.items()},
        alive=[(low, high) for low, high in ((alive.clip(start, end) - origin) / SECOND).tolist()],
    )


def _merge_intervals(starts: Ints, ends: Ints) -> Ints:
    """Return the union of the intervals as rows of start and end. An end of NONE is no interval."""
    order = np.flatnonzero(ends != NONE)
    order = order[np.argsort(starts[order], kind="stable")]
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    is_first = np.append(True, starts[1:] > ends[:-1])[: len(order)]
    return np.column_stack([starts[is_first], ends[np.roll(is_first, -1)]])


def _thin_times(times: Ints) -> Ints:
    times = np.sort(times)
    if len(times) <= _MAX_MARKS:
        return times
    step = (times[-1] - times[0]) // _MAX_MARKS + 1
    return times[np.unique((times - times[0]) // step, return_index=True)[1]]
