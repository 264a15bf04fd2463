"""The three agents side by side under one daemon."""

import re
from pathlib import Path

from harness import LiveTest


class Together(LiveTest):
    def test_each_has_its_own_figure_and_pane_and_writes_its_handoff_beside_a_draft(self):
        self.watchdog("integrate", "pi")
        sizes = {"claude": 310000, "codex": 210000, "pi": 800000}
        for agent, tokens in sizes.items():
            self.start(agent, agent=agent, prompts=["hello", f"grow +tokens={tokens}"])
        self.say("claude", "/context", "Autocompact buffer")
        self.say("codex", "/status", "% left")
        own = {
            "claude": float(re.search(r"tokens \((\d+)%\)", self.screen("claude"))[1]),
            "codex": 100 - float(re.search(r"(\d+)% left \(", self.screen("codex"))[1]),
            "pi": float(re.search(r"([\d.]+)%/", self.screen("pi"))[1]),
        }
        self.keys("codex", "Escape")
        self.until("Codex's composer", lambda: "Ask Codex" in self.screen("codex"))
        rows = {agent: self.session(agent, provider=agent, lifecycle="idle", terminal="tmux") for agent in sizes}
        for agent, row in rows.items():
            self.assertAlmostEqual(row["contextPct"], own[agent], delta=1)
            self.paste(agent, "half a thought")

        self.daemon("--message-agents", "--on-critical", "notify,handoff")
        self.until("three receipts", lambda: len(self.events("message-sent")) == 3)
        for agent, row in rows.items():
            self.until(f"{agent}'s handoff", Path(row["cwd"], f"handoff-{row['sessionId']}.md").exists)
            self.assertIn("half a thought", self.screen(agent))
            self.assertRegex(self.pane(agent, "@watchdog"), r"^ctx \d\d%$")
        self.heartbeats()
        self.assertEqual([len(self.prompts(row["sessionId"])) for row in rows.values()], [1, 1, 1])
        self.assertEqual(sorted(self.notified()), [f"Context critical: {agent}" for agent in sizes])
