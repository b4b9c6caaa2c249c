"""Times in JSON logs."""

import pytest

from sim import InputError
from sim.logs.times import parse_time


@pytest.mark.parametrize(
    "value",
    [
        "2026-05-28T20:26:40.250Z",
        "2026-05-28 22:26:40.25+02:00",
        "2026-05-28 20:26:40.250 UTC",
        *("2026-05-28t20:26:40.250000000z", "2026-05-28 20:26:40.250", " 1780000000.25 "),
        *(1780000000.25, 1780000000250, 1780000000250000, "1780000000250000000"),
    ],
)
def test_iso_text_and_epoch_units_give_the_same_instant(value):
    assert parse_time(value) == 1_780_000_000_250_000


@pytest.mark.parametrize("value", ["", "yesterday", "01/02/2026", -1, float("nan"), 1e300])
def test_invalid_time_raises_input_error(value):
    with pytest.raises(InputError, match="is not a time"):
        parse_time(value)
