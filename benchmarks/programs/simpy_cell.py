"""Run one cell of a sweep in minimal SimPy: one process, and one event for each request."""

import json
import sys
import time
from collections.abc import Generator

import numpy as np
import simpy

TTL_SECONDS, MEAN_GAP_SECONDS, SHAPE = 300.0, 600.0, 0.25


def main(request_count: int) -> None:
    start, env, hit_count = time.perf_counter(), simpy.Environment(), 0

    def generate_arrivals() -> Generator[simpy.Event, None, None]:
        nonlocal hit_count
        expiry, timeout = -1.0, env.timeout
        gaps = np.random.default_rng(0).gamma(SHAPE, MEAN_GAP_SECONDS / SHAPE, request_count)
        for gap in gaps.tolist():
            yield timeout(gap)
            now = env.now
            hit_count += now <= expiry
            expiry = now + TTL_SECONDS

    env.run(env.process(generate_arrivals()))
    seconds = time.perf_counter() - start
    print(json.dumps({"hit_rate": hit_count / request_count, "seconds": seconds}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
