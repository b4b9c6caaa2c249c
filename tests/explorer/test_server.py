"""The server's guard, its uploads and its exit."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from tests.support.command import run_ttlsim
from tests.support.explorer_logs import format_week_log

WEBSOCKET_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def send_request(url, path="/", method="GET", body=None, **headers):
    """Return the status and the body. The request goes to `url`, whatever its Host header is."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def upload_files(url, *files):
    header = '--edge\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n'
    body = "".join(f"{header.format(name)}{text}\r\n" for name, text in files) + "--edge--\r\n"
    content_type = "multipart/form-data; boundary=edge"
    return json.loads(send_request(url, "/upload", "POST", body, Content_Type=content_type)[1])


def list_uploaded_files():
    return [*Path(tempfile.gettempdir()).glob("ttlsim-uploads-*/**/private*")]


@pytest.mark.parametrize(
    ("headers", "is_allowed"),
    [
        ({}, True),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, True),
        ({"Host": "rebound.example"}, False),
        ({"Host": "127.0.0.1.example"}, False),
        ({"Origin": "http://other.example"}, False),
        ({"Origin": "http://127.0.0.1:1"}, False),
        ({"Origin": "null"}, False),
    ],
)
def test_foreign_host_or_origin_is_refused(server_url, headers, is_allowed):
    statuses = [
        send_request(server_url, **headers)[0],
        send_request(server_url, "/export/scenario?source=chat", "POST", **headers)[0],
        send_request(server_url, "/websocket/", **WEBSOCKET_HEADERS, **headers)[0],
    ]
    assert statuses == ([200, 200, 101] if is_allowed else [403] * 3)


def test_server_listens_on_loopback_only():
    server = pytest.importorskip("sim.explorer.server", reason="needs the explore extra")
    with server.open_listener(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_path_in_a_url_is_not_read(server_url, tmp_path):
    (path := tmp_path / "week.csv").write_text(format_week_log())
    _, body = send_request(server_url, f"/export/scenario?source={path}", "POST")
    assert "is not loaded" in json.loads(body)["error"]


def test_upload_is_deleted_once_it_is_read(server_url):
    files = [(name, format_week_log()) for name in ("../private.csv", "private.csv")]
    (source_id,) = upload_files(server_url, *files)["sourceIds"]
    assert source_id.startswith("private.csv and 1 more~") and list_uploaded_files() == []
    _, body = send_request(server_url, f"/export/scenario?source={quote(source_id)}", "POST")
    assert "[[traffic]]" in json.loads(body)["text"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([("private.toml", "traffic = 3 +")], "private.toml"),
        ([("private.txt", "Dear diary")], "private.txt"),
        ([("private.csv", "")], "private.csv"),
        ([("..", "a")], "that have names"),
    ],
)
def test_invalid_upload_has_a_message_without_a_server_path(server_url, files, message):
    error = upload_files(server_url, *files)["error"]
    assert message in error and "ttlsim-uploads" not in error
    assert list_uploaded_files() == []


def test_upload_past_the_limit_is_refused_before_it_is_sent(server_url):
    _, body = send_request(server_url, "/upload", "POST", Content_Length=str(2**30 + 1))
    assert "The limit for an upload is 1 GiB" in body


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM"])
def test_signal_stops_the_server_and_leaves_no_file(tmp_path, signal_name):
    pytest.importorskip("shiny", reason="needs the explore extra")
    process = subprocess.Popen(
        [sys.executable, "-m", "sim", "explore", "--no-browser", "--port", "0"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    url = process.stdout.readline().split()[-1]
    assert upload_files(url, ("week.csv", format_week_log()))["sourceIds"]
    process.send_signal(getattr(signal, signal_name))
    # The pipes close only when the chart workers, which inherit them, have exited too.
    assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
    assert list(tmp_path.iterdir()) == []


def test_port_in_use_has_a_message():
    pytest.importorskip("shiny", reason="needs the explore extra")
    with socket.create_server(("127.0.0.1", 0)) as other:
        run = run_ttlsim("explore", "--port", other.getsockname()[1])
    assert run.code == 2 and "--port: Cannot listen" in run.err


def test_command_without_the_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "shiny", None)
    run = run_ttlsim("explore")
    assert run.code == 2 and 'pip install ".[explore]"' in run.err
