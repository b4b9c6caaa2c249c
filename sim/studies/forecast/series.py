"""Each workload's levels, one for each month."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from sim.analysis.candidates import Candidate, parse_candidates, restrict_workers
from sim.analysis.loading import ONE_PROVIDER_NOTE
from sim.analysis.recommend import recommend_policy
from sim.analysis.source import TrafficSource
from sim.errors import InputError
from sim.notes import Note, make_note
from sim.parallel import SERIAL, Workers
from sim.studies.capacity.pools import PoolSet
from sim.studies.levels.evaluation import LevelResult, evaluate_level, measure_level
from sim.studies.levels.workloads import LoadedWorkload


@dataclass(frozen=True)
class WorkloadSeries:
    source: TrafficSource
    """Without the option `scale`, so that scaling it gives exactly the scale of `compare`."""
    policies: Sequence[Candidate]
    pools: PoolSet
    results: Sequence[LevelResult] = ()
    """By month. The factor of each is the month's scale."""

    def get_source(self, month_index: int) -> TrafficSource:
        return self.source.scaled(self.results[month_index].level.factor)

    def list_notes(self) -> list[Note]:
        """Return the notes of month 1, and the first of each other code in a later month."""
        notes = list(self.results[0].notes)
        for result in self.results[1:]:
            codes = {note.code for note in notes}
            notes += [note for note in result.notes if note.code not in codes]
        if not self.source.has_independent_samples and any(
            result.level.factor != 1 for result in self.results
        ):
            notes.append(make_note("months_from_scaled_log"))
        need, has_limits = self.results[0].level.need, self.pools.has_limits
        unknown = [peak.pool for peak in need.pools if not peak.tiers_known] if need else []
        if unknown and (self.pools.has_tier or not has_limits):
            notes.append(make_note("unknown_tiers", pools=unknown, has_tier=self.pools.has_tier))
        # Each provider of a mixed log is a workload, so the forecast omits none of them.
        return [note for note in dict.fromkeys(notes) if note.code != ONE_PROVIDER_NOTE]


def evaluate_workloads(
    loaded: Sequence[LoadedWorkload],
    scales: Sequence[float],
    workers: Workers,
    known: Sequence[Mapping[float, LevelResult]] = (),
) -> list[WorkloadSeries]:
    """Return the `loaded` workloads with a level at each of `scales`.

    `known` has, for each workload, the levels that have run already, by scale.
    """
    workloads = list(map(_prepare_workload, loaded))
    workers = restrict_workers(workers, (c for w in workloads for c in w.policies))
    results = {(i, scale): levels[scale] for i, levels in enumerate(known) for scale in levels}
    # The largest go first, so that no core is left alone with one of them at the end.
    steps = sorted(
        set(product(range(len(workloads)), scales)) - results.keys(),
        key=lambda step: (-step[1], step[0]),
    )
    outer, inner = (workers, SERIAL) if len(steps) > 1 else (SERIAL, workers)
    evaluate = partial(_evaluate_step, workloads, scales[0], inner)
    needs_simpy = any(workload.source.needs_simpy for workload in workloads)
    results |= dict(zip(steps, outer.map(evaluate, steps, holds_gil=needs_simpy), strict=True))
    return [
        replace(workload, results=[results[index, scale] for scale in scales])
        for index, workload in enumerate(workloads)
    ]


def _prepare_workload(loaded: LoadedWorkload) -> WorkloadSeries:
    source = loaded.source
    if source.months is None:
        raise InputError(
            f"{source.name} covers under a day, which is too short for a monthly bill. Give a "
            "longer log, or its period with `since=` and `until=`, or forecast the scenario that "
            "`ttlsim fit` makes of it."
        )
    policies = parse_candidates(source, loaded.policies)
    if policies and not any(candidate.is_runnable for candidate in policies):
        model = source.provider.model
        raise InputError(
            f"Add a policy that is sold for {source.name}, like {model.default_policies[-1]} on "
            f"{model.id}. Without this option, a forecast also prices today's settings.",
            "policies",
        )
    return WorkloadSeries(source, policies, loaded.pools)


def _evaluate_step(
    workloads: Sequence[WorkloadSeries],
    first_scale: float,
    workers: Workers,
    step: tuple[int, float],
) -> LevelResult:
    """Return the level of `step`, a workload's index and a scale. Month 1 is never omitted."""
    workload, scale = workloads[step[0]], step[1]
    source, policies, pools = workload.source, workload.policies, workload.pools
    if scale != first_scale:
        return evaluate_level(source, policies, (), pools, scale, scale > first_scale)
    answer = recommend_policy(source.scaled(scale), policies, workers=workers)
    answer.check_has_requests()
    return measure_level(answer, pools, scale)
