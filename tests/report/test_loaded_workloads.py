"""A report on workloads that are loaded already, and the models that they could move to."""

import pytest
from pytest import approx

import sim
from sim.analysis.overrides import apply_overrides
from sim.config import ReportConfig
from sim.prices import PriceBook
from sim.prices.names import parse_version
from sim.studies.levels.workloads import load_parts, read_workload_log
from sim.studies.report.models import list_current_models
from sim.studies.report.study import report_workloads
from sim.usage import Modifier
from sim.views.display import add_text
from tests.support.report_inputs import format_billed_table, format_periodic_scenario


def load_workload(path, **options):
    config = ReportConfig(path, **options)
    (workload,) = load_parts(config, read_workload_log(config))
    return workload


def test_workloads_keep_their_options_after_their_files_are_deleted(tmp_path):
    scenario, log = tmp_path / "quiet.toml", tmp_path / "short.csv"
    scenario.write_text(format_periodic_scenario("quiet", "0.2/h", "system"))
    log.write_text(format_billed_table())
    first, second = load_workload(scenario, runs=2), load_workload(log, model="opus-5.5")
    (source,) = apply_overrides([first.source], {"prefix-tokens": "x2"})
    first = first._replace(source=source.without_extra_requests())
    model_id = list_current_models(PriceBook(), "anthropic")[-1].id
    options = {"model": model_id, "scale": 3}
    changed = {"runs": 2, "overrides": "prefix-tokens=x2"}
    expected = [
        sim.compare(scenario, no_pings=True, **changed, **options),
        sim.compare(log, **options),
    ]
    assert sim.compare(scenario, **changed, **options).best != expected[0].best
    expected_audit = sim.audit(log, model="opus-5.5")
    scenario.unlink()
    log.unlink()

    result = add_text(report_workloads([first, second], ReportConfig("deleted.csv", scale=3)))
    for workload, comparison in zip(result.workloads, expected, strict=True):
        (what_if,) = (row for row in workload.what_ifs if row.value == model_id)
        best = comparison.featured
        assert what_if.best == best.policy
        assert what_if.bill.usd == approx(best.monthly_usd or best.cost_usd, rel=1e-9)
    assert result.workloads[1].audit == expected_audit
    notice = (
        "These figures assume prefix-tokens=x2 for quiet; model=claude-opus-5-5 for short.csv. "
        "Policies with pings or pre-warming were left out for quiet (--no-pings)."
    )
    html = result.to_html()
    assert " ".join(str(result).split()).startswith(notice)
    assert html.index(notice) < html.index("<main>")
    assert "with seed 0. No one command repeats it.</p>" in html


def test_part_of_a_mixed_log_has_no_bill_on_another_model(tmp_path):
    lines = format_billed_table().splitlines()
    lines[-6:] = [line.replace("claude-sonnet-5-5", "gpt-6-sol") for line in lines[-6:]]
    (path := tmp_path / "mixed.csv").write_text("\n".join(lines))
    result = sim.report(path)
    assert len(result.workloads) == 2
    for workload in result.workloads:
        assert {row.bill for row in workload.what_ifs if row.parameter == "model"} == {None}
    assert "only a part of a mixed log" in result.to_html()


def test_workload_is_not_moved_to_its_own_model():
    first, *others = (model.id for model in list_current_models(PriceBook(), "anthropic"))
    result = sim.report(rate="6/h", engine="exact", policies="none,1h", model=first)
    assert [row.value for row in result.what_ifs if row.parameter == "model"] == others


@pytest.mark.parametrize("provider", ["anthropic", "openai", "google", "deepseek"])
def test_current_models_are_few_and_have_distinct_prices(provider):
    book = PriceBook()
    models = list_current_models(book, provider)
    assert {model.provider for model in models} == {provider}
    assert 2 <= len({(r.input, r.read) for r in map(book.price_row, models)}) == len(models) <= 4


@pytest.mark.parametrize("family", ["opus", "sonnet", "haiku"])
def test_current_model_is_the_newest_of_its_family(family):
    book = PriceBook()
    newest = max((m.id for m in book.list_models() if f"-{family}-" in m.id), key=parse_version)
    assert [m.id for m in list_current_models(book, "anthropic") if family in m.id] == [newest]


def test_current_models_omit_those_not_sold_with_the_modifiers():
    book = PriceBook(modifiers=Modifier.FAST)
    models = list_current_models(book, "anthropic")
    assert 0 < len(models) < len(list_current_models(PriceBook(), "anthropic"))
    assert all("fast" in book.price_row(model).modifiers for model in models)
