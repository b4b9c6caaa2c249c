"""The numeric parameters of a scenario by name, so that a sweep can use any of them as an axis."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sim.errors import InputError, NoParameterError, format_suggestion
from sim.traffic.arrivals import GammaGaps, Poisson, WeibullGaps
from sim.traffic.classes import Alternative, Layer, Traffic
from sim.traffic.distributions import Distribution, ValueOrDistribution, as_distribution, map_values
from sim.traffic.spec import (
    DURATION,
    RATE,
    SHARE,
    Codec,
    Spec,
    format_value,
    get_fields,
    make_count_codec,
    make_number_codec,
    normalize_name,
)
from sim.units import SECOND

TrafficClasses = Sequence[Traffic]


class Parameter(NamedTuple):
    value: float
    unit: Codec
    with_value: Callable[[float], TrafficClasses]
    """Return the traffic classes with this parameter set to the argument."""


_FIELDS_BY_ALIAS = {
    "think-time": "gap",
    "turns": "turns",
    "input-tokens": "input_tokens",
    "output-tokens": "output_tokens",
}
ALIASES = ("rate", "cv", "prefix-tokens", *_FIELDS_BY_ALIAS)

_DURATION_FIELDS = {"gap", "changes_every", "on", "off", "jitter", "offset", "compact_idle"}
_FRACTIONAL_FIELDS = {
    *("turns", "size", "zipf", "cv", "sigma", "rate", "stray_misses", "output_kept"),
    "response_cache_hit_rate",
    *_DURATION_FIELDS,
}


def find_parameter(classes: TrafficClasses, name: str) -> Parameter:
    """Return the parameter for `name`: one of `ALIASES`, or a path like `support.gap.median`."""
    key = normalize_name(name)
    if key == "rate":
        return _make_rate_parameter(classes)
    if key == "cv":
        return _make_cv_parameter(classes)
    if key == "prefix-tokens":
        return _make_prefix_parameter(classes)
    if key in _FIELDS_BY_ALIAS:
        return _make_field_parameter(classes, key)
    if key in LEVER_CODECS:
        return _make_lever_parameter(classes, key)
    parameters = {
        normalize_name(path): (path, parameter) for path, parameter in _list_parameters(classes)
    }
    if key not in parameters:
        known_names = [*ALIASES, *LEVER_CODECS, *(path for path, _ in parameters.values())]
        raise NoParameterError(
            f"The scenario has no numeric parameter {format_value(name)}. "
            f"{format_suggestion(name, known_names)}"
        )
    return parameters[key][1]


def _read_number_or_count(value: Any) -> Any:
    try:
        return make_number_codec().read(value)
    except InputError:
        return make_count_codec().read(value)


def _read_threshold(value: Any) -> Any:
    return (
        0
        if str(value).strip().lower() in {"off", "none", "never"}
        else _read_number_or_count(value)
    )


NUMBER_OR_COUNT = Codec(_read_number_or_count)
RESPONSE_CACHE_HIT_RATE = "response-cache-hit-rate"
COMPACTION_THRESHOLDS = "compact-at", "compact-before-expiry"
LEVER_CODECS = {
    **dict.fromkeys(COMPACTION_THRESHOLDS, Codec(_read_threshold)),
    "compact-idle": DURATION,
    **dict.fromkeys(("compact-to", "compact-summary"), NUMBER_OR_COUNT),
    RESPONSE_CACHE_HIT_RATE: SHARE,
}
"""The client's settings, which take one value for all the classes that they apply to."""


def _get_unit(field_name: str) -> Codec:
    if field_name == "rate":
        return RATE
    return DURATION if field_name in _DURATION_FIELDS else NUMBER_OR_COUNT


def _rescale_value(value: ValueOrDistribution, field_name: str, mean: float) -> Any:
    """Return `value` rescaled to `mean`. A constant is rounded if `field_name` is an integer."""
    if isinstance(value, Distribution) and (current_mean := value.average):
        return map_values(value, lambda quantity: mean * (quantity / current_mean))
    return mean if field_name in _FRACTIONAL_FIELDS else round(mean)


