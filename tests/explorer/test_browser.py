"""The page in real headless Chromium. Every test also fails on a console error or a request out."""

from contextlib import chdir

import pytest

import sim
from sim.results.compare import Comparison
from sim.units import format_usd
from sim.views.text.wording import format_signed_usd
from tests.support.command import run_ttlsim
from tests.support.explorer_logs import format_week_log
from tests.support.explorer_page import ExplorerPage, list_bills
from tests.support.report_inputs import MARKUP_NAME, PRICES_ON, format_periodic_scenario

SUPPORT_BOT_BILLS = ["$5,353", "$1,701", "$1,212", "$696.02"]


@pytest.fixture
def explorer(browser, server_url):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    yield (explorer := ExplorerPage(page, server_url))
    page.close()
    assert explorer.problems == []


@pytest.fixture
def page(explorer):
    return explorer.page


def choose_file(page, name, text):
    page.set_input_files("#upload", {"name": name, "mimeType": "", "buffer": text.encode()})


def test_template_shows_the_verdict_and_three_charts_with_values_on_hover(explorer, page):
    explorer.open_query()
    page.get_by_role("button", name="support-bot").click()
    assert explorer.read_bills() == SUPPORT_BOT_BILLS
    assert page.inner_text("#headline .lead").startswith("Of no caching, 5m and 1h, 1h is the")
    explorer.wait_until_final()
    assert page.locator(".provisional, .stale").count() == 0
    assert "you are here: 12/h" in page.text_content("#break_even svg")
    assert "cache_control" in page.inner_text("#changes")
    for output_id, index, text in [
        ("break_even", 0, "no caching: 100.0%"),
        ("forecast", 11, "Month 12: $696.02"),
        ("costs", 2, "1h: $1,212"),
    ]:
        band = page.locator(f"#{output_id} [data-tooltip]").nth(index)
        band.evaluate("band => band.scrollIntoView({block: 'center'})")
        page.wait_for_timeout(100)  # a scroll hides the tooltip
        band.hover()
        assert text in page.inner_text(".tooltip")
    assert page.locator("#headline").bounding_box()["y"] == 0


def test_answers_give_a_verdict_that_the_exported_scenario_repeats(explorer, page, tmp_path):
    explorer.open_query()
    page.get_by_label("How long is the pause").fill("soon")
    page.get_by_label("In which hours").select_option("office")
    page.get_by_role("button", name="Show the verdict").click()
    page.locator("#pause-hint").get_by_text("'soon' is not a duration").wait_for()
    page.get_by_label("How long is the pause").fill("6m")
    page.get_by_role("button", name="Show the verdict").click()
    explorer.type_value("rate", "x2")
    bills = explorer.read_bills()
    explorer.download_export("scenario", tmp_path)
    with chdir(tmp_path):
        assert bills == list_bills(explorer.run_shown_command())
    assert "pause=6m&hours=office" in page.url


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rate", "500/day"),
        ("cv", "2"),
        ("think-time", "4m"),
        ("turns", "6"),
        ("prefix-tokens", "100k"),
        ("output-tokens", "x2"),
        ("model", "sonnet-5.5"),
        ("compact-at", "52k"),
    ],
)
def test_typed_value_gives_the_bills_of_the_command(explorer, name, value):
    source = "coding-agent" if name == "compact-at" else "support-bot"
    explorer.open_query(f"source={source}")
    before = explorer.read_bills()
    explorer.type_value(name, value)
    options = "--set", f"{name}={value}", "--prices-on", PRICES_ON, "--json"
    expected = run_ttlsim("compare", source, *options).parse_json()
    assert before != explorer.read_bills() == list_bills(expected)
    assert explorer.run_shown_command()["policies"] == expected["policies"]


def test_sliders_the_model_list_and_pings_reach_the_command(explorer, page):
    explorer.open_query("source=coding-agent")
    explorer.read_bills()
    for slider in page.locator("[type=range]").all():
        slider.press("ArrowLeft")
    page.get_by_label("Model list").select_option("claude-sonnet-5-5")
    page.get_by_label("The team will run pings").uncheck()
    bills, comparison = explorer.read_bills(), explorer.run_shown_command()
    multiples = ["rate", "cv", "think-time", "turns", "prefix-tokens", "output-tokens"]
    overrides = dict.fromkeys(multiples, "x0.75") | {"compact-at": "100k"}
    assert comparison["assumptions"]["overrides"] == overrides
    assert bills == list_bills(comparison) and "ping" not in comparison["best"]
    assert page.url.endswith(
        "model=claude-sonnet-5-5&compact-at=100k&pings=no&growth=-5%25&budget=100k"
    )


