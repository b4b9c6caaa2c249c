"""Run Poisson traffic on one prefix in the style of SimPy's tutorial: a process per request.

It keeps ttlsim's rule that an entry is readable from its writer's first token.
"""

import json
import math
import random
import sys
from collections.abc import Generator

import simpy

TTL_SECONDS, MEAN_GAP_SECONDS, FIRST_TOKEN_SECONDS = 300.0, 60.0, 2.0


def main(request_count: int) -> None:
    env, rng = simpy.Environment(), random.Random(0)
    expiry, is_readable, hit_count = -math.inf, False, 0

    def serve_request() -> Generator[simpy.Event, None, None]:
        nonlocal expiry, is_readable, hit_count
        is_readable = is_readable and env.now <= expiry
        hit_count += is_readable
        expiry = env.now + TTL_SECONDS
        yield env.timeout(FIRST_TOKEN_SECONDS)
        is_readable = True

    def generate_arrivals() -> Generator[simpy.Event, None, None]:
        for _ in range(request_count):
            yield env.timeout(rng.expovariate(1 / MEAN_GAP_SECONDS))
            env.process(serve_request())

    env.process(generate_arrivals())
    env.run()
    print(json.dumps({"hit_rate": hit_count / request_count}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
