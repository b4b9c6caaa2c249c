"""Runs the command in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from sim.cli import main


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    def parse_json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def run_ttlsim(*arguments):
    out, err, code = io.StringIO(), io.StringIO(), 0
    argv = ["ttlsim", *map(str, arguments)]
    with patch("sys.argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    return CommandResult(code, out.getvalue(), err.getvalue())
