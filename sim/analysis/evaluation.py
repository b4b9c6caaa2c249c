"""`evaluate_policies`: run candidates on the same requests, and add up what each costs."""

import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce
from operator import add

import numpy as np

from sim.analysis.candidates import Candidate, assign_by_fold, restrict_workers
from sim.analysis.cost_table import CostTable, stack_tables
from sim.analysis.hindsight import compute_lower_bound
from sim.analysis.misses import MissClassifier
from sim.analysis.partitions import partition_slice
from sim.analysis.policy_run import PolicyRun, run_policy
from sim.analysis.pricing import Buckets, SlicePricer
from sim.analysis.sampling import RequestBudget
from sim.analysis.single_ttl import SingleTtlPricer, is_linear
from sim.analysis.slices import TrafficSlice
from sim.analysis.source import TrafficSource
from sim.engines.simulate import is_kernel_exact
from sim.errors import InputError
from sim.parallel import SERIAL, Workers
from sim.policy import BILLED
from sim.stats import Stratum
from sim.uncertainty import Assumption, Bound, Uncertainty
from sim.units import HOUR
from sim.usage import Modifier

_MIN_REQUESTS_FOR_THREADS, _MIN_REQUESTS_FOR_PROCESSES = 50_000, 10_000
_MIN_TTLS_FOR_ONE_PASS = 4


class Detail(enum.Flag):
    """What to compute besides the costs."""

    COSTS_ONLY = 0
    BOUNDS = enum.auto()
    """The costs of runnable policies under each assumption that the input allows."""
    MISSES = enum.auto()
    ALL = BOUNDS | MISSES


