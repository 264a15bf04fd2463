"""A working day in which the person uses only the TUI."""

import json
import subprocess

from harness import LiveTest, call

PROMPT = [
    "Look at @cart.py and its tests.",
    "  Keep /compact and $HOME as they are.",
    "Then say what you found +report",
]
PLAN = "# Add a cart\n\n1. Write the cart.\n2. Test the cart.\n"


class OnlyTheTui(LiveTest):
    def press(self, *keys, until):
        for key in keys:
            self.keys("tui", key)
        self.sees("tui", until)

    def write(self, text):
        self.keys("tui", "-l", text)

    def send(self, *lines):
        self.press("m", until="A prompt")
        for nth, line in enumerate(lines):
            if nth:
                self.keys("tui", "M-Enter" if nth == 1 else "C-j")
            self.write(line)
        self.press("Enter", until="✓ it is not waiting for an answer")
        self.press("y", until="delivered")

    def heard(self):
        log = self.root / "prompts.jsonl"
        return [json.loads(line)["prompt"] for line in log.read_text().splitlines()]

    def open_tui(self):
        self.daemon("--message-agents")
        self.tui()
        self.sees("tui", "daemon running")

    def starts_writes_and_reads(self, agent):
        # The lab's own start of the agent leaves its settings behind, as a user's first run does.
        repo = self.home / "code/shop"
        self.start("first", agent=agent, cwd=repo)
        self.share_environment("first")
        (repo / "cart.py").write_text("total = 0\n")
        for words in ["init -q", "add cart.py", "-c user.name=a -c user.email=a@example.com commit -qm Begin"]:
            subprocess.run(["git", *words.split()], cwd=repo, env=self.bench.env(), check=True)
        self.open_tui()
        self.sees("tui", "▸ ○ idle")

        self.press("N", "Tab", "Tab", until="New session")
        for text in ["cart", "tax"]:
            self.write(text)
            self.keys("tui", "Tab")
        self.write("hello")
        self.press("Enter", until=f"{agent} in {repo}")
        self.press("y", until=f"started cart ({agent}")
        self.sees("tui", "code/shop-tax · branch tax")
        self.sees("tui", "reply  done-1")
        self.sees("tui", "▸ ○ idle")

        self.send(*PROMPT)
        self.until("the prompt, unchanged", lambda: "\n".join(PROMPT) in self.heard())
        self.sees("tui", "unread: …")
        self.press("i", until="│ cart.py │   120 │ rewrite │")
        self.assertNotIn("Shall I begin", self.screen("tui"))
        self.press("G", until="Shall I begin with the tax rules?")
        printed = self.watchdog("log", "cart")
        self.assertTrue(all(part in printed for part in ["| tax.py | 45 | keep |", "Shall I begin", PROMPT[1]]))

    def test_claude(self):
        self.starts_writes_and_reads("claude")

    def test_codex(self):
        self.starts_writes_and_reads("codex")

    def test_pi(self):
        self.starts_writes_and_reads("pi")

    def answer(self, sign):
        self.sees("tui", "(A answers)")
        self.press("A", until=sign)

    def answers_in_own_words(self):
        self.send("ask +question")
        self.answer("( ) Red")
        self.press("G", "Space", until="Your own answer")
        self.write("Mauve, please")
        self.press("Enter", until="(•) Mauve, please")
        self.press("y", until="answered its question")
        self.logs("shop", "Mauve, please")

    def sends_plan_back(self):
        self.answer("Approve this plan?")
        self.sees("tui", "1. Write")
        self.press("r", until="What should change?")
        self.write("Leave the tests for later")
        self.press("Enter", until="sent its plan back")
        self.logs("shop", "Leave the tests for later")
        self.press("2", until="Leave the tests for later")
        self.press("1", until="▸")

    def test_claude_codes_plan_and_question(self):
        self.watchdog("integrate", "claude", "--with", "answers")
        self.start("shop", "--permission-mode", "plan")
        [transcript] = (self.home / ".claude/projects").glob("*/*.jsonl")
        self.until("the plan's path", lambda: "planFilePath" in (text := transcript.read_text()) and text[-1] == "\n")
        records = [json.loads(line).get("attachment", {}) for line in transcript.read_text().splitlines()]
        [path] = {record["planFilePath"] for record in records if "planFilePath" in record}
        (self.home / path).parent.mkdir(exist_ok=True)
        (self.home / path).write_text(PLAN)
        self.open_tui()
        self.sees("tui", "mode     plan")

        self.send(f"plan it {call('ExitPlanMode')}")
        self.sends_plan_back()
        self.sees("shop", "done-2")
        self.send(f"once more {call('ExitPlanMode')}")
        self.answer("Approve this plan?")
        self.press("Tab", until="(•) acceptEdits")
        self.press("y", until="approved its plan, in acceptEdits mode")
        self.sees("shop", "accept edits on")
        self.sees("shop", "done-3")
        self.assertNotEqual(self.session("shop")["permissionMode"], "plan")
        self.answers_in_own_words()
        self.session("shop", permissionMode="acceptEdits")

    def test_codexs_plan_and_question(self):
        self.start("shop", agent="codex", prompts=())
        self.enter_codex_plan_mode("shop")
        self.say("shop", "hello", "done-1")
        self.open_tui()
        self.sees("tui", "▸ ○ idle")
        self.answers_in_own_words()
        self.sees("shop", "done-2")

        self.send("design +plan")
        self.sends_plan_back()
        self.sees("tui", "▸ ○ idle")
        self.send("once more +plan")
        self.answer("Approve this plan?")
        self.press("y", until="approved its plan")
        self.session("shop", lifecycle="idle", permissionMode="workspace-write")
        self.assertEqual(self.heard()[-1], "Implement the plan.")
