"""A what-if on a billed log, which keeps every billed outcome that the new policy cannot change."""

from dataclasses import replace

import numpy as np
from propcache.api import cached_property

from sim.analysis.baseline import BilledBaseline, estimate_unchanged_reads
from sim.analysis.outside_traffic import add_outside_hits
from sim.arrays import Floats, Ints, take_rows
from sim.engines.simulate import SimulationResult, is_kernel_exact
from sim.rules import is_expired
from sim.uncertainty import CENTRAL, Assumption, Bound, Uncertainty
from sim.workload import NONE, Billed

_LINK_ERROR_CHANCES = 4


class Counterfactual:
    """The change from the billed policy to that of `result`."""

    def __init__(self, baseline: BilledBaseline, result: SimulationResult) -> None:
        self._baseline, self._result, self._plan = baseline, result, result.plan
        self._billed: Billed = baseline.billed

    def list_uncertainties(self) -> list[Uncertainty]:
        """Return the causes whose bounds `reconcile_reads` applies, and that this log has."""
        is_present = {
            Uncertainty.CONVERSATIONS: self._billed.link_error_probability is not None,
            Uncertainty.OUTSIDE_TRAFFIC: self._billed.outside_traffic,
            Uncertainty.STRAY_MISSES: self._billed.stray_misses,
            Uncertainty.LIFETIME: any(tier.ttl_range_us for tier in self._plan.tiers),
        }
        return [cause for cause, has_effect in is_present.items() if has_effect]

    def reconcile_reads(self, assumption: Assumption = CENTRAL) -> SimulationResult:
        """Return the result with the billed reads, changed only where the model's reads change."""
        if not self._plan.tiers:
            return self._result
        billed, baseline, rows = self._billed, self._baseline, self._affected_rows
        shared = np.minimum(take_rows(self._plan.workload.shared, rows), self._max_read[rows])
        read = self._apply_changes(shared, assumption.get_bound(Uncertainty.STRAY_MISSES))
        if assumption.get_bound(Uncertainty.PREFIXES) == Bound.UPPER and not billed.has_prefix_ids:
            # A miss that this sharing does not explain may be an expiry that it fails to show.
            is_longer = baseline.compute_prefix_ratio(self._plan, rows) > 1
            read = np.maximum(read, np.minimum(self._simulated[rows], shared) * is_longer)
        bound = assumption.get_bound(Uncertainty.CONVERSATIONS)
        if bound and billed.link_error_probability is not None:
            read = self._apply_link_errors(read, shared, bound)
        if billed.outside_traffic:
            bound, simulated = assumption.get_bound(Uncertainty.OUTSIDE_TRAFFIC), self._simulated
            read = add_outside_hits(
                baseline, self._plan, rows, read, simulated[rows], shared, bound
            )
        adjusted = billed.read.copy()
        adjusted[rows] = np.round(read)
        bound = assumption.get_bound(Uncertainty.LIFETIME)
        if bound and any(tier.ttl_range_us for tier in self._plan.tiers):
            adjusted = self._apply_ttl_range(adjusted, bound)
        return replace(self._result, read=np.minimum(adjusted, self._max_read))

    @cached_property
    def _simulated(self) -> Ints:
        """The model's reads. An unchanged policy has the same estimate as in the calibration."""
        plan, billed_plan = self._plan, self._baseline.plan
        is_unchanged = (
            self._result.engine != "numpy"
            and plan.assignment is not None
            and not plan.ping_schedules
            and all(tier.refreshes for tier in plan.tiers)
            and not any(rule.prewarm for rule in plan.assignment.rules)
            and np.array_equal(plan.prefix_ttl_us, billed_plan.prefix_ttl_us)
            and np.array_equal(plan.context_ttl_us, billed_plan.context_ttl_us)
            and not is_kernel_exact(plan)
        )
        return estimate_unchanged_reads(plan) if is_unchanged else self._result.read

    @cached_property
    def _max_read(self) -> Ints:
        max_read: Ints = np.maximum.reduce(list(self._plan.tier_ends.values()))
        return max_read

    @cached_property
    def _affected_rows(self) -> Ints:
        """Only a request whose simulated read changes, or that reads no history, can change."""
        simulated, shared = self._simulated, self._plan.workload.shared
        return np.flatnonzero((simulated != self._billed.expected_read) | (simulated <= shared))

    @cached_property
    def _context_ratio(self) -> Floats:
        return self._baseline.compute_context_ratio(self._plan, self._affected_rows)

    def _apply_changes(self, shared: Ints, stray_bound: Bound) -> Floats:
        """Return the affected rows' billed reads, changed as the model's reads change."""
        billed, baseline, rows = self._billed, self._baseline, self._affected_rows
        assert billed.expected_read is not None
        observed, expected = billed.read[rows], billed.expected_read[rows]
        simulated, is_continuation = self._simulated[rows], baseline.is_continuation[rows]
        gain: Floats = np.maximum(simulated - np.maximum(observed, expected), 0.0)
        # A billed miss stays a miss as far as stray misses, and not inference errors, explain it.
        shortfall = np.maximum(expected - observed, 0) * (simulated > expected)
        stray_tokens = 0.0
        if strays := billed.stray_misses:
            gain *= 1 - strays.compute_shares(is_continuation, baseline.gap_us[rows], stray_bound)
            stray_tokens = strays.opening_share * float(expected @ (simulated > expected))
        read: Floats = (
            observed + gain + shortfall * max(1 - stray_tokens / max(shortfall.sum(), 1), 0)
        )

        # A history that happened to outlive its TTL does not outlive a shorter one.
        is_shortened = is_continuation & (simulated <= shared) & (self._context_ratio < 1)
        read = np.where(is_shortened, np.minimum(read, np.maximum(simulated, shared)), read)
        return np.where(simulated < expected, np.minimum(read, simulated), read)

    def _apply_link_errors(self, read: Floats, shared: Ints, bound: Bound) -> Floats:
        """Return `read` where the uncertain links that favour, or oppose, `bound` are wrong."""
        billed, rows = self._billed, self._affected_rows
        assert billed.link_error_probability is not None
        if_mislinked = np.where(
            self._baseline.is_continuation[rows],
            np.maximum(billed.read[rows], shared),
            self._max_read[rows],
        )
        change = if_mislinked - read
        is_affected = (self._context_ratio > 1) & (change * bound > 0)
        # The probabilities are fitted too, so a bound gives each link several chances to be wrong.
        probability = 1 - (1 - billed.link_error_probability[rows]) ** _LINK_ERROR_CHANCES
        changed: Floats = read + probability * change * is_affected
        return changed

    def _apply_ttl_range(self, read: Ints, bound: Bound) -> Ints:
        """Return `read` at `bound`, where a TTL is not guaranteed.

        Such a TTL may change nothing, or may last to either end of its range.
        """
        plan, contexts = self._plan, self._plan.contexts
        is_upper, gap_us = bound == Bound.UPPER, contexts.gaps.effective
        limits_us = np.array([*(tier.ttl_bounds_us[is_upper] for tier in plan.tiers), NONE])
        history = contexts.reusable_length * ~is_expired(gap_us, limits_us[plan.context_tier])
        read_at_limit = np.maximum(contexts.scatter_column(history), plan.workload.shared)
        ttl_change = self._baseline.compute_context_ratio(plan, np.arange(len(read))) - 1
        was_expired = contexts.scatter_column(
            is_expired(gap_us, self._baseline.plan.context_ttl_us).astype(np.int64)
        )
        is_affected = (ttl_change * bound > 0) & (was_expired == is_upper)
        take_extreme = np.maximum if is_upper else np.minimum
        unaffected = np.where(ttl_change, take_extreme(read, self._billed.read), read)
        return np.where(is_affected, take_extreme(read, read_at_limit), unaffected)
