"""Read a block log, and send each request through the SimPy engine's block-level cache."""

import json
import sys
import time

from sim.analysis.loading import load_source
from sim.analysis.policy_run import run_policy
from sim.config import SimulationConfig


def main(path: str) -> None:
    started_at = time.perf_counter()
    traffic = load_source(SimulationConfig(path)).get_slice(0)
    loaded_at = time.perf_counter()
    request_count = len(run_policy(traffic, None, "simpy").usage.read)
    seconds = {"load_seconds": loaded_at - started_at, "seconds": time.perf_counter() - loaded_at}
    print(json.dumps({"requests": request_count, **seconds}))


if __name__ == "__main__":
    main(sys.argv[1])
