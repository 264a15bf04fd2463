"""Watching and controlling the real Pi, with no set-up and with our extension."""

import json
import os
import re
import signal
import socket
import stat
from pathlib import Path

from harness import MARKER, PATIENCE, PI_GUARD, LiveTest, read_json

YES = ("--yes", "--message-agents")


class PiTest(LiveTest):
    def pi(self, name, *flags, **options):
        self.start(name, *flags, agent="pi", **options)

    def assert_own_figure(self, name, **expected):
        """The row's percentage is the one in Pi's footer."""
        row = self.session(name, provider="pi", **expected)

        def agrees():
            footer = re.findall(r"([\d.]+)%/[\d.]+[kM]", self.screen(name))
            return footer and abs(float(footer[-1]) - row["contextPct"]) <= 0.1

        self.until(f"{name}'s footer to show {row['contextPct']}", agrees)
        return row

    def row(self, session):
        return next(row for row in self.sessions("--all") if row["sessionId"] == session["sessionId"])

    def asked_by(self, prompt):
        """The sessions from which this prompt reached the model."""
        records = map(json.loads, (self.root / "prompts.jsonl").read_text().splitlines())
        return [record["session"] for record in records if prompt in record["prompt"]]


class PiWithNoSetUp(PiTest):
    def test_it_is_watched_but_not_messaged_until_the_extension_is_loaded(self):
        self.pi("shop", prompts=["first +tokens=400000"])
        shop = self.assert_own_figure("shop", lifecycle="idle", contextTokens=400000, windowSource="agent")
        self.assertEqual([shop["sessionId"]], self.asked_by("first"))
        self.watchdog("focus", shop["shortId"])
        self.assertEqual(self.pane("shop", "window_active"), "1")
        self.say("shop", "/new", "New session started")
        self.say("shop", "afresh +tokens=800000", "done-1")
        shop = self.assert_own_figure("shop", lifecycle="idle", contextTokens=800000)
        self.assertEqual([shop["sessionId"]], self.asked_by("afresh"))

        folder = self.home / "code/pair"
        self.pi("left", cwd=folder, prompts=["left +tokens=100000"])
        self.pi("right", "--model", "claude-haiku-4-5", cwd=folder, prompts=["right +tokens=50000"])
        self.say("left", "fail +error=400", "Error: 400")
        left = self.assert_own_figure("left", lifecycle="error", contextWindow=1000000)
        self.say("right", "slow +sleep=600")
        right = self.assert_own_figure("right", lifecycle="running", contextWindow=200000)
        self.assertEqual([left["sessionId"], right["sessionId"]], self.asked_by("left") + self.asked_by("right"))
        for row in shop, left, right:
            self.assertIn("integrate pi", self.watchdog("send", row["shortId"], "hello", *YES, code=1))

        daemon = self.daemon("--message-agents", "--on-critical", "notify", "--on-critical", "handoff")
        self.until("the alert", lambda: f"Context critical: {self.session('shop')['name']}" in self.notified())
        self.until("the pill", lambda: self.pane("shop", "@watchdog") == "ctx 80%")
        self.heartbeats()
        self.assertEqual(self.prompts(), [])
        os.kill(self.agent_pid("right"), signal.SIGKILL)
        ended = {"sessionId": right["sessionId"], "lifecycle": "ended"}
        self.published("its end", lambda status: any(row | ended == row for row in status["sessions"]))

        self.watchdog("integrate", "pi")
        self.say("shop", "/reload", "Reloaded")
        self.until("the handoff that waited", lambda: self.row(shop)["handoff"])
        self.assertEqual(len(self.prompts(shop["sessionId"])), 1)
        self.stop(daemon)


