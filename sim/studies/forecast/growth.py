"""The monthly growth, and the scale that it gives each month."""

import math

from sim.errors import InputError

_MAX_SCALE = 1e12
"""`compare` takes a scale from its inverse up to this."""


def parse_growth(value: str | float) -> float:
    """Return the fraction in `15%`, `-5%` or `0.15`, which is above -1."""
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{value!r} is not a month's growth. Write it like 15% or -5%.", "growth")
    is_percentage = text.endswith("%")
    if not is_percentage and abs(number) >= 1:
        raise InputError(
            f"{text} could be a percentage, a fraction or a factor. Write it with a percent sign: "
            "15% adds 15% each month, and 100% doubles the traffic.",
            "growth",
        )
    if number <= -100:
        raise InputError(f"{text} would leave no traffic. It must be above -100%.", "growth")
    return _round_decimal(number / 100) if is_percentage else number


def list_scales(first_scale: float, growth: float, month_count: int) -> list[float]:
    """Return the scale of each month, from `first_scale` in month 1."""
    scales = [first_scale]
    for index in range(1, month_count):
        scale = _round_decimal(first_scale * (1 + growth) ** index) if growth else first_scale
        if not 1 / _MAX_SCALE <= scale <= _MAX_SCALE:
            raise InputError(
                f"Month {index + 1} would have {scale:.2g} times the traffic, which is outside "
                f"{1 / _MAX_SCALE:g} to {_MAX_SCALE:g}. Use fewer `months=`, or another `growth=`."
            )
        scales.append(scale)
    return scales


def _round_decimal(number: float) -> float:
    """Return the float that a user would type: 1.3225, where 1.15 ** 2 is 1.3224999999999998."""
    return float(f"{number:.12g}")
