"""The sentences for what a route cannot run."""

from sim.routes import (
    BEDROCK_CONVERSE,
    BEDROCK_INVOKE,
    CLAUDE_CODE,
    LITELLM,
    MESSAGES_API,
    OPENAI_API,
)
from sim.views.text.templates import Template

ROUTE_TITLES = {
    CLAUDE_CODE: "Claude Code",
    MESSAGES_API: "the Messages API",
    BEDROCK_CONVERSE: "Bedrock Converse",
    BEDROCK_INVOKE: "Bedrock InvokeModel",
    LITELLM: "LiteLLM",
    OPENAI_API: "the OpenAI API",
}

ROLLOUT_TEMPLATES = {
    "route_lacks_model": Template(
        lambda route, model: (
            f"The cache settings of {ROUTE_TITLES[route]} do not apply to {model}, so the change "
            "is written for its provider's own API."
        )
    ),
    "route_lacks_ttl": Template(
        "Bedrock does not sell the {ttl} TTL for {model}, so it cannot run this policy. "
        "--policy none,{sold_ttl},{sold_ttl}+ping compares what it can run."
    ),
    "route_lacks_batch_cache": Template(
        "Bedrock does not cache prompts in batch inference, so it cannot run this policy."
    ),
    "route_lacks_policy": Template(
        "Claude Code cannot run this policy: it has one TTL for a whole prompt, and sends no pings."
    ),
}
