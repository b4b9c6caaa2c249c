"""The part of a comparison that says what to change."""

import textwrap

from sim.policy import BILLED, HINDSIGHT
from sim.results.compare import ClientSetup, Comparison
from sim.routes import CLAUDE_CODE
from sim.rules import CLAUDE
from sim.views.blocks import Text
from sim.views.pages.common import list_warnings
from sim.views.terminal import WIDTH
from sim.views.text.markers import (
    format_claude_code_setting,
    format_route,
    has_setting,
    list_change_wordings,
    sends_extra_requests,
)
from sim.views.text.notes import format_note
from sim.views.text.policies import parse_policy_string

RECIPE_POINTER = "docs/rollout.md has the code for pings."
_MAX_PAGE_LINES, _MAX_CHANGE_LINES = 30, 5
_FIXED_LINE_COUNT = 11
"""The page's subject, table header, range of a month, closing hint and blank lines."""


def build_settings(result: Comparison, extra_line_count: int = 0) -> list[Text]:
    """Return the changes that give the best policy, unless today's settings are as good.

    `extra_line_count` is what optional sentences take from the page.
    """
    if result.best is None or keeps_current_settings(result):
        return []
    setup = result.setup
    if setup is None or (setup.can_run and _is_stated_by_class(result)):
        text = _format_class_settings(result)
        limits = list(map(format_note, setup.notes)) if setup else []
        return [Text(" ".join([*limits, text]))] if text else []
    limits = list_route_limits(result)
    if not setup.can_run:
        return [Text(" ".join(limits))]
    wordings = [" ".join(filter(None, [*limits, text])) for text in _list_wordings(setup)]
    max_line_count = min(_count_free_lines(result) - extra_line_count, _MAX_CHANGE_LINES)
    text = next((text for text in wordings if _count_lines(text) <= max_line_count), wordings[-1])
    return [Text(text)] if text else []


def list_route_limits(result: Comparison) -> list[str]:
    """Return the sentences on what the route cannot run, and on the nearest that it can."""
    if (setup := result.setup) is None:
        return []
    sentences = list(map(format_note, setup.notes))
    if setup.route == CLAUDE_CODE and not setup.can_run and (ttl := result.best_single_ttl):
        class_names = [part.name for part in setup.classes]
        setting = format_claude_code_setting(class_names, ttl)
        sentences.append(f"For the best single TTL, {setting}")
    return sentences


def keeps_current_settings(result: Comparison) -> bool:
    if len(result.policies) > 1 and not any(
        row.tokens.write or row.tokens.read for row in result.policies
    ):
        return True  # no policy caches anything
    saving = result.current_saving
    if saving is None or saving.uncertain:
        return False
    return saving.negligible or (saving.over == BILLED and saving.usd < 0)


def _is_stated_by_class(result: Comparison) -> bool:
    """Return whether `result.classes` decide: only they know if a billed log runs the best TTL."""
    is_billed = result.current_saving is not None and result.current_saving.over == BILLED
    is_claude = result.setup is not None and result.setup.provider == CLAUDE.provider
    return is_billed and is_claude and result.best == result.best_single_ttl


def _format_class_settings(result: Comparison) -> str:
    if (policy := parse_policy_string(str(result.best))) is None:
        return ""
    rows = [row for row in result.classes if row.setting and row.kind == "class"]
    rows = [row for row in rows if str(policy.get_rule(row.name)) == row.best]
    is_uniform = len({row.setting for row in rows}) == 1
    if is_uniform and result.setup:
        return f"To change{format_route(result.setup)}: {rows[0].setting}"
    return " ".join(f"For {row.name}, {row.setting}" for row in rows)


def _list_wordings(setup: ClientSetup) -> list[str]:
    """Return the texts that state the change or say how to see it, the longest first."""
    recipe = f" {RECIPE_POINTER}" if sends_extra_requests(setup) else ""
    if not has_setting(setup):
        return [recipe.strip()]
    changes = [
        f"To change{format_route(setup)}: {change}{recipe}"
        for change in list_change_wordings(setup)
    ]
    if setup.route is None and not setup.notes and setup.provider == CLAUDE.provider:
        changes = [f"{text} --route writes this for another API." for text in changes] + changes
    return [*changes, f"--verbose lists what to send{format_route(setup)}.{recipe}"]


def _count_free_lines(result: Comparison) -> int:
    """Return an estimate of the lines that the rest of the default page leaves."""
    row_count = sum(row.runnable or row.policy in {BILLED, HINDSIGHT} for row in result.policies)
    text_line_count = sum(map(_count_lines, [result.verdict, *list_warnings(result)]))
    return _MAX_PAGE_LINES - _FIXED_LINE_COUNT - row_count - text_line_count


def _count_lines(text: str) -> int:
    return len(textwrap.wrap(text, WIDTH, break_on_hyphens=False))
