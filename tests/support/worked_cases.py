"""The provider's rules as worked cases, and a notation for prompts in a block log.

In a prompt such as `S 10000**, D 2000*, Q 50`, `*` is a 5m breakpoint and `**` a 1h one.
`Q` differs in every request.
"""

import json
from typing import NamedTuple

import sim

OPUS, HAIKU = "claude-opus-5-5", "claude-haiku-5-5"
_TTL_BY_STAR_COUNT = {0: None, 1: "5m", 2: "1h"}


class Step(NamedTuple):
    """One request, at `time` seconds."""

    time: float
    prompt: str
    expected_tokens: tuple[int, int, int, int] | None = None
    """Read, written for 5m, written for 1h, and uncached."""
    expected_usd: float | None = None
    automatic: str | None = None
    model: str = OPUS
    workspace: str = ""
    max_tokens: int | None = None

    def parse_blocks(self, request_index):
        blocks = []
        for block in self.prompt.split(", "):
            name, size = block.split()
            block_type = name.partition(":")[0] if ":" in name else "text"
            block_id = f"Q{request_index}" if name == "Q" else name
            ttl = _TTL_BY_STAR_COUNT[size.count("*")]
            blocks.append(sim.Block(block_id, int(size.rstrip("*")), ttl, block_type))
        return blocks


def write_steps(directory, steps):
    """Write `steps` as a block log in `directory`, and return its path."""
    lines = []
    for index, step in enumerate(steps):
        blocks = [block._asdict() for block in step.parse_blocks(index)]
        record = step._asdict() | {"ttl": step.automatic, "blocks": blocks}
        if step.max_tokens == 0:  # a ping has no output, whatever the log says
            record["output_tokens"] = 100
        lines.append(json.dumps(record))
    (path := directory / "blocks.jsonl").write_text("\n".join(lines))
    return path


def _format_blocks(block_count, *marked_numbers):
    numbers = range(1, block_count + 1)
    return ", ".join(f"B{n} 100*" if n in marked_numbers else f"B{n} 100" for n in numbers)


def _format_chat(turn_count):
    return "S 2000, U1 100" + "".join(f", A{n} 300, U{n + 1} 100" for n in range(1, turn_count))


MARKED_5M, MARKED_1H = "S 10000*, Q 50", "S 10000**, Q 50"
READ, WRITE_5M, WRITE_1H = (10000, 0, 0, 50), (0, 10000, 0, 50), (0, 0, 10000, 50)
GROWING_PROMPT = [
    Step(0, _format_blocks(10, 10), (0, 1000, 0, 0)),
    Step(60, _format_blocks(15, 15), (1000, 500, 0, 0)),
]
TOOL_BLOCKS = ", ".join(
    f"{block_type}:{n} {size}"
    for block_type, size in [("tool_use", 40), ("tool_result", 200)]
    for n in range(15)
)
HEAD_AND_TAIL = "S 8000**, D 2000*, Q 50"

