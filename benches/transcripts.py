"""Seeded transcripts of Claude Code, Codex and Pi, with the fields and the repetition of real ones."""

import json
import os
import random
import re
import uuid
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

VERSION = "2.1.358"
WORDS = (
    "let fn match self return impl struct async await Result Option error config session "
    'buffer parse token window cache index value => -> { } ( ) "text" \\n // é →'
).split()
_r = random.Random(0)
CORPUS = "\n".join("    " + " ".join(_r.choices(WORDS, k=_r.randint(3, 12))) for _ in range(20000))


Json = dict[str, Any]


def iso(t: float) -> str:
    return datetime.fromtimestamp(t, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Transcript:
    """Builds records with relative times; dump() anchors them."""

    models: list[str]

    def __init__(self, seed: str, cwd: str, model: str, sid: str = "", ttl: str = "1h", peak: int = 160_000) -> None:
        self.r = random.Random(seed)
        self.cwd, self.model, self.ttl, self.peak = cwd, model, ttl, peak
        self.sid = sid or self.uuid()
        self.rows: list[tuple[str, float, Counter[str] | None]] = []
        self.unbilled: Counter[str] | None = None
        self.size, self.t, self.ctx = 0, 0.0, 0
        self.parent: str | None = None
        self.totals: Counter[str] = Counter()
        self.days: dict[str, Counter[str]] = defaultdict(Counter)
        if not sid:
            self.begin()

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.r.getrandbits(128), version=4))

    def ident(self, prefix: str) -> str:
        return f"{prefix}_01{self.r.getrandbits(88):022x}"

    def text(self, n: int) -> str:
        at = self.r.randrange(len(CORPUS) - n)
        return CORPUS[at : at + n]

    def output(self) -> str:
        return self.text(min(60_000, int(self.r.lognormvariate(7.3, 1.1)) + 20))

    def task(self) -> str:
        verb = self.r.choice(["Fix", "Refactor", "Add tests for", "Profile", "Document"])
        return f"{verb} {self.r.choice(['the config loader', 'the retry logic', 'login', 'the CSV export'])}"

    def write(self, record: Json) -> None:
        """Its first value of `@` becomes its time."""
        self.t += self.r.uniform(0.3, 4)
        line = json.dumps(record, separators=(",", ":"), ensure_ascii=False)
        self.rows.append((line, self.t, self.unbilled))
        self.size, self.unbilled = self.size + len(line) + 24, None

    def spend(self, read: int | None = None, create: int = 0) -> Counter[str]:
        """The tokens of a request, which count at the time of the next line."""
        read = self.ctx if read is None else read
        create = create or (self.r.randint(300, 2500) if read else 18_000)
        self.ctx = 3 + read + create
        self.unbilled = Counter(input=3, output=self.r.randint(40, 900), cache_read=read, cache_creation=create)
        return self.unbilled

    def fill(self, size: float) -> "Transcript":
        while self.size < size:
            if self.ctx > self.peak:
                self.compact()
                self.ctx = 0
            self.prompt()
            for _ in range(self.r.randint(2, 10)):
                self.tool_round()
            self.end_turn()
        return self

    def dump(self, path: Path, end: float, mode: str = "w") -> None:
        """Writes the pending rows so that the last one is stamped `end`."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, mode, encoding="utf-8") as file:
            for line, t, tokens in self.rows:
                stamp = iso(end - self.t + t)
                file.write(line.replace('"@"', f'"{stamp}"', 1) + "\n")
                self.totals.update(tokens)
                self.days[stamp[:10]].update(tokens)
        os.utime(path, (end, end))
        self.rows = []

    def tool_round(self) -> None:
        self.tool_result(self.tool_call())


class Claude(Transcript):
    """A reply is a line for each block, all with its usage, and a tool's input and output are each written twice."""

    models = ["claude-opus-4-6", "claude-sonnet-4-6", "claude-opus-5", "claude-haiku-4-5-20251001"]
    agent: str | None = None

    def path(self, home: Path, began: float) -> Path:
        return home / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", self.cwd) / f"{self.sid}.jsonl"

    def emit(self, kind: str, first: Json, **last: object) -> None:
        head = {"parentUuid": self.parent, "isSidechain": bool(self.agent)} | (
            {"agentId": self.agent} if self.agent else {}
        )
        self.parent = self.uuid()
        typed = first | {"type": kind} if kind == "assistant" else {"type": kind} | first
        place = {"userType": "external", "entrypoint": "cli", "cwd": self.cwd, "sessionId": self.sid}
        self.write(
            head
            | typed
            | {"uuid": self.parent, "timestamp": "@"}
            | last
            | place
            | {"version": VERSION, "gitBranch": "main"}
        )

    def begin(self) -> None:
        self.write({"type": "permission-mode", "permissionMode": "default", "sessionId": self.sid})

    def prompt(self) -> None:
        self.emit("user", {"message": {"role": "user", "content": self.task()}}, origin={"kind": "human"})

    def respond(self, blocks: list[Json], stop: str, **size: int) -> None:
        tokens = self.spend(**size)
        counts = {
            "input_tokens": tokens["input"],
            "cache_creation_input_tokens": tokens["cache_creation"],
            "cache_read_input_tokens": tokens["cache_read"],
            "output_tokens": tokens["output"],
        }
        tiers = {f"ephemeral_{ttl}_input_tokens": tokens["cache_creation"] * (self.ttl == ttl) for ttl in ("1h", "5m")}
        usage = counts | {
            "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
            "service_tier": "standard",
            "cache_creation": tiers,
            "inference_geo": "",
            "iterations": [counts | {"cache_creation": tiers, "type": "message"}],
            "speed": "standard",
        }
        head, request = (
            {"id": self.ident("msg"), "type": "message", "role": "assistant", "model": self.model},
            self.ident("req"),
        )
        for nth, block in enumerate(blocks):
            first = {"message": head | {"content": [block], "usage": usage, "stop_reason": stop, "stop_details": None}}
            wire = {"wireToolInputs": {block["id"]: block["input"]}} if "input" in block else {}
            self.emit(
                "assistant", first | wire | {"apiBlockIndex": nth, "requestId": request, "requestedModel": self.model}
            )

    def tool_call(self, name: str = "", **size: int) -> str:
        name = name or self.r.choice(["Read", "Bash", "Grep"])
        arguments = {
            "Read": {"file_path": f"{self.cwd}/src/m{self.r.randrange(60)}.rs"},
            "Bash": {"command": "cargo test", "description": "Run tests"},
            "Grep": {"pattern": "fn parse"},
        }[name]
        call, blocks = self.ident("toolu"), []
        if self.r.random() < 0.5:
            blocks.append({"type": "thinking", "thinking": self.text(600), "signature": "E" * 400})
        if self.r.random() < 0.5:
            blocks.append({"type": "text", "text": "Checking the next file."})
        self.respond([*blocks, {"type": "tool_use", "id": call, "name": name, "input": arguments}], "tool_use", **size)
        return call

    def tool_result(self, call: str) -> None:
        output = self.output()
        block = {"tool_use_id": call, "type": "tool_result", "content": output, "is_error": False}
        copy = {"stdout": output, "stderr": "", "interrupted": False, "isImage": False}
        self.emit("user", {"message": {"role": "user", "content": [block]}}, toolUseResult=copy)

    def end_turn(self, **size: int) -> None:
        self.respond([{"type": "text", "text": "Done. The tests pass."}], "end_turn", **size)
        self.emit("system", {"subtype": "turn_duration", "durationMs": self.r.randint(5_000, 200_000)})

    def compact(self) -> None:
        self.emit("system", {"subtype": "compact_boundary"}, compactMetadata={"trigger": "auto", "preTokens": self.ctx})
        self.emit("user", {"message": {"role": "user", "content": self.text(4000)}}, isCompactSummary=True)