def evaluate_policies(
    source: TrafficSource,
    candidates: Sequence[Candidate],
    detail: Detail = Detail.COSTS_ONLY,
    workers: Workers = SERIAL,
) -> CostTable:
    """Return what each of the tuned `candidates` costs in one period of `source`."""
    if source.engine == "exact":
        return stack_tables([evaluate_closed_form(source, candidate) for candidate in candidates])
    workers = restrict_workers(workers, candidates)
    builders: list[Callable[[], TrafficSlice]]
    builders = [partial(source.get_slice, index) for index in range(source.slice_count)]
    if source.slice_count == 1:
        workers = replace(workers, executor=None)  # sending a slice takes longer than running it
        # A custom policy sees every request in order.
        is_whole = source.engine == "simpy" or any(candidate.custom for candidate in candidates)
        traffic = source.get_slice(0)
        builders = [] if is_whole else partition_slice(traffic)
        if not builders:
            return evaluate_slice(traffic, candidates, detail, source.engine, workers=workers)
    miss_budget = max(RequestBudget.MISS_CAUSES // len(builders), 1000)
    step = partial(_build_and_evaluate, candidates, detail, source.engine, miss_budget)
    return reduce(add, workers.map(step, builders, holds_gil=source.engine == "simpy"))


def evaluate_slice(
    traffic: TrafficSlice,
    candidates: Sequence[Candidate],
    detail: Detail = Detail.COSTS_ONLY,
    engine: str = "auto",
    miss_budget: int = RequestBudget.MISS_CAUSES,
    workers: Workers = SERIAL,
) -> CostTable:
    """Return the weighted costs of `candidates` on one slice, in their order."""
    workload, pricer, tables = traffic.workload, SlicePricer(traffic), []
    remaining = list(candidates)
    if (
        engine != "simpy"
        and Detail.MISSES not in detail
        and (table := _price_single_ttls(pricer, remaining, Detail.BOUNDS in detail))
    ):
        tables, remaining = [table], [c for c in candidates if c.name not in table]
    classifier = MissClassifier(traffic, miss_budget) if Detail.MISSES in detail else None
    needs_simpy = engine == "simpy" or traffic.has_moving_breakpoints
    if len(workload) < (_MIN_REQUESTS_FOR_PROCESSES if needs_simpy else _MIN_REQUESTS_FOR_THREADS):
        workers = SERIAL
    elif workers.local_count > 1:
        traffic.index.compute_gaps(replace(workers, progress=None))
    step = partial(_evaluate_candidate, pricer, classifier, Detail.BOUNDS in detail, engine)
    tables += workers.map(step, remaining, holds_gil=needs_simpy)
    return stack_tables(tables).take_policies([candidate.name for candidate in candidates])


def evaluate_closed_form(source: TrafficSource, candidate: Candidate) -> CostTable:
    """Return the expected costs of one period. Raise InputError if there is no closed form."""
    from sim.engines.analytic import compute_expected_usage

    if source.scenario is None:
        raise InputError("A log has no closed form. Use another `engine=`.")
    if candidate.policy is None:
        raise InputError(f"{candidate.name} has no closed form. Use another `engine=`.")
    scenario, provider = source.scenario.scaled(source.scale), source.provider
    expected = compute_expected_usage(
        scenario,
        candidate.policy,
        provider.model.minimum,
        provider.first_token_delay_us,
        provider.rules,
    )
    classes, class_index = scenario.traffic, expected.class_index
    modifiers = np.array([Modifier.BATCH if traffic.batch else 0 for traffic in classes])
    model_names = [str(traffic.model) for traffic in classes]
    buckets = Buckets(
        provider.book.build_tariff(
            model_names, class_index, expected.prompt, None, modifiers[class_index]
        ),
        cell=np.zeros_like(class_index),
        request_count=np.ones_like(class_index),
        weight=expected.per_hour * source.period_us / HOUR,
        stratum=Stratum(1, 1),
    )
    table = buckets.price_usage([candidate.name], expected.usage)
    return replace(table, engines=frozenset({"exact"}))


def _build_and_evaluate(
    candidates: Sequence[Candidate],
    detail: Detail,
    engine: str,
    miss_budget: int,
    build_slice: Callable[[], TrafficSlice],
) -> CostTable:
    return evaluate_slice(build_slice(), candidates, detail, engine, miss_budget)


def _price_single_ttls(
    pricer: SlicePricer, candidates: Sequence[Candidate], with_bounds: bool
) -> CostTable | None:
    """Return the table of the candidates that one pass can price, if that pass is worthwhile."""
    traffic, cache = pricer.traffic, pricer.traffic.cache
    linear = [c for c in candidates if is_linear(c, cache.rules, cache.first_token_delay_us)]
    if with_bounds and traffic.workload.alternative_sharings:  # one pass has one sharing
        linear = [candidate for candidate in linear if not candidate.is_runnable]
    if len(linear) < _MIN_TTLS_FOR_ONE_PASS or traffic.workload.billed:
        return None
    if not traffic.workload.request_count:
        return None
    ttl_pricer = SingleTtlPricer(pricer)
    return ttl_pricer.price_candidates(linear) if is_kernel_exact(ttl_pricer.plan) else None


def _evaluate_candidate(
    pricer: SlicePricer,
    classifier: MissClassifier | None,
    with_bounds: bool,
    engine: str,
    candidate: Candidate,
) -> CostTable:
    traffic, name = pricer.traffic, candidate.name
    if not candidate.is_simulated and name != BILLED:
        bounds = map(
            compute_lower_bound, [pricer, *map(SlicePricer, traffic.alternatives.values())]
        )
        return min(bounds, key=lambda table: table.get_input_usd(name))
    if not (candidate.is_simulated or classifier or traffic.is_scaled):
        return pricer.price_bill(name)
    run = candidate.run_on(traffic, engine)
    table = pricer.price_run(name, run)
    if (
        with_bounds
        and not run.is_billed
        and (candidate.is_runnable or name == BILLED or classifier)
    ):
        price_run = lru_cache(1)(partial(pricer.price_run, name))  # a run can come twice in a row
        offsets = {
            assumption: price_run(other).input_usd - table.input_usd
            for assumption, other in _simulate_bounds(candidate, run)
        }
        table = replace(table, offsets_usd=offsets)
    if classifier:
        totals, is_sampled = classifier.summarize_misses(run)
        sampled = frozenset([name] if is_sampled else [])
        table = replace(table, misses={name: totals}, policies_with_sampled_misses=sampled)
    return table


def _simulate_bounds(
    candidate: Candidate, run: PolicyRun
) -> Iterator[tuple[Assumption, PolicyRun]]:
    yield from run.simulate_bounds()
    if candidate.fold_policies and set(map(str, candidate.fold_policies)) != {candidate.resolved}:
        held_out = run_policy(run.traffic, assign_by_fold(run.traffic, candidate.fold_policies))
        yield Assumption(Uncertainty.PING_TUNING, Bound.LOWER), held_out
