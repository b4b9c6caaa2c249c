"""The pull-request gate in docs/diff.md, run on a real repository."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sim.traffic import bundled
from tests.test_docs import CODE_BLOCK, PAGES, ROOT

pytestmark = pytest.mark.skipif(
    not (shutil.which("git") and shutil.which("bash")), reason="The recipe needs git and bash."
)


@pytest.mark.parametrize(("system_tokens", "exit_code"), [(20_500, 0), (40_000, 3)])
def test_workflow_step_fails_only_on_large_increase(system_tokens, exit_code, tmp_path):
    blocks = {
        title or kind: body
        for kind, title, body in CODE_BLOCK.findall(PAGES[ROOT / "docs/diff.md"])
    }
    scenario, summary = bundled()["support-bot"].read_text(encoding="utf-8"), tmp_path / "summary"
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "GITHUB_BASE_REF": "main",
        "GITHUB_STEP_SUMMARY": str(summary),
    }

    def run_script(script):
        return subprocess.run(
            ["bash", "-ec", script], cwd=tmp_path, env=environment, check=False
        ).returncode

    (tmp_path / "cost-gate.sh").write_text(blocks["cost-gate.sh"])
    (tmp_path / "traffic.toml").write_text(scenario)
    commit = "git init -q; git add .; git -c user.name=ci -c user.email= commit -qm base"
    assert run_script(f"{commit}; git update-ref refs/remotes/origin/main HEAD") == 0
    (tmp_path / "traffic.toml").write_text(scenario.replace("20000", str(system_tokens)))

    assert run_script(blocks["yaml"].partition("run: ")[2]) == exit_code
    assert summary.read_text(encoding="utf-8").startswith("**The bill rises by")
