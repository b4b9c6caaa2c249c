"""Which fit of the time to first token applies to each model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim.analysis.latency_fit import Measurements
from sim.config import CompareConfig, SourceConfig
from sim.errors import InputError, annotate_option_error
from sim.logs import Calls, Log
from sim.prices import PriceBook
from sim.prices.facts import LatencyFit, load_data
from sim.prices.throughput_keys import LATENCY_KEYS
from sim.units import SECOND
from sim.workload import NONE

_MAX_MEASUREMENTS = 5000
"""For each model. Every source holds them, and is sent to worker processes."""
_UNNAMED_MODEL = ""


class ModelLatency(NamedTuple):
    model: str
    """The model that `fit` describes."""
    fit: LatencyFit
    measurement_count: int = 0
    """The log's requests that were fitted, or 0 for a fit from elsewhere."""


@dataclass(frozen=True, eq=False)
class LatencyModels:
    """The measured latency of each model that has one. A log's is fitted on first use."""

    book: PriceBook
    measurements: Mapping[str, Measurements]
    """By model id."""
    borrowed_model: str | None = None
    """The model whose fit applies to all."""

    def find_fit(self, model: str) -> ModelLatency | None:
        """Return the first fit for `model` of: the log's, the price file's and the bundled one."""
        model = self.borrowed_model or model
        measurements = self.get_measurements(model)
        if measurements and measurements.fit:
            return ModelLatency(model, measurements.fit, len(measurements))
        fit = self.book.find_latency_fit(model)
        return ModelLatency(model, fit) if fit else None

    def get_measurements(self, model: str) -> Measurements | None:
        """Return those of `model`. A log that names no model is taken to be of the priced one."""
        unnamed = None if self.borrowed_model else self.measurements.get(_UNNAMED_MODEL)
        return self.measurements.get(model, unnamed)


def find_latency_models(config: SourceConfig, book: PriceBook, log: Log | None) -> LatencyModels:
    """Return the fits for `config`. Raise InputError if its `latency_like` has none."""
    calls = log.content if log else None
    measurements = _collect_measurements(calls, book) if isinstance(calls, Calls) else {}
    if not isinstance(config, CompareConfig) or config.latency_like is None:
        return LatencyModels(book, measurements)
    with annotate_option_error("latency_like"):
        model = book.model(config.latency_like).id
        models = LatencyModels(book, measurements, model)
        if not models.find_fit(model):
            raise InputError(
                f"{model} has no measured time to first token. Choose from "
                f"{', '.join(load_data().latency.models)}, or give its "
                f"{', '.join(LATENCY_KEYS)} with `prices=FILE`."
            )
    return models


def _collect_measurements(calls: Calls, book: PriceBook) -> dict[str, Measurements]:
    """Return, by model id, up to `_MAX_MEASUREMENTS` evenly spaced measured rows of `calls`."""
    if not len(measured_rows := np.flatnonzero(calls.first_token != NONE)):
        return {}
    names, prompt, by_model = calls.model.names, calls.prompt, {}
    ids = np.array([model.id if (model := book.find_model(name)) else name for name in names])
    for model_id in dict.fromkeys(ids.tolist()):
        rows = measured_rows[(ids == model_id)[calls.model.codes[measured_rows]]]
        if len(rows) and (model_id != _UNNAMED_MODEL or len(names) == 1):
            rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MAX_MEASUREMENTS), dtype=int)]
            seconds = calls.first_token[rows] / SECOND
            by_model[model_id] = Measurements(prompt[rows], calls.read[rows], seconds)
    return by_model
