"""What a client sends to run a policy: in the syntax of its route, or else in words."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sim.logs import MAIN, SUBAGENT
from sim.logs.log import SYSTEM, TOOLS
from sim.policy import EVERY_CLASS, NO_CACHING, Part, Rule
from sim.results.compare import Breakpoint, ClassSetup, ClientSetup, Marker
from sim.routes import CLAUDE_CODE, LITELLM
from sim.rules import CLAUDE
from sim.units import format_duration
from sim.views.text.policies import parse_policy_string
from sim.views.text.rollout_notes import ROUTE_TITLES
from sim.views.text.route_syntax import Syntax, get_syntax
from sim.views.text.wording import capitalize_first, join_words

_MAX_LAYER_NAMES = 2
# https://code.claude.com/docs/en/prompt-caching, "Choose the TTL yourself"
_CLAUDE_CODE_SETTINGS = {
    MAIN: ("promptCacheTtl", "CLAUDE_CODE_PROMPT_CACHE_TTL"),
    SUBAGENT: ("subagentPromptCacheTtl", "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL"),
}


def format_markers(setup: ClientSetup | None) -> list[Marker]:
    if setup is None or not setup.can_run:
        return []
    if setup.route == CLAUDE_CODE:
        return [
            Marker(place=join_words(names), send=format_claude_code_setting(names, ttl))
            for ttl, names in _group_classes_by_policy(setup).items()
        ]
    by_class = {part.name: tuple(_format_class(setup, part)) for part in setup.classes}
    if len(set(by_class.values())) == 1:
        return list(by_class.popitem()[1])
    return [
        Marker(place=f"{name}: {marker.place}", send=marker.send)
        for name, markers in by_class.items()
        for marker in markers
    ]


def format_route(setup: ClientSetup) -> str:
    """Return a phrase such as `, in LiteLLM`, or nothing where the syntax is plain words."""
    route = CLAUDE_CODE if setup.route == CLAUDE_CODE else _get_setup_syntax(setup).route
    return f", in {ROUTE_TITLES[route]}" if route else ""


def sends_extra_requests(setup: ClientSetup) -> bool:
    return any(_parse_rule(part.policy).sends_extra_requests for part in setup.classes)


def has_setting(setup: ClientSetup) -> bool:
    """Return whether a client chooses anything, which an automatic cache may not let it do."""
    if setup.sold_ttls[0] not in setup.automatic_ttls:
        return True
    return any(
        part.breakpoints and _format_retention(setup, part) != Syntax().retention
        for part in setup.classes
    )


def has_conversation_pings(setup: ClientSetup) -> bool:
    return any(
        _parse_rule(part.policy).end.ping and point.location == "newest message"
        for part in setup.classes
        for point in part.breakpoints
    )


def list_change_wordings(setup: ClientSetup) -> list[str]:
    """Return sentences that each state all the breakpoints of `setup`, the preferred one first.

    The list is empty where classes differ, which takes the table of markers.
    """
    class_names_by_policy = _group_classes_by_policy(setup)
    if setup.route == CLAUDE_CODE:
        settings = [
            (f"for {join_words(names)}, " if len(class_names_by_policy) > 1 else "")
            + format_claude_code_setting(names, ttl)
            for ttl, names in class_names_by_policy.items()
        ]
        return [" ".join([settings[0], *map(capitalize_first, settings[1:])])]
    sentences = {_format_breakpoints(setup, part) for part in setup.classes}
    if len(sentences) != 1:
        return []
    injections = {_format_injection_points(setup, part) for part in setup.classes}
    if len(injections) == 1 and (injection := injections.pop()):
        return [f"add to litellm_params {injection}.", *sentences]
    return [*sentences]


def format_claude_code_setting(class_names: Sequence[str], ttl: str) -> str:
    """Return how to give `class_names` the `ttl`. Any class but `SUBAGENT` is a main thread."""
    if ttl == NO_CACHING:
        return "set DISABLE_PROMPT_CACHING=1, which applies to sub-agents too."
    kinds = sorted({SUBAGENT if name == SUBAGENT else MAIN for name in class_names})
    settings = [_CLAUDE_CODE_SETTINGS[kind] for kind in kinds]
    keys = join_words([f'"{key}": "{ttl}"' for key, _ in settings])
    variables = join_words([f"{variable}={ttl}" for _, variable in settings])
    scope = " It also governs compaction and title requests." if kinds == [SUBAGENT] else ""
    return f"set {keys} in settings.json, or {variables} (Claude Code 2.1.242 or later).{scope}"


def format_setting(class_name: str, policy_string: str, route: str | None) -> str:
    """Return what to change so that a billed Claude log's class runs `policy_string`."""
    if route == CLAUDE_CODE:
        return format_claude_code_setting([class_name], policy_string)

    syntax = get_syntax(CLAUDE.provider, route)

    def format_part(part: Part, location: str) -> str:
        marker = syntax.format_breakpoint(part.tier.name) if part.tier else "no marker"
        return f"{marker} {syntax.preposition} the {location}"

    rule = _parse_rule(policy_string)
    if not rule.tiers:
        return f"remove every {syntax.marker_name}."
    if len(set(rule.parts)) == 1:
        return f"send {syntax.format_breakpoint(rule.tiers[0].name)} on every breakpoint."
    names = ("first shared layer", "later ones") if len(rule.layers) > 1 else ("shared prefix",)
    shared = ", ".join(map(format_part, rule.layers, names))
    return f"send {shared}, and {format_part(rule.end, 'last message')}."


