"""A user's overrides, such as `think-time=x2`, applied to sources."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from sim.analysis.source import RATE, READ_PRICE, TrafficSource
from sim.errors import InputError, NoParameterError, annotate_option_error
from sim.notes import Note, make_note
from sim.traffic import spec, values

_Source = TypeVar("_Source", bound=TrafficSource)


def apply_overrides(sources: Sequence[_Source], overrides: Mapping[str, Any]) -> list[_Source]:
    """Return `sources` with each override set in those that have it, which one at least must."""
    changed = list(sources)
    if name := next((name for name in overrides if name in {"ttl", "policy"}), None):
        message = f"{name} is not an assumption. Name policies with `policies=5m,1h`."
        raise InputError(message, "overrides")
    # A threshold is checked against the size after a compaction, so that size goes first.
    for name in sorted(overrides, key=lambda name: name != "compact-to"):
        with annotate_option_error("overrides"):
            changed = _apply_to_any(changed, name, overrides[name])
    return changed


def list_parameter_notes(names: Iterable[str]) -> list[Note]:
    """Return what a result must say if it changes the parameters `names`."""
    codes = dict.fromkeys(values.COMPACTION_THRESHOLDS, "quality_not_modelled")
    codes[values.RESPONSE_CACHE_HIT_RATE] = "response_cache_uniform"
    return [make_note(codes[name]) for name in names if name in codes]


def _apply_to_any(sources: Sequence[_Source], name: str, value: Any) -> list[_Source]:
    changed, errors = [], []
    for source in sources:
        try:
            changed.append(_apply_override(source, name, value))
        except NoParameterError as error:
            changed.append(source)
            errors.append(error)
    if len(errors) == len(sources):
        raise errors[0]
    return changed


def _apply_override(source: _Source, name: str, value: Any) -> _Source:
    if source.components and name != READ_PRICE:
        changed = source.with_components(_apply_to_any([*source.components.values()], name, value))
    else:
        parameter = source.get_parameter(name)
        with spec.annotate_key_error(name):
            number = parameter.read_value(value)
        changed = source.with_overrides({name: number})
        if name == RATE:  # `scale`, and so `max_scale`, are multiples of this rate
            changed = changed.rebase_scale()
    notes = list_parameter_notes([name]) if changed is not source else []
    return replace(
        changed, overrides=(*source.overrides, (name, str(value))), notes=(*changed.notes, *notes)
    )
