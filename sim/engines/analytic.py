"""Closed forms for one-shot traffic, which check the engines and give curves without noise.

Where TTLs do not grow along the prompt, a hit on one breakpoint is a hit on all before it. The
probability of each depth of read is then a difference between the hit rates of single entries.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import accumulate, pairwise
from typing import NamedTuple, NoReturn

import numpy as np

from sim.arrays import Floats, Ints
from sim.engines.renewal import compute_poisson_hit_rate, compute_renewal_hit_rate, is_solvable
from sim.errors import InputError
from sim.policy import Policy, Rule
from sim.rules import CacheRules, Tier
from sim.traffic import (
    EVERY_REQUEST,
    Constant,
    Distribution,
    Layer,
    Periodic,
    Poisson,
    Renewal,
    Scenario,
    Traffic,
)
from sim.traffic.distributions import ValueOrDistribution
from sim.traffic.spec import to_microseconds
from sim.units import HOUR, SECOND
from sim.usage import Usage

_STRATUM_COUNT = 128
"""A random token count becomes this many rows, so that prices by size of prompt still apply."""
_MAX_PREFIXES = 2_000_000


@dataclass(frozen=True, eq=False)
class ExpectedUsage:
    """A row for each way in which a request can be billed, with its rate."""

    per_hour: Floats
    class_index: Ints
    prompt: Ints
    usage: Usage


class _Breakpoint(NamedTuple):
    depth: int
    tokens: int
    tier: Tier


class _Layout(NamedTuple):
    """One class under a policy."""

    traffic: Traffic
    shared_tokens: int
    breakpoints: list[_Breakpoint]
    tail_tier: Tier | None
    """That of a breakpoint on the tail."""


def compute_expected_usage(
    scenario: Scenario, policy: Policy, min_tokens: int, delay_us: int, rules: CacheRules
) -> ExpectedUsage:
    """Return the steady-state usage of `policy`. Raise InputError if there is no closed form.

    `min_tokens` is the shortest cacheable prefix, and `delay_us` is the first-token delay.
    """
    if len({traffic.model or scenario.model for traffic in scenario.traffic}) > 1:
        _raise_unsupported("classes that use different models")
    layouts = [
        _build_layout(traffic, policy.get_rule(traffic.name), min_tokens, rules)
        for traffic in scenario.traffic
    ]
    tiers = list(dict.fromkeys(part.tier for part in policy.parts if part.tier))
    tables = []
    for class_index, layout in enumerate(layouts):
        points = layout.breakpoints
        hit_rates = [_compute_hit_rate(layout, point, layouts, delay_us) for point in points]
        tables.append(_list_outcomes(class_index, layout, hit_rates, tiers))
    columns = map(np.concatenate, zip(*tables, strict=True))
    per_hour, class_indexes, prompt, read, output, *ends = columns
    tier_ends = dict(zip(tiers, ends, strict=True))
    usage = Usage.from_reads(prompt, rules.round_reads(read), tier_ends, output)
    return ExpectedUsage(per_hour, class_indexes, prompt, usage)


def _raise_unsupported(reason: str) -> NoReturn:
    raise InputError(
        f"There is no closed form for {reason}. Use `engine=auto`, which simulates it."
    )


def _build_layout(traffic: Traffic, rule: Rule, min_tokens: int, rules: CacheRules) -> _Layout:
    if traffic.turns is not None:
        _raise_unsupported("conversations")
    if traffic.response_cache_hit_rate:
        _raise_unsupported("a response cache")
    if rule.prewarm or any(part.ping for part in rule.parts):
        _raise_unsupported("pings or pre-warming")
    lengths = list(accumulate(map(_get_layer_size, traffic.prefix)))
    min_tokens, shared_tokens, points = max(min_tokens, 1), max(lengths, default=0), []
    for depth, (layer, tokens) in enumerate(zip(traffic.prefix, lengths, strict=True)):
        tier = rule.get_layer_part(depth).tier
        if tier and tokens >= min_tokens and (layer.breakpoint or tier.automatic):
            points.append(_Breakpoint(depth, tokens, tier))
    tail_tier = rule.end.tier if traffic.breakpoint_on_tail else None
    if tail_tier and shared_tokens < min_tokens:
        if isinstance(traffic.input_tokens, Distribution):
            _raise_unsupported("a marked tail that only sometimes reaches the minimum")
        if shared_tokens + int(traffic.input_tokens) < min_tokens:
            tail_tier = None
    if not all(tier.automatic for tier in rule.tiers):
        del points[: max(0, len(points) + bool(tail_tier) - rules.max_breakpoints)]
    for earlier, later in pairwise(points):
        if earlier.tier.ttl_us < later.tier.ttl_us:
            _raise_unsupported("a TTL that grows along the prompt")
    return _Layout(traffic, shared_tokens, points, tail_tier)


def _get_layer_size(layer: Layer) -> int:
    if isinstance(layer.tokens, Distribution) and np.ptp(layer.sizes):
        _raise_unsupported(f"a layer whose variants differ in size, as those of {layer.name} do")
    return int(layer.sizes[0])


def _compute_hit_rate(
    layout: _Layout, point: _Breakpoint, layouts: Sequence[_Layout], delay_us: int
) -> float:
    """Return the probability that a request of `layout` finds a readable entry at `point`."""
    traffic, tier = layout.traffic, point.tier
    layers = traffic.prefix[: point.depth + 1]
    if any(layer.changes_every == EVERY_REQUEST for layer in layers):
        return 0
    if delay_us > tier.ttl_us:
        _raise_unsupported("a first-token delay that is longer than the TTL")
    classes = _find_sharing_classes(layout, point, layouts)
    period_us = _get_change_period(layers, tier, delay_us)
    _check_nested(layout, point, layouts)
    if all(isinstance(other.arrivals, Poisson) and not other.process.profile for other in classes):
        rates, weights = _compute_prefix_rates(traffic, classes, point.depth)
        return float(weights @ compute_poisson_hit_rate(rates, tier, delay_us, period_us))
    gaps = [_get_independent_gaps(other) for other in classes]
    has_one_entry = traffic.workspaces == 1 and all(layer.variants == 1 for layer in layers)
    if len(classes) > 1 or period_us or not has_one_entry:
        _raise_unsupported("arrivals that are not Poisson, unless one class has one fixed prefix")
    return compute_renewal_hit_rate(gaps[0], tier, delay_us)


def _find_sharing_classes(
    layout: _Layout, point: _Breakpoint, layouts: Sequence[_Layout]
) -> list[Traffic]:
    """Return the classes that write and read the entries at `point`."""
    path = layout.traffic.paths[point.depth]
    accessors = [
        other
        for other in layouts
        if path in other.traffic.paths
        and (other.tail_tier or any(depth >= point.depth for depth, _, _ in other.breakpoints))
    ]
    if any(point not in other.breakpoints for other in accessors):
        _raise_unsupported(f"classes that mark their shared layer {path[-1]} in different ways")
    return [other.traffic for other in accessors]


def _check_nested(layout: _Layout, point: _Breakpoint, layouts: Sequence[_Layout]) -> None:
    """Raise InputError if, without refresh, `point` can expire apart from the first breakpoint."""
    first = layout.breakpoints[0]
    if first.tier.refreshes and point.tier.refreshes:
        return
    between = layout.traffic.prefix[first.depth + 1 : point.depth + 1]
    has_variants = any(layer.variants > 1 for layer in between)
    first_classes, classes = (_find_sharing_classes(layout, p, layouts) for p in (first, point))
    if has_variants or first.tier != point.tier or first_classes != classes:
        _raise_unsupported("layers that expire separately and are not refreshed by reads")


def _get_change_period(layers: Sequence[Layer], tier: Tier, delay_us: int) -> int | None:
    """Return the microseconds between changes to the text of `layers`, or None."""
    periods_us = [to_microseconds(layer.changes_every) for layer in layers if layer.changes_every]
    if not periods_us:
        return None
    if not tier.refreshes:
        _raise_unsupported("a layer that changes and is not refreshed by reads")
    if math.gcd(*periods_us) != min(periods_us):
        _raise_unsupported("layers whose change periods are not multiples of the shortest")
    if tier.ttl_us < min(periods_us) < tier.ttl_us + delay_us:
        _raise_unsupported("a layer that changes within the first-token delay of its TTL")
    return min(periods_us)


def _compute_prefix_rates(
    target: Traffic, classes: Sequence[Traffic], depth: int
) -> tuple[Floats, Floats]:
    """Return the rate per microsecond at each distinct prefix, and its share of `target`."""
    # Workspaces split traffic just as a first layer with that many variants would.
    paths = [[Layer("workspace", 0, c.workspaces), *c.prefix[: depth + 1]] for c in classes]
    shares, multiplicity = [], 1
    for layers in zip(*paths, strict=True):
        max_variants = max(layer.variants for layer in layers)
        if all(layer.variants == max_variants and not layer.zipf for layer in layers):
            shares.append(np.full((len(classes), 1), 1 / max_variants))
            multiplicity *= max_variants
        else:
            padded = [np.pad(layer.shares, (0, max_variants - layer.variants)) for layer in layers]
            shares.append(np.array(padded))
    if math.prod(table.shape[1] for table in shares) * len(classes) > _MAX_PREFIXES:
        _raise_unsupported(f"over {_MAX_PREFIXES:,} prefixes of different popularity")
    prefix_shares = reduce(
        lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(classes), -1), shares
    )
    rates = np.array([other.process.per_hour for other in classes]) @ prefix_shares / HOUR
    target_shares = prefix_shares[classes.index(target)]
    return rates[rates > 0], target_shares[rates > 0] * float(multiplicity)


def _get_independent_gaps(traffic: Traffic) -> Distribution:
    arrivals = traffic.process
    if arrivals.profile:
        _raise_unsupported("arrivals with a daily or weekly profile")
    if isinstance(arrivals, Periodic) and not arrivals.jitter:
        return Constant(arrivals.interval / SECOND)
    if not (isinstance(arrivals, Renewal) and is_solvable(arrivals.gaps)):
        _raise_unsupported(
            f"the arrivals of {traffic.name}, whose gaps are not independent or of a known type"
        )
    return arrivals.gaps


def _list_outcomes(
    class_index: int, layout: _Layout, hit_rates: list[float], tiers: Sequence[Tier]
) -> list[Floats | Ints]:
    """Return the columns of one class: rate, class, prompt, read, output and each tier's end."""
    traffic = layout.traffic
    survival = np.clip(hit_rates, 0, 1) * (1 - traffic.stray_misses)
    shares = np.maximum(-np.diff(survival, prepend=1, append=0), 0)
    reads = np.array([0, *(point.tokens for point in layout.breakpoints)])
    inputs, outputs = np.broadcast_arrays(
        _stratify_tokens(traffic.input_tokens), _stratify_tokens(traffic.output_tokens)
    )
    prompt = np.tile(layout.shared_tokens + inputs, len(reads))
    ends = {point.tier: np.full_like(prompt, point.tokens) for point in layout.breakpoints}
    if layout.tail_tier:
        ends[layout.tail_tier] = prompt
    return [
        np.repeat(traffic.process.per_hour * shares / len(inputs), len(inputs)),
        np.full_like(prompt, class_index),
        prompt,
        np.repeat(reads, len(inputs)),
        np.tile(outputs, len(reads)),
        *(ends.get(tier, np.zeros_like(prompt)) for tier in tiers),
    ]


@lru_cache(maxsize=64)
def _stratify_tokens(tokens: ValueOrDistribution) -> Ints:
    """Return equally likely counts with the distribution and the mean of `tokens`."""
    if not isinstance(tokens, Distribution):
        return np.array([int(tokens)])
    sample = np.sort(tokens.draw_samples(np.random.default_rng(0), 256 * _STRATUM_COUNT))
    means = sample.reshape(_STRATUM_COUNT, -1).mean(axis=1)
    means = means * (tokens.average / means.mean()) if means.any() else means + tokens.average
    counts: Ints = np.diff(np.rint(np.cumsum(means)).astype(np.int64), prepend=0)
    return counts
