"""Follows each guide on the real agents, and types its commands as they are printed."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import termios
import threading

from harness import BINARY, REPO, LiveTest, call

QUESTION = "[y/N]"


def words(text):
    """Figures, times and ids differ from run to run, so only the words are compared."""
    # A slow command erases its progress line, and the code for that would join the next word.
    return set(re.findall(r"\b[A-Za-z]{4,}\b", text.replace("\x1b[2K", " ")))


class Guides(LiveTest):
    def open(self, name):
        """Reads the guide's commands, each with the output that is printed below it."""
        page = (REPO / f"docs/guides/{name}.md").read_text()
        blocks = "".join(re.findall(r"```console\n(.*?)```", page, re.S))
        self.steps = [step.partition("\n")[::2] for step in re.split(r"^\$ ", blocks, flags=re.M)[1:]]
        (self.root / "bin/agent-watchdog").symlink_to(BINARY)

    def follow(self, count=1):
        """Runs the next commands. Each must succeed, and print every word that the guide shows."""
        for _ in range(count):
            command, shown = self.steps.pop(0)
            printed = self.type(command).replace(str(self.home), "/home/dev")
            if "SHOW_OUTPUT" in os.environ:
                print(f"\n$ {command}\n{printed}", end="")
            self.assertEqual(words(shown) - words(printed), set(), f"$ {command}\n{printed}")

    def finish(self):
        self.follow(len(self.steps))

    def type(self, command):
        """Runs a command on a terminal, and says yes if it asks."""
        terminal, far_end = pty.openpty()
        termios.tcsetwinsize(terminal, (46, 124))
        ends = dict.fromkeys(["stdin", "stdout", "stderr"], far_end)
        shell = subprocess.Popen(["sh", "-c", command], env=self.bench.env(), cwd=self.home, **ends)
        self.addCleanup(self.stop, shell)
        os.close(far_end)
        printed = bytearray()

        def read():
            with contextlib.suppress(OSError), open(terminal, "r+b", buffering=0) as stream:
                while chunk := stream.read(65536):
                    printed.extend(chunk)
                    if printed.rstrip().endswith(QUESTION.encode()) and chunk.strip():
                        stream.write(b"y\n")

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        self.until(command, lambda: shell.poll() is not None and not reader.is_alive())
        text = re.sub(r"\r|\x1b\[[\d;]*m", "", printed.decode())
        self.assertEqual(shell.returncode, 0, f"$ {command}\n{text}")
        return text

    def test_the_first_ten_minutes(self):
        self.open("getting-started")
        self.start("billing", agent="codex", prompts=["hello +tokens=123000"])
        self.start("shop", prompts=["hello", "more +tokens=310000 +ttl=1h"])
        self.say("billing", "clean up +ask")
        self.session("shop", lifecycle="idle", level="critical")
        self.sees("billing", "Yes, proceed")
        self.session("billing", displayState="needsInput")
        self.follow(3)
        self.sees("billing", "done-2")
        self.follow()
        self.until("the handoff", lambda: self.session("shop", lifecycle="idle")["handoff"])
        self.finish()
        self.until("its successor", lambda: any(row["predecessorId"] for row in self.sessions()))

    def test_answering_from_a_phone(self):
        self.open("phone")
        self.finish()

    def test_a_nights_run(self):
        self.open("night")
        self.start("shop")
        (self.home / "code/shop/PLAN.md").write_text("Build the cart.\n")
        self.follow(5)
        self.daemon()
        self.published("its session", lambda status: status["policies"] and status["policies"][0]["sessionId"])
        self.follow(2)
        self.say("shop", "Build the cart +tokens=310000", "done-2")
        self.until("the resume", lambda: self.events("resume"))
        self.until("the successor's turn", lambda: "left a handoff" in "".join(self.prompts()))
        self.published("its rest", lambda status: all(row["lifecycle"] != "running" for row in status["sessions"]))
        self.until("both receipts", lambda: len(self.events("message-sent")) >= 2)
        self.finish()

    def test_a_usage_limit(self):
        self.open("usage-limit")
        (self.root / "claude-login").touch()
        self.follow(3)
        self.start("first", agent="codex", prompts=())
        self.tmux("kill-window", "-t", "lab:first")
        # Claude Code does not always take in the first reply that has a quota.
        self.start("shop", prompts=["hello +quota=85", "again"])
        self.daemon()
        self.until("the warning", lambda: self.events("quota"))
        self.follow()
        self.say("shop", "Build the cart +limit=7200", "Continuing automatically")
        self.published("the limit", lambda status: any(row["displayState"] == "limited" for row in status["sessions"]))
        self.finish()
        self.until("Codex", lambda: any(row["provider"] == "codex" and row["predecessorId"] for row in self.sessions()))

    def test_after_a_reboot(self):
        self.open("reboot")
        self.start("shop", "--permission-mode", "acceptEdits", prompts=["Fix the invoice rounding"])
        write = call("Write", file_path=str(self.home / "code/shop/invoice.py"), content="PLACES = 2\n")
        self.say("shop", f"go on {write}", "done-2")
        self.logs("shop", "done-2")
        before = self.session("shop", lifecycle="idle")["sessionId"]
        daemon = self.daemon()
        self.heartbeats()
        self.stop(daemon, signal.SIGKILL)
        self.lab("down")
        self.lab("up")
        # A new start gives the agent's settings the model's new address.
        self.start("other", prompts=())
        self.share_environment("other")
        self.tmux("kill-window", "-t", "lab:other")
        self.follow()
        self.until("the session", lambda: any(r["sessionId"] == before and r["surfaceId"] for r in self.sessions()))
        self.finish()

    def test_scripting(self):
        self.open("scripting")
        self.start("api", agent="codex", prompts=())
        self.tmux("kill-window", "-t", "lab:api")
        self.finish()
        self.assertEqual([row for row in self.sessions() if row["lifecycle"] != "ended"], [])
