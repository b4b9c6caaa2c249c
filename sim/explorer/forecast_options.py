"""A state's growth and budget as numbers. An invalid value is left out, with its message."""

from collections.abc import Mapping
from typing import NamedTuple

from sim.config import ExploreConfig
from sim.errors import InputError
from sim.explorer.controls import BUDGET, GROWTH
from sim.explorer.state import State
from sim.studies.forecast.growth import list_scales, parse_growth
from sim.traffic.values import NUMBER_OR_COUNT


class ForecastOptions(NamedTuple):
    growth: float
    scales: list[float]
    budget_usd: float | None
    errors: Mapping[str, str]


def parse_forecast_options(state: State) -> ForecastOptions:
    growth, scales, budget_usd, errors = 0.0, [1.0] * ExploreConfig.months, None, {}
    try:
        parsed = parse_growth(state.growth or 0)
        growth, scales = parsed, list_scales(1.0, parsed, ExploreConfig.months)
    except InputError as error:
        errors[GROWTH] = error.message
    try:
        budget_usd = parse_budget(state.budget)
    except InputError:
        errors[BUDGET] = f"{state.budget!r} is not an amount above 0. Write it like 5000 or 5k."
    return ForecastOptions(growth, scales, budget_usd, errors)


def parse_budget(text: str) -> float | None:
    if text.lower() in {"", "none"}:
        return None
    if not (usd := float(NUMBER_OR_COUNT.read(text.removeprefix("$").removesuffix("/month")))):
        raise InputError("A budget is above 0.")
    return usd
