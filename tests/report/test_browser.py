"""The page in real headless Chromium."""

import re

import pytest

import sim
from sim.units import format_usd
from sim.views.text.policies import format_instruction
from tests.support.report_inputs import MARKUP_NAME, format_periodic_scenario

PHONE_VIEWPORT = {"width": 390, "height": 844}
DESKTOP_VIEWPORT = {"width": 1280, "height": 800}
QUICK_OPTIONS = {"scale": 3, "duration": "2d", "runs": 2, "overrides": "think-time=x2"}
QUICK_OPTIONS |= {"policies": "none,5m,1h,1h+ping/5m"}
LONG_NAME = "W" * 60
LIST_CUT_TABLES = """containers => containers
    .filter(container => [container, ...container.querySelectorAll("td")]
        .some(element => element.scrollWidth > element.clientWidth + 1))
    .map(container => container.textContent)"""


@pytest.fixture(scope="module")
def events():
    return []


@pytest.fixture(scope="module")
def page(browser, page_file, events):
    page = browser.new_page(viewport=PHONE_VIEWPORT)
    for kind in ("console", "pageerror", "dialog", "request"):
        page.on(kind, lambda event, kind=kind: events.append((kind, getattr(event, "url", event))))
    page.goto(page_file.as_uri())
    return page


@pytest.fixture(scope="module")
def three_scenario_report():
    return sim.report(["support-bot", "coding-agent", "document-qa"], **QUICK_OPTIONS)


@pytest.fixture(scope="module")
def one_scenario_report():
    return sim.report("support-bot", **QUICK_OPTIONS)


@pytest.fixture(scope="module")
def long_name_report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("long_names")
    paths = [directory / "a.toml", directory / "b.toml"]
    for path in paths:
        scenario = format_periodic_scenario(LONG_NAME, "1/h", LONG_NAME)
        path.write_text(scenario.replace('"main"', f'"{LONG_NAME}"'))
    return sim.report(paths, runs=2, policies=f"none,5m,1h,{LONG_NAME}=1h+ping")


def read_cells(row):
    return [text.strip() for text in row.locator("td").all_text_contents()]


def test_page_loads_without_an_error_or_a_network_request(page, events, page_file):
    assert events == [("request", page_file.as_uri())]


def test_one_slider_moves_every_workload_and_the_total(page):
    slider, panel = page.get_by_label("Traffic", exact=True), page.locator(".level:visible")
    assert page.locator("input").count() == 1

    def read_scenario_rows():
        return [read_cells(row)[1:] for row in panel.locator("tbody tr").all()[:2]]

    assert panel.locator(".value").all_inner_texts() == ["$950.40+", "Build", "5%"]
    assert read_scenario_rows() == [["Cache prompts for 1 hour", "$475.20", "Start"]] * 2
    slider.press("ArrowRight")
    # The short log's cost is not in the monthly bill, and does count against the spend cap.
    assert panel.locator(".value").all_inner_texts() == ["$1,901+", "Scale", "91% over"]
    assert read_scenario_rows() == [["Cache prompts for 1 hour", "$950.40", "Build"]] * 2
    page.locator(".ticks").get_by_text("10x").click()
    assert read_scenario_rows() == [["Cache prompts for 5 minutes", "$4,752", "Scale"]] * 2
    assert slider.get_attribute("aria-valuetext") == "10x"


@pytest.mark.parametrize("viewport", [PHONE_VIEWPORT, DESKTOP_VIEWPORT], ids=["phone", "desktop"])
@pytest.mark.parametrize("fixture_name", ["three_scenario_report", "one_scenario_report"])
def test_first_screen_has_each_policy_in_words_bill_saving_and_tier(
    browser, request, fixture_name, viewport
):
    result = request.getfixturevalue(fixture_name)
    page = browser.new_page(viewport=viewport)
    page.set_content(result.to_html())
    visible_texts = page.locator("td, dd, p").evaluate_all(
        """elements => elements.filter(element => element.checkVisibility()
            && element.getBoundingClientRect().bottom <= innerHeight).map(e => e.textContent)"""
    )
    for workload in result.workloads:
        level, uncached_usd = workload.own, workload.comparison.policy("none").monthly_usd
        amounts = map(format_usd, [level.bill.usd, uncached_usd - level.bill.usd])
        expected = {format_instruction(level.best), *amounts, level.need.tier.capitalize()}
        assert expected <= set(visible_texts)
    assert not re.search(r"\+ping|\d[mh]/|ITPM|by pool", " ".join(visible_texts))
    assert "These figures assume think-time=x2." in visible_texts


