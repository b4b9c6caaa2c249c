"""Run `support-bot` under a limit that throttles it, so that retries delay later turns."""

import json
import sys
import time

from sim.analysis.candidates import parse_candidates
from sim.analysis.loading import load_source
from sim.arrays import make_constant
from sim.config import SimulationConfig
from sim.engines.rate_limits import RateLimit
from sim.engines.throttled_model import RetryPolicy, simulate_with_limits
from sim.units import HOUR, MINUTE

LIMIT_OVER_MEAN_RATE = 1.2


def main(request_count: int) -> None:
    source = load_source(SimulationConfig("support-bot", runs=1))
    assert source.scenario
    unscaled_count = source.scenario.requests_per_hour * source.period_us / HOUR
    source = source.scaled(request_count / unscaled_count)
    (candidate,), traffic = parse_candidates(source, "5m"), source.get_slice(0)
    unthrottled, pool = candidate.run_on(traffic).result, make_constant(0, len(traffic.workload))
    rpm = max(round(LIMIT_OVER_MEAN_RATE * request_count * MINUTE / source.period_us), 1)

    started_at = time.perf_counter()
    result = simulate_with_limits(unthrottled, pool, [RateLimit(rpm)], RetryPolicy())
    seconds = time.perf_counter() - started_at
    counts = {"requests": len(result.wait_us), "throttled_share": result.is_throttled.mean()}
    print(json.dumps(counts | {"seconds": seconds}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
