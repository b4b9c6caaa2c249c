"""Hashing a Messages API body into blocks, in the order and with the keys that the cache uses."""

import hashlib
import re
from typing import Any, NamedTuple

import msgspec

from sim.logs.formats.prompts.blocks import CacheControl, get_marker_ttl
from sim.logs.log import MESSAGES, SYSTEM, TOOLS

CHARACTERS_PER_TOKEN = 4
_MEDIA_CHARACTERS = 1_600 * CHARACTERS_PER_TOKEN
"""An image at the largest size that older models keep. Its bytes say little about its tokens."""
_PDF_BYTES_PER_CHARACTER = 8
_THINKING_TYPES = ("thinking", "redacted_thinking")
_WEB_TOOL_PREFIXES = ("web_search_", "web_fetch_")
_MODEL_VERSION = re.compile(r"claude-(?:(opus|sonnet|haiku)-)?(\d)(?:[-.](\d)(?!\d))?")
_MIN_VERSION_KEEPING_THINKING = {"opus": (4, 5), "sonnet": (4, 6), "haiku": (4, 6), None: (4, 0)}
_MEDIUM_EFFORT_MODELS = re.compile(r"(?:opus|haiku)-5[-.]5")

Content = str | list[dict[str, Any] | str]


class RequestBody(msgspec.Struct):
    messages: list[msgspec.Raw]
    model: str | None = None
    system: msgspec.Raw = msgspec.Raw(b"null")
    tools: msgspec.Raw = msgspec.Raw(b"null")
    cache_control: CacheControl | None = None
    max_tokens: int | None = None
    speed: str | None = None
    inference_geo: str | None = None
    tool_choice: dict[str, Any] | None = None
    thinking: dict[str, Any] | None = None
    output_config: dict[str, Any] | None = None
    output_format: dict[str, Any] | None = None
    stream: bool | None = None

    @property
    def needs_output(self) -> bool:
        """Whether the request uses a feature that a pre-warming request cannot have (M17)."""
        return bool(
            self.stream
            or self.output_format
            or (self.output_config or {}).get("format")
            or (self.thinking or {}).get("type") == "enabled"
            or (self.tool_choice or {}).get("type") in ("any", "tool")
        )


class _Message(msgspec.Struct):
    role: str
    content: Content


class HashedBlock(NamedTuple):
    digest: bytes
    character_count: int
    ttl: str | None
    type: str
    layer: str
    role: str
    has_image: bool
    has_citations: bool


class BodyHasher:
    """Memoizes sections, since each turn of a conversation repeats all the earlier ones."""

    def __init__(self) -> None:
        self._blocks_by_section: dict[tuple[str, bytes], list[HashedBlock]] = {}

    def hash_body(self, body: RequestBody) -> list[HashedBlock]:
        """Return the blocks of `body`, or raise `msgspec.ValidationError` for an invalid shape."""
        head = self._hash_section(TOOLS, body.tools) + self._hash_section(SYSTEM, body.system)
        messages = [block for raw in body.messages for block in self._hash_section(MESSAGES, raw)]
        if _model_strips_thinking(body.model or ""):
            messages = _strip_earlier_thinking(messages)
        blocks, tool_count = head + messages, sum(block.layer == TOOLS for block in head)
        has_citations = any(block.has_citations for block in messages)
        has_image = any(block.has_image for block in messages)
        _salt_block(blocks, tool_count, body.speed == "fast", has_citations)
        _salt_block(blocks, len(head), has_image, *_list_message_settings(body))
        return blocks

    def _hash_section(self, layer: str, raw: msgspec.Raw) -> list[HashedBlock]:
        key = layer, hashlib.sha256(raw).digest()
        if key not in self._blocks_by_section:
            self._blocks_by_section[key] = _parse_section(layer, raw)
        return self._blocks_by_section[key]


