"""The explorer's page in a browser, as its tests use it."""

import shlex

from sim.units import format_usd
from tests.support.command import run_ttlsim

_TIMEOUT_MILLISECONDS = 120_000


class ExplorerPage:
    """`problems` collects console messages, page errors, dialogs and outside requests."""

    def __init__(self, page, url):
        self.page, self.url, self.problems = page, url, []
        page.set_default_timeout(_TIMEOUT_MILLISECONDS)
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: self.problems.append(str(event)))
        for kind in ("request", "websocket"):
            page.on(kind, self._check_address)

    def open_query(self, query=""):
        self.page.goto(self.url + (query and f"?{query}"))
        self.page.wait_for_selector("body:not([data-workload-count=''])")

    def type_value(self, name, value):
        self.page.fill(f"#{name}-text", value)
        self.page.press(f"#{name}-text", "Enter")

    def wait_until_final(self, *output_ids):
        """Wait for the newest action's final figures in `output_ids`, or in the whole page."""
        for output_id in output_ids:
            selector = f"#{output_id} > [data-sequence]:not(.stale, .provisional)"
            self.page.wait_for_selector(selector, state="attached")
        if not output_ids:
            self.page.wait_for_selector("body[aria-busy=false]")

    def read_bills(self):
        """Return the final bills in the headline: no caching, each TTL and the best policy."""
        self.wait_until_final("headline")
        return self.page.locator(
            "#headline :is(.ttl-figure, .best-figure) .value"
        ).all_inner_texts()

    def read_change(self):
        self.wait_until_final("headline")
        return self.page.locator("#headline .change-figure .value:not(:text-is('…'))").inner_text()

    def read_rows(self, output_id):
        self.wait_until_final(output_id)
        rows = self.page.locator(f"#{output_id} tbody tr").all()
        return [row.locator("td").all_inner_texts() for row in rows]

    def run_shown_command(self, index=0):
        """Return the JSON of one of the commands that the page says reproduce it."""
        self.wait_until_final("commands")
        command = self.page.inner_text("#commands pre").splitlines()[index]
        return run_ttlsim(*shlex.split(command)[1:], "--json").parse_json()

    def download_export(self, kind, directory):
        with self.page.expect_download() as download:
            self.page.click(f"[data-export={kind}]")
        download.value.save_as(path := directory / download.value.suggested_filename)
        return path

    def _check_address(self, request):
        if not request.url.startswith((self.url, self.url.replace("http", "ws"), "data:", "blob:")):
            self.problems.append(request.url)


def list_bills(comparison):
    """Return what `read_bills` should, for the JSON of `compare`."""
    rows = {row["policy"]: row for row in comparison["policies"]}
    shown = [*(row for row in rows.values() if row["single_ttl"]), rows[comparison["best"]]]
    return [format_usd(row["monthly_usd"]) for row in shown]
