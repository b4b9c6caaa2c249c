"""How each route writes a breakpoint and a request without output. docs/rollout.md cites them."""

from typing import NamedTuple

from sim.routes import BEDROCK_CONVERSE, BEDROCK_INVOKE, LITELLM, MESSAGES_API, OPENAI_API
from sim.rules import CLAUDE


class Syntax(NamedTuple):
    """The defaults are plain words, for a provider whose syntax is not known."""

    route: str | None = None
    breakpoint: str = "a cache breakpoint{ttl}"
    ttl: str = " with a TTL of {}"
    preposition: str = "on"
    """Where a breakpoint goes, relative to the content that it caches."""
    marker_name: str = "cache breakpoint"
    retention: str = "no marker: caching is automatic"
    empty_request: str = "a limit of 1 output token"
    every_request: str = ""
    every_request_caveat: str = ""
    long_ttl_caveat: str = ""
    earlier_turns: str = ""
    empty_request_caveat: str = ""

    def format_breakpoint(self, ttl: str | None) -> str:
        """Return a breakpoint with `ttl`, or with the provider's default if that is None."""
        return self.breakpoint.format(ttl=self.ttl.format(ttl) if ttl else "")


_MESSAGES = Syntax(
    MESSAGES_API,
    breakpoint='"cache_control": {{"type": "ephemeral"{ttl}}}',
    ttl=', "ttl": "{}"',
    marker_name="cache_control marker",
    empty_request='"max_tokens": 0',
    empty_request_caveat="keep the thinking and effort settings, do not stream, and put any filler "
    'message after the breakpoint. "max_tokens": 0 is not allowed with "enabled" thinking, an '
    "output format or a forced tool",
)
_CLAUDE_SYNTAXES = (
    _MESSAGES,
    _MESSAGES._replace(
        route=BEDROCK_INVOKE,
        every_request_caveat="mark content blocks: InvokeModel rejects a top-level cache_control",
    ),
    _MESSAGES._replace(
        route=LITELLM,
        empty_request_caveat=f"{_MESSAGES.empty_request_caveat}. Send it to the same deployment, "
        "past any response cache. A Bedrock Converse deployment needs 1 in place of 0",
    ),
    # https://docs.aws.amazon.com/bedrock/latest/APIReference/API_runtime_CachePointBlock.html
    Syntax(
        BEDROCK_CONVERSE,
        breakpoint='a {{"cachePoint": {{"type": "default"{ttl}}}}} block',
        ttl=', "ttl": "{}"',
        preposition="after",
        marker_name="cachePoint block",
        empty_request='"inferenceConfig": {"maxTokens": 1}',
        every_request_caveat="each cachePoint is a block of its own, after the content that it "
        "caches. Converse has no top-level setting that places it for you. InvokeModel takes "
        "the markers of --route messages",
        empty_request_caveat="Converse has no empty request, so each also pays for 1 output token, "
        "which these costs leave out",
    ),
)
_OPENAI_EXPLICIT = Syntax(
    breakpoint='"prompt_cache_breakpoint": {{"mode": "explicit"{ttl}}}',
    ttl=', "ttl": "{}"',
    marker_name="prompt_cache_breakpoint",
    empty_request='"prewarm": true in "prompt_cache_options"',
    every_request='"prompt_cache_options": {"mode": "explicit"}',
    long_ttl_caveat="use the Responses API, since Chat Completions has only 30m",
    earlier_turns="keep their breakpoints, since only those are looked up",
    empty_request_caveat='use the Responses API, since Chat Completions has no "prewarm"',
)
_OPENAI_AUTOMATIC = Syntax(retention='"prompt_cache_retention": "{}"')


def get_syntax(provider: str, route: str | None, is_automatic: bool = False) -> Syntax:
    """Return the syntax of `route` for `provider`. A `route` of None is the provider's own API."""
    if provider == CLAUDE.provider:
        return next((syntax for syntax in _CLAUDE_SYNTAXES if syntax.route == route), _MESSAGES)
    if provider == "openai":  # LiteLLM forwards these fields unchanged
        syntax = _OPENAI_AUTOMATIC if is_automatic else _OPENAI_EXPLICIT
        return syntax._replace(route=route or OPENAI_API)
    return Syntax()
