"""The `ttlsim` command. `app` lists the commands, and `options` derives their flags."""

import atexit
import gc
import io
import os
import sys

from sim.errors import InputError

_INTERRUPTED_EXIT_CODE = 130


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console may lack a name's characters
    # Imports and log readers make many objects and few cycles. These save about 0.25 s a run.
    gc.set_threshold(250_000, 2, 2)
    atexit.register(gc.freeze)
    try:
        from sim.cli.app import app

        app()
    except InputError as error:
        _exit_with_error(str(error), 2)
    except MemoryError:
        _exit_with_error("Out of memory. Use a shorter log or --duration, or a lower --scale.", 1)
    except OSError as error:  # such as a full disk behind standard output
        _exit_with_error(f"{error}.", 1)
    except (KeyboardInterrupt, SystemExit) as stop:
        if getattr(stop, "code", _INTERRUPTED_EXIT_CODE) != _INTERRUPTED_EXIT_CODE:
            raise
        os._exit(_INTERRUPTED_EXIT_CODE)  # a normal exit would wait for the running threads


def _exit_with_error(message: str, exit_code: int) -> None:
    from sim.views import terminal
    from sim.views.blocks import Text
    from sim.views.text.flags import replace_keywords_with_flags

    console = terminal.create_console(stderr=True)
    console.soft_wrap = not console.is_terminal  # so that a script can search for a phrase
    terminal.print_blocks([Text(f"Error: {replace_keywords_with_flags(message)}")], console)
    sys.exit(exit_code)
