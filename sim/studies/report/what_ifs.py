"""The usual what-ifs: `compare` on a workload with one assumption changed, and their totals."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from sim.analysis.candidates import Candidate
from sim.analysis.log_parameters import PREFIX_TOKENS, THINK_TIME
from sim.analysis.overrides import apply_overrides
from sim.analysis.recommend import recommend_policy
from sim.analysis.source import RATE, TrafficSource
from sim.config import Policies
from sim.errors import InputError, NoParameterError
from sim.parallel import Workers
from sim.results.levels import Bill, ScaleLevel
from sim.results.report import FACTORS, WhatIf
from sim.studies.advice.compaction import THRESHOLD_TOKENS, apply_compaction
from sim.studies.advice.variant import LayoutVariant
from sim.studies.capacity.pools import PoolSet
from sim.studies.levels.evaluation import LevelResult, build_level, sum_bills
from sim.studies.levels.workloads import LoadedWorkload
from sim.studies.report.models import list_other_models
from sim.studies.sweep.points import Point

_MODEL, _COMPACT_AT = "model", "compact-at"
_MULTIPLES = {"x0.5": 0.5, "x2": 2}
_SCALED_PARAMETERS = THINK_TIME, PREFIX_TOKENS
_PARAMETER_ORDER = (RATE, *_SCALED_PARAMETERS, _MODEL, _COMPACT_AT)
_NOT_RUN = LevelResult(ScaleLevel(factor=1))


class Change(NamedTuple):
    """An override, as `WhatIf` has it."""

    parameter: str
    value: str


def evaluate_what_ifs(
    workload: LoadedWorkload,
    levels: Sequence[LevelResult],
    curves: Sequence[Candidate],
    workers: Workers,
) -> dict[Change, LevelResult]:
    """Return the answer for each change that applies to `workload`.

    Those for the traffic are among `levels`, which has one for each of `FACTORS`. Those that the
    sensitivity table shares also price `curves`.
    """
    results = {Change(RATE, text): levels[FACTORS.index(f)] for text, f in _MULTIPLES.items()}
    sources = dict(_list_changed_sources(workload))
    steps = [
        (source, curves if change.parameter in _SCALED_PARAMETERS else ())
        for change, source in sources.items()
    ]
    evaluate = partial(_evaluate_step, workload.policies, workload.pools)
    answers = workers.map(evaluate, steps, holds_gil=workload.source.needs_simpy)
    return results | dict(zip(sources, answers, strict=True))


def index_points_by_value(
    source: TrafficSource, results: Mapping[Change, LevelResult]
) -> dict[str, dict[float, Point]]:
    """Return the points of `results` that the sensitivity table needs, by parameter and value."""
    points: dict[str, dict[float, Point]] = defaultdict(dict)
    for (name, text), result in results.items():
        if name in _SCALED_PARAMETERS and result.point:
            points[name][source.get_parameter(name).read_value(text)] = result.point
    return dict(points)


def list_what_ifs(results: Mapping[Change, LevelResult], base: LevelResult) -> list[WhatIf]:
    """Return the records of one workload's `results`. `base` is its level at 1x."""
    return [
        _build_what_if(change, result.level.best, result.level.bill, base.level.bill)
        for change, result in results.items()
    ]


def sum_what_ifs(
    results_by_workload: Sequence[Mapping[Change, LevelResult]], bases: Sequence[LevelResult]
) -> list[WhatIf]:
    """Return each change's total. A workload that lacks the change adds its level of `bases`."""
    changes = dict.fromkeys(change for results in results_by_workload for change in results)
    base_bill, totals = sum_bills(bases), []
    for change in sorted(changes, key=lambda change: _PARAMETER_ORDER.index(change.parameter)):
        parts = [
            results.get(change, base)
            for results, base in zip(results_by_workload, bases, strict=True)
        ]
        bill = sum_bills(parts) if all(part.level.bill for part in parts) else None
        totals.append(_build_what_if(change, None, bill, base_bill))
    return totals


def _build_what_if(
    change: Change, best: str | None, bill: Bill | None, base: Bill | None
) -> WhatIf:
    change_usd = bill.usd - base.usd if bill and base and bill.monthly == base.monthly else None
    return WhatIf(**change._asdict(), best=best, bill=bill, change_usd=change_usd)


def _list_changed_sources(
    workload: LoadedWorkload,
) -> Iterator[tuple[Change, TrafficSource | None]]:
    """Yield each change that applies to `workload`, with its source or None if that is invalid."""
    source = workload.source
    for name in _SCALED_PARAMETERS:
        for text in _MULTIPLES:
            try:
                if source.get_parameter(name).value:
                    yield Change(name, text), apply_overrides([source], {name: text})[0]
            except NoParameterError:
                break
            except InputError:
                yield Change(name, text), None
    for model_id in list_other_models(source):
        try:
            moved = workload.load_as_model(model_id) if workload.origin else None
        except InputError:
            moved = None
        yield Change(_MODEL, model_id), moved
    if compacted := apply_compaction(source, LayoutVariant(source)):
        yield Change(_COMPACT_AT, str(THRESHOLD_TOKENS)), compacted


def _evaluate_step(
    policies: Policies, pools: PoolSet, step: tuple[TrafficSource | None, Sequence[Candidate]]
) -> LevelResult:
    """Return `compare`'s answer without peaks. `step` is a source and its extra candidates."""
    source, curves = step
    try:
        if source is None or not source.is_affordable_level:
            return _NOT_RUN
        answer = recommend_policy(source, policies, extra=curves)
    except InputError:  # such as a named policy that another model does not sell
        return _NOT_RUN
    is_answered = answer.best and answer.table.request_count
    return build_level(answer, {}, pools, 1) if is_answered else _NOT_RUN
