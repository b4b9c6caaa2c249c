"""Small logs whose peaks can be computed by hand."""

import numpy as np

import sim
from sim.units import SECOND
from sim.workload import NONE, PrefixTree, Workload

OPUS = "claude-opus-5-5"


def build_log(seconds, prompt=11_000, **columns):
    """Return requests at `seconds`, with a shared prefix of 10,000 tokens and 100 of output."""
    tree = PrefixTree.build([NONE], [10_000])
    columns = {"prefix": 0, "tree": tree, "output": 100, "models": (OPUS,)} | columns
    return Workload.build(np.array(seconds) * SECOND, prompt, **columns)


def measure_policy(source, policy, **options):
    return sim.capacity(source, policies=policy, **options).policies[0]
