"""A Candidate: a policy as a study runs it, under the name that the user or the search gave it."""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from propcache.api import cached_property

from sim import limits
from sim.analysis.policy_run import PolicyRun, run_billed_policy, run_policy
from sim.analysis.slices import TrafficSlice
from sim.analysis.source import TrafficSource
from sim.config import Policies
from sim.engines.custom_policy import apply_custom_policy, as_custom_policy
from sim.engines.plan import Assignment
from sim.errors import InputError, redact_addresses
from sim.parallel import Workers
from sim.policy import (
    AS_SENT,
    BILLED,
    HINDSIGHT,
    UNTUNED,
    CustomPolicy,
    Policy,
    format_class_name,
    split_policy_strings,
)
from sim.rules import Tier

FOLD_COUNT = 2


class Effort(enum.IntEnum):
    """What it takes to run a policy."""

    ONE_TTL = 0
    """Or no change at all."""
    TTL_BY_LAYER = 1
    TTL_BY_CLASS = 2
    EXTRA_REQUESTS = 3


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    policy: Policy | None = None
    """None for `billed`, `hindsight`, a block log's `as-sent` and a custom policy."""
    custom: CustomPolicy | None = None
    is_tuned: bool = False
    fold_policies: tuple[Policy, ...] = ()
    """For each half of a log, the policy as tuned on the other half. It bounds the overfit."""
    tuning_regret_usd: float = 0.0
    """The most that other counts of pings could save, if the log identified its prefixes."""
    is_optional: bool = False
    """It is listed only if its cost differs from that of every earlier candidate."""
    is_settable: bool = True
    """False where the log's client has no setting for it."""

    @classmethod
    def from_policy(cls, policy: Policy) -> "Candidate":
        return cls(str(policy), policy)

    @property
    def is_simulated(self) -> bool:
        return self.custom is not None or self.name not in {BILLED, HINDSIGHT}

    @cached_property
    def is_hypothetical(self) -> bool:
        return any(tier.hypothetical for tier in self.tiers)

    @property
    def is_runnable(self) -> bool:
        """Whether it can be recommended."""
        return self.is_simulated and self.is_settable and not self.is_hypothetical

    @property
    def needs_tuning(self) -> bool:
        return bool(self.policy and any(part.ping == UNTUNED for part in self.policy.parts))

    @property
    def resolved(self) -> str | None:
        """The policy string with its tuned pings, or None if none were tuned."""
        return str(self.policy) if self.is_tuned else None

    @cached_property
    def tiers(self) -> list[Tier]:
        return [part.tier for part in self.policy.parts if part.tier] if self.policy else []

    @cached_property
    def effort(self) -> Effort:
        if self.policy is None or self.name == AS_SENT:
            return Effort.ONE_TTL
        rules = self.policy.by_class.values()
        if any(rule.sends_extra_requests for rule in rules):
            return Effort.EXTRA_REQUESTS
        if len(rules) > 1:
            return Effort.TTL_BY_CLASS
        return Effort.TTL_BY_LAYER if len(self.policy.parts) > 1 else Effort.ONE_TTL

    @cached_property
    def is_single_ttl(self) -> bool:
        """Whether it is `none`, or one TTL on every breakpoint."""
        is_plain = self.policy is not None and self.name != AS_SENT and not self.is_tuned
        return is_plain and self.effort == Effort.ONE_TTL

    @property
    def retention_us(self) -> int:
        """How long its entries can last after a request, untuned pings aside."""
        return max(
            (
                part.tier.ttl_bounds_us[1]
                + (part.ping.interval_us * part.ping.max_count if part.ping else 0)
                for part in (self.policy.parts if self.policy else ())
                if part.tier
            ),
            default=0,
        )

    def assign_rules(self, traffic: TrafficSlice) -> Assignment | None:
        if self.custom:
            return apply_custom_policy(self.custom, traffic.workload, traffic.cache.rules)
        return Assignment.from_policy(self.policy, traffic.workload) if self.policy else None

    def run_on(self, traffic: TrafficSlice, engine: str = "auto") -> PolicyRun:
        """Run any candidate but `hindsight`, which is a bound and sends no requests."""
        if not self.is_simulated:
            return run_billed_policy(traffic)
        return run_policy(traffic, self.assign_rules(traffic), engine)


def restrict_workers(workers: Workers, candidates: Iterable[Candidate]) -> Workers:
    """Return serial `workers` if any of `candidates` is a custom policy, which may have state."""
    return workers.as_serial() if any(candidate.custom for candidate in candidates) else workers


