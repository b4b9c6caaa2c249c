"""A saved result of `compare` or `diff`, as a side of a diff."""

import re
from collections import Counter
from pathlib import Path

import msgspec

from sim.config import Policies, Source
from sim.errors import InputError
from sim.files import expand_user_path
from sim.logs.virtual_paths import VirtualPath
from sim.policy import AS_SENT, BILLED, HINDSIGHT
from sim.results.base import Result
from sim.results.compare import Comparison, PolicyCost
from sim.results.diff import Diff, DiffSide
from sim.results.loading import load
from sim.studies.diff.sides import PricedSide

_HEAD_BYTES = 4096
_STUDY_KEY = re.compile(rb'\W*\{\s*"study"\s*:')


def find_saved_result(source: Source) -> Result | None:
    """Return the result that `source` is or names, or None if it is traffic."""
    if isinstance(source, Result):
        return source
    if isinstance(source, VirtualPath) or not isinstance(source, str | Path):
        return None
    if not (path := expand_user_path(source)).is_file():
        return None
    with path.open("rb") as file:
        return load(path) if _STUDY_KEY.match(file.read(_HEAD_BYTES)) else None


def read_side(result: Result, policy: Policies) -> PricedSide:
    """Return the side that a comparison gives for `policy`, or the candidate of a diff."""
    if isinstance(result, Diff) and policy in {None, result.candidate.policy}:
        record = result.candidate
        if record.policy not in {record.best, BILLED, AS_SENT}:  # it was named
            record = msgspec.structs.replace(record, best=None, best_usd=None)
    elif isinstance(result, Comparison) and not result.bounds:
        record = _build_record(result, policy)
    else:
        raise InputError(
            f"The saved result of {result.source} lacks the bill to compare. Save one from "
            "`ttlsim compare` on a scenario or on a log of requests."
        )
    fields = msgspec.structs.fields(Result)
    return PricedSide(record, {field.name: getattr(result, field.name) for field in fields})


def _build_record(result: Comparison, policy: Policies) -> DiffSide:
    parts = [result, *result.other_providers]
    rows = [_select_row(part, policy if part is result else None) for part in parts]
    periods, by_class = result.periods_per_month or 1, Counter[str]()
    for row in rows:
        by_class.update(row.cost_by_class_usd)
    is_searched = result.best and any(row.policy == HINDSIGHT for row in result.policies)
    return DiffSide(
        source=result.source,
        model=result.model,
        overrides=result.assumptions.overrides,
        policy=rows[0].policy,
        monthly_usd=sum(row.monthly_usd or 0 for row in rows) if result.periods_per_month else None,
        cost_usd=sum(row.cost_usd for row in rows),
        cost_by_class_usd={name: usd * periods for name, usd in by_class.items()},
        hit_rate=rows[0].hit_rate,
        best=result.best if is_searched else None,
        best_usd=sum(part.featured.cost_usd for part in parts) * periods if is_searched else None,
    )


def _select_row(result: Comparison, policy: Policies) -> PolicyCost:
    if policy:
        return result.policy(policy)
    current = (row for row in result.policies if row.policy in {BILLED, AS_SENT})
    return next(current, result.featured)
