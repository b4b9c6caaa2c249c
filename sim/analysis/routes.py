"""The route of a source's requests, and what that route cannot run."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim.analysis.candidates import Candidate
from sim.analysis.search.policies import has_one_ttl_per_class
from sim.analysis.source import TrafficSource
from sim.config import SourceConfig
from sim.logs import Log
from sim.logs.log import Calls, Caveat
from sim.notes import Note, make_note
from sim.prices.names import make_undated_key, parse_version
from sim.routes import (
    BEDROCK_CONVERSE,
    BEDROCK_INVOKE,
    BEDROCK_ROUTES,
    CLAUDE_CODE,
    LITELLM,
    MESSAGES_API,
    OPENAI_API,
)
from sim.rules import CLAUDE
from sim.traffic import Scenario
from sim.workload import Workload

_MODEL_ID_PATTERNS = {
    # A LiteLLM id can hold a Bedrock id. `anthropic/` and `openai/` are OpenRouter's prefixes too.
    LITELLM: re.compile(r"^(?:bedrock(?:_converse)?|vertex_ai|azure_ai|litellm_proxy)/"),
    BEDROCK_CONVERSE: re.compile(r"^arn:aws[\w-]*:bedrock:|(?:^|\.)anthropic\.claude"),
}
_PROVIDER_BY_ROUTE = {
    OPENAI_API: "openai",
    **dict.fromkeys([CLAUDE_CODE, MESSAGES_API, *BEDROCK_ROUTES], CLAUDE.provider),
}
"""LiteLLM serves every provider."""
_MIN_BEDROCK_1H_VERSION = 4, 5
"""https://docs.aws.amazon.com/bedrock/latest/userguide/prompt-caching.html, supported models."""


class RouteCheck(NamedTuple):
    route: str | None
    """The route to write the change for. None is the provider's own API."""
    notes: list[Note]
    can_run: bool
    """Whether `route` can run the policy."""


def find_route(config: SourceConfig, log: Log | None, scenarios: Sequence[Scenario]) -> str | None:
    """Return the route that `config` names, or else the one that the source shows, or None."""
    requested: str | None = getattr(config, "route", None)
    detected = _detect_log_route(log, config) if log else _detect_scenario_route(scenarios, config)
    if requested == BEDROCK_CONVERSE and detected == BEDROCK_INVOKE:
        return detected
    return requested or detected


def check_route(source: TrafficSource, candidate: Candidate) -> RouteCheck:
    """Return the route on which `source` would run `candidate`, with notes on its limits."""
    route = source.route or (CLAUDE_CODE if source.client.is_claude_code else None)
    model, provider = source.provider.model.id, source.provider.rules.provider
    limit = None
    if route in BEDROCK_ROUTES:
        limit = _find_bedrock_limit(source, candidate)
    if route and _PROVIDER_BY_ROUTE.get(route, provider) != provider:
        fallback = make_note("route_lacks_model", route=route, model=model)
        return RouteCheck(None, [limit or fallback], can_run=limit is None)
    if route == CLAUDE_CODE and not has_one_ttl_per_class(candidate):
        limit = make_note("route_lacks_policy")
    return RouteCheck(route, [limit] if limit else [], can_run=limit is None)


def _find_bedrock_limit(source: TrafficSource, candidate: Candidate) -> Note | None:
    """Return why Bedrock cannot run `candidate` on the main model of `source`, or None."""
    policy, model, rules = candidate.policy, source.provider.model.id, source.provider.rules
    if policy and any(policy.get_rule(name).tiers for name in source.client.batched_classes):
        return make_note("route_lacks_batch_cache")
    unsold_ttl: str | None = "12h"  # OpenAI sells it only through its own API
    if rules.provider == CLAUDE.provider:
        version = parse_version(make_undated_key(model))
        unsold_ttl = "1h" if () < version < _MIN_BEDROCK_1H_VERSION else None
    if all(tier.name != unsold_ttl for tier in candidate.tiers):
        return None
    return make_note("route_lacks_ttl", ttl=unsold_ttl, sold_ttl=rules.tiers[0].name, model=model)


def _detect_log_route(log: Log, config: SourceConfig) -> str | None:
    """Return the route that the format of `log` shows, or else the one that its model ids show."""
    content, is_claude_code = log.content, [name.startswith(CLAUDE_CODE) for name in log.formats]
    if any(is_claude_code):
        # Among other logs, `Client.is_claude_code` identifies the requests to Claude.
        return CLAUDE_CODE if all(is_claude_code) else None
    if "litellm" in log.formats:
        return LITELLM
    if "bedrock" in log.formats and isinstance(content, Calls):
        converse_count = np.count_nonzero(content.caveats & Caveat.CONVERSE_API)
        return BEDROCK_CONVERSE if 2 * converse_count >= len(content) else BEDROCK_INVOKE
    if isinstance(content, Workload):
        model_ids, codes = content.models, content.model
    else:
        model_ids, codes = content.model.names, content.model.codes
    request_counts = np.bincount(codes, minlength=len(model_ids)).tolist()
    return _match_model_ids([config.model or ""], [1]) or _match_model_ids(
        model_ids, request_counts
    )


def _detect_scenario_route(scenarios: Sequence[Scenario], config: SourceConfig) -> str | None:
    """Return the route that the scenarios' `client` shows, or else the one of their model ids."""
    if scenarios and all(scenario.client == CLAUDE_CODE for scenario in scenarios):
        return CLAUDE_CODE
    classes = [(scenario, traffic) for scenario in scenarios for traffic in scenario.traffic]
    return _match_model_ids([config.model or ""], [1]) or _match_model_ids(
        [traffic.model or scenario.model or "" for scenario, traffic in classes],
        [traffic.requests_per_hour for _, traffic in classes],
    )


def _match_model_ids(model_ids: Sequence[str], weights: Sequence[float]) -> str | None:
    """Return the route whose style of id has at least half of the `weights` of `model_ids`."""
    for route, pattern in _MODEL_ID_PATTERNS.items():
        pairs = zip(model_ids, weights, strict=True)
        matched = sum(weight for model_id, weight in pairs if pattern.search(model_id.lower()))
        if matched and 2 * matched >= sum(weights):
            return route
    return None
