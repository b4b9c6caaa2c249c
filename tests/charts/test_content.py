"""Charts show the result's numbers, in the words of its text output."""

import re

import numpy as np
import pytest
from msgspec.structs import replace

import sim
from sim import charts
from sim.views.charts.names import label_policies
from tests.support.charts import draw_chart, get_title, list_texts

AMOUNT = re.compile(r"\$[\d,.]*\d|[\d.]+%")


def write_three_request_log(directory, model):
    """Write a log with a write of 10,000 tokens, a read at 1 minute, and a write at 11 minutes."""
    rows = [(0, 0, 10_000), (60, 10_000, 0), (660, 0, 10_000)]
    (path := directory / "log.csv").write_text(
        "time,model,conversation,uncached_tokens,cache_read_tokens,cache_write_5m_tokens\n"
        + "".join(f"{time},{model},a,0,{read},{write}\n" for time, read, write in rows)
    )
    return path


def test_stacked_bars_add_up_to_each_monthly_bill(results):
    result = results["compare"]
    segments = draw_chart(charts.cost_by_class, result).containers
    totals = np.sum([[bar.get_width() for bar in segment] for segment in segments], axis=0)
    assert totals == pytest.approx([row.monthly_usd for row in result.policies])


@pytest.mark.parametrize("is_log", [False, True])
def test_amounts_of_a_comparison_are_those_of_its_text(is_log, billed_log):
    result = sim.compare(billed_log) if is_log else sim.compare("support-bot", duration="3d")
    printed = set(AMOUNT.findall(result.to_text() + result.to_text(verbose=True)))
    for chart in charts.cost_by_class, charts.cost_by_cause:
        ax = draw_chart(chart, result)
        texts = [get_title(ax), *(text.get_text() for text in ax.texts)]
        assert set() < set(AMOUNT.findall(" ".join(texts))) <= printed


@pytest.mark.parametrize(
    "chart", [charts.cost_by_class, charts.cost_by_cause, charts.predicted_against_billed]
)
def test_amounts_in_an_audit_title_are_those_of_its_text(chart, results):
    printed = set(AMOUNT.findall(results["audit"].to_text(verbose=True)))
    assert set() < set(AMOUNT.findall(get_title(draw_chart(chart, results["audit"])))) <= printed


def test_policy_strings_have_their_words():
    result = sim.compare("support-bot", policies="none,1h/5m", duration="2d", runs=1)
    texts = [text for text in list_texts(draw_chart(charts.cost_by_class, result)) if "1h/" in text]
    assert len(texts) == 2
    assert all("1h prefix, 5m conversation (1h/5m)" in text for text in texts)


def test_policies_with_equal_words_are_labeled_by_their_differences():
    shared = "customer-support=1h;document-search=5m"
    assert list(label_policies([f"{shared};agents=5m", f"{shared};agents=1h"]).values()) == [
        "one TTL for each class (agents=5m)",
        "one TTL for each class (agents=1h)",
    ]


def test_policies_that_differ_only_in_elided_text_have_distinct_labels():
    names = [f"{'a' * 200}{middle}{'z' * 200}" for middle in "12"]
    assert len(set(label_policies(names).values())) == 2


def test_audit_of_three_requests_matches_the_hand_calculation(tmp_path):
    audit = sim.audit(write_three_request_log(tmp_path, "sonnet-4.5"))
    gaps, bill = (draw_chart(chart, audit) for chart in (charts.gaps, charts.cost_by_class))
    assert get_title(gaps) == "50% of reuse comes within 5m, and 100% within 1h"
    assert get_title(bill) == "The bill is $0.078, 96.2% of it for 5m writes"
    assert "$0.0375 in 1 request" in list_texts(draw_chart(charts.cost_by_cause, audit))


def test_audit_names_a_stray_miss_as_compare_does(results):
    texts = list_texts(draw_chart(charts.cost_by_cause, results["audit"]))
    assert "stray miss" in texts
    assert not any("unexplained" in text for text in texts)


def test_unknown_price_is_not_drawn_as_zero(tmp_path):
    audit = sim.audit(write_three_request_log(tmp_path, "claude-of-tomorrow"))
    ax = draw_chart(charts.cost_by_class, audit)
    assert get_title(ax) == "The bill is unknown"
    assert list_texts(ax).count("unknown") == 2
    assert charts.cost_by_cause not in charts.list_charts(audit)


def test_assumed_ttl_is_stated_beside_its_tier_name(results):
    audit = results["audit"]
    ax = draw_chart(
        charts.gaps, replace(audit, gaps=replace(audit.gaps, ttl_seconds={"24h": 3600}))
    )
    assert get_title(ax).endswith("within 1h")
    assert "24h, taken as 1h" in list_texts(ax)


def test_change_of_tier_is_the_title(results):
    ax = draw_chart(charts.tiers_in_use, results["audit"])
    assert get_title(ax) == "Writes moved from 5m to 1h on day 3"


def test_downsampled_load_keeps_its_peak(results):
    result = results["capacity"]
    ax = draw_chart(charts.load, result, policies="5m")
    assert max(ax.patches[0].get_data().values) == result.policy("5m").peak_itpm
    assert list(ax.lines[0].get_ydata()) == [300_000, 300_000]
