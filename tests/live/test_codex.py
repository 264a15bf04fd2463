"""Figures, states, panes and controls against the real Codex."""

import json
import os
import re
import signal

from harness import LiveTest


class CodexTest(LiveTest):
    def codex(self, name, *flags, **options):
        self.start(name, *flags, agent="codex", **options)

    def agreed(self, *args, code=0):
        return self.watchdog(*args, "--message-agents", "--yes", code=code)

    def command(self, name, text):
        """Runs a slash command, whose name may already be on the screen in a tip."""
        self.tmux("set-buffer", "-b", "typed", "--", text)
        self.tmux("paste-buffer", "-dp", "-b", "typed", "-t", f"lab:{name}")
        self.sees(name, f"─\n› {text}")
        self.keys(name, "Enter")

    def row(self, session_id, test):
        """Waits for the daemon's row of this session to pass a test."""

        def found():
            rows = self.status_file()["sessions"]
            return next((row for row in rows if row["sessionId"] == session_id and test(row)), None)

        return self.until(f"the row of {session_id}", found)

    def ended(self, session_id):
        def states():
            return {row["sessionId"]: row["lifecycle"] for row in self.sessions("--all")}

        self.until(f"{session_id} to end", lambda: states()[session_id] == "ended")


class CodexPanes(CodexTest):
    def own_figure(self, name, tokens, **expected):
        row = self.session(name, contextTokens=tokens, lifecycle="idle", provider="codex", **expected)
        self.command(name, "/status")
        left = self.until("/status", lambda: re.search(r"(\d+)% left \(\S+ used", self.screen(name)))
        self.assertAlmostEqual(row["contextPct"], 100 - int(left[1]), delta=1)
        self.keys(name, "Escape")
        self.sees(name, "─\n› Ask Codex")
        return row["sessionId"]

    def test_each_has_its_own_figure_state_and_pane_and_an_approval_is_left_alone(self):
        shop = self.home / "code/shop"
        self.codex("shop", prompts=["hello +tokens=100000"])
        self.codex("twin", cwd=shop, prompts=["hello +tokens=40000"])
        self.codex("solo", "--no-daemon", cwd=shop, prompts=["hello +tokens=200000"])
        ids = {
            name: self.own_figure(name, tokens, cwd=str(shop), cacheExpiresAt=None)
            for name, tokens in [("shop", 100000), ("twin", 40000), ("solo", 200000)]
        }
        self.assertEqual(len(self.sessions()), 3)

        self.agreed("send", ids["solo"], "typed to it")
        self.sees("solo", "done-2")
        self.assertEqual(len(self.prompts(ids["solo"])), 1)

        self.daemon()
        for name in ("shop", "solo"):
            self.say(name, "go +ask", "Yes, proceed")
            self.row(ids[name], lambda row: row["lifecycle"] == "needsInput")
            self.session(name, lifecycle="needsInput", lifecycleDetail="permission prompt")
            self.assertIn("needs input", self.agreed("send", ids[name], "y", code=1))
            self.assertIn("needs input", self.agreed("interrupt", ids[name], code=1))
        self.heartbeats()
        for name in ("shop", "solo"):
            self.assertIn("Yes, proceed", self.screen(name))
        self.assertFalse((shop / "approved.txt").exists())
        self.assertEqual(len(self.prompts()), 1)
        self.session("twin", lifecycle="idle")

        self.say("twin", "fail +error=400")
        self.session("twin", lifecycle="error", lifecycleDetail="scripted error 400", contextTokens=40000)
        for name in ("solo", "twin"):
            os.kill(self.agent_pid(name), signal.SIGKILL)
            self.ended(ids[name])
            self.assertIsNone(self.row(ids[name], lambda row: row["lifecycle"] == "ended")["surfaceId"])
        self.assertEqual(self.status_file()["problems"], [])


class CodexThreads(CodexTest):
    def test_a_pane_follows_its_thread_through_new_resume_fork_and_quit(self):
        for name, flags in [("shared", []), ("solo", ["--no-daemon"])]:
            self.codex(name, *flags, prompts=["hello +tokens=50000"])
            first = self.session(name, contextTokens=50000)["sessionId"]
            if name == "shared":
                self.daemon()

            self.command(name, "/new")
            second = self.session(name, contextTokens=None, lifecycle="idle")["sessionId"]
            self.ended(first)
            self.assertIn("ended", self.agreed("send", first, "too late", code=1))
            self.until("the new composer", lambda name=name: "done-1" not in self.screen(name))
            self.say(name, "again +tokens=60000", "done-1")
            self.session(name, sessionId=second, contextTokens=60000)

            self.command(name, f"/resume {first}")
            self.session(name, sessionId=first, contextTokens=50000, lifecycle="idle")
            self.ended(second)
            self.sees(name, "hello +tokens=50000")

            self.command(name, "/fork")
            self.sees(name, "Fork created")
            self.say(name, "apart +tokens=70000", "done-2")
            fork = self.session(name, "--cost", contextTokens=70000, lifecycle="idle")
            self.assertNotIn(fork["sessionId"], (first, second))
            self.assertEqual(fork["usage"]["outputTokens"], 50)
            self.row(fork["sessionId"], lambda row, name=name: row["surfaceId"] == self.surface(name))
            self.row(first, lambda row: row["lifecycle"] == "ended")

            self.command(name, "/quit")
            self.ended(fork["sessionId"])
            self.row(fork["sessionId"], lambda row: row["lifecycle"] == "ended")
        self.assertEqual(self.prompts(), [])


