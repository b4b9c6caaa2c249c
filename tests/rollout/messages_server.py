"""A Messages API on 127.0.0.1, which bills with `PromptCache` and enforces rule M17."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from sim import Block, InputError, PromptCache

FRAMING_TOKENS = 7
"""A block has these and one token for each word, so one word is 8, as in Anthropic's example."""
REPLY_TOKENS = 50


class BilledRequest(NamedTuple):
    time: float
    is_ping: bool
    usage: dict
    beta_header: str | None


def make_text(word, tokens):
    """Return a text that the server counts as `tokens`."""
    return " ".join([word] * (tokens - FRAMING_TOKENS))


def find_m17_violation(body):
    """Return the name of a field of `body` that `max_tokens: 0` does not allow, or None."""
    is_violated = {
        "stream": body.get("stream"),
        "thinking": body.get("thinking", {}).get("type") == "enabled",
        "output_config": body.get("output_config", {}).get("format"),
        "tool_choice": body.get("tool_choice", {}).get("type") in {"any", "tool"},
        "compaction": "compaction" in body,
    }
    return next((name for name, value in is_violated.items() if value), None)


def _get_ttl(parent):
    marker = parent.get("cache_control")
    return marker.get("ttl", "5m") if marker else None


def _list_blocks(body):
    contents = [("system", body.get("system", []))]
    contents += [(message["role"], message["content"]) for message in body["messages"]]
    return [
        Block(f"{role}: {part['text']}", FRAMING_TOKENS + len(part["text"].split()), _get_ttl(part))
        for role, content in contents
        for part in ([{"text": content}] if isinstance(content, str) else content)
    ]


class MessagesServer(ThreadingHTTPServer):
    def __init__(self, clock):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.clock, self.cache = clock, PromptCache()
        self.reply_seconds = 0
        """The virtual time that a reply with output takes."""
        self.billed, self.errors = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def ping_times(self):
        return [request.time for request in self.billed if request.is_ping]

    def create_message(self, body, beta_header):
        """Return the reply to `body`. Raise InputError where the API answers 400."""
        is_ping = body["max_tokens"] == 0
        if is_ping and (field := find_m17_violation(body)):
            raise InputError(f"max_tokens: 0 does not allow {field}")
        tokens = self.cache.send(
            self.clock.now, _list_blocks(body), automatic=_get_ttl(body), model=body["model"]
        )
        usage = {
            "input_tokens": tokens.uncached,
            "cache_read_input_tokens": tokens.read,
            "cache_creation_input_tokens": sum(tokens.written.values()),
            "cache_creation": {
                f"ephemeral_{ttl}_input_tokens": tokens.written.get(ttl, 0) for ttl in ("5m", "1h")
            },
            "output_tokens": 0 if is_ping else REPLY_TOKENS,
        }
        self.billed.append(BilledRequest(self.clock.now, is_ping, usage, beta_header))
        message = {"id": f"msg_{len(self.billed)}", "type": "message", "role": "assistant"}
        message |= {"model": body["model"], "usage": usage}
        if is_ping:
            return message | {"content": [], "stop_reason": "max_tokens"}
        self.clock.advance_to(self.clock.now + self.reply_seconds)
        content = [{"type": "text", "text": make_text("answer", REPLY_TOKENS)}]
        return message | {"content": content, "stop_reason": "end_turn"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            status, reply = 200, self.server.create_message(body, self.headers["anthropic-beta"])
        except InputError as error:
            self.server.errors.append(str(error))
            details = {"type": "invalid_request_error", "message": str(error)}
            status, reply = 400, {"type": "error", "error": details}
        content_type, text = "application/json", json.dumps(reply)
        if status == 200 and body.get("stream"):
            event = json.dumps({"type": "message_start", "message": reply})
            content_type, text = "text/event-stream", f"event: message_start\ndata: {event}\n\n"
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        """Keep the access log out of the test's output."""
