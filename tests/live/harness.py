"""A lab bench for each test, with the binary under test run inside it."""

import base64
import contextlib
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import tempfile
import termios
import threading
import time
import unittest
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

REPO = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(REPO / "tests/lab"))
from bench import Bench  # noqa: E402

BINARY = Path(os.environ.get("CARGO_TARGET_DIR") or REPO / "target").resolve() / "debug/agent-watchdog"
MARKER = "[agent-watchdog]"
PATIENCE = int(os.environ.get("LIVE_PATIENCE", 90))
CMUX = os.environ.get("LAB_CMUX", "0.65")
ZELLIJ = os.environ.get("LAB_ZELLIJ")
# Pi has no permission prompt of its own.
PI_GUARD = """export default (pi) => pi.on("tool_call", async ({ input }, ctx) => {
  if (input.command?.includes("deploy") && !(await ctx.ui.confirm("Allow this command?", input.command)))
    return { block: true, reason: "declined" };
});
"""


def read_json(path, default=None):
    try:
        return json.loads(path.read_text())
    except (OSError, ValueError):
        return default


def call(tool, /, **arguments):
    """The words in a prompt that make the model call a tool."""
    return call_with(tool, arguments)


def call_with(tool, arguments):
    return f"+call={tool}:{base64.urlsafe_b64encode(json.dumps(arguments, separators=',:').encode()).decode()}"