WORKED_CASES = {
    "1 write then read": [Step(0, MARKED_5M, WRITE_5M, 0.0502), Step(60, MARKED_5M, READ, 0.0022)],
    "2 sliding expiry": [
        Step(0, MARKED_5M, WRITE_5M),
        *(Step(time, MARKED_5M, READ) for time in (240, 480, 720)),
        Step(1080, MARKED_5M, WRITE_5M),
    ],
    "3 TTL counts from the start": [Step(0, MARKED_5M, WRITE_5M), Step(330, MARKED_5M, WRITE_5M)],
    "3 within the TTL": [Step(0, MARKED_5M, WRITE_5M), Step(290, MARKED_5M, READ)],
    "4 sliding 1h expiry": [
        Step(0, MARKED_1H, WRITE_1H, 0.0802),
        *(Step(time, MARKED_1H, READ) for time in (3000, 6000)),
        Step(10000, MARKED_1H, WRITE_1H),
    ],
    "5 concurrent start": [
        Step(0, MARKED_5M, WRITE_5M),
        Step(1, MARKED_5M, WRITE_5M),
        Step(5, MARKED_5M, READ),
    ],
    "6 under the minimum": [Step(time, "S 400*, Q 200", (0, 0, 0, 600)) for time in (0, 60)],
    "7 cumulative minimum": [
        Step(0, "T 300*, S 400*, Q 50", (0, 700, 0, 50)),
        Step(60, "T 300*, S' 400*, Q 50", (0, 700, 0, 50)),
    ],
    "8 marker on changing text": [Step(t, "S 10000, Q 50*", (0, 10050, 0, 0)) for t in (0, 60)],
    "9 automatic caching": [
        Step(0, _format_chat(1), (0, 2100, 0, 0), automatic="5m"),
        Step(60, _format_chat(2), (2100, 400, 0, 0), automatic="5m"),
        Step(120, _format_chat(3), (2500, 400, 0, 0), automatic="5m"),
    ],
    "10 past the lookback": [*GROWING_PROMPT, Step(120, _format_blocks(35, 35), (0, 3500, 0, 0))],
    "10 just within it": [*GROWING_PROMPT, Step(120, _format_blocks(34, 34), (1500, 1900, 0, 0))],
    "10 a second marker": [
        *GROWING_PROMPT,
        Step(120, _format_blocks(35, 15, 35), (1500, 2000, 0, 0)),
    ],
    "11 parallel tools": [
        Step(0, "S 2000, U1 100*", (0, 2100, 0, 0)),
        Step(30, f"S 2000, U1 100, {TOOL_BLOCKS}*", (2100, 3600, 0, 0)),
    ],
    "12 layers": [
        Step(0, "T 1000*, S 3000*, D 6000*, Q 50", WRITE_5M),
        Step(60, "T 1000*, S 3000*, D' 6000*, Q 50", (4000, 6000, 0, 50)),
        Step(120, "T 1000*, S' 3000*, D 6000*, Q 50", (1000, 9000, 0, 50)),
        Step(180, "T' 1000*, S 3000*, D 6000*, Q 50", WRITE_5M),
    ],
    "13 1h head and 5m tail": [
        Step(0, HEAD_AND_TAIL, (0, 2000, 8000, 50)),
        Step(120, HEAD_AND_TAIL, READ),
        Step(900, HEAD_AND_TAIL, (8000, 2000, 0, 50)),
        Step(5000, HEAD_AND_TAIL, (0, 2000, 8000, 50)),
    ],
    "14 all four classes": [
        Step(0, "S 1800**, Q 50", (0, 0, 1800, 50)),
        Step(600, "S 1800**, X 100**, Y 148*, Q 2048", (1800, 148, 100, 2048)),
    ],
    "16 pre-warm and keep alive": [
        Step(0, "S 10000*, filler 8", (0, 10000, 0, 8), 0.050032, max_tokens=0),
        Step(240, "S 10000*, filler 8", (10000, 0, 0, 8), 0.002032, max_tokens=0),
        Step(480, MARKED_5M, READ),
    ],
    "17 nested refresh": [
        Step(0, _format_chat(1) + "*", (0, 2100, 0, 0)),
        *(Step(200 * n, _format_chat(n + 1) + "*", (1700 + 400 * n, 400, 0, 0)) for n in (1, 2, 3)),
        Step(800, "S 2000, U1 100, A1 300, U2' 100*", (2100, 400, 0, 0)),
    ],
    "18 scope": [
        Step(0, MARKED_5M, WRITE_5M),
        Step(10, MARKED_5M, WRITE_5M, workspace="other"),
        Step(20, MARKED_5M, WRITE_5M, model="claude-sonnet-5-5"),
        Step(30, MARKED_5M, READ),
    ],
    "19 long-context tier": [
        Step(0, "S 99000*, Q 1000", (0, 99000, 0, 1000), model=HAIKU),
        Step(60, "S 99000*, Q 1000", (99000, 0, 0, 1000), 0.00109, model=HAIKU),
        Step(120, "S 99000*, Q 1001", (99000, 0, 0, 1001), 0.0054505, model=HAIKU),
    ],
    "19 stacking": [Step(0, MARKED_1H, WRITE_1H, 0.04411)],
    "20 read": [
        Step(0, MARKED_5M, WRITE_5M),
        Step(10, MARKED_1H, READ),
        Step(410, MARKED_1H, WRITE_1H),
    ],
    "20 rewrite": [
        Step(0, MARKED_5M, WRITE_5M),
        Step(10, MARKED_1H, WRITE_1H),
        Step(410, MARKED_1H, READ),
    ],
}