class CodexControls(CodexTest):
    def test_each_control_acts(self):
        self.codex("shop")
        shop = self.session("shop", lifecycle="idle")["sessionId"]
        self.daemon("--message-agents")

        def idle():
            return self.row(shop, lambda row: row["lifecycle"] == "idle")

        def running(prompt):
            self.say("shop", prompt)
            self.row(shop, lambda row: row["lifecycle"] == "running" and row["controls"]["interrupt"]["available"])

        def reached(words):
            self.until(f"{words!r} to reach the model", lambda: any(words in text for text in self.prompts(shop)))

        self.paste("shop", "half a thought")
        self.assertIn("app server", self.agreed("send", shop, "--handoff"))
        self.row(shop, lambda row: row["handoff"] and row["lifecycle"] == "idle")
        self.assertIn("─\n› half a thought\n─", self.screen("shop"))
        self.keys("shop", "C-c")

        running("slow +sleep=600")
        self.agreed("send", shop, "steered")
        reached("steered")
        idle()

        running("slower +sleep=600")
        self.agreed("send", shop, "afterwards", "--after-turn")
        self.heartbeats()
        self.assertNotIn("afterwards", " ".join(self.prompts()))
        self.agreed("interrupt", shop)
        self.sees("shop", "Conversation interrupted")
        reached("afterwards")
        idle()

        self.say("shop", "fail +error=500")
        self.row(shop, lambda row: row["lifecycle"] == "error")
        for flag in ("--model", "--effort"):
            refusal = self.watchdog("retry", shop, flag, "hgih", "--yes", "--message-agents", code=1)
            self.assertIn("must be one of", refusal)
        self.agreed("retry", shop, "--model", "gpt-6-luna", "--effort", "high", "once more")
        reached("once more")
        last = json.loads((self.root / "prompts.jsonl").read_text().splitlines()[-1])
        self.assertEqual(last["model"], "gpt-6-luna")
        self.row(shop, lambda row: (row["model"], row["effort"], row["lifecycle"]) == ("gpt-6-luna", "high", "idle"))

        def children(*states):
            return self.row(shop, lambda row: tuple(child["state"] for child in row["subagents"]) == states)

        self.say("shop", "split +subagents=2 +sleep=15")
        first, second = children("running", "running")["subagents"]
        self.agreed("interrupt", shop, "--subagent", first["id"])
        children("stopped", "running")
        second = children("stopped", "finished")["subagents"][1]
        self.assertEqual((second["requestedModel"], second["model"]), ("gpt-6-luna", "gpt-6-luna"))
        self.assertEqual((second["contextTokens"], second["usage"]["outputTokens"]), (22000, 50))
        self.assertEqual(len(self.sessions()), 1)

        self.watchdog("resume", shop, "--yes")
        log = self.root / "prompts.jsonl"
        self.until("the successor's prompt", lambda: f"left a handoff in handoff-{shop}.md" in log.read_text())
        self.until("two panes", lambda: len({row["surfaceId"] for row in self.sessions()} - {None}) == 2)


class CodexServer(CodexTest):
    def test_watching_leaves_its_requests_alone_and_a_turn_that_outlives_quit_can_be_stopped(self):
        self.codex("shop")
        shop = self.session("shop", lifecycle="idle")["sessionId"]
        self.say("shop", "slow +sleep=600")
        log = self.root / "prompts.jsonl"
        self.until("the request", lambda: "slow" in log.read_text())
        self.assertNotIn("watchdog", json.loads(log.read_text().splitlines()[-1])["client"])
        os.kill(self.agent_pid("shop"), signal.SIGKILL)
        self.until(
            "its pane to go", lambda: [(r["lifecycle"], r["surfaceId"]) for r in self.sessions()] == [("running", None)]
        )
        self.agreed("interrupt", shop)
        self.ended(shop)


class CodexPlans(CodexTest):
    def test_the_plan_menu_needs_input_until_it_is_dismissed(self):
        self.codex("shop", prompts=())
        self.enter_codex_plan_mode("shop")
        self.say("shop", "design +plan", "Implement this plan?")
        self.session("shop", lifecycle="needsInput", lifecycleDetail="plan approval")
        self.daemon("--blocked-after", "3s")
        self.until("the alert", lambda: self.events("blocked"))
        self.assertIn("needs input", self.agreed("send", "shop", "go on", code=1))
        self.keys("shop", "Escape")
        self.published("its rest", lambda status: status["sessions"][0]["lifecycle"] == "idle")
        self.agreed("send", "shop", "go on")
        self.sees("shop", "done-2")
