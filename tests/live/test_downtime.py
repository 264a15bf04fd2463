"""Usage limits and outages, with nobody watching."""

import json
import time
from datetime import datetime

from harness import LiveTest

RETRY = "Your last turn did not get to its end"


class Downtime(LiveTest):
    def row(self, name, **expected):
        """Waits for the daemon's own row to have these fields."""
        surface = self.surface(name)

        def found(status):
            rows = [row for row in status["sessions"] if row["surfaceId"] == surface]
            return rows[0] if rows and rows[0] | expected == rows[0] else None

        return self.until(f"{name} to be {expected}", lambda: found(self.status_file()))

    def test_codex_is_nudged_once_after_its_reset_and_claude_code_continues_by_itself(self):
        (self.root / "claude-login").touch()
        self.watchdog("integrate", "claude")
        self.start("docs")
        self.start("shop", agent="codex")
        policies = [
            {"name": name, "when": "idle", "cwd": [f"~/code/{name}"], "idle-for": "1s", "wake-every": "1h"}
            for name in ("docs", "shop")
        ]
        caffeinate = self.root / "bin/caffeinate"
        caffeinate.write_text('#!/bin/sh\necho "$@" >"$HOME/caffeinate.log"\nexec sleep 600\n')
        caffeinate.chmod(0o755)
        daemon = self.daemon("--message-agents")
        self.say("docs", "more +quota=85", "done-2")
        # Claude Code does not always take in the first reply that has a quota.
        self.say("docs", "again", "done-3")
        self.until("the warning", lambda: self.notified() == ["Quota warning: claude"])
        self.assertRegex(self.watchdog("quota"), r"5-hour limit: 85% used, resets at .*\n +\$.* docs \(claude")
        self.assertIn("claude 5h 85%", self.watchdog("status", "--format", "line"))

        self.say("docs", "write +limit=20", "Continuing automatically")
        self.say("shop", "build +limit=20", "usage limit")
        self.row("shop", displayState="error")
        self.watchdog("config", "set", "policies", json.dumps(policies))
        docs = self.row("docs", displayState="limited", continuesItself=True, attention=[])
        shop = self.row("shop", displayState="limited", continuesItself=False, attention=[])
        self.assertRegex(docs["now"]["text"], r"^at its 5-hour limit until \d\d:\d\d; continues by itself$")
        self.assertIn("continues by itself", self.watchdog("send", "docs", "hi", "--yes", "--message-agents", code=1))
        self.assertEqual((self.home / "caffeinate.log").read_text(), f"-i -w {daemon.pid}\n")

        self.until("the nudge", self.prompts)
        self.assertGreater(time.time(), datetime.fromisoformat(shop["limitedUntil"]).timestamp())
        self.row("shop", displayState="idle")
        self.row("docs", displayState="limited", limitedUntil=None)
        self.watchdog("config", "set", "policies", json.dumps([policies[0] | {"idle-for": "1h"}, policies[1]]))
        self.until("Claude Code's own continuation", lambda: "done-" in self.screen("docs").split("+limit")[1], 240)
        self.row("docs", displayState="idle")
        self.assertEqual((len(self.prompts()), self.prompts(docs["sessionId"])), (1, []))
        told = [f"{title}: {agent}" for title in ("Usage limit", "Limit reset") for agent in ("claude", "codex")]
        self.assertCountEqual(self.notified(), ["Quota warning: claude", *told])
        digest = self.watchdog("digest")
        self.assertRegex(digest, "(?s)^Nothing needs you: 2 idle.*codex is at its 5-hour limit.*shop sent a wake")
        self.assertLess(len(digest.splitlines()), 18, digest)

    def test_each_agent_comes_back_from_an_outage_that_outlasts_its_own_retries(self):
        agents = ["claude", "codex", "pi"]
        self.watchdog("integrate", "pi")
        for agent in agents:
            self.start(agent, agent=agent)
        flags = ("--message-agents", "--on-error", "notify,retry")
        daemon = self.daemon(*flags)
        for agent in agents:
            self.say(agent, "go +outage=30")
        self.row("pi", displayState="retrying", lifecycle="running")
        for agent in agents:
            self.row(agent, displayState="retrying", lifecycle="error", attention=[])
        self.stop(daemon)
        self.session("claude", displayState="error", retryAt=None)
        self.daemon(*flags)
        self.until("the retries", lambda: len(self.prompts()) == 3, 150)
        for agent in agents:
            row = self.row(agent, displayState="idle")
            self.assertEqual([RETRY in prompt for prompt in self.prompts(row["sessionId"])], [True])
        self.assertEqual(self.notified(), [])
        digest = self.watchdog("digest")
        self.assertRegex(digest, r"API error 529 \(server error\); next try at .*\n.*sent retry message")

    def test_a_limited_claude_code_is_carried_to_codex_and_its_menu_gets_no_key(self):
        (self.root / "claude-login").touch()
        self.claude_settings(autoContinueAtUsageLimit=False)
        self.start("first", agent="codex")
        self.start("shop")
        self.daemon("--message-agents", "--on-error", "notify,retry")
        self.say("shop", "Build the cart +limit=5", "Stop and wait")
        self.assertIn("with a menu open", self.row("shop", displayState="needsInput")["now"]["text"])
        self.until("the reset", lambda: self.events("quota-reset"))
        self.heartbeats(7)
        self.assertEqual((self.prompts(), "Stop and wait" in self.screen("shop")), ([], True))

        self.assertIn("resumed from its transcript", self.watchdog("resume", "shop", "--agent", "codex", "--yes"))
        old = self.session("shop")
        [new] = [row for row in self.sessions() if row["predecessorId"] == old["sessionId"]]
        self.assertEqual((new["provider"], new["cwd"]), ("codex", old["cwd"]))
        self.logs(new["sessionId"], f"{old['sessionId']}.jsonl")
        self.logs(new["sessionId"], "Its last prompt was: Build the cart")

    def test_resume_here_goes_on_in_the_same_process(self):
        self.start("shop")
        self.watchdog("send", "shop", "--handoff", "--yes", "--message-agents")
        old = self.until("the handoff", lambda: (row := self.session("shop", lifecycle="idle"))["handoff"] and row)
        refusal = self.watchdog("resume", "shop", "--here", "--yes", "--message-agents", code=1)
        self.assertIn("needs a running daemon", refusal)
        self.daemon("--message-agents")
        self.assertIn("typed /clear", self.watchdog("resume", "shop", "--here", "--yes"))
        new = self.session("shop", predecessorId=old["sessionId"])
        self.until("its opening", lambda: "left a handoff" in "".join(self.prompts(new["sessionId"])))
        self.until("the event", lambda: self.events("resume"))
