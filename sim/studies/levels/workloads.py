"""Which sources of a report or a forecast make up each workload."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations, product
from typing import NamedTuple, TypeVar

from sim.analysis.inputs import is_scenario, list_disk_paths, list_input_paths, restrict_options
from sim.analysis.loading import load_sources, read_log
from sim.analysis.overrides import apply_overrides
from sim.analysis.source import TrafficSource
from sim.config import Policies, RateLimitConfig, Source, as_list
from sim.errors import InputError
from sim.limits import MAX_REPORT_WORKLOADS
from sim.logs import Log
from sim.studies.capacity.pools import PoolSet, parse_limit_overrides
from sim.traffic import Scenario


class WorkloadOrigin(NamedTuple):
    """What loads a workload again, without reading its scenario file or its log."""

    config: RateLimitConfig
    """Without the options that the workload's source records: overrides, `no_pings` and `scale`."""
    log: Log | None


_Config = TypeVar("_Config", bound=RateLimitConfig)


class LoadedWorkload(NamedTuple):
    source: TrafficSource
    pools: PoolSet
    billed_log: Log | None
    """The log to audit, if it has billed usage."""
    policies: Policies
    origin: WorkloadOrigin | None = None
    """None for one part of a mixed log, which `model` could only price as a whole."""

    def load_as_model(self, model_id: str) -> TrafficSource:
        """Return `source` on the model `model_id`, with the same overrides, search and scale."""
        assert self.origin
        source = next(load_sources(replace(self.origin.config, model=model_id), self.origin.log))
        (source,) = apply_overrides([source], dict(self.source.overrides))
        if not self.source.allows_extra_requests:
            source = source.without_extra_requests()
        return replace(source, name=self.source.name).scaled(self.source.scale)


def load_workloads(config: RateLimitConfig) -> list[LoadedWorkload]:
    """Return the workloads in `config.source`, under distinct names. Each log is read once."""
    # An override needs only one workload that has it, so all are loaded before it is applied.
    parts = split_workloads(replace(config, overrides=None, scale=1.0))
    workloads = [
        workload for part in parts for workload in load_parts(part, read_workload_log(part))
    ]
    sources = apply_overrides([workload.source for workload in workloads], config.parse_overrides())
    names = make_names_unique([source.name for source in sources])
    return [
        workload._replace(source=replace(source, name=name).scaled(config.scale))
        for workload, source, name in zip(workloads, sources, names, strict=True)
    ]


def split_workloads(config: _Config) -> list[_Config]:
    """Return a config for each workload, with only the options that apply to it.

    All the log files and globs are one workload. Each scenario and each directory is another.
    """
    inputs = as_list(config.source)
    _check_no_overlap(inputs)
    files = list(filter(names_log_files, inputs))
    sources = [
        files if names_log_files(source) else source
        for source in inputs
        if not names_log_files(source) or source is files[0]
    ]
    if len(sources) > MAX_REPORT_WORKLOADS:
        raise InputError(
            f"That is {len(sources)} workloads, past the limit of {MAX_REPORT_WORKLOADS}. "
            "To make several directories one workload, name their parent directory."
        )
    if len(set(map(is_scenario, sources))) > 1:
        return [restrict_options(config, source) for source in sources]
    return [replace(config, source=source) for source in sources or [None]]


def make_names_unique(names: Sequence[str]) -> list[str]:
    """Return `names` with a number after each repeat: `logs`, `logs (2)`."""
    counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        counts[name] += 1
        unique_names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return unique_names


def read_workload_log(config: RateLimitConfig) -> Log | None:
    """Return the log of the one workload in `config`, or None if that is a scenario."""
    return None if config.source is None or is_scenario(config.source) else read_log(config)


def load_parts(config: RateLimitConfig, log: Log | None) -> Iterator[LoadedWorkload]:
    """Yield a workload for each provider. The first has the named policies and the whole audit."""
    overrides = parse_limit_overrides(config)
    if log is None and is_scenario(config.source) and not isinstance(config.source, Scenario):
        config = replace(config, source=Scenario.load(config.source))
    sources, policies = list(load_sources(config, log)), config.policies
    # An executor and a callback may not pickle, and loading uses neither.
    unchanged = replace(
        config, overrides=None, no_pings=False, scale=1.0, executor=None, progress=None
    )
    origin = WorkloadOrigin(unchanged, log) if len(sources) == 1 else None
    for source in sources:
        if len(sources) > 1:
            source = replace(source, name=f"{source.name}, {source.provider.model.id}")
        # A tier does not apply to a workload whose provider's tiers are unknown.
        has_tiers = any(pool.tiers for pool in PoolSet(source, None, {}))
        pools = PoolSet(source, config.tier if has_tiers else None, overrides)
        billed_log = log if source.client.has_bill else None
        yield LoadedWorkload(source, pools, billed_log, policies, origin)
        log = policies = None


def names_log_files(source: Source) -> bool:
    return not is_scenario(source) and any(not path.is_dir() for path in list_input_paths(source))


def _check_no_overlap(inputs: Sequence[Source]) -> None:
    """Reject traffic that is in two workloads. Only within one log are duplicates dropped."""
    files = list_disk_paths(list(filter(names_log_files, inputs)))
    scenarios = list_input_paths(list(filter(is_scenario, inputs)))
    standalone = list_input_paths([source for source in inputs if not names_log_files(source)])
    del standalone[MAX_REPORT_WORKLOADS:]  # more are an error anyway
    # A glob may match a directory, so either path of a pair can be the outer one.
    pairs = [*permutations(standalone, 2), *product(files, standalone), *product(standalone, files)]
    for inner, outer in pairs:
        if inner.resolve() == outer.resolve():
            raise InputError(f"{inner} is named twice, and would count twice. Name it once.")
        if inner not in scenarios and inner.resolve().is_relative_to(outer.resolve()):
            raise InputError(f"{inner} is inside {outer}, and would count twice. Name only one.")
