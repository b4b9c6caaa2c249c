"""Builders of block log lines, and of Messages API requests and responses."""

import json


def make_block_line(time, *blocks, **fields):
    """Return a line of a block log. Each of `blocks` is `id:tokens[:ttl[:type]]`."""
    return json.dumps({"time": time, "blocks": list(map(_parse_block, blocks)), **fields})


def _parse_block(text):
    items = zip(("id", "tokens", "ttl", "type"), text.split(":"), strict=False)
    return {key: int(value) if key == "tokens" else value for key, value in items if value}


def make_text_block(text, ttl=None):
    control = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": text, **control}


def make_body(*turns, **fields):
    """Return a request body whose `turns` alternate between the user and the assistant."""
    roles = ("user", "assistant")
    messages = [{"role": roles[index % 2], "content": turn} for index, turn in enumerate(turns)]
    return {"model": "claude-opus-5-5", "max_tokens": 99, "messages": messages, **fields}


def make_response(uncached, read=0, written_5m=0, written_1h=0, **usage_fields):
    split = {"ephemeral_5m_input_tokens": written_5m, "ephemeral_1h_input_tokens": written_1h}
    usage = {
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written_5m + written_1h,
    }
    usage |= {"input_tokens": uncached, "output_tokens": 7, "cache_creation": split}
    return {"usage": usage | usage_fields}
