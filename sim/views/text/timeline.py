"""The finding of `timeline`."""

from collections.abc import Callable

from sim.results.timeline import Timeline
from sim.units import format_quantity
from sim.views.text.policies import name_policy
from sim.views.text.wording import join_words


def add_text(result: Timeline) -> Timeline:
    """A timeline stores no sentence but its notes."""
    return result


def format_finding(result: Timeline, format_policy: Callable[[str], str] = name_policy) -> str:
    """Return the most writes and the fewest, among the policies that cache."""
    writes = {name: result.count_events(name, "writes") for name in result.policies}
    caching = [name for name in writes if writes[name] or result.count_events(name, "reads")] or [
        *writes
    ]
    worst, best = max(caching, key=writes.__getitem__), min(caching, key=writes.__getitem__)
    opening = f"These entries take {format_quantity(f'{writes[worst]:,}', 'write')} under"
    if worst == best and len(caching) > 1:
        return f"{opening} {join_words(list(map(format_policy, caching)))} alike"
    contrast = f", and {writes[best]:,} under {format_policy(best)}" if worst != best else ""
    return f"{opening} {format_policy(worst)}{contrast}"