class LiveTest(unittest.TestCase):
    cmux = False
    zellij = False
    maxDiff = None
    # A command that sets something up, and then becomes the product.
    under = ()

    def setUp(self):
        self.root = Path(tempfile.mkdtemp(prefix="lab", dir="/tmp"))
        self.addCleanup(shutil.rmtree, self.root, ignore_errors=True)
        self.lab("up", *["--cmux", CMUX] * self.cmux, *["--zellij", ZELLIJ] * self.zellij)
        self.addCleanup(self.lab, "down")
        self.bench = Bench(self.root)
        self.home = self.bench.home
        self.names = []
        self.agents = {}
        self.status_path = self.home / ".local/state/agent-watchdog/status.json"
        notifier = self.root / "bin/notify-send"
        notifier.write_text('#!/bin/sh\nprintf "%s\\n" "$4" >>"$HOME/desktop.log"\n')
        notifier.chmod(0o755)

    # The lab

    def lab(self, verb, *args):
        done = subprocess.run([REPO / "tests/lab/lab", verb, self.root, *args], text=True, capture_output=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def start(self, name, *flags, agent="claude", cwd=None, prompts=("hello",)):
        self.lab("start", agent, name, *(["--cwd", cwd] if cwd else []), "--", *flags)
        self.names.append(name)
        self.agents[name] = agent
        for turn, prompt in enumerate(prompts, 1):
            self.say(name, prompt, f"done-{turn}")

    def say(self, name, text, until=None):
        """Pastes a prompt, waits for it to show, and submits it."""

        def times_written():
            return sum(path.read_bytes().count(until.encode()) for path in self.home.glob("*/projects/*/*.jsonl"))

        # Claude Code draws a reply, and says that it is idle, before it writes the reply down.
        is_written_late = self.agents.get(name) == "claude" and until and until.startswith("done-")
        before = times_written() if is_written_late else None
        self.paste(name, text)
        self.keys(name, "Enter")
        if until:
            self.sees(name, until)
        if is_written_late:
            self.until(f"{until!r} in {name}'s transcript", lambda: times_written() > before)

    def paste(self, name, text):
        def shows():
            """In the input box or below it, where a shell's prompt is. Wrapping aside."""
            rows = self.screen(name).splitlines()
            rules = [at for at, row in enumerate(rows) if row.startswith("──")]
            shown = "".join("".join(rows[rules[-2] if rules[1:] else 0 :]).split())
            # OpenCode folds a long paste, and draws a bar before each row.
            return "".join(text.split()) in shown.replace("┃", "") or "┃[Pasted~" in shown

        self.tmux("set-buffer", "-b", "typed", "--", text)
        self.tmux("paste-buffer", "-dp", "-b", "typed", "-t", f"lab:{name}")
        self.until(f"{text!r} in {name}'s box", shows)

    def keys(self, name, *keys):
        self.tmux("send-keys", "-t", f"lab:{name}", *keys)

    def tmux(self, *args):
        return self.bench.tmux("-u", *args).strip()

    def pane(self, name, field="pane_id"):
        return self.tmux("display-message", "-p", "-t", f"lab:{name}", f"#{{{field}}}")

    def surface(self, name):
        return "terminal_0" if self.zellij else self.pane(name, "@cmux_surface" if self.cmux else "pane_id")

    def screen(self, name):
        return self.bench.screen(name)

    def sees(self, name, text):
        self.until(f"{text!r} in {name}", lambda: text in self.screen(name))

    def agent_pid(self, name):
        shell = self.pane(name, "pane_pid")
        return int(Path(f"/proc/{shell}/task/{shell}/children").read_text().split()[0])

    def runs(self, words):
        """Whether a process of this bench has these words in its command line."""
        lines = []
        for pid in self.bench.processes():
            with contextlib.suppress(OSError):
                lines.append(Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " "))
        return any(words in line for line in lines)

    def prompts(self, session=None):
        """Our messages that reached the model."""
        log = self.root / "prompts.jsonl"
        records = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
        return [r["prompt"] for r in records if MARKER in r["prompt"] and session in (None, r["session"])]

    def cmux_state(self):
        return read_json(self.home / ".cmuxterm/lab-state.json", {"notifications": [], "workspaces": {}})

    def notified(self):
        """The alerts that a person would have seen. One that went both ways counts once."""
        desktop = self.home / "desktop.log"
        titles = Counter(desktop.read_text().splitlines() if desktop.exists() else [])
        notes = self.cmux_state()["notifications"]
        lasting = Counter(note["title"] for note in notes if not note["hidden"] and not note.get("erased"))
        return list((titles | lasting).elements())

    def share_environment(self, name):
        """Gives new windows what the lab gave this agent, as a user's shell profile would."""
        for entry in Path(f"/proc/{self.agent_pid(name)}/environ").read_text().split("\0"):
            if entry.startswith(("ANTHROPIC_", "CLAUDE_CODE_", "DISABLE_", "OPENCODE_DISABLE_")):
                self.tmux("set-environment", "-g", *entry.split("=", 1))

    def claude_settings(self, **settings):
        path = self.home / ".claude/settings.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(read_json(path, {}) | settings))

    # The product

    def watchdog(self, *args, code=0):
        """With `code=None`, any exit code will do."""
        done = subprocess.run(
            [*self.under, BINARY, *args],
            env=self.bench.env(),
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            text=True,
            capture_output=True,
        )
        self.assertIn(code, [None, done.returncode], done.stdout + done.stderr)
        return done.stdout if code == 0 else done.stdout + done.stderr

    def logs(self, session, text, *flags):
        """An agent draws a reply before it writes it down."""
        self.until(f"{text!r} in {session}'s log", lambda: text in self.watchdog("log", session, *flags))

    def sessions(self, *flags):
        return json.loads(self.watchdog("status", "--json", *flags))["sessions"]

    def session(self, name, /, *flags, **expected):
        """Waits for the row in this pane to have these fields."""
        # Every zellij session numbers its panes from 0, so the folder tells them apart.
        place = {"surfaceId": self.surface(name)} | ({"cwd": str(self.home / "code" / name)} if self.zellij else {})

        def found():
            rows = [row for row in self.sessions(*flags) if row | place == row]
            return rows[0] if len(rows) == 1 and rows[0] | expected == rows[0] else None

        return self.until(f"{name} to be {expected}", found)

    def daemon(self, *flags, under=()):
        """`under` is a command that sets something up and then becomes the daemon."""
        if "--status-file" in flags:
            self.status_path = self.home / flags[flags.index("--status-file") + 1]
        with open(self.home / "daemon.log", "a") as log:
            command = [*self.under, *under, BINARY, "watch", "--interval", "1s", *flags]
            daemon = subprocess.Popen(command, env=self.bench.env(), cwd=self.home, stdout=log, stderr=log)
        self.addCleanup(self.stop, daemon)
        self.published("the daemon's first status", lambda status: status["daemonPid"] == daemon.pid)
        return daemon

    def stop(self, daemon, how=signal.SIGTERM):
        daemon.send_signal(how)
        daemon.wait()

    def status_file(self):
        return read_json(self.status_path)

    def published(self, what, test):
        return self.until(what, lambda: (status := self.status_file()) and test(status) and status)

    def enter_codex_plan_mode(self, name):
        """Codex ignores the key until it has loaded its modes, which it does not show."""
        pressed_at = 0

        def is_planning():
            nonlocal pressed_at
            if "Plan mode" in self.screen(name):
                return True
            if time.monotonic() - pressed_at > 5:
                self.keys(name, "BTab")
                pressed_at = time.monotonic()
            return False

        self.until("Plan mode", is_planning)

    def heartbeats(self, count=3):
        """Waits for the daemon to have looked this many more times, so that an absence means something."""
        status = self.status_file()
        for _ in range(count):
            status = self.published("a heartbeat", lambda new, old=status: new["at"] != old["at"])
        return status

    def events(self, kind):
        return [event["message"] for event in self.status_file()["events"] if event["kind"] == kind]

    def tui(self, *flags, name="tui"):
        self.tmux("new-window", "-d", "-t", "lab:", "-n", name, str(BINARY), "tui", *flags)
        self.names.append(name)

    def attach(self, name):
        """Returns the terminal of a person who has this pane in front of them."""
        terminal, client_end = pty.openpty()
        termios.tcsetwinsize(terminal, (46, 160))
        command = ["tmux", "-u", "attach", "-t", f"lab:{name}"]
        client = subprocess.Popen(command, env=self.bench.env(), stdin=client_end, stdout=client_end)
        os.close(client_end)
        self.addCleanup(self.stop, client)
        shown = bytearray()

        def read():
            with contextlib.suppress(OSError), open(terminal, "rb", buffering=0) as stream:
                while chunk := stream.read(65536):
                    shown.extend(chunk)

        threading.Thread(target=read, daemon=True).start()
        self.until("the client", lambda: self.tmux("list-clients"))
        return SimpleNamespace(press=lambda keys: os.write(terminal, keys.encode()), shown=shown)

    def until(self, what, test, patience=PATIENCE):
        deadline = time.monotonic() + patience
        while not (result := test()):
            if time.monotonic() > deadline:
                self.fail(f"timed out waiting for {what}\n{self.evidence()}")
            time.sleep(0.05)
        return result

    def evidence(self):
        windows = self.tmux("list-windows", "-F", "#W").split()
        screens = [self.screen(name) for name in self.names if name in windows]
        lines = [line[:140] for screen in screens for line in [line for line in screen.splitlines() if line][-12:]]
        log = self.home / "daemon.log"
        return "\n".join([*lines, self.watchdog("status", "--all"), log.read_text()[-2500:] if log.exists() else ""])
