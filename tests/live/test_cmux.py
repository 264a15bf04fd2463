"""The real agents in the cmux stand-in. `.ci/run` runs every class with Cmux in its name on both releases."""

import json
import re
import shutil
import unittest
from pathlib import Path

from harness import CMUX, MARKER, LiveTest

YES = ("--yes", "--message-agents")
only_065 = unittest.skipIf(CMUX == "0.64", "it came with cmux 0.65")


class CmuxTest(LiveTest):
    cmux = True

    def switch_on(self, *options):
        for option in options:
            (self.home / ".cmuxterm" / option).touch()

    def heard(self, prompt):
        log = self.root / "prompts.jsonl"
        return [json.loads(line)["prompt"].strip() for line in log.read_text().splitlines()].count(prompt)

    def handoff(self, name):
        self.watchdog("send", name, "--handoff", *YES)
        return self.until("the handoff", lambda: (row := self.session(name, lifecycle="idle"))["handoff"] and row)

    def arguments(self, pid):
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")


class Cmux(CmuxTest):
    def test_crossed_ttys_a_working_agents_alert_and_a_closed_app(self):
        self.start("one")
        self.start("two")
        ttys = [self.pane(name, "pane_tty").removeprefix("/dev/") for name in ("two", "one")]
        crossed = dict(zip([self.surface("one"), self.surface("two")], ttys))
        (self.home / ".cmuxterm/ttys.json").write_text(json.dumps(crossed))
        row = self.session("one", cwd=str(self.home / "code/one"))
        self.watchdog("send", "one", "hi", "--delivery", "terminal", *YES)
        self.until("the prompt", lambda: self.prompts(row["sessionId"]))
        self.assertNotIn(MARKER, self.screen("two"))

        self.daemon()
        self.say("two", 'work +tokens=310000 +loop=2 +run="sleep 600"')
        self.until("the alert", lambda: self.cmux_state()["notifications"])
        self.until("one that lasts", lambda: "Context critical: two" in self.notified())
        self.assertIn("Context critical: two", self.until("the desktop", self.on_desktop))

        (self.home / ".cmuxterm/closed").touch()
        self.assertEqual(json.loads(self.watchdog("status", "--json"))["problems"], [])

    def on_desktop(self):
        return (log := self.home / "desktop.log").exists() and log.read_text()

    def test_codex_takes_a_handoff_without_its_server(self):
        self.start("one", agent="codex")
        row = self.session("one", lifecycle="idle")
        self.paste("one", "half a thought")
        self.assertIn("codex queue", self.watchdog("send", "one", "--handoff", *YES))
        self.until("the handoff", (self.home / f"code/one/handoff-{row['sessionId']}.md").exists)
        self.sees("one", "done-2")
        self.assertIn("› half a thought", self.screen("one"))
        self.keys("one", "C-u")
        self.say("one", "slow +sleep=600")
        self.session("one", lifecycle="running")
        self.assertIn("CMUX_CODEX_HOOKS_DISABLED=1", self.watchdog("send", "one", "hi", *YES, code=1))

    def test_codex_without_hook_flags_still_takes_a_message(self):
        self.switch_on("codex-hooks-installed", "computer-use")
        self.start("one", *["--no-daemon"] * (CMUX == "0.64"), agent="codex")
        self.session("one", lifecycle="idle")
        self.paste("one", "half a thought")
        self.assertIn("codex queue", self.watchdog("send", "one", "hi", *YES))
        self.sees("one", "done-2")
        self.keys("one", "C-u")
        self.say("one", "slow +sleep=600")
        self.session("one", lifecycle="running")
        self.assertIn("CMUX_CODEX_HOOKS_DISABLED=1", self.watchdog("send", "one", "hi", *YES, code=1))

    def test_a_codex_approval_shows_by_its_hook_or_by_its_title_alone(self):
        self.start("hooked", agent="codex")
        self.tmux("set-option", "-p", "-t", "lab:hooked", "@cmux_title", "a tab that was renamed")
        self.switch_on("codex-hooks-installed")
        self.start("titled", "--no-daemon", agent="codex")
        self.daemon("--blocked-after", "1s")
        for name in ("hooked", "titled"):
            self.say(name, "go +ask", "Would you like to run")
            self.session(name, lifecycle="needsInput", lifecycleDetail="permission prompt")
            self.assertIn("cannot be answered from here", self.watchdog("answer", name, "--allow", *YES, code=1))
        self.until("both alerts", lambda: len(self.events("blocked")) == 2)
        self.until("ours, where cmux gave none", lambda: self.notified() == ["Needs you: titled"])

    @only_065
    def test_codex_that_opted_out_of_the_wrapper_can_be_typed_to(self):
        self.tmux("set-environment", "-g", "CMUX_CODEX_HOOKS_DISABLED", "1")
        self.start("one", agent="codex")
        self.assertNotIn("CMUX_", Path(f"/proc/{self.agent_pid('one')}/environ").read_text())
        title = self.until("its name", lambda: self.session("one")["title"])
        self.until("its name in the title", lambda: title in self.pane("one", "pane_title"))
        self.assertIn("cmux surface", self.watchdog("send", "one", "hi", "--delivery", "terminal", *YES))
        self.sees("one", "done-2")

    @only_065
    def test_a_successor_gets_the_users_settings_and_nothing_of_the_old_surface(self):
        self.switch_on("computer-use")
        self.start("one", "--settings", '{"permissions": {"deny": ["WebFetch"]}}')
        self.start("two", "-c", "model_verbosity=low", agent="codex")
        self.handoff("one")
        self.handoff("two")
        printed = self.watchdog("resume", "two", "--print")
        self.assertIn("model_verbosity=low", printed)
        self.assertNotRegex(printed, "<hidden>|computer_use|hooks")
        self.assertNotIn("--mcp-config", self.watchdog("resume", "one", "--print"))

        self.watchdog("resume", "one", "--yes")
        [new] = [row for row in self.sessions() if row["predecessorId"]]
        record = json.loads((self.home / ".cmuxterm/claude-hook-sessions.json").read_text())["sessions"]
        arguments = self.arguments(record[new["sessionId"]]["pid"])
        settings = json.loads(Path(arguments[arguments.index("--settings") + 1]).read_text())
        self.assertEqual(settings["permissions"], {"deny": ["WebFetch"]})
        self.assertEqual(len(settings["hooks"]["SessionStart"]), 1)

    def test_sessions_are_found_again_after_a_restart_and_after_hibernation(self):
        self.start("claude")
        self.start("codex", agent="codex")
        before = {name: self.session(name, lifecycle="idle", source="store") for name in ["codex"]}
        before["claude"] = self.session("claude", lifecycle="idle")
        self.daemon()
        self.bench.cmux("lab-restart")
        for name, old in before.items():
            self.assertNotEqual(self.surface(name), old["surfaceId"])
            self.session(name, sessionId=old["sessionId"], lifecycle="idle", surfaceId=self.surface(name))
            self.watchdog("send", name, "back", "--after-turn", *YES)
            self.sees(name, "done-2")

        self.session("claude", lifecycle="idle")
        self.bench.cmux("lab-hibernate", self.surface("claude"))
        self.assertIn("ended", self.watchdog("send", before["claude"]["sessionId"], "hi", *YES, code=1))
        self.assertIn(self.surface("claude"), self.cmux_state()["hibernated"])
        self.bench.cmux("focus-panel", "--panel", self.surface("claude"))
        self.session("claude", sessionId=before["claude"]["sessionId"], lifecycle="idle")