class Codex(Transcript):
    """Usage is written twice for each response, and so is a command's output."""

    models = ["gpt-5.5", "gpt-5.3-codex"]
    turn, ordinal = "", -1

    def path(self, home: Path, began: float) -> Path:
        day_and_time = f"{datetime.fromtimestamp(began, UTC):%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}"
        return home / f".codex/sessions/{day_and_time}-{self.sid}.jsonl"

    def uuid(self) -> str:
        """Version 7, in the order of time."""
        return str(uuid.UUID(f"{0x019000000000 + int(self.size):012x}7{self.r.getrandbits(76):019x}"))

    def __init__(self, *args: Any, **options: Any) -> None:
        self.size, self.running = 0, Counter()
        super().__init__(*args, **options)

    def emit(self, kind: str, **payload: object) -> None:
        self.ordinal += 1
        self.write({"timestamp": "@", "ordinal": self.ordinal, "type": kind, "payload": payload})

    def item(self, **item: object) -> None:
        self.emit("event_msg", type="item_completed", thread_id=self.sid, turn_id=self.turn, item=item)

    def message(self, role: str, kind: str, text: str) -> None:
        self.emit(
            "response_item", type="message", id=self.ident("msg"), role=role, content=[{"type": kind, "text": text}]
        )

    def begin(self) -> None:
        self.emit(
            "session_meta",
            session_id=self.sid,
            id=self.sid,
            cwd=self.cwd,
            originator="codex-tui",
            cli_version="0.177.3",
            base_instructions={"text": self.text(12_000)},
            history_mode="paginated",
        )

    def prompt(self) -> None:
        self.turn, task = self.uuid(), self.task()
        self.emit("event_msg", type="task_started", turn_id=self.turn, model_context_window=258_400)
        self.emit(
            "turn_context",
            turn_id=self.turn,
            cwd=self.cwd,
            approval_policy="on-request",
            model=self.model,
            sandbox_policy={"type": "workspace-write"},
        )
        self.message("user", "input_text", task)
        self.item(type="UserMessage", id=self.uuid(), content=[{"type": "text", "text": task}])

    def respond(self, **size: int) -> None:
        tokens = self.spend(**size)
        tokens["input"] += tokens.pop("cache_creation")
        usage = {
            "input_tokens": self.ctx,
            "cached_input_tokens": tokens["cache_read"],
            "cache_write_input_tokens": 0,
            "output_tokens": tokens["output"],
            "reasoning_output_tokens": 10,
            "total_tokens": self.ctx + tokens["output"],
        }
        self.running.update(usage)
        self.emit(
            "token_usage_record",
            thread_id=self.sid,
            turn_id=self.turn,
            session_id=self.sid,
            response_id=self.ident("resp"),
            model=self.model,
            usage=usage,
            turn_token_usage=usage,
            thread_token_usage=self.running,
        )
        info = {"total_token_usage": self.running, "last_token_usage": usage, "model_context_window": 258_400}
        self.emit("event_msg", type="token_count", info=info, rate_limits={"limit_id": "codex", "primary": None})
        # The two are written together, so that no midnight lies between them.
        self.t = self.rows[-2][1]
        self.rows[-1] = (self.rows[-1][0], self.t, None)

    def tool_call(self, name: str = "", **size: int) -> str:
        call = self.ident("call")
        if self.r.random() < 0.5:
            self.emit("response_item", type="reasoning", summary=[], encrypted_content="E" * 1000)
        self.emit(
            "response_item",
            type="custom_tool_call",
            id=self.ident("ctc"),
            call_id=call,
            name="exec",
            input='text(await tools.exec_command({"cmd": "cargo test"}))',
        )
        self.respond(**size)
        return call

    def tool_result(self, call: str) -> None:
        output = self.output()
        self.item(
            type="CommandExecution",
            id=self.uuid(),
            command=["/bin/bash", "-lc", "cargo test"],
            status="completed",
            aggregated_output=output,
            exit_code=0,
        )
        self.emit(
            "response_item",
            type="custom_tool_call_output",
            call_id=call,
            output=[{"type": "input_text", "text": output}],
        )

    def end_turn(self, **size: int) -> None:
        text = "Done. The tests pass."
        self.item(
            type="AgentMessage", id=self.ident("msg"), content=[{"type": "Text", "text": text}], phase="final_answer"
        )
        self.message("assistant", "output_text", text)
        self.respond(**size)
        self.emit("event_msg", type="task_complete", turn_id=self.turn, last_agent_message=text)

    def compact(self) -> None:
        self.emit("compacted", message=self.text(4000))


