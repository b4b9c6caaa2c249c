"""The manual's examples run, page by page, in an empty directory.

A block with `title="name"` is saved as that file. A `python` block is run, and so is each
`ttlsim` line of an `sh` block.
"""

import re
import shlex
from contextlib import chdir
from pathlib import Path

import pytest

from tests.support.command import run_ttlsim

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
}
PAGES_WITHOUT_EXAMPLES = {"CHANGELOG.md", "performance.md", "provider-rules.md", "validation.md"}
CODE_BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def run_commands(script):
    """Run the `ttlsim` lines of `script`, and return their number."""
    lines = [
        line for line in script.replace("\\\n", " ").splitlines() if line.startswith("ttlsim ")
    ]
    for line in lines:
        command, _, redirect = line.partition(" > ")
        run = run_ttlsim(*shlex.split(command, comments=True)[1:])
        assert run.code == 0, f"{line}\n{run.err}"
        if redirect:
            Path(redirect.split()[0]).write_text(run.out, encoding="utf-8")
    return len(lines)


def list_anchors(path):
    headings = re.findall(r"^#+ (.+)", CODE_BLOCK.sub("", PAGES[path]), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_has_examples_that_run(page, tmp_path):
    namespace, example_count = {}, 0
    with chdir(tmp_path):
        for language, title, body in CODE_BLOCK.findall(PAGES[page]):
            if title:
                Path(title).write_text(body, encoding="utf-8")
            elif language == "python":
                exec(compile(body, page.name, "exec"), namespace)
                example_count += 1
            elif language == "sh":
                example_count += run_commands(body)
    assert (example_count == 0) == (page.name in PAGES_WITHOUT_EXAMPLES)


def test_relative_links_and_their_anchors_exist():
    links = [
        (page.name, (page.parent / target).resolve() if target else page, anchor)
        for page, text in PAGES.items()
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", CODE_BLOCK.sub("", text))
        for target, _, anchor in [link.partition("#")]
    ]
    assert len(links) > 20
    assert [
        (name, path.name, anchor)
        for name, path, anchor in links
        if not path.exists() or (anchor and anchor not in list_anchors(path))
    ] == []


def test_readme_shows_the_real_output():
    blocks = CODE_BLOCK.findall(PAGES[ROOT / "README.md"])
    shown = next(body for language, _, body in blocks if language == "text").split()
    printed = run_ttlsim("compare", "support-bot", "--prices-on", "2027-01-02").out.split()
    assert shown == printed[: len(shown)]
