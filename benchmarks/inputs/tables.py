"""Large request tables, traces, block logs and scenarios, each determined by its seed."""

from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from sim.arrays import Ints, expand_counts

BLOCK_TOKENS = 512
JUNE_2026_EPOCH_SECONDS = 1_780_272_000
MODELS = ("claude-opus-4-8", "claude-sonnet-4-6", "claude-sonnet-4-5", "claude-haiku-4-5")


def write_table(path: Path, requests: int, keys: int = 100_000, seed: int = 0) -> None:
    """Write a CSV of Poisson arrivals, ten a second, on prefixes of Zipf popularity."""
    rng = np.random.default_rng(seed)
    popularity = 1 / np.arange(1, keys + 1)
    key = rng.choice(keys, requests, p=popularity / popularity.sum())
    columns = {
        "time": np.cumsum(rng.exponential(0.1, requests)),
        "prefix_id": key,
        "prefix_tokens": rng.integers(2_000, 20_000, keys)[key],
    }
    pl.DataFrame(columns).write_csv(path, float_precision=3)


def write_conversations(
    path: Path, requests: int, turns: int = 5, classes: int = 1, seed: int = 0
) -> None:
    """Write a dated CSV of a month's conversations. Each class has a prefix and a model."""
    rng = np.random.default_rng(seed)
    conversation, turn = np.divmod(np.arange(requests), turns)
    conversation_count = int(conversation[-1]) + 1
    elapsed = np.cumsum(rng.lognormal(np.log(40), 1.3, requests))
    start = rng.uniform(0, 30 * 86_400, conversation_count)[conversation]
    seconds = JUNE_2026_EPOCH_SECONDS + start + elapsed - elapsed[conversation * turns]
    class_index = rng.integers(0, classes, conversation_count)[conversation]
    prefix = 5_000 + 100 * class_index
    columns = {
        "time": (seconds * 1000).astype("datetime64[ms]"),
        "conversation": conversation,
        "class": class_index,
        "model": pl.Series(MODELS).gather(class_index % len(MODELS)),
        "prefix_id": class_index,
        "prefix_tokens": prefix,
        "prompt_tokens": prefix + (turn + 1) * min(600, 150_000 // turns),
        "output_tokens": rng.integers(1, 30, requests),
    }
    pl.DataFrame(columns).sort("time").write_csv(path, datetime_format="%FT%T%.3fZ")


def write_directory(directory: Path, requests: int) -> None:
    """Write the table of `write_conversations` as a file for each thousand requests."""
    directory.mkdir()
    write_conversations(combined_path := directory / "all.csv", requests)
    for index, rows in enumerate(pl.read_csv(combined_path).iter_slices(1000)):
        rows.write_csv(directory / f"{index}.csv")
    combined_path.unlink()


def write_scenario(path: Path, classes: int) -> None:
    """Write a scenario of short conversations, on a prefix for each class."""
    template = """[[traffic]]
name = "tenant-{0}"
arrivals = {{ kind = "poisson", rate = "0.1/h" }}
prefix = [{{ name = "system-{0}", tokens = 5000 }}]
turns = 3
gap = "1m"
input_tokens = 100
"""
    path.write_text("\n".join(map(template.format, range(classes))))


def write_hash_trace(path: Path, blocks: int, mean_turns: int = 2, seed: int = 0) -> None:
    """Write conversations on one shared block in Mooncake's format, by default 37 blocks a turn."""
    rng = np.random.default_rng(seed)
    turns = rng.geometric(1 / mean_turns, blocks // (25 * mean_turns) + 10)
    conversation, turn = expand_counts(turns)
    # Each turn keeps the full blocks of the turn before, and ends in a unique partial block.
    full_blocks = 1 + rng.geometric(1 / 31, len(turns))[conversation] + 4 * turn
    is_kept = np.cumsum(full_blocks + 1) - (full_blocks + 1) < blocks
    conversation, turn, full_blocks = conversation[is_kept], turn[is_kept], full_blocks[is_kept]

    start = rng.uniform(0, 300 * len(turn), len(turns))
    gap_ms = rng.lognormal(np.log(90_000), 1.0, len(turns))
    time = (start[conversation] + turn * gap_ms[conversation]).astype(np.int64)
    order = np.argsort(time, kind="stable")
    conversation, time, full_blocks = conversation[order], time[order], full_blocks[order]

    request, depth = expand_counts(full_blocks + 1)
    owner = np.where(depth == full_blocks[request], len(turns) + request, conversation[request])
    ids = _number_by_first_occurrence(np.where(depth == 0, 0, owner * (depth.max() + 1) + depth))
    frame = pl.DataFrame({"request": request, "id": ids})
    columns = {
        "timestamp": time - time[0],
        "input_length": full_blocks * BLOCK_TOKENS + rng.integers(1, BLOCK_TOKENS, len(time)),
        "output_length": rng.integers(1, 700, len(time)),
        "hash_ids": frame.group_by("request", maintain_order=True).agg("id")["id"],
    }
    pl.DataFrame(columns).write_ndjson(path)


def write_block_log(path: Path, requests: int, seed: int = 0) -> None:
    """Write short prompts: a system prompt at 1h, one of 200 documents at 5m, and a question."""
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.exponential(5.0, requests)).round(3).tolist()
    documents = rng.integers(0, 200, requests).tolist()
    encode = msgspec.json.Encoder().encode
    with path.open("wb") as file:
        for index, (time, document) in enumerate(zip(times, documents, strict=True)):
            blocks = [
                {"id": "system", "tokens": 4_000, "ttl": "1h"},
                {"id": f"document-{document}", "tokens": 2_000 + 50 * document, "ttl": "5m"},
                {"id": f"question-{index}", "tokens": 50},
            ]
            file.write(encode({"time": time, "blocks": blocks, "output_tokens": 200}) + b"\n")


def write_agent_log(path: Path, requests: int, turns: int = 100, seed: int = 0) -> None:
    """Write long prompts, in which each turn of a conversation repeats all those before it."""
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.lognormal(np.log(20), 1.5, requests)).round(3).tolist()
    encode = msgspec.json.Encoder().encode
    with path.open("wb") as file:
        for index, time in enumerate(times):
            if index % turns == 0:
                blocks = [{"id": "system", "tokens": 12_000, "ttl": "1h"}]
            block = {"id": f"turn-{index}", "tokens": 400}
            file.write(encode({"time": time, "blocks": [*blocks, block | {"ttl": "5m"}]}) + b"\n")
            blocks.append(block)


def _number_by_first_occurrence(keys: Ints) -> Ints:
    _, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[inverse]
