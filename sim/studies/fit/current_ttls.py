"""The TTLs that a log's classes send today, as the `ttl` keys of a scenario."""

from collections.abc import Sequence

import numpy as np

from sim.analysis.log_source import LogSource
from sim.policy import NO_CACHING, Rule
from sim.studies.fit.classes import LogClass
from sim.studies.fit.threads import Threads
from sim.traffic import Traffic

_MIN_USUAL_SHARE = 0.9
"""A class sends one rule if this share of its prompt tokens does."""


def add_current_ttls(
    source: LogSource, classes: Sequence[LogClass], traffic: Sequence[Traffic]
) -> list[Traffic]:
    """Return `traffic` with the TTLs of its `classes`, or unchanged if any is unknown."""
    rules = [_find_usual_rule(source, log_class.threads) for log_class in classes]
    known = [rule for rule in rules if rule]
    return list(map(_set_ttls, traffic, known) if len(known) == len(rules) else traffic)


def _find_usual_rule(source: LogSource, threads: Threads) -> Rule | None:
    """Return the rule under which nearly all of `threads` were sent, or None."""
    workload, rules = threads.workload, source.provider.rules
    if markers := workload.markers:
        if not (source.client.as_sent and markers.ttls):
            return None
        is_own = np.isin(markers.request, threads.rows)
        by_part = (markers.ttl[is_own & (markers.closing == is_end)] for is_end in (False, True))
        counts = [np.bincount(ttls) for ttls in by_part if len(ttls)]
        if any(row.max() < _MIN_USUAL_SHARE * row.sum() for row in counts):
            return None
        return Rule.parse(
            "/".join(markers.ttls[row.argmax()] for row in counts) or NO_CACHING, rules
        )
    if not workload.billed:
        return None
    tokens = np.bincount(workload.billed.policy[threads.rows], workload.prompt[threads.rows])
    if tokens.max() < _MIN_USUAL_SHARE * tokens.sum():
        return None
    rule = Rule.parse(workload.billed.policies[tokens.argmax()], rules)
    return None if rule.sends_extra_requests else rule  # no key of a scenario holds pings


def _set_ttls(traffic: Traffic, rule: Rule) -> Traffic:
    """Return `traffic` with the TTLs of `rule`. A layer names its own only where it differs."""
    end = rule.end if traffic.marks_end else rule.get_layer_part(len(traffic.prefix))
    parts = map(rule.get_layer_part, range(len(traffic.prefix)))
    prefix = [
        layer if part == end else layer.replace(ttl=str(part))
        for layer, part in zip(traffic.prefix, parts, strict=True)
    ]
    return traffic.replace(prefix=prefix, ttl=str(end))
