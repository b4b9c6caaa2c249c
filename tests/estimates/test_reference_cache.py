"""The reference cache and its logs, on cases solved by hand."""

import ast
from pathlib import Path

import pytest

from benchmarks.validation import estimates
from benchmarks.validation.estimates.billed_logs import COLUMN_SETS, build_log
from benchmarks.validation.estimates.cache import bill_requests, compute_input_usd
from benchmarks.validation.estimates.traffic import MINUTE, Layer, Request, generate_requests
from benchmarks.validation.estimates.true_costs import compute_cost_ratios

SYSTEM, DOCUMENT = Layer("system", 2000), Layer("document", 5000)
CHAT = [
    Request(0, (SYSTEM,), 2100, "a"),
    Request(1 * MINUTE, (SYSTEM,), 2400, "a", history_tokens=2100),
    Request(11 * MINUTE, (SYSTEM,), 2900, "a", history_tokens=2400),
    Request(100 * MINUTE, (SYSTEM,), 2050, "b"),
]
PINGED = "1h+ping:58m:6/5m+ping:4m30s:2"


def list_tokens(requests, policy):
    """Return the uncached, read, 5m-write and 1h-write tokens of each row."""
    return [usage[1:] for usage in bill_requests(requests, policy)]


def make_questions(times_ms):
    return [Request(time, (SYSTEM, DOCUMENT), 5040) for time in times_ms]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("none", [(2100, 0, 0, 0), (2400, 0, 0, 0), (2900, 0, 0, 0), (2050, 0, 0, 0)]),
        ("5m", [(0, 0, 2100, 0), (0, 2100, 300, 0), (0, 0, 2900, 0), (0, 0, 2050, 0)]),
        ("1h", [(0, 0, 0, 2100), (0, 2100, 0, 300), (0, 2400, 0, 500), (0, 0, 0, 2050)]),
        ("1h/5m", [(0, 0, 100, 2000), (0, 2100, 300, 0), (0, 2000, 900, 0), (0, 0, 50, 2000)]),
        ("5m/none", [(100, 0, 2000, 0), (400, 2000, 0, 0), (900, 0, 2000, 0), (50, 0, 2000, 0)]),
    ],
)
def test_plain_policy_bills_the_hand_solved_tokens(policy, expected):
    assert list_tokens(CHAT, policy) == expected


def test_pings_refresh_their_entry_until_its_next_use_or_their_limit():
    usages = bill_requests(CHAT, PINGED)
    assert [(u.request.time / MINUTE, u.request.is_extra, u.read) for u in usages] == [
        (0, False, 0),
        (1, False, 2100),
        (5.5, True, 2400),
        (10, True, 2400),
        (11, False, 2400),
        (15.5, True, 2900),
        (20, True, 2900),
        (69, True, 2000),
        (100, False, 2000),
    ]
    read, write_5m, write_1h = 19_100, 100 + 300 + 500 + 50, 2000
    expected_usd = (0.1 * read + 1.25 * write_5m + 2 * write_1h) * 3e-6
    assert compute_input_usd(CHAT, PINGED) == pytest.approx(expected_usd)


def test_entry_is_readable_from_the_first_token_until_its_ttl():
    requests = make_questions([0, 1999, 2000, 302_000, 602_001])
    assert [usage.read for usage in bill_requests(requests, "5m")] == [0, 0, 5000, 5000, 0]


def test_stray_miss_rewrites_a_live_prompt():
    requests = [CHAT[0], CHAT[1]._replace(is_stray_miss=True)]
    assert list_tokens(requests, "1h/5m")[1] == (0, 0, 400, 2000)


def test_prewarm_precedes_only_a_cold_fan_out_of_three():
    cold, warm, pair = [5000, 5500, 6000], [60_000, 60_100, 60_200], [900_000, 900_100]
    tokens = list_tokens(make_questions(cold + warm + pair), "1h/5m/none+prewarm")
    assert tokens == [(0, 0, 3000, 2000), *[(40, 5000, 0, 0)] * 6, *[(40, 2000, 3000, 0)] * 2]


@pytest.mark.parametrize("policy", ["5m+ping", "15m", "a=1h;b=5m"])
def test_unsupported_policy_raises_value_error(policy):
    with pytest.raises(ValueError, match="cannot bill"):
        bill_requests(CHAT, policy)


@pytest.mark.parametrize("column_set", COLUMN_SETS)
def test_log_has_a_row_for_each_ping_and_only_the_requested_columns(column_set):
    log = build_log(CHAT, PINGED, column_set, extra_output_tokens=1)
    assert log["output_tokens"].to_list() == [200, 200, 1, 1, 200, 1, 1, 1, 200]
    assert tuple(log.columns[7:]) == COLUMN_SETS[column_set]


def test_seeds_and_scales_share_variants_and_differ_in_arrivals():
    base, tripled = generate_requests("fan_out", 0), generate_requests("fan_out", 1, scale=3)
    assert base == generate_requests("fan_out", 0)
    assert len(tripled) == pytest.approx(3 * 16 * 24 * 14, rel=0.1)
    assert len({request.layers for request in base + tripled}) == 30


def test_cost_ratio_of_poisson_traffic_matches_the_closed_form():
    # Each of 9 documents gets 5/9 of a request an hour, and the system prompt gets all 5.
    system_hit_rate, document_hit_rate = 0.9933, 0.4262  # 1 - exp(-rate)
    units = 2500 * (2 - 1.9 * system_hit_rate) + 30_000 * (2 - 1.9 * document_hit_rate) + 320
    ratios = compute_cost_ratios("few_documents", 1, 14, min_request_count=30_000)
    assert ratios["1h"] == pytest.approx(units / 32_820, rel=0.015)


def test_only_the_measures_import_sim():
    importers = {
        path.stem
        for path in Path(estimates.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Import | ast.ImportFrom)
        and ast.unparse(node).split()[1].partition(".")[0] == "sim"
    }
    assert importers == {"measures"}
