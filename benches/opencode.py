"""Seeded sessions in OpenCode's database, whose tables are those of the recorded sample."""

import json
import sqlite3
from pathlib import Path

from transcripts import Json, Transcript, iso

SAMPLE = Path(__file__).resolve().parents[1] / "tests/samples/opencode/database.sql"
PRICES = {"input": 5, "output": 25, "cache_read": 0.5, "cache_creation": 6.25}


def create(home: Path) -> sqlite3.Connection:
    path = home / ".local/share/opencode/opencode.db"
    path.parent.mkdir(parents=True)
    db = sqlite3.connect(path)
    db.executescript("PRAGMA journal_mode = WAL;" + SAMPLE.read_text())
    db.executescript("".join(f"DELETE FROM {table};" for table in ("session", "message", "part", "event_sequence")))
    return db


class OpenCode(Transcript):
    """A request is one message with its own cost, and a call and its result are one part."""

    models = ["claude-opus-4-6", "claude-sonnet-4-6"]

    def begin(self) -> None:
        self.sid = self.ident("ses")

    def prompt(self) -> None:
        self.write({"role": "user", "agent": "build", "parts": [{"type": "text", "text": self.task()}]})

    def respond(self, part: Json, finish: str) -> None:
        spent = self.spend()
        cache = {"read": spent["cache_read"], "write": spent["cache_creation"]}
        tokens = {
            "total": spent.total(),
            "input": spent["input"],
            "output": spent["output"],
            "reasoning": 0,
            "cache": cache,
        }
        usage = {"cost": sum(spent[kind] * price / 1e6 for kind, price in PRICES.items()), "tokens": tokens}
        parts = [{"type": "step-start"}, part, {"type": "step-finish", "reason": finish} | usage]
        source = {"role": "assistant", "agent": "build", "providerID": "anthropic", "modelID": self.model}
        self.write(source | usage | {"finish": finish, "parts": parts})

    def tool_round(self) -> None:
        output = self.output()
        state = {"status": "completed", "input": {"command": "cargo test"}, "output": output}
        state["metadata"] = {"output": output, "exit": 0}
        self.respond({"type": "tool", "tool": "bash", "callID": self.ident("toolu"), "state": state}, "tool-calls")

    def end_turn(self) -> None:
        self.respond({"type": "text", "text": "Done. The tests pass."}, "stop")

    def compact(self) -> None:
        """The context simply starts again."""

    def store(self, db: sqlite3.Connection, end: float) -> None:
        """Inserts the session, so that its last message is stamped `end`."""
        began = int((end - self.t) * 1e3)
        columns = "id, project_id, slug, directory, title, version, agent, time_created, time_updated"
        values = (self.sid, "global", "bench", self.cwd, self.task(), "1.19.5", "build", began, int(end * 1e3))
        db.execute(f"INSERT INTO session ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
        db.execute("INSERT INTO event_sequence VALUES (?, ?, NULL)", (self.sid, len(self.rows)))
        for line, t, tokens in self.rows:
            message, id, at = json.loads(line), self.ident("msg"), began + int(t * 1e3)
            for nth, part in enumerate(message.pop("parts")):
                db.execute(
                    "INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)", (f"{id}{nth}", id, self.sid, at, at, json.dumps(part))
                )
            message["time"] = {"created": at} | ({"completed": at + 200} if tokens else {})
            db.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", (id, self.sid, at, at, json.dumps(message)))
            self.days[iso(at / 1e3)[:10]].update(tokens)