def test_no_table_is_cut_on_a_phone(browser, page_file, three_scenario_report, long_name_report):
    pages = (
        page_file.read_text("utf-8"),
        three_scenario_report.to_html(),
        long_name_report.to_html(),
    )
    for html in pages:
        page = browser.new_page(viewport=PHONE_VIEWPORT)
        page.set_content(html)
        page.add_style_tag(content=".level-table { display: block !important }")  # the fallback
        containers = page.locator(".scroll")
        assert containers.count() > 20
        assert containers.evaluate_all(LIST_CUT_TABLES) == []
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"]
    assert page.locator("td:visible").get_by_text(LONG_NAME).count() > 2


def test_stacked_table_labels_each_figure(page):
    cell = page.locator("#answer td.figure").first
    assert not page.locator("#answer thead").is_visible()
    assert cell.evaluate("e => getComputedStyle(e, '::before').content") == '"monthly bill"'


@pytest.mark.parametrize(
    ("media", "color_scheme", "is_dark"),
    [("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)],
)
def test_page_follows_dark_mode_except_in_print(browser, page_file, media, color_scheme, is_dark):
    page = browser.new_page()
    page.emulate_media(media=media, color_scheme=color_scheme)
    page.goto(page_file.as_uri())
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    chart_filter = page.evaluate("getComputedStyle(document.querySelector('svg')).filter")
    assert (background != "rgb(255, 255, 255)", "invert" in chart_filter) == (is_dark, is_dark)


@pytest.mark.parametrize(
    ("title", "pattern"),
    [
        ("The months ahead", r"(?s)Month 1.*\$\d"),
        ("Where the answer flips", r"(?s)input cost vs no caching.*1h: [\d.]+%"),
        ("Where the money goes", r"(?s)no caching.*\$\d"),
        ("Capacity", r"(?s)in the busiest minute, 0 to .*no caching: \d"),
    ],
)
def test_chart_shows_its_values_on_hover(browser, one_scenario_report, title, pattern):
    page = browser.new_page(viewport=DESKTOP_VIEWPORT)
    page.set_content(one_scenario_report.to_html())
    section = page.locator(".subsection", has=page.get_by_role("heading", name=title))
    band, tooltip = section.locator(".wide [data-tooltip]").first, page.locator(".tooltip")
    band.scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")  # a pending scroll event hides a tooltip
    band.hover()
    assert tooltip.is_visible() and re.search(pattern, tooltip.inner_text())
    page.mouse.move(0, 0)
    assert not tooltip.is_visible()


def test_page_does_not_scroll_horizontally_on_a_phone(page):
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"]
    assert page.locator("#workload-1 figure:visible").count() == 3


def test_markup_in_names_is_escaped(page):
    assert page.locator("#workload-2 h2").text_content() == MARKUP_NAME
    assert page.locator("#workload-2 td").get_by_text(MARKUP_NAME).count() >= 1
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)


def test_content_security_policy_allows_only_the_inline_script(page):
    directives = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    allowed = {token for directive in directives.split("; ") for token in directive.split()[1:]}
    assert directives.startswith("default-src 'none'") and "script-src 'sha256-" in directives
    assert {t for t in allowed if "sha256" not in t} == {"'none'", "'unsafe-inline'", "data:"}


@pytest.mark.parametrize(("has_javascript", "media"), [(False, "screen"), (True, "print")])
def test_table_replaces_the_slider_in_print_and_without_javascript(
    browser, page_file, has_javascript, media
):
    page = browser.new_page(java_script_enabled=has_javascript)
    page.emulate_media(media=media)
    page.goto(page_file.as_uri())
    container = page.locator(".what-if")
    assert not container.locator("input").is_visible()
    tables = container.locator("table:visible")
    assert [table.locator("tbody tr").count() for table in tables.all()] == [8] * 4
    rows = tables.nth(1).locator("tbody tr")
    # The empty cell is the month's range: evenly spaced requests cost the same every month.
    assert read_cells(rows.nth(4)) == ["2x", "$950.40", "", "Build", "5%", "spend"]