@only_065
class WorkingDayInCmux(CmuxTest):
    def test_the_tui_beside_all_three_agents(self):
        self.watchdog("integrate", "pi")
        self.watchdog("config", "set", "message-agents", "true")
        agents = {"shop": "claude", "billing": "codex", "docs": "pi"}
        for name, agent in agents.items():
            self.start(name, agent=agent)
        # The stand-in's surfaces are tmux panes, which must not serve in their place.
        self.watchdog("config", "set", "tmux-socket", "none")
        self.tui("--blocked-after", "1s")
        for name in agents:
            self.sees("tui", name)
        for name in agents:
            self.select(name)
            self.keys("tui", "Enter")
            self.until(f"the focus on {name}", lambda name=name: self.pane("", "window_name") == name)

        self.select("billing")
        self.say("billing", "go +ask", "Would you like to run")
        self.sees("tui", "needs you")
        self.until("the alert", lambda: "permission prompt" in self.watchdog("events"))
        self.keys("billing", "y")
        self.sees("billing", "done-2")

        self.select("shop")
        self.keys("tui", "h")
        self.sees("tui", "✓ its input box is empty")
        self.sees("tui", f" ╰{'─' * 94}╯ ")
        self.keys("tui", "y")
        old = self.until("the handoff", lambda: (row := self.session("shop", lifecycle="idle"))["handoff"] and row)
        for name in agents:
            self.watchdog("send", name, "--verbatim", f"one for {name}\nand two", "--delivery", "terminal", "--yes")
            self.until("both lines as one prompt", lambda name=name: self.heard(f"one for {name}\nand two") == 1)

        shutil.rmtree(self.home / ".cmuxterm/claude-settings")
        self.watchdog("resume", "shop", "--yes")
        log = self.root / "prompts.jsonl"
        self.until("its first prompt", lambda: f"handoff in handoff-{old['sessionId']}.md" in log.read_text())

    def select(self, name):
        self.keys("tui", "/", "C-u", name, "Enter")
        self.until(f"{name} to be selected", lambda: re.search(f"▸[^│]* {name} ", self.screen("tui")))
