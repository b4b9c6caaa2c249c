"""Each policy's time to first token: the models' fits, applied to a sample of its requests."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sim.analysis.latency import LatencyModels, ModelLatency
from sim.analysis.latency_fit import MIN_HITS_AND_MISSES, MIN_MEASUREMENTS
from sim.analysis.recommendation import Recommendation
from sim.arrays import Bools, Ints
from sim.notes import Note, make_note
from sim.policy import BILLED
from sim.prices.facts import LatencyFit
from sim.results.compare import Latency
from sim.usage import Modifier

_MAX_UNFITTED_SHARE = 0.1
"""If more of the requests go to models without a fit, no percentile is stated."""
_EXTRAPOLATION_RATIO = 2
"""A size is far outside the fitted ones if it differs from the nearest by more than this factor."""
_MIN_EXTRAPOLATED_SHARE = 0.05
"""Fewer requests than this cannot set the 95th percentile."""


class FirstTokenTimes(NamedTuple):
    by_policy: dict[str, Latency]
    notes: list[Note]


def estimate_first_token_times(answer: Recommendation) -> FirstTokenTimes:
    """Return the percentiles for `answer.listed`. Nothing is simulated if no model has a fit."""
    source, models = answer.source, answer.source.latency_models
    if models is None or source.engine == "exact":
        return FirstTokenTimes({}, [])
    fits = {name: found for name in source.model_names if (found := models.find_fit(name))}
    notes = list(_list_unfitted_log_notes(models, source.provider.model.id))
    if not fits:
        return FirstTokenTimes({}, notes)

    traffic = source.draw_tuning_sample()
    workload = traffic.workload
    is_timed = ((workload.modifiers | int(traffic.book.modifiers)) & int(Modifier.BATCH)) == 0
    is_timed[: workload.first_counted_row] = False
    rows_by_model = {
        name: rows
        for name in fits
        if len(
            rows := np.flatnonzero(is_timed & (np.array(workload.models) == name)[workload.model])
        )
    }
    fitted_count, timed_count = sum(map(len, rows_by_model.values())), int(is_timed.sum())
    if fitted_count < timed_count:
        share = 1 - fitted_count / timed_count
        unfitted = sorted(set(source.model_names) - fits.keys())
        is_stated = share <= _MAX_UNFITTED_SHARE
        notes.append(make_note("ttft_unfitted", models=unfitted, share=share, is_stated=is_stated))
        if not is_stated:
            return FirstTokenTimes({}, notes)
    if not fitted_count:
        return FirstTokenTimes({}, notes)

    by_policy, extrapolated_counts = {}, dict.fromkeys(rows_by_model, 0)
    for candidate in (c for c in answer.listed if c.is_simulated or c.name == BILLED):
        read, seconds = candidate.run_on(traffic).usage.read, []
        for name, rows in rows_by_model.items():
            fit, prompt = fits[name].fit, workload.prompt[rows]
            seconds.append(fit.predict_seconds(prompt, read[rows]))
            count = int(_mark_extrapolated(fit, prompt, read[rows]).sum())
            extrapolated_counts[name] = max(extrapolated_counts[name], count)
        p50, p95 = np.percentile(np.concatenate(seconds), [50, 95]).tolist()
        by_policy[candidate.name] = Latency(p50=p50, p95=p95)
    shares = {name: count / len(rows_by_model[name]) for name, count in extrapolated_counts.items()}
    return FirstTokenTimes(by_policy, [*notes, *_list_fit_notes(fits, shares)])


def _mark_extrapolated(fit: LatencyFit, prompt: Ints, read: Ints) -> Bools:
    """Return whether each request's prompt or uncached part is far outside the fitted sizes."""
    low, high = fit.prompt_range or (0, np.inf)
    return (
        (prompt * _EXTRAPOLATION_RATIO < low)
        | (prompt > high * _EXTRAPOLATION_RATIO)
        | (prompt - read > (fit.max_uncached or high) * _EXTRAPOLATION_RATIO)
    )


def _list_unfitted_log_notes(models: LatencyModels, model: str) -> Iterator[Note]:
    if (measurements := models.get_measurements(model)) and not measurements.fit:
        yield make_note(
            "ttft_log_insufficient",
            model=model,
            count=len(measurements),
            min_count=MIN_MEASUREMENTS,
            min_hits=MIN_HITS_AND_MISSES,
        )


def _list_fit_notes(
    fits: Mapping[str, ModelLatency], extrapolated_shares: Mapping[str, float]
) -> Iterator[Note]:
    for name, share in extrapolated_shares.items():
        model, fit, measurement_count = fits[name]
        yield make_note(
            "ttft_fit",
            model=model,
            base=fit.base,
            uncached=fit.uncached,
            read=fit.read,
            source=fit.source,
            host=fit.host,
            count=measurement_count,
        )
        if model != name:
            yield make_note("ttft_borrowed", model=model)
        if fit.prompt_range and share >= _MIN_EXTRAPOLATED_SHARE:
            low, high = fit.prompt_range
            yield make_note(
                "ttft_extrapolated",
                model=name,
                share=share,
                low=low,
                high=high,
                max_uncached=fit.max_uncached,
            )
