"""The explorer's server, from its socket on 127.0.0.1 to its clean-up."""

import os
import signal
import socket
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from sim.config import ExploreConfig
from sim.errors import InputError
from sim.explorer.catalog import Catalog
from sim.explorer.rendering import PanelRenderer
from sim.explorer.routes import create_app
from sim.explorer.session import Services
from sim.explorer.update import create_result_cache

_HOST, _DEFAULT_PORT = "127.0.0.1", 8642
"""A usual port lets a bookmark open again in a later run."""
_SHUTDOWN_TIMEOUT_SECONDS = 2


def serve_explorer(config: ExploreConfig) -> None:
    """Serve the page until the process is interrupted or terminated."""
    with suppress(KeyboardInterrupt), _interrupt_on_termination(), start_server(config) as url:
        print(f"The explorer is at {url}\nPress Ctrl-C to stop it.", flush=True)
        if not config.no_browser:
            webbrowser.open(url)
        while True:
            time.sleep(3600)


@contextmanager
def start_server(config: ExploreConfig) -> Iterator[str]:
    """Yield the page's URL. The server has a thread, since a notebook's has an event loop."""
    with ExitStack() as stack:
        listener = stack.enter_context(open_listener(config.port))
        renderer = PanelRenderer()
        renderer.start_workers()
        stack.callback(renderer.stop_workers)
        services = Services(Catalog(config), create_result_cache(), renderer)
        directory = stack.enter_context(TemporaryDirectory(prefix="ttlsim-uploads-"))
        server = uvicorn.Server(
            uvicorn.Config(
                create_app(services, Path(directory)),
                lifespan="off",
                log_config=None,
                log_level="error",
                ws_per_message_deflate=False,
                timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
            )
        )
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://{_HOST}:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join(2 * _SHUTDOWN_TIMEOUT_SECONDS)


def open_listener(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_HOST, _DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return open_listener(0)
        reason = os.strerror(error.errno or 0)
        raise InputError(f"Cannot listen on port {port}: {reason}. Give another.", "port") from None


@contextmanager
def _interrupt_on_termination() -> Iterator[None]:
    """Treat SIGTERM and a closed terminal as Ctrl-C, so that the clean-up runs."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [s for s in signal.Signals if s.name in {"SIGTERM", "SIGHUP"} and is_main_thread]
    with ExitStack() as stack:
        for number in numbers:
            if signal.getsignal(number) is signal.SIG_DFL:  # and not ignored, as under nohup
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
