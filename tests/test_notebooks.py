"""The notebooks run, and their committed copies are readable without running them."""

import json
import re
import runpy
from pathlib import Path

import pytest

DIRECTORY = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(DIRECTORY.glob("*.ipynb"))
MAX_BYTES = 400_000
MACHINE_SPECIFIC_TEXT = re.compile(
    r"Warning|\x1b|(?<![\w<])/(home|Users|tmp|work|usr|opt)/|\d\d:\d\d:\d\d|0x\w{8}"
)
parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read_notebook(path):
    return json.loads(path.read_text(encoding="utf-8"))


def list_code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def count_charts(outputs):
    return sum("image/png" in output.get("data", {}) for output in outputs)


def list_errors(outputs):
    return [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]


@pytest.fixture
def execute_notebook(tmp_path, monkeypatch):
    for library in "nbclient", "ipykernel", "ipywidgets":
        pytest.importorskip(library, reason="needs the `notebooks` extra")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(DIRECTORY.parent))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    import matplotlib.font_manager  # noqa: F401  (builds the font cache, which a kernel would log)

    return runpy.run_path(str(DIRECTORY / "run.py"))["execute_notebook"]


@parametrize_notebooks
def test_notebook_runs_and_shows_each_chart_once(path, execute_notebook):
    executed = execute_notebook(path)
    for cell, committed in zip(
        list_code_cells(executed), list_code_cells(read_notebook(path)), strict=True
    ):
        assert list_errors(cell.outputs) == []
        has_sliders = "interact(" in cell.source  # their chart is not saved
        assert count_charts(cell.outputs) == count_charts(committed["outputs"]) + has_sliders <= 1


@parametrize_notebooks
def test_committed_copy_has_charts_and_no_machine_specific_output(path):
    notebook = read_notebook(path)
    cells = list_code_cells(notebook)
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert count_charts(outputs) >= 2 and list_errors(outputs) == []
    assert path.stat().st_size < MAX_BYTES
    assert "widget" not in json.dumps([outputs, notebook["metadata"]])
    assert not any(cell["metadata"] for cell in cells)
    for output in outputs:
        content = output.get("data", {"text/plain": output.get("text")})
        assert not MACHINE_SPECIFIC_TEXT.search(
            "".join([*content["text/plain"], *content.get("text/html", "")])
        )


@parametrize_notebooks
def test_links_resolve_and_the_manual_lists_the_notebook(path):
    prose = "".join(
        "".join(c["source"]) for c in read_notebook(path)["cells"] if c["cell_type"] == "markdown"
    )
    assert [
        link for link in re.findall(r"\]\(([^)#]+)", prose) if not (DIRECTORY / link).exists()
    ] == []
    assert path.name in (DIRECTORY.parent / "docs/library.md").read_text(encoding="utf-8")