def test_growth_and_budget_give_the_forecast_of_the_command(explorer, page):
    explorer.open_query("source=document-qa")
    explorer.type_value("growth", "10%")
    explorer.type_value("budget", "$1,500")
    page.wait_for_selector("#forecast > .provisional:not(.stale) .badge")
    explorer.wait_until_final("forecast")
    expected = explorer.run_shown_command(1)
    assert (expected["growth"], expected["budget_usd"]) == (0.1, 1500)
    assert page.inner_text("#forecast p") == expected["verdict"]
    message = f"First passed in month {expected['budget_exceeded_month']}."
    page.locator("#budget-message").get_by_text(message, exact=True).wait_for()


def test_baseline_and_variants_give_the_change_of_diff(explorer, page):
    def get_change(baseline, candidate):
        sides = (
            sim.Scenario.load("support-bot").with_value("turns", n) for n in (baseline, candidate)
        )
        return format_signed_usd(sim.diff(*sides, prices_on=PRICES_ON).delta_usd)

    explorer.open_query("source=support-bot")
    explorer.type_value("turns", "6")
    assert explorer.read_change() == get_change(3, 6)
    page.get_by_role("button", name="Pin as baseline").click()
    assert explorer.read_change() == "none"
    explorer.type_value("turns", "3")
    page.get_by_label("Variant name").fill(MARKUP_NAME[:40])
    page.get_by_role("button", name="Save variant").click()
    explorer.type_value("turns", "9")
    rows = explorer.read_rows("variants")
    assert [(row[0], row[1], row[-1]) for row in rows] == [
        ("Baseline", "turns 6", ""),
        (MARKUP_NAME[:40], "turns 3", get_change(6, 3)),
        ("On screen", "turns 9", get_change(6, 9)),
    ]
    page.reload()
    assert explorer.read_rows("variants") == rows
    page.click("[data-action=open-variant]")
    assert explorer.read_bills() == SUPPORT_BOT_BILLS


def test_reload_and_back_restore_the_controls_and_the_bills(explorer, page):
    explorer.open_query("source=support-bot")
    explorer.type_value("rate", "x2")
    doubled = explorer.read_bills()
    explorer.type_value("model", "sonnet-5.5")
    cheaper = explorer.read_bills()
    page.reload()
    assert explorer.read_bills() == cheaper != doubled
    for bills, rate in (doubled, "24/h"), (SUPPORT_BOT_BILLS, "12/h"):
        page.go_back()
        page.locator("#headline .best-figure").get_by_text(bills[-1]).wait_for()
        assert (explorer.read_bills(), page.input_value("#rate-text")) == (bills, rate)
    assert page.input_value("#model-text") == "claude-opus-5-5"


def test_invalid_value_is_explained_beside_its_control_and_loses_no_setting(explorer, page):
    explorer.open_query("source=support-bot&rate=x2")
    bills = explorer.read_bills()
    explorer.type_value("think-time", "<b>soon</b>")
    assert explorer.read_bills() == bills
    assert "'<b>soon</b>' is not a duration" in page.inner_text("#think-time-message")
    assert page.get_attribute("#think-time-text", "aria-invalid") == "true"
    page.get_by_role("button", name="Save variant").click()
    page.get_by_text("Correct or reset the think time first.").wait_for()
    page.get_by_label("Reset think time").click()
    assert explorer.read_bills() == bills and page.url.endswith("?source=support-bot&rate=x2")


