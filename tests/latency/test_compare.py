"""`ttft_seconds` in a comparison: which fit applies, and what the output says of it."""

import pickle

import numpy as np
import pytest
from pytest import approx

import sim
from sim.analysis.loading import load_source
from sim.config import CompareConfig
from sim.results.compare import Comparison
from tests.support.capacity import build_log
from tests.support.command import run_ttlsim

SONNET, OPUS = "claude-sonnet-4-5", "claude-opus-5-5"
FILE_FIT = {"ttft_base": 1, "ttft_uncached": 10, "ttft_read": 2}
QUICK = {"duration": "1d", "runs": 1, "policies": "none,5m"}


def write_measured_log(directory, model=SONNET, row_count=200, miss_period=4):
    """Write requests that take 0.5 s, plus 8 s for 100k uncached tokens and 1 s for 100k read."""
    lines = [
        "time,model,uncached_tokens,cache_read_tokens,cache_write_tokens,output_tokens,"
        "time_to_first_token_ms"
    ]
    for index in range(row_count):
        uncached = 100 + 500 * (index % 7)
        read, written = (50_000, 0) if index % miss_period else (0, 50_000)
        delay_ms = 500 + (uncached + written) * 0.08 + read * 0.01
        delay_ms += 30_000 * (index % 17 == 0)  # outliers, which must not move the fit
        time = 1_790_000_000 + 60 * index + 600 * (index // miss_period)
        lines.append(f"{time},{model},{uncached},{read},{written},10,{delay_ms:.0f}")
    (path := directory / "measured.csv").write_text("\n".join(lines))
    return path


def list_note_codes(result):
    return [note.code for note in result.assumptions.note_codes if note.code.startswith("ttft")]


def test_model_without_a_measurement_has_null_and_draws_no_sample(monkeypatch):
    def fail_on_call(source):
        raise AssertionError("a sample was drawn")

    monkeypatch.setattr(type(load_source(CompareConfig())), "draw_tuning_sample", fail_on_call)
    result = sim.compare(model="sonnet-4.6", **QUICK)
    assert [row["ttft_seconds"] for row in result.to_dict()["policies"]] == [None, None]
    assert "first token" not in result.to_text(verbose=True)


def test_percentiles_are_over_requests_and_leave_out_pings():
    # Every tenth request follows an hour's gap, in which 14 pings would be most of the traffic.
    seconds = np.cumsum([3600 if index % 10 == 0 else 60 for index in range(200)])
    options = {"prices": {OPUS: FILE_FIT}, "policies": "none,5m,5m+ping:4m:20,hindsight"}
    uncached, plain, pinged, bound = sim.compare(build_log(seconds), **options).policies
    miss, hit = 1 + 10 * 0.11, 1 + 10 * 0.01 + 2 * 0.1
    assert (uncached.ttft_seconds.p50, uncached.ttft_seconds.p95) == approx((miss, miss))
    assert (plain.ttft_seconds.p50, plain.ttft_seconds.p95) == approx((hit, miss))
    assert (pinged.ttft_seconds.p50, pinged.ttft_seconds.p95) == approx((hit, hit))
    assert bound.ttft_seconds is None


def test_log_fit_precedes_the_price_file_and_ignores_outliers(tmp_path):
    result = sim.compare(write_measured_log(tmp_path), prices={SONNET: FILE_FIT})
    assert result.policy("none").ttft_seconds.p50 == approx(0.5 + 8 * 0.516, rel=0.02)
    billed = result.policy("billed").ttft_seconds
    assert (billed.p50, billed.p95) == approx((1.17, 4.7), rel=0.05)
    assert "200 measurements in this log" in " ".join(result.assumptions.notes)
    assert Comparison.from_dict(result.to_dict()) == result


@pytest.mark.parametrize("log_options", [{"row_count": 29}, {"miss_period": 1}])
def test_log_with_too_few_measurements_or_no_hits_falls_back_to_the_price_file(
    tmp_path, log_options
):
    log = write_measured_log(tmp_path, **log_options)
    result = sim.compare(log, prices={SONNET: FILE_FIT}, policies="none")
    assert result.featured.ttft_seconds.p50 == approx(1 + 10 * 0.516, rel=0.01)
    assert list_note_codes(result) == ["ttft_log_insufficient", "ttft_fit"]


def test_log_fit_applies_to_another_model_only_with_latency_like(tmp_path):
    log, options = write_measured_log(tmp_path, OPUS), {"model": "sonnet-5", "policies": "none"}
    assert sim.compare(log, **options).featured.ttft_seconds is None
    borrowed = sim.compare(log, latency_like="opus-5.5", **options).featured.ttft_seconds
    assert borrowed == sim.compare(log, policies="none").featured.ttft_seconds is not None


def test_source_with_measurements_survives_pickling(tmp_path):
    source = load_source(CompareConfig(write_measured_log(tmp_path)))
    restored = pickle.loads(pickle.dumps(source))
    assert restored.latency_models.find_fit(SONNET).fit.uncached == approx(8, rel=0.01)


@pytest.mark.parametrize(("unfitted_count", "is_stated"), [(5, True), (20, False)])
def test_unfitted_model_is_left_out_up_to_a_tenth_of_requests(unfitted_count, is_stated):
    model = (np.arange(100) < unfitted_count).astype(int)
    result = sim.compare(build_log(range(100), 50_000, model=model, models=(SONNET, OPUS)))
    assert (result.featured.ttft_seconds is not None) == is_stated
    assert f"{unfitted_count}% of requests go to {OPUS}" in " ".join(result.assumptions.notes)
    assert ("5% of requests left out" in " ".join(str(result).split())) == is_stated


def test_batched_requests_have_no_time_to_first_token():
    assert sim.compare(model=SONNET, batch=True, **QUICK).featured.ttft_seconds is None


@pytest.mark.parametrize(("tokens", "is_far"), [("5k", True), ("50k", False), ("190k", True)])
def test_prompts_far_outside_the_measured_sizes_are_named(tokens, is_far):
    result = sim.compare(model=SONNET, prefix_tokens=tokens, **QUICK)
    assert ("ttft_extrapolated" in list_note_codes(result)) == is_far
    assert ("far outside the measured sizes" in " ".join(str(result).split())) == is_far


def test_command_names_the_borrowed_model_within_30_lines():
    lines = run_ttlsim("compare", "support-bot", "--latency-like", "gpt-5.1").out.splitlines()
    assert "borrowed from gpt-5.1" in " ".join(" ".join(lines).split())
    assert len(lines) <= 30 and max(map(len, lines)) <= 80


def test_output_on_a_real_log_with_warnings_fits_30_lines(data):
    page = str(sim.compare(data / "billed/spotter", latency_like="sonnet-4.5"))
    assert "first token" in " ".join(page.split()) and len(page.splitlines()) <= 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"latency_like": "opus-5.5"}, "`latency_like=`: claude-opus-5-5 has no .* ttft_base"),
        ({"latency_like": "sonet"}, "`latency_like=`: 'sonet' is not a known model"),
        ({"latency_like": SONNET, "engine": "exact"}, "an engine that simulates requests"),
    ],
)
def test_invalid_latency_like_raises_input_error(options, message):
    with pytest.raises(sim.InputError, match=message):
        sim.compare(**options)