class Pi(Transcript):
    """A reply is one line, with its own cost."""

    models = ["claude-opus-4-6", "claude-sonnet-4-6"]

    def path(self, home: Path, began: float) -> Path:
        return (
            home
            / f".pi/agent/sessions/-{self.cwd.replace('/', '-')}--/{re.sub('[:.]', '-', iso(began))}_{self.sid}.jsonl"
        )

    def emit(self, kind: str, **fields: object) -> None:
        parent, self.parent = self.parent, f"{self.r.getrandbits(32):08x}"
        self.write({"type": kind, "id": self.parent, "parentId": parent, "timestamp": "@"} | fields)

    def begin(self) -> None:
        self.write({"type": "session", "version": 3, "id": self.sid, "timestamp": "@", "cwd": self.cwd})
        self.emit("model_change", provider="anthropic", modelId=self.model)

    def prompt(self) -> None:
        self.emit("message", message={"role": "user", "content": [{"type": "text", "text": self.task()}]})

    def respond(self, blocks: list[Json], stop: str, **size: int) -> None:
        tokens = self.spend(**size)
        counts = {
            "input": tokens["input"],
            "output": tokens["output"],
            "cacheRead": tokens["cache_read"],
            "cacheWrite": tokens["cache_creation"],
        }
        cost = {kind: count * price / 1e6 for (kind, count), price in zip(counts.items(), (5, 25, 0.5, 6.25))}
        usage = counts | {
            "totalTokens": tokens.total(),
            "cost": cost | {"total": sum(cost.values())},
            "cacheWrite1h": 0,
        }
        source = {"api": "anthropic-messages", "provider": "anthropic", "model": self.model}
        self.emit(
            "message",
            message={"role": "assistant", "content": blocks}
            | source
            | {"usage": usage, "stopReason": stop, "responseId": self.ident("msg")},
        )

    def tool_call(self, name: str = "", **size: int) -> str:
        call = {"type": "toolCall", "id": self.ident("toolu"), "name": "bash", "arguments": {"command": "cargo test"}}
        thought = [{"type": "thinking", "thinking": self.text(600), "thinkingSignature": "E" * 400}]
        self.respond(thought * (self.r.random() < 0.5) + [call], "toolUse", **size)
        return call["id"]

    def tool_result(self, call: str) -> None:
        content = [{"type": "text", "text": self.output()}]
        self.emit(
            "message",
            message={
                "role": "toolResult",
                "toolCallId": call,
                "toolName": "bash",
                "content": content,
                "isError": False,
            },
        )

    def end_turn(self, **size: int) -> None:
        self.respond([{"type": "text", "text": "Done. The tests pass."}], "stop", **size)

    def compact(self) -> None:
        self.emit("compaction", summary=self.text(4000), firstKeptEntryId=self.parent, tokensBefore=self.ctx)


AGENTS = {"claude": Claude, "codex": Codex, "pi": Pi}
