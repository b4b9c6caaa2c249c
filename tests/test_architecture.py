"""Imports run one way, as docs/architecture.md says, and only views name flags."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DATA_MODEL = {"traffic", "logs", "prices"}
IMPORTABLE_PACKAGES = {
    "traffic": set(),
    "logs": set(),
    "engines": {"traffic"},
    "prices": {"engines"},
    "analysis": {*DATA_MODEL, "engines"},
    "results": DATA_MODEL,
    "studies": {*DATA_MODEL, "engines", "analysis", "results"},
    "views": {*DATA_MODEL, "results"},
    "explorer": {*DATA_MODEL, "analysis", "results", "studies", "views"},
    "api": {*DATA_MODEL, "analysis", "results", "studies", "views", "explorer"},
    "cli": {*DATA_MODEL, "analysis", "results", "views", "api"},
}
"""Besides these, any package may import the modules directly in `sim`, which import no package."""
STUDY_ORDER = [
    *("provenance", "advice", "audit", "compare", "timeline"),
    *("fit", "sweep", "capacity", "levels", "forecast", "report", "extract", "diff", "verify"),
    "explore",
]
DISPLAY_IMPORTS = {
    ("sim.results.base", "sim.views.display"),
    ("sim.results.report", "sim.views.report.page"),
    ("sim.notes", "sim.views.text.notes"),
}
"""A result or a note imports its view on first use, to print itself."""

TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in (ROOT / "sim").rglob("*.py")
    if path not in {ROOT / "sim/__init__.py", ROOT / "sim/__main__.py"}
}


def list_imported_modules(tree):
    """Yield the modules of `sim` that `tree` imports anywhere, also inside functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in TREES)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield from [name for name in (submodule, node.module) if name in TREES][:1]


IMPORTS = {(name, other) for name, tree in TREES.items() for other in list_imported_modules(tree)}


def get_package(module):
    package = module.split(".")[1]
    return package if package in IMPORTABLE_PACKAGES else None


def test_every_package_has_an_import_rule():
    packages = {path.parent.name for path in (ROOT / "sim").glob("*/__init__.py")}
    assert packages == IMPORTABLE_PACKAGES.keys()


def test_packages_import_only_what_their_rule_allows():
    violations = {
        (module, imported)
        for module, imported in IMPORTS
        for package in [get_package(module)]
        if get_package(imported) not in {None, package, *IMPORTABLE_PACKAGES.get(package, ())}
    }
    assert violations == DISPLAY_IMPORTS


def test_study_imports_only_earlier_studies():
    pairs = {
        (module.split(".")[2], imported.split(".")[2])
        for module, imported in IMPORTS
        if module.startswith("sim.studies.") and imported.startswith("sim.studies.")
    }
    assert ("report", "sweep") in pairs
    assert [pair for pair in pairs if STUDY_ORDER.index(pair[0]) < STUDY_ORDER.index(pair[1])] == []


def test_modules_have_no_import_cycle():
    sorter = TopologicalSorter()
    for module, imported in IMPORTS - DISPLAY_IMPORTS:
        sorter.add(module, imported)
    assert len(list(sorter.static_order())) > 100  # raises CycleError


@pytest.mark.parametrize("package", sorted(IMPORTABLE_PACKAGES.keys() - {"views", "cli"}))
def test_only_views_and_the_command_name_flags(package):
    strings = [
        node.value
        for module, tree in TREES.items()
        if get_package(module) == package
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    assert strings
    assert [string for string in strings if re.search(r"(^|\s)--[a-z]", string)] == []


def test_simpy_private_attributes_are_not_used():
    accesses = [
        ast.unparse(node)
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if get_package(module) == "engines" and isinstance(node, ast.Attribute)
    ]
    assert "self.env.now" in accesses
    assert [access for access in accesses if re.search(r"\benv\._", access)] == []


def test_comparing_a_scenario_imports_no_heavy_library():
    heavy = "scipy.stats", "scipy.optimize", "polars", "matplotlib", "jinja2", "simpy"
    script = "import sim, sys; str(sim.compare('low-traffic')); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert "sim.studies.compare" in run.stdout.split()
    assert not set(heavy) & set(run.stdout.split())
