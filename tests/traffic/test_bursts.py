"""Bursts in logs and in scenarios."""

from dataclasses import replace

import numpy as np
import pytest

import sim
from sim.traffic import Bursts, Layer, Poisson, Profile, Scenario, Traffic, generate, scale_log
from sim.traffic.scaling import index_scaling_units
from sim.units import DAY, MINUTE, SECOND

DOCUMENT = Layer("document", "10k", variants=30, zipf=1, per_burst=True)
FAN_OUT = Traffic(arrivals=Bursts("16/h", size=16, gap="0.4s"), prefix=[DOCUMENT])
SYSTEM = Layer("system", "3k")


def generate_log(*traffic, days=14):
    return generate(Scenario(traffic), 0, 0, round(days * DAY), 0)


def compute_mean_unit_size(log, rows=slice(None)):
    return np.unique(index_scaling_units(log)[rows], return_counts=True)[1].mean()


@pytest.mark.parametrize("per_burst", [False, True])
def test_burst_is_one_unit_of_scaling(per_burst):
    log = generate_log(FAN_OUT.replace(prefix=[DOCUMENT.replace(per_burst=per_burst)]))
    assert compute_mean_unit_size(log) == pytest.approx(16, rel=0.02)


def test_bursts_are_found_among_busy_traffic_with_the_same_first_layer():
    background = Traffic(arrivals="5/min", prefix=[SYSTEM])
    log = generate_log(FAN_OUT.replace(prefix=[SYSTEM, DOCUMENT]), background, days=4)
    is_fan_out = log.class_index == 0
    unclassified = replace(log, class_index=np.zeros(len(log), dtype=np.int64))
    assert compute_mean_unit_size(unclassified, is_fan_out) == pytest.approx(16, rel=0.05)
    assert compute_mean_unit_size(unclassified, ~is_fan_out) < 1.01


@pytest.mark.parametrize("resolution_us", [1, SECOND, MINUTE])
@pytest.mark.parametrize(
    ("arrivals", "layer", "days"),
    [
        (Poisson("2/h"), SYSTEM, 30),
        (Poisson("10/s"), SYSTEM, 0.02),
        (Poisson("200/h"), Layer("document", 9, variants=2000, zipf=1), 7),
        (Poisson("200/h"), SYSTEM.replace(changes_every="15m"), 7),
        (Poisson("100/h", profile=Profile(hours=[0] * 20 + [1] * 4)), SYSTEM, 14),
    ],
)
def test_poisson_arrivals_are_separate_units(arrivals, layer, days, resolution_us):
    log = generate_log(Traffic(arrivals=arrivals, prefix=[layer]), days=days)
    log = replace(log, time=log.time // resolution_us * resolution_us)
    assert compute_mean_unit_size(log) < 1.01


@pytest.mark.parametrize("factor", [0.3, 2.5])
def test_scaled_log_keeps_the_size_of_its_bursts(factor):
    scaled = scale_log(generate_log(FAN_OUT), factor, 0)
    assert np.mean(np.diff(scaled.time) <= 0.4 * SECOND) == pytest.approx(15 / 16, abs=0.005)


@pytest.mark.parametrize("turns", [None, 2])
def test_per_burst_layer_has_one_variant_in_each_burst(turns):
    traffic = FAN_OUT.replace(arrivals=Bursts("4/h", size=4), turns=turns, gap=turns and "1m")
    log = generate_log(traffic, days=100)
    assert len(set(zip(log.time, log.prefix, strict=True))) == len(set(log.time))
    assert np.bincount(log.prefix)[0] / len(log) == pytest.approx(DOCUMENT.shares[0], abs=0.03)


def test_per_burst_layer_is_written_once_by_each_burst():
    """Bursts almost never share a document, and members start after the first token."""
    layer = DOCUMENT.replace(variants=100_000, zipf=0)
    traffic = Traffic(arrivals=Bursts("40/h", size=4, gap="5s"), prefix=[layer])
    (row,) = sim.compare(Scenario([traffic]), policies="5m", runs=3).policies
    assert row.hit_rate == pytest.approx(3 / 4, abs=0.002)


def test_per_burst_layer_needs_bursts_and_has_no_closed_form():
    with pytest.raises(sim.InputError, match="per_burst"):
        FAN_OUT.replace(arrivals="16/h")
    with pytest.raises(sim.InputError, match="no closed form"):
        sim.compare(Scenario([FAN_OUT]), policies="5m", engine="exact")
