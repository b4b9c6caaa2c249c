"""The policies of a sweep: those that can win, those with a curve, and those of the heat map."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sim import limits
from sim.analysis.candidates import Candidate, parse_candidates
from sim.analysis.single_ttl import is_linear
from sim.analysis.source import TrafficSource
from sim.config import SweepConfig, Values
from sim.errors import InputError, annotate_option_error
from sim.policy import BILLED, NO_CACHING, Policy
from sim.studies.sweep.axes import ValueRange, split_values
from sim.units import HOUR, MILLISECOND, SECOND, format_duration, parse_duration

_DEFAULT_TTL_COUNT = 16
_HEAT_MAP_TTLS = ("1m", "2m", "3m", "5m", "7m", "10m", "15m", "30m", "1h", "90m", "2h", "4h")
_MIN_RETENTION_US = 4 * HOUR
"""The warm-up always covers the heat map's TTLs, so that the curves do not depend on the map."""


@dataclass(frozen=True, eq=False)
class PolicySet:
    compared: Sequence[Candidate]
    """The `policies` of the equivalent `compare`. Empty for its default search."""
    curves: Sequence[Candidate]
    """`none` is the first."""
    heat_map: Sequence[Candidate] = ()
    """Single TTLs, from the shortest."""

    @property
    def retention_us(self) -> int:
        candidates = [*self.compared, *self.curves, *self.heat_map]
        return max(_MIN_RETENTION_US, *(candidate.retention_us for candidate in candidates))

    @property
    def pairs(self) -> list[tuple[Candidate, Candidate]]:
        """Each two curves that can be run, and each other curve against `none`."""
        runnable = [curve for curve in self.curves if curve.is_runnable]
        pairs = [
            (first, second) for i, first in enumerate(runnable) for second in runnable[i + 1 :]
        ]
        return [
            *pairs,
            *((self.curves[0], curve) for curve in self.curves if not curve.is_runnable),
        ]


def build_policy_set(source: TrafficSource, config: SweepConfig, has_heat_map: bool) -> PolicySet:
    model = source.provider.model
    with annotate_option_error("ttls"):
        ttls = [] if config.ttls is None else _parse_ttls(source, config.ttls, config.points)
    named = parse_candidates(source, config.policies)
    if any(candidate.name == BILLED for candidate in named):
        raise InputError("A log was billed at its own rate only, so a sweep has no 'billed'.")
    compared: list[Candidate] = []
    if named or ttls:
        curves = compared = _drop_repeated([_build_candidate(source, NO_CACHING), *named, *ttls])
        if not named and any(candidate.is_hypothetical for candidate in ttls):
            # Among TTLs that are not sold, `none` would be the only policy left to recommend.
            compared = _drop_repeated(
                [*curves, *parse_candidates(source, model.single_ttl_policies)]
            )
    else:
        names = [name for name in model.default_policies if _is_distinct(source, name)]
        curves = parse_candidates(source, names)
    heat_map = _list_heat_map_ttls(source, curves, config.heat_map) if has_heat_map else []
    return PolicySet(compared, curves, heat_map)


def _list_heat_map_ttls(
    source: TrafficSource, curves: Sequence[Candidate], is_requested: bool
) -> list[Candidate]:
    """Return the sold TTLs and those of `curves`, and others if they are free or requested."""
    provider, client = source.provider, source.client
    delay_us = provider.first_token_delay_us
    candidates = [*curves, *(_build_candidate(source, tier.name) for tier in provider.rules.tiers)]
    if sum(curve.is_single_ttl for curve in curves) <= len(_HEAT_MAP_TTLS) // 2:
        others = [
            _build_candidate(source, n) for n in _HEAT_MAP_TTLS if parse_duration(n) >= 2 * delay_us
        ]
        is_one_pass = not (client.has_bill or client.has_markers)
        candidates += [
            c
            for c in others
            if is_requested or (is_one_pass and is_linear(c, provider.rules, delay_us))
        ]
    singles = [c for c in _drop_repeated(candidates) if c.is_single_ttl and c.tiers]
    by_ttl = {
        candidate.tiers[0].ttl_us: candidate
        for candidate in sorted(singles, key=lambda candidate: not candidate.is_hypothetical)
        if candidate.tiers[0].write_multiple is None
    }
    return [by_ttl[ttl_us] for ttl_us in sorted(by_ttl)]


def _parse_ttls(source: TrafficSource, values: Values, count: int | None) -> list[Candidate]:
    rules = source.provider.rules
    if isinstance(values, str) and ".." in values:
        ttl_range = ValueRange.parse(values, lambda end: rules.parse_tier(end.lower()).ttl_us)
        ttls_us = ttl_range.space_evenly(count or _DEFAULT_TTL_COUNT)
        names = [format_duration(_round_ttl(ttl_us)) for ttl_us in ttls_us]
    else:
        names = [str(name) for name in split_values(values)]
    if len(names) > limits.MAX_GRID_CELLS:
        raise InputError(f"That is over {limits.MAX_GRID_CELLS:,} TTLs. Give fewer.")
    for name in set(names) - {NO_CACHING}:
        rules.parse_tier(name.lower())  # rejects a policy string that is more than a TTL
    return [_build_candidate(source, name) for name in names]


def _round_ttl(ttl_us: float) -> int:
    """Round to whole seconds or, under 10 s, to milliseconds."""
    step = SECOND if ttl_us >= 10 * SECOND else MILLISECOND
    return max(round(ttl_us / step), 1) * step


def _build_candidate(source: TrafficSource, name: str) -> Candidate:
    return Candidate(name, Policy.parse(name, source.provider.rules))


def _drop_repeated(candidates: Iterable[Candidate]) -> list[Candidate]:
    by_name: dict[str, Candidate] = {}
    for candidate in candidates:
        by_name.setdefault(candidate.name.lower(), candidate)
    return list(by_name.values())


def _is_distinct(source: TrafficSource, name: str) -> bool:
    """Return whether the policy `name` can differ from every single TTL on this traffic."""
    first, separator, _ = name.partition("/")
    is_like_single = separator and first in source.provider.model.default_policies
    return not is_like_single or source.client.has_prefix_and_context
