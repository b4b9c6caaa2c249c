"""The difference between a baseline's bill and a candidate's, and the gate on it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from sim.analysis.bill_difference import estimate_difference, estimate_unpaired_difference
from sim.analysis.loading import ONE_PROVIDER_NOTE
from sim.config import DiffConfig
from sim.errors import InputError
from sim.notes import Note, is_complete, make_note
from sim.results.diff import Diff, Gate
from sim.stats import Interval
from sim.studies.diff.pairing import price_sides
from sim.studies.diff.sides import PricedSide
from sim.studies.provenance import list_distinct_prices
from sim.traffic.spec import make_number_codec

_FLOAT_ERROR = 1e-9


class _Limit(NamedTuple):
    amount: float
    is_share: bool


def run_diff(config: DiffConfig) -> Diff:
    limit = _parse_limit(config.fail_above)
    baseline, candidate = price_sides(config)
    before, after = baseline.record, candidate.record
    if (before.monthly_usd is None) != (after.monthly_usd is None):
        name = (before if before.monthly_usd is None else after).source
        raise InputError(
            f"{name} is under a day long, so it has no monthly bill to set against the other "
            "side's. Give a longer log, or the period that it covers with `since=` and `until=`."
        )
    delta_usd = after.bill_usd - before.bill_usd
    classes_before, classes_after = before.cost_by_class_usd, after.cost_by_class_usd
    return Diff(
        **_merge_provenance(baseline, candidate),
        baseline=before,
        candidate=after,
        delta_usd=delta_usd,
        delta_interval_usd=_estimate_interval(baseline, candidate),
        delta_by_class_usd={
            name: classes_after.get(name, 0) - classes_before.get(name, 0)
            for name in classes_before | classes_after
        },
        best_changed=None not in {before.best, after.best} and before.best != after.best,
        gate=limit and _build_gate(limit, baseline, delta_usd),
    )


def _estimate_interval(baseline: PricedSide, candidate: PricedSide) -> Interval | None:
    if baseline.bills and candidate.bills:
        return estimate_difference(baseline.bills, candidate.bills)
    if baseline.record.bill_usd == candidate.record.bill_usd:  # the same requests, saved
        return 0.0, 0.0
    if not candidate.bills:
        return None
    return estimate_unpaired_difference(baseline.record.bill_usd, candidate.bills)


def _merge_provenance(baseline: PricedSide, candidate: PricedSide) -> dict[str, Any]:
    before, after = baseline.provenance, candidate.provenance
    notes = [*after["assumptions"].note_codes, *before["assumptions"].note_codes]
    # A diff adds up the providers of a mixed log.
    notes = [note for note in notes if note.code != ONE_PROVIDER_NOTE]
    notes = list(dict.fromkeys([*notes, *_list_notes(baseline, candidate)]))
    return after | {
        "prices": list_distinct_prices([*before["prices"], *after["prices"]]),
        "assumptions": replace(after["assumptions"], note_codes=notes),
        "complete": is_complete(notes) and False not in {before["complete"], after["complete"]},
    }


def _list_notes(baseline: PricedSide, candidate: PricedSide) -> Iterator[Note]:
    if len(baseline.bills) > 1 or len(candidate.bills) > 1:
        yield make_note("providers_summed")
    if baseline.bills:
        return
    yield make_note("baseline_saved")
    before, after = (
        {(row.input, row.read, row.output) for row in side.provenance["prices"]}
        for side in (baseline, candidate)
    )
    if baseline.record.model == candidate.record.model and before.isdisjoint(after):
        yield make_note("baseline_prices_differ")


def _parse_limit(value: str | float | None) -> _Limit | None:
    if value is None:
        return None
    text = str(value).strip()
    try:
        amount = make_number_codec().read(text.removesuffix("%").removeprefix("$"))
    except InputError:
        message = f"{value!r} is not a share like 5%, or dollars a month like 200."
        raise InputError(message, "fail_above") from None
    return _Limit(amount / 100, True) if text.endswith("%") else _Limit(amount, False)


def _build_gate(limit: _Limit, baseline: PricedSide, delta_usd: float) -> Gate:
    bill_usd = baseline.record.bill_usd
    if baseline.record.monthly_usd is None and not limit.is_share:
        message = "The logs are under a day long, and have no monthly bill. Give a share, like 5%."
        raise InputError(message, "fail_above")
    limit_usd = limit.amount * bill_usd if limit.is_share else limit.amount
    return Gate(
        limit_usd=limit_usd,
        limit_share=limit.amount if limit.is_share else None,
        exceeded=delta_usd > limit_usd + _FLOAT_ERROR * bill_usd,
    )
