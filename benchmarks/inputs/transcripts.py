"""Claude Code transcripts of about 3 kB a request, with text, sub-agents and a plausible bill."""

import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

START = datetime(2026, 6, 1, tzinfo=UTC).timestamp()
DAYS = 28
PROJECTS = ("billing", "gateway", "search", "mobile", "ledger", "docs", "infra", "ranking")
SYSTEM_TOKENS = 15_000
COMPACT_AT = 165_000
TTL_SECONDS = {"5m": 300, "1h": 3600}
WORDS = (
    "the a of to in is that for it with as this test file function value error cache request "
    "def return import self None if else raise class async await const let => == -> { } ( ) "
    '"name": "utf-8" src/app/models.py:42 \\d+ naïve → ✓ \n \n \n\t \n\t \n\t\t \n\n'
)

Line = dict[str, Any]


def write(directory: Path, requests: int, seed: int = 0) -> None:
    """Write exactly `requests` requests under `directory/projects`, about 105 to a file."""
    rng = random.Random(seed)
    corpus = " ".join(rng.choices(WORDS.split(" "), k=200_000))
    while requests:
        session, project = _draw_uuid(rng), rng.choice(PROJECTS)
        project_directory = directory / "projects" / f"-srv-code-{project}"
        start = START + 86_400 * rng.randrange(DAYS) + 3600 * rng.uniform(8, 18)
        main = Thread(rng, corpus, session, project, start, "claude-opus-4-8", "1h")
        threads = {project_directory / f"{session}.jsonl": (main, rng.randint(20, 360))}
        for _ in range(rng.randint(0, 2)):
            agent_id, agent_start = f"a{rng.getrandbits(64):016x}", start + rng.uniform(60, 3000)
            agent = Thread(
                rng, corpus, session, project, agent_start, "claude-haiku-4-5", "5m", agent_id
            )
            path = project_directory / session / "subagents" / f"agent-{agent_id}.jsonl"
            threads[path] = agent, rng.randint(4, 36)
        for path, (thread, length) in threads.items():
            if count := min(length, requests):
                requests -= count
                lines = [line for _ in range(count) for line in thread.generate_turn()]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(msgspec.json.Encoder().encode_lines(lines))


@dataclass
class Thread:
    """One conversation, billed as if other traffic refreshed only its system prompt."""

    rng: random.Random
    corpus: str
    session: str
    project: str
    time: float
    model: str
    tier: str
    agent: str | None = None
    last_uuid: str | None = None
    last_start: float = 0.0
    tool_call: str | None = None
    cached: int = SYSTEM_TOKENS
    prompt: int = SYSTEM_TOKENS + 2000

    def generate_turn(self) -> Iterator[Line]:
        """Yield the lines of one request: its input, and then each block of its reply."""
        if self.prompt > COMPACT_AT:
            self.last_uuid, self.cached, self.prompt = None, SYSTEM_TOKENS, SYSTEM_TOKENS + 9000
            yield self._make_line(
                "system", subtype="compact_boundary", content="Conversation compacted"
            )
        yield self._make_input_line()
        rng, output = self.rng, 20 + int(self.rng.expovariate(1 / 300))
        usage, suffix = self._bill_request(output), f"{rng.getrandbits(88):022x}"
        self.tool_call = f"toolu_01{suffix}" if self.agent or rng.random() < 0.9 else None
        blocks: list[Line] = []
        if not self.tool_call or rng.random() < 0.2:
            blocks.append({"type": "text", "text": self._draw_text(250)})
        if self.tool_call:
            tool_use = {"type": "tool_use", "id": self.tool_call, "name": "Bash"}
            blocks.append(tool_use | {"input": {"command": f"rg {self._draw_text(120)}"}})
        for block in blocks:
            self.time += 1 + output / 60 / len(blocks)
            stop_reason = "tool_use" if self.tool_call else "end_turn"
            message: Line = {"model": self.model, "id": f"msg_01{suffix}", "type": "message"}
            message |= {"role": "assistant", "content": [block], "stop_reason": stop_reason}
            yield self._make_line(
                "assistant", message=message | {"usage": usage}, requestId=f"req_{suffix}"
            )
        self.prompt += output

    def _make_input_line(self) -> Line:
        content: str | list[Line]
        if self.tool_call:
            self.time += self.rng.lognormvariate(0.5, 1.6)
            result = self._draw_text(1400)
            content = [{"tool_use_id": self.tool_call, "type": "tool_result", "content": result}]
        else:
            self.time += min(self.rng.lognormvariate(5, 1.6), 86_400)
            content = self._draw_text(300)
        self.prompt += 10 + int(self.rng.lognormvariate(5.8, 1.2))
        return self._make_line("user", message={"role": "user", "content": content})

    def _bill_request(self, output: int) -> Line:
        is_live = self.time - self.last_start <= TTL_SECONDS[self.tier]
        read = self.cached if is_live else SYSTEM_TOKENS
        written, self.cached, self.last_start = self.prompt - read, self.prompt, self.time
        return {
            "input_tokens": 3,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": read,
            "cache_creation": {
                f"ephemeral_{tier}_input_tokens": written if tier == self.tier else 0
                for tier in TTL_SECONDS
            },
            "output_tokens": output,
            "service_tier": "standard",
        }

    def _make_line(self, line_type: str, **fields: Any) -> Line:
        parent, self.last_uuid = self.last_uuid, _draw_uuid(self.rng)
        timestamp = datetime.fromtimestamp(self.time, UTC).isoformat(timespec="milliseconds")
        return {
            "parentUuid": parent,
            "isSidechain": self.agent is not None,
            "userType": "external",
            "cwd": f"/srv/code/{self.project}",
            "sessionId": self.session,
            "version": "2.1.162",
            "gitBranch": "main",
            **({"agentId": self.agent} if self.agent else {}),
            "type": line_type,
            **fields,
            "uuid": self.last_uuid,
            "timestamp": timestamp.replace("+00:00", "Z"),
        }

    def _draw_text(self, mean_length: int) -> str:
        start = self.rng.randrange(len(self.corpus) // 2)
        return self.corpus[start : start + 1 + int(self.rng.expovariate(1 / mean_length))]


def _draw_uuid(rng: random.Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))