def _parse_rule(policy_string: str) -> Rule:
    policy = parse_policy_string(policy_string)
    assert policy
    return policy.get_rule(EVERY_CLASS)


def _get_setup_syntax(setup: ClientSetup) -> Syntax:
    return get_syntax(setup.provider, setup.route, setup.sold_ttls[0] in setup.automatic_ttls)


def _group_classes_by_policy(setup: ClientSetup) -> dict[str, list[str]]:
    class_names = defaultdict(list)
    for part in setup.classes:
        class_names[part.policy].append(part.name)
    return class_names


def _format_class(setup: ClientSetup, part: ClassSetup) -> Iterator[Marker]:
    syntax = _get_setup_syntax(setup)
    shared = [point for point in part.breakpoints if point.location in {"layer", "shared prefix"}]
    private = [point for point in part.breakpoints if point not in shared]
    if syntax.every_request:  # without it, even `none` pays for writes
        yield Marker(place="every request", send=syntax.every_request)
    if retention := _format_retention(setup, part):
        yield Marker(place="whole prompt", send=retention)
    else:
        for point in part.breakpoints:
            yield Marker(place=_format_location(point), send=_format_breakpoint(setup, point))
    if injection := _format_injection_points(setup, part):
        yield Marker(place="or in litellm_params", send=injection)
    if part.breakpoints and syntax.every_request_caveat:
        yield Marker(place="every request", send=syntax.every_request_caveat)
    if caveat := _get_long_ttl_caveat(setup, part):
        yield Marker(place="every request", send=caveat)
    if private and syntax.earlier_turns:
        yield Marker(place="earlier turns", send=syntax.earlier_turns)
    extra = list(_format_extra_requests(_parse_rule(part.policy), shared, private, syntax))
    yield from extra
    if extra and syntax.empty_request_caveat:
        yield Marker(place=f"in a {extra[0].place}", send=syntax.empty_request_caveat)


def _format_breakpoints(setup: ClientSetup, part: ClassSetup) -> str:
    """Return the breakpoints of `part` as one sentence."""
    syntax = _get_setup_syntax(setup)
    if retention := _format_retention(setup, part):
        return f"send {retention}."
    locations = defaultdict(list)
    for point in part.breakpoints:
        marker = f"{_format_breakpoint(setup, point)} {syntax.preposition}"
        if point.ttl in setup.stored_ttls:
            marker = f"an explicit cache, with a TTL of {point.ttl}, that ends with"
        locations[marker].append(_describe_location(point))
    clauses = [f"{marker} {join_words(names)}" for marker, names in locations.items()]
    clauses = clauses or [f"no {syntax.marker_name}"]
    if syntax.every_request:
        clauses.insert(0, syntax.every_request)
    caveat = _get_long_ttl_caveat(setup, part)
    return f"send {', and '.join(clauses)}." + (f" {capitalize_first(caveat)}." if caveat else "")