def test_several_workloads_have_a_total_and_their_own_settings(explorer, page):
    explorer.open_query("source=support-bot")
    page.get_by_role("button", name="Add a workload").click()
    page.click("[data-template=low-traffic]")
    explorer.read_bills()
    assert page.is_disabled("#turns-text") and "one-shot" in page.inner_text("#turns-message")
    explorer.type_value("model", "sonnet-5.5")
    first, second, total = explorer.read_rows("verdict")
    results = [explorer.run_shown_command(index) for index in (0, 1)]
    assert [result["model"] for result in results] == ["claude-opus-5-5", "claude-sonnet-5-5"]
    assert [[*row[1:4], row[-1]] for row in (first, second)] == list(map(list_bills, results))
    total_usd = sum(Comparison.from_dict(result).featured.monthly_usd for result in results)
    assert total[-1] == explorer.read_bills()[-1] == format_usd(total_usd)
    page.locator("#scope select").select_option("all")
    page.get_by_label("Traffic slider").press("ArrowRight")
    explorer.read_bills()
    assert page.url.count("rate=x1.5") == 2
    page.get_by_role("button", name="Reset workloads").click()
    page.get_by_label("Remove low-traffic").click()
    assert explorer.read_bills() == SUPPORT_BOT_BILLS


def test_uploaded_log_survives_a_reload_and_exports_a_report(explorer, page, tmp_path):
    explorer.open_query()
    text = format_week_log().replace("time,", "Sent on,", 1)
    choose_file(page, "week.csv", text)
    page.locator("#upload-error").get_by_text("--column time=").wait_for()
    page.get_by_label("column names").fill("time=Sent on")
    page.get_by_role("button", name="Read it again").click()
    explorer.type_value("think-time", "x2")
    explorer.read_bills()
    page.reload()
    (tmp_path / "week.csv").write_text(text)
    with chdir(tmp_path):
        assert explorer.read_bills() == list_bills(explorer.run_shown_command())
        expected = sim.report(
            "week.csv",
            columns=["time=Sent on"],
            overrides={"think-time": "x2"},
            prices_on=PRICES_ON,
        )
    assert explorer.download_export("report", tmp_path).read_text() == expected.to_html()


def test_dropped_scenario_keeps_its_name_as_text_on_a_phone(explorer, page, tmp_path):
    page.set_viewport_size({"width": 390, "height": 844})
    explorer.open_query("source=low-traffic&variant=name%3DA%26source%3Dlow-traffic")
    transfer = page.evaluate_handle(
        """text => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([text], "a.toml"));
          return transfer;
        }""",
        format_periodic_scenario(MARKUP_NAME, "1/h", MARKUP_NAME),
    )
    page.dispatch_event("body", "drop", {"dataTransfer": transfer})
    page.wait_for_selector("body[data-workload-count='2']")
    explorer.wait_until_final()
    assert page.inner_text("#workloads [aria-pressed=true]") == MARKUP_NAME
    assert explorer.read_rows("verdict")[1][:2] == [MARKUP_NAME, "$432.00"]
    assert page.locator("img").count() == 0
    widths = page.locator("html, .scroll").evaluate_all(
        "all => all.map(e => e.scrollWidth - e.clientWidth)"
    )
    assert len(widths) > 4 and not any(widths)
    assert page.locator("#summary").bounding_box()["height"] < 844 / 2
    assert sim.Scenario.load(explorer.download_export("scenario", tmp_path)).name == MARKUP_NAME


def test_unknown_source_in_the_url_has_a_message(explorer, page):
    explorer.open_query("source=/etc/hostname&source=support-bot")
    assert explorer.read_bills() == SUPPORT_BOT_BILLS
    assert page.inner_text("#notice").startswith("/etc/hostname is not loaded")


def test_keyboard_alone_picks_changes_pins_and_removes(explorer, page):
    def tab_to(selector, key="Tab"):
        for _ in range(60):
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
            page.keyboard.press(key)
        pytest.fail(f"{key} does not reach {selector}")

    explorer.open_query()
    tab_to("[data-template=support-bot]")
    page.keyboard.press("Enter")
    assert explorer.read_bills() == SUPPORT_BOT_BILLS
    tab_to("#rate-setting [type=range]")
    page.keyboard.press("ArrowRight")
    tab_to("#turns-text")
    page.keyboard.type("5\n")
    tab_to("#pings-box")
    page.keyboard.press("Space")
    assert explorer.read_bills() == list_bills(explorer.run_shown_command())
    assert page.url.endswith("rate=x1.5&turns=5&pings=no")
    tab_to("[data-action=pin]")
    page.keyboard.press("Enter")
    assert explorer.read_change() == "none"
    tab_to("[data-action=remove]", "Shift+Tab")
    page.keyboard.press("Enter")
    page.wait_for_selector("#start")
    tab_to("#conversations-answer")