def _parse_section(layer: str, raw: msgspec.Raw) -> list[HashedBlock]:
    if layer == MESSAGES:
        message = msgspec.json.decode(raw, type=_Message)
        return [_hash_block(block, layer, message.role) for block in _list_blocks(message.content)]
    blocks = _list_blocks(msgspec.json.decode(raw, type=Content | None))
    if layer == SYSTEM:
        return [_hash_block(block, layer) for block in blocks]
    # A deferred tool is not in the prefix, and a web tool changes only the system prompt.
    tools = [
        _hash_block(tool, SYSTEM if str(tool.get("type")).startswith(_WEB_TOOL_PREFIXES) else TOOLS)
        for tool in blocks
        if not tool.get("defer_loading")
    ]
    return sorted(tools, key=lambda tool: tool.layer != TOOLS)


def _list_blocks(content: Content | None) -> list[dict[str, Any]]:
    items = [content] if isinstance(content, str) else content or []
    return [
        {"type": "text", "text": item} if isinstance(item, str) else item for item in items if item
    ]


def _hash_block(block: dict[str, Any], layer: str, role: str = "") -> HashedBlock:
    children = []
    if block.get("type") == "tool_result":
        children = _list_blocks(msgspec.convert(block.get("content"), Content | None))
        block = block | {"content": [_normalize_fields(child) for child in children]}
    encoded = msgspec.json.encode([layer, role, _normalize_fields(block)])
    items = [block, *children]
    controls = [item["cache_control"] for item in items if item.get("cache_control") is not None]
    return HashedBlock(
        hashlib.sha256(encoded).digest()[:16],
        max(1, len(encoded) + sum(map(_compute_media_correction, items))),
        get_marker_ttl(None, msgspec.convert(controls[0], CacheControl)) if controls else None,
        str(block.get("type", "text")) if layer == MESSAGES else "text",
        layer,
        role,
        has_image=any(item.get("type") == "image" for item in items),
        has_citations=any(item.get("citations") == {"enabled": True} for item in items),
    )


def _normalize_fields(block: dict[str, Any]) -> dict[str, Any]:
    """Return the sorted content fields of `block`. Key order matters only in nested values."""
    items = sorted(block.items())
    return {key: value for key, value in items if key != "cache_control" and value is not None}


def _compute_media_correction(block: dict[str, Any]) -> int:
    """Return the characters to add to a block's JSON length, so that its media counts as text."""
    source = block.get("source")
    if not isinstance(source, dict) or source.get("type") not in ("base64", "url", "file"):
        return 0
    data_length = len(str(source.get("data", "")))
    text_length = data_length // _PDF_BYTES_PER_CHARACTER if block.get("type") == "document" else 0
    return max(_MEDIA_CHARACTERS, text_length) - data_length


def _list_message_settings(body: RequestBody) -> list[dict[str, Any]]:
    """Return the settings that invalidate the messages, with their defaults filled in."""
    effort = "medium" if _MEDIUM_EFFORT_MODELS.search(body.model or "") else "high"
    defaults = {"format": body.output_format, "effort": effort}
    choice_fields = _normalize_fields(body.tool_choice or {})
    tool_choice = {key: value for key, value in choice_fields.items() if value is not False}
    return [
        tool_choice or {"type": "auto"},
        _normalize_fields(body.thinking or {"type": "disabled"}),
        _normalize_fields(defaults | _normalize_fields(body.output_config or {})),
    ]


def _salt_block(blocks: list[HashedBlock], index: int, *settings: object) -> None:
    """Make the prompt from `blocks[index]` onward depend on `settings`."""
    if index < len(blocks):
        salted = hashlib.sha256(blocks[index].digest + msgspec.json.encode(settings))
        blocks[index] = blocks[index]._replace(digest=salted.digest()[:16])


def _model_strips_thinking(model: str) -> bool:
    match = _MODEL_VERSION.search(model)
    if match is None:
        return False
    return (int(match[2]), int(match[3] or 0)) < _MIN_VERSION_KEEPING_THINKING[match[1]]


def _strip_earlier_thinking(blocks: list[HashedBlock]) -> list[HashedBlock]:
    """Return `blocks` without the thinking before the last user block that is not a tool result."""
    user_indexes = (
        index
        for index, block in enumerate(blocks)
        if block.role == "user" and block.type != "tool_result"
    )
    start = max(user_indexes, default=0) + 1
    return [block for block in blocks[:start] if block.type not in _THINKING_TYPES] + blocks[start:]
