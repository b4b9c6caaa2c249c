"""The fast path of `evaluate_policies`: many single TTLs from one pass over the gaps."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sim.analysis.candidates import Candidate
from sim.analysis.cost_table import CostTable, stack_tables
from sim.analysis.pricing import SlicePricer
from sim.arrays import Ints, take_rows
from sim.engines import ttl_curve
from sim.engines.plan import Assignment, Plan
from sim.policy import Part, Rule
from sim.rules import CacheRules
from sim.usage import Usage


def is_linear(candidate: Candidate, rules: CacheRules, first_token_delay_us: int) -> bool:
    """Return whether the candidate's cost follows from the tokens whose gaps are within its TTL."""
    return candidate.is_single_ttl and all(
        tier.refreshes
        and not tier.stored
        and not tier.ttl_range_us
        and rules.read_step == 1
        and tier.automatic == rules.tiers[0].automatic
        and tier.ttl_us >= 2 * first_token_delay_us
        for tier in candidate.tiers
    )


class SingleTtlPricer:
    """A slice's breakpoints and gaps under any one TTL."""

    def __init__(self, pricer: SlicePricer) -> None:
        self._pricer, traffic = pricer, pricer.traffic
        ttl_us = 2 * traffic.cache.first_token_delay_us + 1
        tier = replace(traffic.cache.rules.tiers[0], ttl_us=ttl_us, refreshes=True)
        self.plan = Plan(traffic.index, Assignment.from_rule(Rule((Part(tier),)), traffic.workload))
        self._cached_tokens = pricer.sum_by_bucket(self.plan.tier_ends[tier])

    def price_candidates(self, candidates: Sequence[Candidate]) -> CostTable:
        gaps = self._assign_buckets(ttl_curve.compute_token_gaps(self.plan))
        return self.price_reads(candidates, ttl_curve.sum_reads(get_ttls(candidates), *gaps))

    def sort_gaps(self, gaps: ttl_curve.TokenGaps) -> ttl_curve.SortedGaps:
        return ttl_curve.SortedGaps(*self._assign_buckets(gaps))

    def price_reads(self, candidates: Sequence[Candidate], read: Ints) -> CostTable:
        """Return the table of `candidates`, given the tokens `read` by candidate and bucket."""
        rows_by_price = defaultdict(list)
        for row, candidate in enumerate(candidates):
            price = [(tier.priced_as or tier.name, tier.write_multiple) for tier in candidate.tiers]
            rows_by_price[tuple(price)].append(row)
        tables = [
            self._price_alike([candidates[row] for row in rows], read[rows])
            for rows in rows_by_price.values()
        ]
        return replace(stack_tables(tables), engines=frozenset({"numpy"}))

    def _price_alike(self, candidates: Sequence[Candidate], read: Ints) -> CostTable:
        """Price candidates that have one write price, as if they all had the first one's tier."""
        pricer, tiers = self._pricer, candidates[0].tiers
        prompt, output, cached = (
            np.tile(tokens, len(candidates))
            for tokens in (pricer.prompt_tokens, pricer.output_tokens, self._cached_tokens)
        )
        usage = Usage.from_reads(prompt, read.ravel(), dict.fromkeys(tiers, cached), output)
        table = pricer.buckets.price_usage([candidate.name for candidate in candidates], usage)
        written = [
            Counter({tier.name: tokens[tiers[0].name] for tier in candidate.tiers})
            for candidate, tokens in zip(candidates, table.written_tokens, strict=True)
        ]
        return replace(table, written_tokens=written)

    def _assign_buckets(self, gaps: ttl_curve.TokenGaps) -> tuple[Ints, Ints, Ints, int]:
        """Return the gaps, their tokens where those count, their buckets, and the bucket count."""
        workload, pricer = self.plan.workload, self._pricer
        counted_row = gaps.request - workload.first_counted_row
        tokens = gaps.tokens * ((counted_row >= 0) & ~take_rows(workload.stray, gaps.request))
        bucket = pricer.bucket_index[np.maximum(counted_row, 0, out=counted_row)]
        return gaps.gap_us, tokens, bucket, len(pricer.buckets.cell)


def get_ttls(candidates: Sequence[Candidate]) -> Ints:
    """Return each single TTL in microseconds. That of `none` is negative, so that nothing hits."""
    return np.array(
        [candidate.tiers[0].ttl_us if candidate.tiers else -1 for candidate in candidates]
    )
