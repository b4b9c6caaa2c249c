"""Write one input: python -m benchmarks.inputs KIND SIZE PATH"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.inputs import tables, transcripts

WRITERS: dict[str, Callable[[Path, int], None]] = {
    "transcripts": transcripts.write,
    "table.csv": tables.write_table,
    "many-keys.csv": lambda path, requests: tables.write_table(path, requests, keys=requests),
    "hot-key.csv": partial(tables.write_table, keys=1),
    "chat.csv": tables.write_conversations,
    "long-chat.csv": partial(tables.write_conversations, turns=5_000),
    "many-classes.csv": partial(tables.write_conversations, classes=100),
    "directory": tables.write_directory,
    "classes.toml": tables.write_scenario,
    "trace.jsonl": tables.write_hash_trace,
    "deep-trace.jsonl": partial(tables.write_hash_trace, mean_turns=100),
    "blocks.jsonl": tables.write_block_log,
    "long-blocks.jsonl": tables.write_agent_log,
}

if __name__ == "__main__":
    kind, size, path = sys.argv[1:]
    WRITERS[kind](Path(path), int(size))