def assign_by_fold(traffic: TrafficSlice, fold_policies: Sequence[Policy]) -> Assignment:
    workload = traffic.workload
    rules = [policy.get_rule(name) for name in workload.class_names for policy in fold_policies]
    fold = traffic.replicate_index % FOLD_COUNT
    return Assignment(rules, workload.class_index * FOLD_COUNT + fold)


def parse_candidates(source: TrafficSource, policies: Policies) -> list[Candidate]:
    """Return a candidate for each distinct entry of `policies`, which may be None."""
    entries = list_policy_entries(policies, source.class_names)
    if sum(not isinstance(entry, Candidate) for entry in entries) > limits.MAX_POLICIES:
        raise InputError(
            f"That is over {limits.MAX_POLICIES} policies. `ttlsim sweep` takes many TTLs."
        )
    by_name: dict[str, Candidate] = {}
    for candidate in (_parse_entry(source, entry) for entry in entries):
        first = by_name.setdefault(candidate.name, candidate)
        if first is not candidate and (first.custom or candidate.custom):
            raise InputError(f"Two policies are called {first.name!r}. Give each its own name.")
    return list(by_name.values())


def list_default_candidates(source: TrafficSource) -> list[Candidate]:
    """Return what the source sends today, `none`, each sold TTL and the provider's usual mix."""
    client, names = source.client, list(source.provider.model.default_policies)
    current = {BILLED: client.has_bill, AS_SENT: client.as_sent}
    names = [*(name for name, is_known in current.items() if is_known), *names]
    return [replace(c, is_optional="/" in c.name) for c in parse_candidates(source, names)]


def list_policy_entries(policies: Policies, class_names: Sequence[str] = ()) -> list[Any]:
    """Return each policy string, custom policy and `Candidate` in `policies`."""
    if isinstance(policies, str):
        # A log's classes have pseudonyms in place of e-mail addresses, and so does the output.
        return split_policy_strings(
            redact_addresses(policies), list(map(redact_addresses, class_names))
        )
    if isinstance(policies, Sequence):
        return [entry for part in policies for entry in list_policy_entries(part, class_names)]
    return [] if policies is None else [policies]


def _parse_entry(source: TrafficSource, entry: Any) -> Candidate:
    if isinstance(entry, Candidate):
        return entry
    if not isinstance(entry, str):
        custom = as_custom_policy(entry)
        return Candidate(str(custom.name), custom=custom)
    name, policy_string, client = entry, entry, source.client
    if entry.lower() == BILLED and not client.has_bill:
        raise InputError(
            f"Policy 'billed' needs a log with usage fields from the cache of "
            f"{source.provider.model.id}, and {source.name} has none."
        )
    if entry.lower() == AS_SENT:
        name, policy_string = AS_SENT, _get_as_sent_string(source)
    if policy_string.lower() in {BILLED, HINDSIGHT, AS_SENT}:
        return Candidate(policy_string.lower())
    policy = _parse_policy(source, policy_string)
    policy.check_classes(source.class_names)
    rules = {class_name: policy.get_rule(class_name) for class_name in source.class_names}
    for class_name in sorted(client.batched_classes):
        if rules[class_name].sends_extra_requests:
            where = f" for the class {class_name!r}" if len(rules) > 1 else ""
            raise InputError(
                f"Policy '{policy}' pings or pre-warms requests that go in batches, which the API "
                f"does not allow. Drop +ping and +prewarm{where}."
            )
    return Candidate(name, Policy.from_rules(rules))


def _parse_policy(source: TrafficSource, policy_string: str) -> Policy:
    """Parse `policy_string`. An error also shows how to write the names that take quotes."""
    try:
        return Policy.parse(policy_string, source.provider.rules)
    except InputError as error:
        quoted = [text for name in source.class_names if (text := format_class_name(name)) != name]
        if not quoted:
            raise
        example = ";".join(f"{name}=5m" for name in quoted[:3])
        raise InputError(f"{error} Write class names in double quotes: {example};*=1h") from None


def _get_as_sent_string(source: TrafficSource) -> str:
    if source.client.as_sent:
        return source.client.as_sent
    if source.client.has_markers:
        model = source.provider.model
        raise InputError(
            f"Policy 'as-sent': the cache of {model.id} does not follow the markers in "
            f"{source.name}. Choose from {', '.join(model.default_policies)}."
        )
    raise InputError("Policy 'as-sent' needs a block log, or a scenario with `ttl` keys.")
