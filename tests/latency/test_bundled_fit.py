"""The bundled fits, against the trials of Khailo's keep-alive experiment (arXiv 2607.19214)."""

import json

import numpy as np
import pytest
from pytest import approx

import sim
from sim.analysis.latency_fit import Measurements
from sim.prices import PriceBook
from sim.prices.facts import load_data


def read_measurements(data, model):
    """Return both requests of each valid trial on `model` that has no pings."""
    paths = sorted((data / "billed/keepalive-experiment").glob("*.jsonl"))
    if not paths:
        pytest.skip("needs billed/keepalive-experiment in TTLSIM_DATA")
    lines = (line for path in paths for line in path.read_text(encoding="utf-8").splitlines())
    rows = [
        (request["promptTokens"], request["cachedTokens"], request["ttftMs"] / 1000)
        for trial in map(json.loads, lines)
        if model in trial.get("model", "") and trial["validity"]["overall"] and not trial["pings"]
        for request in (trial["reqA"], trial["reqB"])
        if request.get("ttftMs")
    ]
    return Measurements(*map(np.array, zip(*rows, strict=True)))


def test_sonnet_4_5_at_89k_tokens_has_the_measured_miss_and_hit_times():
    options = {"rate": "60/h", "cv": 0, "prefix_tokens": "89k", "duration": "1d", "runs": 1}
    result = sim.compare(model="sonnet-4.5", policies="none,5m", **options)
    miss, hit = (row.ttft_seconds for row in result.policies)
    assert (miss.p50, miss.p95) == approx((2.80, 2.80), rel=0.1)
    assert (hit.p50, hit.p95) == approx((1.47, 1.47), rel=0.1)
    assert "Khailo" in result.to_text(verbose=True)


@pytest.mark.parametrize("model", load_data().latency.models)
def test_bundled_fit_is_that_of_the_trials_and_is_near_their_medians(data, model):
    trials, bundled = read_measurements(data, model), PriceBook().find_latency_fit(model)
    for name in ("base", "uncached", "read", "prompt_range"):
        assert getattr(bundled, name) == approx(getattr(trials.fit, name), abs=0.01)
    predicted = bundled.predict_seconds(trials.prompt, trials.read)
    for is_long in (False, True):
        for is_hit in (False, True):
            rows = ((trials.prompt > 60_000) == is_long) & (
                (2 * trials.read > trials.prompt) == is_hit
            )
            tolerance = 0.21 if (model, is_long, is_hit) == ("deepseek-v3.2", False, True) else 0.1
            assert np.median(predicted[rows]) == approx(
                np.median(trials.seconds[rows]), rel=tolerance
            )
