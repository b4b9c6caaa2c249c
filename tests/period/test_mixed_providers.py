"""Each provider in a billed log is studied under its own policies, over one shared period."""

import pytest
from pytest import approx

import sim
from sim.analysis.loading import load_sources
from sim.config import SimulationConfig
from tests.support.period_logs import make_mixed_log


@pytest.fixture(scope="module")
def log():
    return make_mixed_log()


def test_sources_partition_the_requests_and_share_the_period(log):
    claude, openai = load_sources(SimulationConfig(log))
    assert (claude.model_names, openai.model_names) == (("claude-sonnet-4-5",), ("gpt-5.1",))
    assert [len(source.get_slice(0).workload) for source in (claude, openai)] == [337, 20]
    assert claude.months == openai.months == approx(7 / 30, rel=0.01)
    assert claude.period_us == openai.period_us


def test_none_row_has_no_hits(log):
    assert sim.compare(log).policy("none").hit_rate == 0


def test_capacity_states_the_bill_of_compare_and_which_requests_it_covers(log):
    capacity = sim.capacity(log)
    assert capacity.featured.monthly_usd == sim.compare(log).featured.monthly_usd
    assert "only the 337 of 357 requests" in capacity.verdict


def test_report_has_a_workload_for_each_provider(log):
    report = sim.report(log, policies="billed,5m,1h")
    assert [workload.name for workload in report.workloads] == [
        "log, claude-sonnet-4-5",
        "log, gpt-5.1",
    ]
    billed_usd = sum(w.comparison.policy("billed").cost_usd for w in report.workloads)
    assert billed_usd == approx(sim.audit(log).cost_usd)
    assert "only the 20 of 357 requests" in " ".join(str(report).split())


def test_compare_has_each_provider_and_the_whole_bill(log, tmp_path):
    result = sim.compare(log, policies="none,5m", budget=1, requests=tmp_path / "bills.csv")
    (other,) = result.other_providers
    assert (result.requests, other.requests, other.policy("none").hit_rate) == (337, 20, 0)
    assert result.whole_bill.billed_usd == approx(sim.audit(log).cost_usd)
    assert result.whole_bill.chance_over_budget == 1
    assert (tmp_path / "bills.csv").read_text().count(",none,") == 357
    assert "gpt-5.1" in str(result) and len(str(result).splitlines()) <= 30
    assert type(result).from_dict(result.to_dict()) == result
