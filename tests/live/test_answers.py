"""A real agent's prompt shows in its row and in a real ntfy message, and an answer does what it says."""

import json
import os
import signal
import socket
import subprocess
import urllib.request

from harness import BINARY, LiveTest

NTFY = os.environ.get("LAB_NTFY", "ntfy")


class Answers(LiveTest):
    def serve_ntfy(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        command = [NTFY, "serve", "--listen-http", address]
        server = subprocess.Popen(
            command, env={"HOME": self.home, "PATH": os.environ["PATH"]}, stderr=subprocess.DEVNULL
        )
        self.addCleanup(self.stop, server)
        self.topic = f"http://{address}/alerts"
        self.until("ntfy", lambda: self.pushed() is not None)
        path = self.home / ".config/agent-watchdog/config.json"
        path.parent.mkdir(parents=True)
        push = {"to": self.topic, "format": "ntfy", "details": True}
        path.write_text(json.dumps({"message-agents": True, "blocked-after": "100ms", "push": [push]}))

    def pushed(self):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"{self.topic}/json?poll=1"
            ) as reply:
                return [json.loads(line) for line in reply]
        except OSError:
            return None

    def asks(self, prompt):
        self.say("shop", prompt)
        return self.until("a request", lambda: (now := self.session("shop")["now"]) and now["requestId"] and now)

    def allow_and_deny(self, file, yes):
        made = self.home / "code/café" / file
        first = self.asks("go +ask")
        daemon = self.daemon()
        self.assertEqual((first["kind"], first["text"]), ("permission", f"touch {file}"))
        message = self.until("the push", self.pushed)[0]
        self.assertEqual((message["title"], message["priority"]), ("Needs you: café", 4))
        self.assertIn(f"wants to run: touch {file}", message["message"])
        self.assertIn(f"wants to run: touch {file}", self.watchdog("status"))
        self.assertNotIn("alerts", self.status_path.read_text())

        self.assertIn(f"touch {file}", self.watchdog("answer", "café", "--deny", "not now", "--yes"))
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
        self.assertIn("waits for no answer", self.watchdog(*late, code=1))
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

    def test_codex(self):
        self.serve_ntfy()
        self.start("shop", agent="codex", cwd=self.home / "code/café")
        self.allow_and_deny("approved.txt", "Yes, proceed")