def _compute_weighted_mean(classes: TrafficClasses, values: dict[str, float], alias: str) -> float:
    """Return the mean of `values`, which is keyed by class name, weighted by arrival rate."""
    if not values:
        raise NoParameterError(
            f"No class of this scenario has any {alias}. Vary another parameter."
        )
    rates = [traffic.process.per_hour for traffic in classes if traffic.name in values]
    return float(np.array(rates) / sum(rates) @ list(values.values()))


def _make_mean_parameter(
    classes: TrafficClasses,
    values: dict[str, float],
    alias: str,
    unit: Codec,
    set_value: Callable[[Traffic, float], Traffic],
) -> Parameter:
    """Return the weighted mean of `values` as a parameter that keeps the classes in proportion."""
    mean = _compute_weighted_mean(classes, values, alias)

    def with_value(target: float) -> TrafficClasses:
        return [
            set_value(traffic, target * (values[traffic.name] / mean if mean else 1))
            if traffic.name in values
            else traffic
            for traffic in classes
        ]

    return Parameter(mean, unit, with_value)


def _make_field_parameter(classes: TrafficClasses, alias: str) -> Parameter:
    field_name = _FIELDS_BY_ALIAS[alias]
    means = {
        traffic.name: as_distribution(value).average
        for traffic in classes
        if (value := getattr(traffic, field_name)) is not None
    }
    # Proportional scaling could take one of several classes below one turn.
    minimum = 1 if field_name == "turns" and len(classes) > 1 else 0

    def set_mean(traffic: Traffic, mean: float) -> Traffic:
        value = _rescale_value(getattr(traffic, field_name), field_name, max(minimum, mean))
        return traffic.replace(**{field_name: value})

    return _make_mean_parameter(classes, means, alias, _get_unit(field_name), set_mean)


def _make_lever_parameter(classes: TrafficClasses, alias: str) -> Parameter:
    """Return the setting `alias`, whose value is 0 if it is off or differs between classes."""
    field_name = alias.replace("-", "_")
    current = {
        traffic.name: _get_lever_value(traffic, alias)
        for traffic in classes
        if traffic.turns is not None or alias == RESPONSE_CACHE_HIT_RATE
    }
    if not current:
        raise NoParameterError(f"The scenario has no conversations, so it has no {alias}.")

    def set_value(traffic: Traffic, value: float) -> Traffic:
        changes = {field_name: _rescale_value(0, field_name, value)}
        if alias in COMPACTION_THRESHOLDS:
            # A fitted scenario omits the summary calls that its log did, but a what-if pays.
            changes = {
                field_name: round(value) or None,
                "compact_summary": traffic.compact_summary or None,
            }
        return traffic.replace(**changes)

    def with_value(value: float) -> TrafficClasses:
        return [set_value(c, value) if c.name in current else c for c in classes]

    first, *others = set(current.values())
    return Parameter(0 if others else first, LEVER_CODECS[alias], with_value)


def _get_lever_value(traffic: Traffic, alias: str) -> float:
    compaction = traffic.compaction
    return {
        "compact-at": compaction.max_tokens,
        "compact-before-expiry": compaction.max_idle_tokens,
        "compact-idle": compaction.idle_us / SECOND,
        "compact-to": compaction.replacement_tokens,
        "compact-summary": compaction.summary_tokens,
        RESPONSE_CACHE_HIT_RATE: traffic.response_cache_hit_rate,
    }[alias]


def _make_rate_parameter(classes: TrafficClasses) -> Parameter:
    total_rate = sum(traffic.process.per_hour for traffic in classes)

    def scale_class(traffic: Traffic, target: float) -> Traffic:
        rate = target * (traffic.process.per_hour / total_rate)
        return traffic.replace(arrivals=traffic.process.replace(rate=rate))

    return Parameter(
        total_rate, RATE, lambda target: [scale_class(traffic, target) for traffic in classes]
    )


def _make_cv_parameter(classes: TrafficClasses) -> Parameter:
    """Return the CV of the arrival gaps. Poisson arrivals count as Gamma with a CV of 1."""
    cvs = {
        traffic.name: 1 if isinstance(arrivals, Poisson) else arrivals.cv
        for traffic in classes
        if isinstance(arrivals := traffic.arrivals, Poisson | GammaGaps | WeibullGaps)
    }

    def set_cv(traffic: Traffic, cv: float) -> Traffic:
        arrivals = traffic.process
        if not isinstance(arrivals, Poisson):
            return traffic.replace(arrivals=arrivals.replace(cv=cv))
        if cv == 1:
            return traffic
        return traffic.replace(arrivals=GammaGaps(arrivals.rate, cv, profile=arrivals.profile))

    return _make_mean_parameter(classes, cvs, "cv", make_number_codec(), set_cv)