def _format_retention(setup: ClientSetup, part: ClassSetup) -> str | None:
    """Return what selects the automatic TTL of `part`, or None if it takes breakpoints."""
    automatic = [point.ttl for point in part.breakpoints if point.ttl in setup.automatic_ttls]
    syntax = _get_setup_syntax(setup) if len(setup.sold_ttls) > 1 else Syntax()
    return syntax.retention.format(automatic[0]) if automatic else None


def _format_breakpoint(setup: ClientSetup, point: Breakpoint) -> str:
    if point.ttl in setup.stored_ttls:
        return f"an explicit cache up to here, with a TTL of {point.ttl}"
    is_default = point.ttl == setup.sold_ttls[0]
    return _get_setup_syntax(setup).format_breakpoint(None if is_default else point.ttl)


def _get_long_ttl_caveat(setup: ClientSetup, part: ClassSetup) -> str:
    has_long_ttl = any(point.ttl != setup.sold_ttls[0] for point in part.breakpoints)
    return _get_setup_syntax(setup).long_ttl_caveat if has_long_ttl else ""


def _format_injection_points(setup: ClientSetup, part: ClassSetup) -> str | None:
    """Return LiteLLM's setting for the breakpoints of `part`, if it can address them all.

    It addresses the tools, the system message and the newest message, but no block inside one.
    https://docs.litellm.ai/docs/tutorials/prompt_caching
    """
    if (setup.route, setup.provider) != (LITELLM, CLAUDE.provider) or not part.breakpoints:
        return None
    if any(point.block_number for point in part.breakpoints):
        return None
    injection_points = []
    for point in part.breakpoints:
        target: dict[str, object]
        if point.location == "newest message":
            target = {"location": "message", "index": -1}
        elif point.layers == [TOOLS]:
            target = {"location": "tool_config"}
        elif point.layers and all(layer.endswith(SYSTEM) for layer in point.layers):
            target = {"location": "message", "role": "system"}
        else:
            return None
        if point.ttl != setup.sold_ttls[0]:
            target["control"] = {"type": "ephemeral", "ttl": point.ttl}
        injection_points.append(target)
    return f'"cache_control_injection_points": {json.dumps(injection_points)}'


def _describe_location(point: Breakpoint) -> str:
    """Return `_format_location` as a noun phrase for a sentence."""
    location = _format_location(point)
    if point.location != "layer":
        return f"the {location}"
    is_named = not point.block_number and len(point.layers) <= _MAX_LAYER_NAMES
    return f"the {location.removesuffix(' layer')} layer" if is_named else location


def _format_location(point: Breakpoint) -> str:
    if point.location != "layer":
        return "end of the previous turn" if point.location == "previous turn" else point.location
    is_varied = len(point.layers) > _MAX_LAYER_NAMES
    name = f"like {point.layers[0]}" if is_varied else " or ".join(point.layers)
    if point.block_number:
        return f"block {point.block_number} ({name})"
    return f"a block {name}" if is_varied else name


def _format_extra_requests(
    rule: Rule, shared: list[Breakpoint], private: list[Breakpoint], syntax: Syntax
) -> Iterator[Marker]:
    for index, part in enumerate(rule.parts):
        points = private if private and index == len(rule.parts) - 1 else shared
        points = [point for point in points if part.tier and point.ttl == part.tier.name]
        if part.ping and points:
            count, interval = part.ping.max_count, format_duration(part.ping.interval_us)
            limit = "once" if count == 1 else f"at most {count} times in a row"
            is_whole = points[-1].location == "newest message"
            prompt = "the last request" if is_whole else f"up to {_format_location(points[-1])}"
            send = f"after {interval} idle, resend {prompt} with {syntax.empty_request}, {limit}"
            yield Marker(place="ping", send=send)
    if rule.prewarm and shared:
        prompt = f"up to {_format_location(shared[-1])} with {syntax.empty_request}"
        yield Marker(place="pre-warm", send=f"before a fan-out, send {prompt}, and await the reply")
