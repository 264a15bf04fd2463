"""`status`, `watch` and `focus` against the real Claude Code."""

import os
import signal

from harness import LiveTest, read_json


class ClaudeTest(LiveTest):
    def setUp(self):
        super().setUp()
        record = 'json=$(cat); printf %s "$json" >"$HOME/line$TMUX_PANE.json"'
        self.claude_settings(statusLine={"type": "command", "command": record})

    def assert_own_figure(self, name, tokens, **expected):
        """The row's percentage is the one that Claude Code gives its status line."""
        row = self.session(name, contextTokens=tokens, **expected)
        path = self.home / f"line{self.pane(name)}.json"

        def shown():
            line = read_json(path, {})
            fresh = line.get("session_id") == row["sessionId"]
            return fresh and line["context_window"]["total_input_tokens"] == tokens and line

        line = self.until(f"{name}'s status line", shown)
        self.assertEqual(int(row["contextPct"] + 0.5), line["context_window"]["used_percentage"])
        self.assertEqual(row["modelWindow"], line["context_window"]["context_window_size"])
        return row


class FiveSessions(ClaudeTest):
    def test_each_has_its_own_figure_state_and_pane_and_alerts_once(self):
        self.start("shop", prompts=["hello", "grow +tokens=310000 +ttl=1h"])
        self.start("twin", cwd=self.home / "code/shop", prompts=["hello +tokens=60000"])
        self.start("asks", prompts=["hello +tokens=150000"])
        self.start("works", prompts=["hello +tokens=40000"])
        self.start("fails", prompts=["hello +tokens=90000"])
        self.say("asks", "go +ask +tokens=150000", "Do you want to proceed")
        self.say("works", "slow +sleep=600")
        self.say("fails", "fail +error=400", "API Error")

        terminal = "cmux" if self.cmux else "tmux"
        shop = self.assert_own_figure("shop", 310000, lifecycle="idle", terminal=terminal, cacheTtlMs=3600000)
        twin = self.assert_own_figure("twin", 60000, lifecycle="idle", cwd=shop["cwd"], title="Lab session")
        self.assert_own_figure("asks", 150000, lifecycle="needsInput", lifecycleDetail="permission prompt")
        self.assert_own_figure("works", 40000, lifecycle="running")
        self.assert_own_figure("fails", 90000, lifecycle="error")
        self.assertEqual(len(self.sessions()), 5)
        self.watchdog("status", "--check", code=1)

        if self.cmux:  # it tells the user of the prompt by itself
            store = self.home / ".cmuxterm/claude-hook-sessions.json"
            self.until("cmux's own notice", lambda: '"Permission"' in store.read_text())
        expected = ["Agent error: fails", f"Context critical: {shop['name']}", "Context warning: asks"]
        expected += [] if self.cmux else ["Needs you: asks"]
        daemon = self.daemon("--blocked-after", "1s")
        self.until("every alert", lambda: sorted(self.notified()) == expected)
        self.until("the pill", lambda: self.pill("shop") == "ctx 78%")
        self.stop(daemon, signal.SIGKILL)

        daemon = self.daemon("--blocked-after", "1s")
        crossing = f"Context warning: {twin['name']}"
        self.say("twin", "grow +tokens=145000", "done-2")
        self.until("the new crossing", lambda: crossing in self.notified())
        self.heartbeats()
        self.assertEqual(sorted(self.notified()), sorted([*expected, crossing]))

        self.watchdog("focus", "asks")
        self.assertEqual(self.tmux("display-message", "-p", "-t", "lab:", "#W"), "asks")
        os.kill(self.agent_pid("shop"), signal.SIGKILL)
        self.until("the ended session's pill to go", lambda: not self.pill("shop"))
        self.stop(daemon)
        self.assertFalse(self.pill("twin"))

    def pill(self, name):
        if not self.cmux:
            return self.pane(name, "@watchdog")
        workspace = self.cmux_state()["workspaces"].get(self.pane(name, "@cmux_workspace"), {})
        return workspace.get("status", {}).get("watchdog", {}).get("value")


class FiveSessionsInCmux(FiveSessions):
    cmux = True


class Changes(ClaudeTest):
    def ended(self):
        return {row["sessionId"] for row in self.sessions() if row["lifecycle"] == "ended"}

    def test_it_follows_a_session_through_its_life(self):
        self.start("one", prompts=["hello", "grow +tokens=150000"])
        first = self.assert_own_figure("one", 150000)["sessionId"]

        self.say("one", "/compact", "Compacted")
        self.assertLess(self.session("one", contextEstimated=True, cacheExpiresAt=None)["contextPct"], 5)
        self.say("one", "/model claude-sonnet-4-6", "Set model to")
        self.say("one", "more +tokens=100000", "done-3")
        self.assert_own_figure("one", 100000, model="claude-sonnet-4-6", contextWindow=200000)

        self.say("one", "/clear")
        self.session("one", contextTokens=None, lifecycle="idle")
        self.until("the cleared session to end", lambda: self.ended() == {first})
        self.keys("one", "C-z")
        self.session("one", lifecycleDetail="suspended")
        self.say("one", "fg")
        second = self.session("one", lifecycleDetail=None)["sessionId"]
        os.kill(self.agent_pid("one"), signal.SIGKILL)
        self.until("the killed session to end", lambda: self.ended() == {first, second})

        folder = self.home / "code/one"
        self.start("resumed", "--resume", first, cwd=folder, prompts=[])
        self.session("resumed", sessionId=first, lifecycle="idle", contextTokens=100000)
        self.start("forked", "--resume", first, "--fork-session", cwd=folder, prompts=[])
        self.say("forked", "fork +tokens=120000")
        self.assertNotEqual(self.assert_own_figure("forked", 120000)["sessionId"], first)
        self.session("resumed", sessionId=first, contextTokens=100000)


class ChangesInCmux(Changes):
    cmux = True


class Windows(ClaudeTest):
    def test_a_chosen_or_raised_window_is_the_one_shown(self):
        self.start("flag", "--autocompact", "600k", prompts=["hello", "grow +tokens=300000"])
        self.assert_own_figure("flag", 300000, contextWindow=600000)
        self.start("raised", prompts=["hello +tokens=310000"])
        self.assert_own_figure("raised", 310000, windowSource="usage")
        self.start("saved", prompts=["hello"])
        self.say("saved", "/autocompact 500k", "set to 500k")
        self.say("saved", "grow +tokens=200000", "done-2")
        self.assert_own_figure("saved", 200000, contextWindow=500000)

    def test_a_second_root_and_a_second_tmux_server_are_seen(self):
        self.start("outer")
        inner = f"exec env -u TMUX CLAUDE_CONFIG_DIR={self.home}/work tmux -L second new-session claude"
        (self.home / "work").mkdir()
        (self.home / "work/.claude.json").write_text((self.home / ".claude.json").read_text())
        self.say("outer", "/exit", "Resume this session")
        self.until("its exit", lambda: self.pane("outer", "pane_current_command") == "bash")
        self.addCleanup(self.tmux, "-L", "second", "kill-server")
        self.say("outer", inner, "shift+tab to cycle")
        self.say("outer", "inside +tokens=70000", "done-1")
        roots = ["--claude-dir", "~/work", "--claude-dir", "~/.claude"]
        row = self.until("the row", lambda: [r for r in self.sessions(*roots) if r["contextTokens"] == 70000])[0]
        self.assertEqual((row["terminal"], row["surfaceId"]), ("tmux", "%0"))
        self.assertEqual(len(self.sessions(*roots)), 2)
