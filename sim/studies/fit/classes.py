"""Sorting a log's threads into a few classes, under names that give nothing away."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sim.arrays import Floats, Ints
from sim.logs import MAIN, SUBAGENT
from sim.studies.fit.threads import Threads
from sim.usage import Modifier
from sim.workload import NONE

MOST_CLASSES = 8
_LEAST_SHARE = 0.01
"""Of the cost or of the tokens. A smaller class joins the one that is most like it."""
_GENERIC_NAMES = {"all", "other", MAIN, SUBAGENT}


@dataclass(frozen=True, eq=False)
class LogClass:
    name: str
    model: str
    batch: bool
    marks_end: bool
    depth: int
    """How many shared layers it has."""
    threads: Threads


def find_classes(threads: Threads, usd: Floats) -> list[LogClass]:
    """The largest first. `usd` is each request's cost without caching."""
    workload, firsts = threads.workload, threads.firsts
    traits = (  # in order of how much it takes to be alike
        threads.marks_end,
        workload.model[firsts],
        (workload.modifiers[firsts] & Modifier.BATCH) > 0,
        workload.class_index[firsts],
        _depths(threads),
    )
    shape = [int(trait.max()) + 1 for trait in traits]
    codes, kind = np.unique(np.ravel_multi_index(traits, shape), return_inverse=True)
    kinds = np.column_stack(np.unravel_index(codes, shape))
    amounts = (
        np.add.reduceat(each[threads.rows], threads.starts) for each in (usd, workload.prompt)
    )
    totals = [np.bincount(kind, amount) for amount in amounts]
    share = np.max([total / (total.sum() or 1) for total in totals], axis=0)
    ranked = np.argsort(-share, kind="stable")[:MOST_CLASSES]
    hosts = kinds[ranked[share[ranked] >= min(_LEAST_SHARE, share.max())]]
    likeness = (kinds[:, None] == hosts) @ 2 ** np.arange(len(traits))[::-1]
    home = likeness.argmax(axis=1)[kind]
    names = _names(hosts, workload.class_names, workload.models)
    return [
        LogClass(name, workload.models[model], bool(batch), bool(marks), depth, threads.take(own))
        for name, (marks, model, batch, _, depth), own in zip(
            names, hosts.tolist(), (home == place for place in range(len(hosts))), strict=True
        )
    ]


def _depths(threads: Threads) -> Ints:
    """Layers set a thread apart where they are most of its tokens. Others take the usual number."""
    workload, firsts = threads.workload, threads.firsts
    depth: Ints = np.count_nonzero(threads.nodes != NONE, axis=1)
    tokens = np.add.reduceat(workload.prompt[threads.rows], threads.starts)
    minor = (depth > 0) & (2 * threads.shared * threads.turns < tokens)
    peers = (workload.class_index[firsts] * len(workload.models) + workload.model[firsts]) * 2
    peers = np.unique((peers + threads.marks_end)[minor], return_inverse=True)[1]
    depth[minor] = np.rint(np.bincount(peers, depth[minor]) / np.bincount(peers))[peers]
    return depth


def _names(hosts: Ints, groups: tuple[str, ...], models: tuple[str, ...]) -> list[str]:
    numbers = {group: n for n, group in enumerate(dict.fromkeys(hosts[:, 3].tolist()), 1)}
    names, seen = [], Counter[str]()
    for _, model, _, group, _ in hosts.tolist():
        name = groups[group] if groups[group] in _GENERIC_NAMES else f"class-{numbers[group]}"
        if len(set(hosts[hosts[:, 3] == group, 1])) > 1:
            short = "".join(c if c.isalnum() else "-" for c in models[model][:60].lower())
            name = f"{name}-{short.removeprefix('claude-')}".removeprefix("all-")
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}-part-{seen[name]}")
    return names
