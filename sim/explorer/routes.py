"""The explorer as an ASGI application: the Shiny app, uploads and exports, behind one guard."""

import asyncio
import re
from functools import partial
from pathlib import Path
from typing import Any

from shiny import App, Inputs, Outputs, Session, ui
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders, UploadFile
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from sim.cancellation import cancel_on_exit
from sim.errors import InputError
from sim.explorer import controls, questions
from sim.explorer.catalog import Catalog
from sim.explorer.exports import ExportedFile, export_report, export_scenario
from sim.explorer.forecast_options import parse_forecast_options
from sim.explorer.panels import format_error
from sim.explorer.rendering import render_template
from sim.explorer.resolver import Resolver
from sim.explorer.session import Services, Tab
from sim.explorer.state import State
from sim.explorer.uploads import add_uploads
from sim.limits import MAX_UPLOAD_BYTES
from sim.views.blocks import sanitize_text
from sim.views.html import hash_script, read_asset

_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
"""Any port, so that a forwarded one works."""
_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'"
)
_UPLOAD_LIMIT_MESSAGE = (
    f"The limit for an upload is {MAX_UPLOAD_BYTES // 2**30} GiB. Name larger logs in the command: "
    "ttlsim explore LOG."
)


def create_app(services: Services, upload_directory: Path) -> ASGIApp:
    catalog = services.catalog
    script = read_asset("tooltip.js") + read_asset("explorer.js", __package__)

    def open_tab(inputs: Inputs, output: Outputs, session: Session) -> None:
        Tab(services, inputs, output, session)

    shiny_app = App(ui.page_html(_render_page(catalog)), open_tab)
    assert not callable(shiny_app.ui)
    # Shiny adds a script of its own to the page.
    hashes = map(hash_script, re.findall("<script>(.*?)</script>", shiny_app.ui["html"]))
    policy = f"{_SECURITY_POLICY}; script-src 'self' {' '.join(hashes)}"
    routes = [
        Route("/explorer.js", Response(script, media_type="text/javascript")),
        Route("/upload", partial(_handle_upload, catalog, upload_directory), methods=["POST"]),
        Route("/export/{kind}", partial(_handle_export, catalog), methods=["POST"]),
        Mount("/", shiny_app),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(_SameOriginGuard, policy)],
        exception_handlers={InputError: _handle_input_error},
    )


class _SameOriginGuard:
    """Another site's page can reach this port, directly or by rebinding its name to 127.0.0.1."""

    def __init__(self, app: ASGIApp, security_policy: str) -> None:
        self._app, self._security_policy = app, security_policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = self._security_policy
            await send(message)

        headers = Headers(scope=scope)
        own_origin = f"http://{(host := headers.get('host', ''))}"
        if _LOCAL_HOST.fullmatch(host) and headers.get("origin", own_origin) == own_origin:
            await self._app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            message = "The explorer answers only its own page, at 127.0.0.1."
            await PlainTextResponse(message, 403)(scope, receive, send)


def _render_page(catalog: Catalog) -> str:
    return render_template(
        "explorer.html",
        style=read_asset("base.css") + read_asset("explorer.css", __package__),
        controls=controls,
        questions=questions,
        templates=catalog.templates,
        model_ids=catalog.model_ids,
        max_upload_bytes=MAX_UPLOAD_BYTES,
        upload_limit_message=_UPLOAD_LIMIT_MESSAGE,
    )


async def _handle_upload(catalog: Catalog, directory: Path, request: Request) -> Response:
    if int(request.headers.get("content-length", MAX_UPLOAD_BYTES + 1)) > MAX_UPLOAD_BYTES:
        raise InputError(_UPLOAD_LIMIT_MESSAGE)
    async with request.form(max_files=float("inf")) as form:
        uploads = [value for value in form.getlist("file") if isinstance(value, UploadFile)]
        texts = {name: str(form.get(name, "")).strip() for name in ("columns", "prefix_tokens")}
        options: dict[str, Any] = {name: text for name, text in texts.items() if text}
        if texts["columns"]:
            options["columns"] = [pair.strip() for pair in texts["columns"].split(",")]
        with cancel_on_exit():
            source_ids = await asyncio.to_thread(add_uploads, catalog, uploads, options, directory)
    return JSONResponse({"sourceIds": source_ids})


async def _handle_export(catalog: Catalog, request: Request) -> Response:
    state, kind = State.from_query(request.url.query), request.path_params["kind"]
    with cancel_on_exit():
        exported = await asyncio.to_thread(_export_file, catalog, state, kind)
    return JSONResponse(exported._asdict())


def _export_file(catalog: Catalog, state: State, kind: str) -> ExportedFile:
    if not (entries := Resolver(catalog).resolve_state(state)):
        raise InputError("There is no workload to export.")
    if kind == "report":
        return export_report(entries, parse_forecast_options(state), catalog.config)
    return export_scenario(entries[state.selected_index])


def _handle_input_error(request: Request, error: Exception) -> Response:
    """The status is 200, since a browser logs any other as an error of the page."""
    assert isinstance(error, InputError)
    return JSONResponse({"error": sanitize_text(format_error(error))})
