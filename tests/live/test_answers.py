"""A real agent's prompt shows in its row and in a real ntfy message, and an answer does what it says."""

import json
import random
import signal
import subprocess
import time
from subprocess import PIPE, STDOUT

from harness import BINARY, LiveTest, call
from ntfy import Ntfy


class Answers(LiveTest):
    def serve_ntfy(self):
        self.ntfy = Ntfy(self)
        self.topic = f"{self.ntfy.url}/alerts"
        path = self.home / ".config/agent-watchdog/config.json"
        path.parent.mkdir(parents=True)
        push = {"to": self.topic, "format": "ntfy", "details": True}
        path.write_text(json.dumps({"message-agents": True, "blocked-after": "100ms", "push": [push]}))

    def pushed(self):
        return self.ntfy.messages(self.topic)

    def asks(self, prompt):
        self.say("shop", prompt)
        return self.until("a request", lambda: (now := self.session("shop")["now"]) and now["requestId"] and now)

    def allow_and_deny(self, file, yes, why=("not now",)):
        made = self.home / "code/café" / file
        first = self.asks("go +ask")
        daemon = self.daemon()
        self.assertEqual((first["kind"], first["text"]), ("permission", f"touch {file}"))
        message = self.until("the push", self.pushed)[0]
        self.assertEqual((message["title"], message["priority"]), ("Needs you: café", 4))
        self.assertIn(f"wants to run: touch {file}", message["message"])
        self.assertIn(f"wants to run: touch {file}", self.watchdog("status"))
        self.assertNotIn("alerts", self.status_path.read_text())

        self.assertIn(f"touch {file}", self.watchdog("answer", "café", "--deny", *why, "--yes"))
        self.sees("shop", "done-2")
        self.assertFalse(made.exists())

        second = self.asks("again +ask")
        self.assertIn(
            "no longer", self.watchdog("answer", "café", "--allow", "--request", first["requestId"], "-y", code=1)
        )
        self.assertFalse(made.exists())
        self.watchdog("answer", "café", "--allow", "--request", second["requestId"], "-y")
        self.sees("shop", "done-3")
        made.unlink()

        # A hung engine holds up neither the dialog nor the keyboard.
        daemon.send_signal(signal.SIGSTOP)
        self.addCleanup(daemon.send_signal, signal.SIGCONT)
        third = self.asks("by hand +ask")
        self.sees("shop", yes)
        self.until("the keyboard's yes", lambda: self.keys("shop", "Enter") or made.exists())
        self.sees("shop", "done-4")
        late = ("answer", "café", "--deny", "--request", third["requestId"], "-y", "--message-agents")
        self.assertIn("no open request", self.watchdog(*late, code=1))
        daemon.send_signal(signal.SIGCONT)

    def test_claude(self):
        self.serve_ntfy()
        self.watchdog("integrate", "claude", "--with", "answers")
        self.start("shop", cwd=self.home / "code/café")
        self.allow_and_deny("needs-permission", "Do you want to proceed?")

        question = self.asks("choose +question")
        self.assertEqual((question["text"], question["options"]), ("Which colour?", ["Red", "Blue"]))
        self.assertIn("not one of its choices", self.watchdog("answer", "café", "Green", "-y", code=1))
        self.watchdog("answer", "café", "2", "-y")
        self.sees("shop", "done-5")
        self.logs("café", '"Which colour?"="Blue"')

        self.say("shop", f'try +run="{BINARY} answer café --allow -y"', "done-6")
        self.logs("café", "runs inside an agent")
        self.watchdog("integrate", "claude", "--remove")
        self.assertNotIn("hooks", json.loads((self.home / ".claude/settings.json").read_text()))

    def race(self, agent, file, yes):
        """Enter in the pane and `answer --deny` at nearly the same moment. What `answer` says must be what happened."""
        self.watchdog("integrate", "claude", "--with", "answers")
        self.start("shop", agent=agent)
        made, pauses = self.home / "code/shop" / file, random.Random(1)
        for turn in range(2, 10):
            request = self.asks("go +ask")["requestId"]
            self.sees("shop", yes)
            command = [BINARY, "answer", "shop", "--deny", "--request", request, "--yes", "--message-agents"]
            answer = subprocess.Popen(command, env=self.bench.env(), text=True, stdout=PIPE, stderr=STDOUT)
            time.sleep(pauses.uniform(0, 0.15))
            self.keys("shop", "Enter")
            said = answer.communicate()[0]
            self.sees("shop", f"done-{turn}")
            self.assertEqual(answer.returncode == 0, not made.exists(), said)
            made.unlink(missing_ok=True)

    def test_claude_tells_whose_answer_won(self):
        self.race("claude", "needs-permission", "Do you want to proceed?")

    def test_codex_tells_whose_answer_won(self):
        self.race("codex", "approved.txt", "Yes, proceed")

    def test_a_long_command_is_called_allowed_while_it_runs(self):
        self.watchdog("integrate", "claude", "--with", "answers")
        self.claude_settings(permissions={"ask": ["Bash"]})
        self.start("shop")
        self.asks('go +run="touch began; sleep 600"')
        self.assertIn("allowed", self.watchdog("answer", "shop", "--allow", "-y", "--message-agents"))

    def test_an_approved_plan_is_followed_by_manual_mode(self):
        self.watchdog("integrate", "claude", "--with", "answers")
        self.start("shop", "--permission-mode", "acceptEdits")
        self.keys("shop", "BTab")
        self.sees("shop", "plan mode on")
        self.asks(f"go {call('ExitPlanMode')}")
        self.assertIn("manual mode", self.watchdog("answer", "shop", "--allow", "-y", "--message-agents"))
        self.sees("shop", "manual mode on")

    def test_codex(self):
        self.serve_ntfy()
        self.start("shop", agent="codex", cwd=self.home / "code/café")
        self.allow_and_deny("approved.txt", "Yes, proceed", why=())
        # Codex gets a reason as a prompt, which may or may not join the turn that is ending.
        self.asks("once more +ask")
        self.watchdog("answer", "café", "--deny", "not now", "--yes")
        self.sees("shop", "› not now")
