"""What the intended policy should have saved, and why the realized saving differs.

Each cause is the step to the next of these bills of the later traffic:

    the intended policy, less its new stray misses       stray misses
    the intended policy                                  other TTL, or switch-over
    the same, only on requests that had its TTLs         late, missing or extra pings
    `billed`
"""

from typing import NamedTuple

import numpy as np

from sim.analysis.candidates import Candidate
from sim.analysis.cost_table import CostTable, Total
from sim.analysis.evaluation import evaluate_policies
from sim.analysis.miss_rules import MissCause
from sim.analysis.misses import MissClassifier
from sim.analysis.selection import MATERIAL_SHARE
from sim.analysis.source import TrafficSource
from sim.arrays import Bools
from sim.engines.plan import Assignment
from sim.policy import BILLED
from sim.results.verify import Shortfall
from sim.studies.verify.rollout import MIN_SHARE, AssignedCandidate, Rollout

INTENDED, ROLLED_OUT = "intended", "rolled out"
_PING_COUNT_TOLERANCE = 0.2


class Prediction(NamedTuple):
    """Dollars in the later period."""

    saving_usd: float
    shortfalls: list[Shortfall]
    """Those that are not negligible, the largest first."""


def predict_saving(
    source: TrafficSource, rollout: Rollout, intended: Assignment, realized_usd: float
) -> Prediction:
    """Return what `intended` would have saved, where the billed policy saved `realized_usd`."""
    candidate = AssignedCandidate(INTENDED, assignment=intended)
    is_behind = rollout.mark_other_ttls(rollout.billed, intended)
    rolled_out = _limit_to_rollout(rollout, intended, is_behind)
    table = evaluate_policies(source, [Candidate(BILLED), candidate, *rolled_out])
    billed_usd, intended_usd = map(table.get_input_usd, (BILLED, INTENDED))
    rolled_out_usd = table.get_input_usd(ROLLED_OUT) if rolled_out else billed_usd
    shortfalls = [
        _measure_new_stray_misses(rollout, candidate),
        _explain_ttls(rollout, is_behind, rolled_out_usd - intended_usd),
        *(_explain_pings(rollout, intended, is_behind, table) if rolled_out else []),
    ]
    saving_usd = realized_usd + sum(shortfall.usd for shortfall in shortfalls)
    min_usd = MATERIAL_SHARE * max(abs(saving_usd), abs(realized_usd), MATERIAL_SHARE * billed_usd)
    material = (shortfall for shortfall in shortfalls if abs(shortfall.usd) > min_usd)
    return Prediction(saving_usd, sorted(material, key=lambda shortfall: -abs(shortfall.usd)))


def _limit_to_rollout(rollout: Rollout, intended: Assignment, is_behind: Bools) -> list[Candidate]:
    """Return `ROLLED_OUT`, or nothing if there are no pings to make it differ from `billed`."""
    billed = rollout.billed
    rules = [*billed.rules, *intended.rules]
    is_applied = rollout.is_later & ~is_behind
    rule_index = np.where(is_applied, len(billed.rules) + intended.rule_index, billed.rule_index)
    if not any(rule.sends_extra_requests for rule in rules):
        return []
    return [AssignedCandidate(ROLLED_OUT, assignment=Assignment(rules, rule_index))]


def _measure_new_stray_misses(rollout: Rollout, intended: Candidate) -> Shortfall:
    """Return the cost of the hits that `intended` adds to the old policy's, and that missed.

    A miss counts only if it was billed inside its TTL, and the log shows that the text was equal.
    """
    traffic, workload = rollout.traffic, rollout.traffic.workload
    assert workload.billed
    run, old_run = intended.run_on(traffic), rollout.old_candidate.run_on(traffic)
    is_certain = np.full(len(workload), workload.billed.has_prefix_ids)
    has_history = run.result.output.read > workload.shared
    link_errors = workload.billed.link_error_probability
    is_certain[has_history] = True if link_errors is None else link_errors[has_history] == 0
    assert workload.billed.expected_read is not None
    gained_read = np.minimum(run.result.output.read, workload.billed.expected_read)
    is_new = is_certain & (gained_read > old_run.result.output.read)
    misses = MissClassifier(traffic).classify_misses(run)
    rows = np.flatnonzero((misses.cause == MissCause.STRAY_MISS) & is_new[misses.request])
    requests, tokens = misses.request[rows], misses.tokens[rows]
    usd = np.nansum(misses.cost_usd[rows] - tokens * traffic.tariff.read[requests])
    return Shortfall(cause="stray misses", usd=float(usd), count=len(np.unique(requests)))


def _explain_ttls(rollout: Rollout, is_behind: Bools, usd: float) -> Shortfall:
    if not is_behind.any():
        return Shortfall(cause="switch-over", usd=usd)
    groups = _list_unreached_groups(rollout, is_behind)
    return Shortfall(cause="other TTL", usd=usd, count=int(is_behind.sum()), groups=groups)


def _explain_pings(
    rollout: Rollout, intended: Assignment, is_behind: Bools, table: CostTable
) -> list[Shortfall]:
    """Return the step from `ROLLED_OUT` to `billed`, if the logged pings show a cause for it.

    Otherwise the step is the error of replaying a schedule, and is no part of the prediction.
    """
    usd = table.get_input_usd(BILLED) - table.get_input_usd(ROLLED_OUT)
    # Pings that are timed for a TTL which was dropped all miss, through no fault of the timer.
    if rollout.late_ping_count and is_behind[rollout.is_later].mean() < 0.5:
        return [Shortfall(cause="late pings", usd=usd, count=rollout.late_ping_count)]
    sent, expected = (table.get_total(name, Total.PINGS) for name in (BILLED, ROLLED_OUT))
    # A schedule that was fitted to these bills can only be blamed for pings that would have paid.
    is_fitted = set(intended.rules) <= set(rollout.new_rules.values())
    if sent < (1 - _PING_COUNT_TOLERANCE) * expected and (usd > 0 or not is_fitted):
        return [Shortfall(cause="missing pings", usd=usd, count=round(expected - sent))]
    if sent > (1 + _PING_COUNT_TOLERANCE) * expected and not is_fitted:
        return [Shortfall(cause="extra pings", usd=usd, count=round(sent - expected))]
    return []


def _list_unreached_groups(rollout: Rollout, is_behind: Bools) -> list[str]:
    """Return the classes, or else the models, that are wholly `is_behind` while others are not."""
    workload = rollout.traffic.workload
    is_cached = rollout.is_later & (workload.prompt >= rollout.traffic.index.min_tokens)
    groupings = (workload.class_names, workload.class_index), (workload.models, workload.model)
    for names, codes in groupings:
        counts, behind = (np.bincount(codes, flags, len(names)) for flags in (is_cached, is_behind))
        is_unreached = behind > (1 - MIN_SHARE) * counts
        if is_unreached.any() and behind[is_unreached].sum() == behind.sum() < counts.sum():
            return list(dict.fromkeys(names[index] for index in np.flatnonzero(is_unreached)))
    return []
