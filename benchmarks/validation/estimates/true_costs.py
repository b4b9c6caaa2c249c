"""What generated traffic costs under the reference cache, in dollars of input."""

from collections.abc import Iterable
from itertools import combinations_with_replacement, count

from benchmarks.validation.estimates.cache import compute_input_usd
from benchmarks.validation.estimates.traffic import generate_requests
from benchmarks.validation.estimates.workloads import WORKLOADS

TTLS = "5m", "1h"
SINGLE_TTLS = "none", *TTLS

_PINGED_LAYERS = "5m+ping:4m:3", *(f"1h+ping:58m:{n}" for n in (1, 3, 6, 12, 24, 100))
_PINGED_CONVERSATIONS = *(f"5m+ping:4m:{n}" for n in (1, 3, 8)), "1h+ping:58m:1"


class Sample:
    """One seed of a workload."""

    def __init__(self, workload_name: str, seed: int, day_count: int) -> None:
        self.workload_name, self.seed = workload_name, seed
        self.requests = generate_requests(workload_name, seed, day_count=day_count)
        self._costs_usd: dict[str, float] = {}

    def compute_cost(self, policy_string: str) -> float:
        if policy_string not in self._costs_usd:
            self._costs_usd[policy_string] = compute_input_usd(self.requests, policy_string)
        return self._costs_usd[policy_string]

    def compute_min_cost(self, policy_strings: Iterable[str]) -> float:
        return min(map(self.compute_cost, policy_strings))

    def list_grid_policies(self) -> list[str]:
        """Return the plain, mixed, pinged and pre-warmed policies that could be the cheapest.

        Once pings keep the layers cached, the conversation's part hardly affects their cost. So
        pinged layers are combined only with the part that is cheapest after one of them.
        """
        plain = list_plain_policies(self.workload_name)
        workload, layers, end = WORKLOADS[self.workload_name], [*_PINGED_LAYERS], "none"
        policies = [*plain, *(f"{policy}+prewarm" for policy in plain if workload.burst_size > 1)]
        if workload.conversation:
            ends = "none", *TTLS, *_PINGED_CONVERSATIONS
            end = min(ends, key=lambda part: self.compute_cost(f"1h+ping:58m:24/{part}"))
            policies += [*(f"1h/{part}" for part in ends), f"5m/{end}"]
        if workload.has_two_layers:
            layers += ["1h+ping:58m:24/5m", "1h+ping:58m:24/none"]
        return list(filter(_is_valid_policy, [*policies, *(f"{part}/{end}" for part in layers)]))


def sends_extra_requests(policy_string: str) -> bool:
    return "+" in policy_string


def list_plain_policies(workload_name: str) -> list[str]:
    """Return the workload's distinct policies without extra requests."""
    workload = WORKLOADS[workload_name]
    part_count = 1 + workload.has_two_layers + bool(workload.conversation)
    suffix = "" if workload.conversation else "/none"
    sequences = combinations_with_replacement(SINGLE_TTLS[::-1], part_count)
    return [*SINGLE_TTLS, *("/".join(parts) + suffix for parts in sequences if len(set(parts)) > 1)]


def compute_cost_ratios(
    workload_name: str, scale: float, day_count: int, min_request_count: int
) -> dict[str, float]:
    """Return each TTL's expected cost at `scale`, as a fraction of the cost of `none`.

    Periods of `day_count` days are pooled until they have `min_request_count` requests. The ratio
    cancels the noise in their volume. Their seeds are negative, so no log shares one.
    """
    totals_usd, request_count, seeds = dict.fromkeys(SINGLE_TTLS, 0.0), 0, count(-1, -1)
    while request_count < min_request_count:
        requests = generate_requests(workload_name, next(seeds), scale, day_count)
        request_count += len(requests)
        for policy in SINGLE_TTLS:
            totals_usd[policy] += compute_input_usd(requests, policy)
    return {ttl: totals_usd[ttl] / totals_usd["none"] for ttl in TTLS}


def _is_valid_policy(policy_string: str) -> bool:
    """Return whether no 1h part follows a 5m part, which the API rejects."""
    return "1h" not in policy_string.partition("5m")[2]