class PiWithTheExtension(PiTest):
    def setUp(self):
        super().setUp()
        self.watchdog("integrate", "pi")

    def test_two_in_one_folder_are_exact_and_a_handoff_spares_the_draft(self):
        folder = self.home / "code/pair"
        # By this name the folder is too long to hold a socket.
        far = self.home / ("far" * 30)
        far.symlink_to(self.home / ".pi/agent")
        self.tmux("set-environment", "-g", "PI_CODING_AGENT_DIR", str(far))
        self.pi("left", cwd=folder, prompts=[])
        self.tmux("set-environment", "-gu", "PI_CODING_AGENT_DIR")
        self.pi("right", cwd=folder, prompts=["right +tokens=300000"])
        self.say("left", "left +tokens=120000", "done-1")
        old = self.assert_own_figure("left", lifecycle="idle", contextTokens=120000, source="registry")
        right = self.assert_own_figure("right", lifecycle="idle", contextTokens=300000)
        self.assertEqual([old["sessionId"], right["sessionId"]], self.asked_by("left") + self.asked_by("right"))

        self.paste("right", "half a thought")
        self.watchdog("send", right["shortId"], "--handoff", *YES)
        self.sees("right", "done-2")
        self.assertTrue(self.row(right)["handoff"])
        self.assertRegex(self.screen("right"), r"─\nhalf a thought *\n─")
        self.assertEqual(self.asked_by(MARKER), [right["sessionId"]])
        self.assertEqual(self.asked_by("half a thought"), [])

        self.say("left", "/new", "New session started")
        new = self.session("left", contextTokens=0, lifecycle="idle")
        self.assertEqual(self.row(old)["lifecycle"], "ended")
        self.assertIn("ended", self.watchdog("send", old["shortId"], "hello", *YES, code=1))
        self.watchdog("send", new["shortId"], "typed", "--delivery", "terminal", *YES)
        self.until("the typed message", lambda: self.asked_by("typed") == [new["sessionId"]])
        self.session("left", lifecycle="idle")
        self.say("left", "/compact", "Compacted from")
        self.session("left", lifecycle="idle", contextTokens=None, contextPct=None)

        states = [read_json(path) for path in (self.home / ".pi/agent/agent-watchdog").glob("*.json")]
        door = next(Path(state["socket"]) for state in states if state["sessionId"] == new["sessionId"])
        self.assertEqual(stat.S_IMODE(door.parent.stat().st_mode), 0o700)
        self.assertTrue(door.is_socket())
        self.assertLess(len(str(door)), 104)
        self.keys("left", "C-d")
        self.until("its socket to go", lambda: not door.parent.exists())
        self.assertEqual(self.row(new)["lifecycleDetail"], "closed")

        self.tmux("set-environment", "-g", "PI_OFFLINE", "1")
        self.watchdog("resume", right["shortId"], "--yes")
        (successor,) = self.until("the successor's prompt", lambda: self.asked_by("left a handoff"))
        self.assertNotEqual(successor, right["sessionId"])

    def test_one_that_keeps_no_session_file_is_not_taken_for_free(self):
        self.watchdog("integrate", "pi")
        self.start("shop", "--no-session", agent="pi")
        self.daemon("--cost-limit", "5")
        self.until("the alert", lambda: "Limit cannot be checked: shop" in self.notified())

    def test_each_control_acts_and_a_dialog_is_left_alone(self):
        (self.home / ".pi/agent/extensions/guard.js").write_text(PI_GUARD)
        self.pi("shop", prompts=["hello +tokens=100000"])
        shop = self.session("shop", lifecycle="idle")["shortId"]
        self.daemon("--message-agents")
        gate = self.home / "code/shop/go"

        self.say("shop", 'wait +run="until test -e go; do sleep 0.1; done"')
        self.session("shop", lifecycle="running", lifecycleDetail="bash")
        self.watchdog("send", shop, "steered", *YES)
        self.sees("shop", f"Steering: {MARKER} steered")
        self.watchdog("send", shop, "afterwards", "--after-turn", *YES)
        self.heartbeats(2)
        self.assertNotIn("afterwards", self.screen("shop"))
        gate.touch()
        self.until("both, in order", lambda: self.prompts() == [f"{MARKER} steered", f"{MARKER} afterwards"])
        self.sees("shop", "done-4")

        self.say("shop", "think +sleep=600")
        self.session("shop", lifecycle="running")
        self.until("the request", lambda: self.asked_by("think"))
        self.watchdog("interrupt", shop, *YES)
        self.session("shop", lifecycle="idle", lifecycleDetail="interrupted")
        self.assertIn("no single model", self.watchdog("retry", shop, "--model", "nonesuch", *YES, code=1))
        self.watchdog("retry", shop, "--model", "claude-haiku-4-5", "--effort", "high", *YES)
        self.sees("shop", "done-6")
        self.assert_own_figure("shop", lifecycle="idle", model="claude-haiku-4-5", effort="high", contextWindow=200000)
        self.sees("shop", "claude-haiku-4-5 • high")

        self.say("shop", 'ship +run="touch deployed"', "Allow this command?")
        self.session("shop", lifecycle="needsInput")
        for order in ("send", shop, "yes"), ("interrupt", shop):
            self.assertIn("needs input", self.watchdog(*order, *YES, code=1))
        self.assertEqual(self.ask_directly()["reason"], "a dialog is open")
        self.assertEqual(self.ask_directly(sessionId="another")["reason"], "Pi has left that session")
        self.heartbeats(2)
        self.assertIn("→ Yes", self.screen("shop"))
        self.assertFalse(gate.with_name("deployed").exists())
        self.assertEqual(len(self.prompts()), 3)
        self.keys("shop", "Escape")
        self.session("shop", lifecycle="idle")
        self.assertEqual(self.ask_directly(notAfter=0)["reason"], "the request came too late")

    def ask_directly(self, **fields):
        """Goes past the gate, to show that the extension has guards of its own."""
        (state,) = map(read_json, (self.home / ".pi/agent/agent-watchdog").glob("*.json"))
        request = {"type": "say", "text": "unwanted", "sessionId": state["sessionId"], "notAfter": 1e15} | fields
        self.assertEqual(stat.S_IMODE(Path(state["socket"]).parent.stat().st_mode), 0o700)
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(PATIENCE)
            client.connect(state["socket"])
            client.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(client.makefile().readline())
