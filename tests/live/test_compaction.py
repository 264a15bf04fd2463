"""Under each of their own settings, the real agents compact where we say, and after critical."""

from harness import LiveTest
from test_codex import CodexTest


class Compacts(LiveTest):
    def compacts_at(self, name, point):
        def compactions():
            files = [*self.home.glob(".claude*/projects/*/*.jsonl"), *self.home.glob(".codex/sessions/*/*/*/*")]
            texts = [file.read_text() for file in files]
            own = "".join(text for text in texts if f"/code/{name}" in text)
            return own.count('"subtype":"compact_boundary"') + own.count('"type":"compacted"')

        self.say(name, f"near +tokens={point - 1500}", "done-2")
        self.session(name, compactsAt=point, level="critical")
        self.say(name, f"past +tokens={point + 500}", "done-3")
        self.assertEqual(compactions(), 0)
        self.say(name, "on +tokens=20000")
        self.until(f"{name} to compact", compactions)


class ClaudeCompaction(Compacts):
    def test_variables_and_flags(self):
        percent = {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}
        for name, model, variables, flags, point in [
            ("half", "claude-sonnet-4-6", percent, [], 90_000),
            ("lifted", "anthropic/claude-opus-4.8", percent, [], 490_000),
            ("terse", "claude-sonnet-4-6", {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "8000"}, [], 179_000),
            ("other", "glm-4.6", {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "128k"}, [], 95_000),
            ("small", "claude-opus-4-8", {}, ["--autocompact", "100k"], 67_000),
        ]:
            with self.subTest(name):
                for variable, value in variables.items():
                    self.tmux("set-environment", "-g", variable, value)
                self.start(name, "--model", model, *flags)
                for variable in variables:
                    self.tmux("set-environment", "-gu", variable)
                self.compacts_at(name, point)
                self.tmux("kill-window", "-t", f"lab:{name}")


class CodexCompaction(Compacts, CodexTest):
    def test_a_flag_and_a_profile(self):
        self.codex("flag", "-c", "model_auto_compact_token_limit=100000")
        self.compacts_at("flag", 100_000)
        (self.home / ".codex/low.config.toml").write_text("model_auto_compact_token_limit = 80000\n")
        self.codex("profile", "-p", "low")
        self.compacts_at("profile", 80_000)

    def test_a_rewind_stays_one_session(self):
        self.codex("shop", prompts=("a +tokens=30000", "b +tokens=60000"))
        before = self.session("shop", "--cost", contextTokens=60_000, lifecycle="idle")
        self.daemon()
        self.keys("shop", "Escape")
        self.sees("shop", "again to edit")
        self.keys("shop", "Escape")
        self.until("the choice of prompts", lambda: "again to edit" not in self.screen("shop"))
        self.keys("shop", "Enter")
        self.sees("shop", "─\n› b +tokens")
        self.keys("shop", "C-u")
        self.say("shop", "c +tokens=240000")
        after = self.row(before["sessionId"], lambda row: row["level"] == "critical" and row["usage"])
        self.assertEqual(after["usage"]["outputTokens"] * 2, before["usage"]["outputTokens"] * 3)
        self.assertEqual([row["contextTokens"] for row in self.sessions("--all")], [240_000])
