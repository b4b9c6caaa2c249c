"""The start of a process that draws charts. It imports no study."""

import gc
import signal


def prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server stops it
    from sim.views.web import sections  # noqa: F401

    gc.freeze()  # a collection then skips the objects of the imports