def _make_prefix_parameter(classes: TrafficClasses) -> Parameter:
    prefix_tokens = {
        traffic.name: sum(layer.mean_tokens for layer in traffic.prefix)
        for traffic in classes
        if traffic.prefix
    }
    mean = _compute_weighted_mean(classes, prefix_tokens, "prefix")

    def resize_layer(layer: Layer, target: float) -> Layer:
        # All layers use one factor, so that a shared layer stays equal in every class.
        size = as_distribution(layer.tokens).average * target / mean if mean else target
        return layer.replace(tokens=_rescale_value(layer.tokens, "tokens", size))

    def with_value(target: float) -> TrafficClasses:
        return [
            traffic.replace(prefix=[resize_layer(layer, target) for layer in traffic.prefix])
            for traffic in classes
        ]

    return Parameter(mean, NUMBER_OR_COUNT, with_value)


def _list_parameters(classes: TrafficClasses) -> Iterator[tuple[str, Parameter]]:
    """Yield the path and the parameter of every number in `classes`."""
    for traffic in classes:
        yield from _list_spec_parameters(traffic, traffic.name, partial(_replace_class, classes))
        for depth, layer in enumerate(traffic.prefix):
            replace_layer = partial(_replace_layer, classes, traffic, depth)
            for path in (f"{traffic.name}.{layer.name}", f"{traffic.name}.prefix.{layer.name}"):
                yield from _list_spec_parameters(layer, path, replace_layer)


def _replace_class(classes: TrafficClasses, changed: Traffic) -> TrafficClasses:
    return [changed if traffic.name == changed.name else traffic for traffic in classes]


def _replace_layer(
    classes: TrafficClasses, owner: Traffic, depth: int, changed: Layer
) -> TrafficClasses:
    """Return `classes` with `changed` as the layer of `owner` at `depth`.

    Other classes that share the layer receive only its `tokens` and `changes_every`. A value that
    `alternatives` vary is certain once it is set, so they are dropped.
    """
    if any(
        getattr(changed, key) != getattr(owner.prefix[depth], key)
        for key in get_fields(Alternative)
    ):
        changed = changed.replace(alternatives=())
    shared = {key: getattr(changed, key) for key in ("tokens", "changes_every", "alternatives")}

    def update_class(traffic: Traffic) -> Traffic:
        if owner.paths[depth] not in traffic.paths:
            return traffic
        prefix = list(traffic.prefix)
        prefix[depth] = changed if traffic is owner else prefix[depth].replace(**shared)
        return traffic.replace(prefix=prefix)

    return [update_class(traffic) for traffic in classes]


def _list_spec_parameters(
    spec: Spec, path: str, replace_spec: Callable[[Any], TrafficClasses], parent_field: str = ""
) -> Iterator[tuple[str, Parameter]]:
    """Yield the path and the parameter of every number in `spec`, recursively.

    `replace_spec` returns the traffic classes with its argument substituted for `spec`.
    `parent_field` is the field that holds `spec`, which gives a distribution its unit.
    """

    def set_field(name: str, value: Any) -> TrafficClasses:
        return replace_spec(spec.replace(**{name: value}))

    def set_mean(name: str, mean: float) -> TrafficClasses:
        return set_field(name, _rescale_value(getattr(spec, name), name, mean))

    for name in get_fields(type(spec)):
        value, field_path = getattr(spec, name), f"{path}.{name}"
        is_quantity = isinstance(spec, Distribution) and name in spec.quantity_fields
        if isinstance(value, Spec):
            yield from _list_spec_parameters(value, field_path, partial(set_field, name), name)
        if is_quantity and isinstance(value, int | float):
            yield field_path, Parameter(value, _get_unit(parent_field), partial(set_field, name))
        elif isinstance(value, Distribution | int | float) and not isinstance(value, bool):
            mean = as_distribution(value).average
            yield field_path, Parameter(mean, _get_unit(name), partial(set_mean, name))
