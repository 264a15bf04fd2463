"""What every agent and every terminal must do. An agent in `tests/lab/agents` gets its test by itself."""

import json
import shlex
import socketserver
import subprocess
import threading
import unittest

from harness import BINARY, MARKER, ZELLIJ, LiveTest, call_with

# isort: split
import bench

YES = ("--yes", "--message-agents")
ODD = 'say "hi"; $(echo x) -n 漢 \\n'


class AgentSuite:
    agent: str

    def test_it_is_watched_read_messaged_resumed_and_reopened(self):
        lab = bench.agent(self.agent)
        self.integrate()
        self.start("shop", *lab.WRITES, agent=self.agent, prompts=["Fix the Zürich invoice", "grow +tokens=150000"])
        self.share_environment("shop")
        row = self.has_a_true_row()
        self.can_be_read_and_found(row)
        self.takes_a_message_once_and_an_interrupt(row)

        tool, arguments = lab.new_file(self.home / "code/shop/tax.py", "rate = 1\n")
        self.say("shop", call_with(tool, arguments), "done-5")
        changes = self.until("the edit", lambda: json.loads(self.watchdog("changes", "shop", "--json"))["files"])
        self.assertEqual([(file["path"], file["added"]) for file in changes], [("tax.py", 1)])
        self.is_counted_once()
        new = self.hands_off_in_place(row)

        self.say("shop", "fail +error=400")
        self.session("shop", lifecycle="error", displayState="error")
        self.closes_and_reopens(new)

    def integrate(self):
        if "needs no integration" not in self.watchdog("integrate", self.agent, code=None):
            self.assertNotIn(f"integrate {self.agent}\n", self.watchdog("doctor", code=None))

    def has_a_true_row(self):
        row = self.session("shop", lifecycle="idle", contextTokens=150_000)
        self.assertEqual((row["provider"], row["name"]), (self.agent, "shop"))
        self.assertEqual((row["cwd"], row["now"]["text"]), (str(self.home / "code/shop"), "done-2"))
        self.assertNotIn(row["windowSource"], ["guess", "default"])
        self.assertTrue(row["model"] and 10 < row["contextPct"] < 100, row)
        return row

    def can_be_read_and_found(self, row):
        said = [json.loads(line) for line in self.watchdog("log", "shop", "--json").splitlines()]
        speech = [entry["text"].strip() for entry in said if entry["kind"] in ("prompt", "reply")]
        self.assertEqual(speech, ["Fix the Zürich invoice", "done-1", "grow +tokens=150000", "done-2"])
        self.assertEqual(self.watchdog("last", "shop"), "done-2\n")
        [hit] = json.loads(self.watchdog("search", "ZÜRICH", "--json"))["hits"]
        self.assertEqual((hit["sessionId"], hit["kind"]), (row["sessionId"], "prompt"))
        self.assertEqual(json.loads(self.watchdog("search", "assistant", "--json"))["hits"], [])

    def takes_a_message_once_and_an_interrupt(self, row):
        self.assertIn("delivered", self.watchdog("send", "shop", ODD, *YES))
        self.logs("shop", "done-3")
        self.assertEqual([prompt.count(ODD) for prompt in self.prompts(row["sessionId"])], [1])
        self.session("shop", lifecycle="idle")
        self.say("shop", 'wait +run="sleep 600"')
        self.until("its command", lambda: self.runs("sleep 600"))
        self.until("its call", lambda: "sleep 600" in str(self.session("shop", lifecycle="running")["now"]))
        self.watchdog("interrupt", "shop", *YES)
        self.session("shop", lifecycle="idle")

    def is_counted_once(self):
        usage = self.session("shop", "--cost", lifecycle="idle")["usage"]
        self.assertGreater(usage["costUsd"], 0)
        for _ in range(2):
            [reported] = json.loads(self.watchdog("report", "--by", "session", "--json"))["rows"]
            self.assertEqual(reported["usage"]["outputTokens"], usage["outputTokens"])
            self.assertAlmostEqual(reported["usage"]["costUsd"], usage["costUsd"], places=4)

    def hands_off_in_place(self, old):
        self.daemon("--message-agents")
        self.watchdog("send", "shop", "--handoff", *YES)
        self.published(
            "the handoff", lambda status: (row := status["sessions"][0])["handoff"] and row["lifecycle"] == "idle"
        )
        self.watchdog("resume", "shop", "--here", *YES)
        new = self.session("shop", predecessorId=old["sessionId"])
        self.logs(new["sessionId"], "done-1")
        self.assertIn(f"handoff-{old['sessionId']}.md", self.watchdog("log", new["sessionId"]))
        self.assertEqual(self.session("shop", lifecycle="idle")["model"], old["model"])
        return new

    def closes_and_reopens(self, row):
        # OpenCode can read as busy just after a failure, and a busy session is not closed.
        close = [BINARY, "close", row["sessionId"], *YES]
        self.until(
            "the close", lambda: subprocess.run(close, env=self.bench.env(), capture_output=True).returncode == 0
        )
        self.assertIn("reopened", self.watchdog("reopen", row["sessionId"], "--yes"))

        def again():
            rows = [found for found in self.sessions() if found["sessionId"] == row["sessionId"]]
            return rows and rows[0]["surfaceId"] not in (None, row["surfaceId"]) and rows[0]

        pane = self.until("its new pane", again)["surfaceId"]
        self.until("its conversation", lambda: "done-1" in self.tmux("capture-pane", "-p", "-t", pane))


for name in bench.AGENTS:
    globals()[f"Agent_{name}"] = type(f"Agent_{name}", (AgentSuite, LiveTest), {"agent": name, "__module__": __name__})


class TerminalSuite:
    """The agent is Claude Code, since it is typed to."""

    terminal: str

    def has_focus(self, name):
        raise NotImplementedError

    def look_away(self, name):
        """Moves the person's focus to some other pane."""
        raise NotImplementedError

    def close_pane(self, name):
        self.tmux("kill-window", "-t", f"lab:{name}")

    def test_it_is_tied_read_typed_to_and_focused(self):
        self.start("one")
        self.start("two", prompts=["hello", "more"])
        one, two = (self.session(name, terminal=self.terminal, lifecycle="idle") for name in ("one", "two"))
        self.assertNotIn("done-2", self.watchdog("inspect", "one", "--screen"))
        self.assertIn("done-2", self.watchdog("inspect", "two", "--screen"))

        typed = ("--delivery", "terminal", *YES)
        self.assertIn(f"delivered to {self.terminal}", self.watchdog("send", "one", ODD, *typed))
        self.sees("one", "done-2")
        self.assertEqual((self.prompts(one["sessionId"]), self.prompts(two["sessionId"])), ([f"{MARKER} {ODD}"], []))
        self.paste("two", "my draft")
        self.assertIn("draft", self.watchdog("send", "two", "hi", *typed, code=1))
        self.say("one", "risky +ask", "Do you want to proceed")
        self.assertIn("answer that first", self.watchdog("send", "one", "1", *typed, code=1))

        self.look_away("two")
        self.assertFalse(self.has_focus("two"))
        self.watchdog("focus", "two")
        self.assertTrue(self.has_focus("two"))

        self.close_pane("two")
        self.until("its end", lambda: "two" not in [row["name"] for row in self.sessions() if row["surfaceId"]])
        self.watchdog("send", two["sessionId"], "hi", *typed, code=1)
        self.assertEqual(len(self.prompts()), 1)
        self.assertFalse((self.home / "code/one/needs-permission").exists())

    def test_a_confirmed_handoff_is_typed_and_a_successor_gets_a_new_pane(self):
        self.start("one", "--permission-mode", "acceptEdits")
        self.look_away("one")
        self.daemon("--message-agents", "--on-critical", "handoff", "--confirm", "always", "--delivery", "terminal")
        self.watchdog("send", "one", "grow +tokens=310000", "--verbatim", *YES)
        [held] = self.published("the held message", lambda status: status["pending"])["pending"]
        self.session("one", lifecycle="idle")
        self.assertEqual(self.prompts(), [])
        self.watchdog("pending", "confirm", held["id"])
        old = self.until("the handoff", lambda: (row := self.session("one", lifecycle="idle"))["handoff"] and row)
        self.until("the receipt", lambda: "handoff message to its terminal" in "".join(self.events("message-sent")))
        self.assertEqual(len(self.prompts()), 1)

        self.watchdog("resume", "one", "--yes")
        [new] = [row for row in self.sessions() if row["predecessorId"] == old["sessionId"]]
        self.assertEqual(new["terminal"], self.terminal)
        self.assertNotIn(new["surfaceId"], [None, old["surfaceId"]])
        self.logs(new["sessionId"], "done-1")


class Terminal_tmux(TerminalSuite, LiveTest):
    terminal = "tmux"

    def look_away(self, name):
        self.attach("model")

    def has_focus(self, name):
        return self.tmux("list-clients", "-F", "#{pane_id}") == self.pane(name)


class Terminal_Cmux(TerminalSuite, LiveTest):
    terminal = "cmux"
    cmux = True

    def look_away(self, name):
        self.bench.cmux("lab-open", "elsewhere", str(self.home))
        self.bench.cmux("focus-panel", "--panel", self.surface("elsewhere"))

    def has_focus(self, name):
        focused = json.loads(self.bench.cmux("--json", "--id-format", "both", "identify"))["focused"]
        return focused["surface_id"] == self.surface(name)


@unittest.skipUnless(ZELLIJ, "tests/live/zellij builds zellij and runs these")
class Terminal_zellij(TerminalSuite, LiveTest):
    terminal = "zellij"
    zellij = True

    def act(self, name, *words):
        return self.lab("run", "--", "zellij", "--session", name, "action", *words)

    def focused(self, name):
        return self.until("its clients", lambda: self.act(name, "list-clients").split()[4:5])[0]

    def look_away(self, name):
        self.act(name, "new-pane", "--direction", "down", "--", "sleep", "600")
        self.until("the other pane", lambda: self.focused(name) != "terminal_0")

    def has_focus(self, name):
        return self.focused(name) == "terminal_0"

    def close_pane(self, name):
        self.act(name, "close-pane", "--pane-id", "terminal_0")

    def test_an_automatic_message_waits_while_a_person_has_the_pane(self):
        self.start("one", prompts=["hello", "grow +tokens=310000"])
        self.daemon("--message-agents", "--on-critical", "handoff", "--delivery", "terminal")
        self.published("the wait", lambda status: "has the focus" in str(status["pending"]))
        self.assertEqual(self.prompts(), [])
        self.look_away("one")
        self.until("the message", self.prompts)

    def test_an_automatic_message_waits_while_a_synchronised_tab_copies_keys_to_the_pane(self):
        self.start("one", prompts=["hello", "grow +tokens=310000"])
        self.look_away("one")
        self.act("one", "toggle-active-sync-tab")
        self.daemon("--message-agents", "--on-critical", "handoff", "--delivery", "terminal")
        self.published("the wait", lambda status: "has the focus" in str(status["pending"]))
        self.assertEqual(self.prompts(), [])
        self.act("one", "toggle-active-sync-tab")
        self.until("the message", self.prompts)

    def test_a_session_that_takes_a_renamed_ones_name_gets_none_of_its_messages(self):
        self.start("one")
        self.act("one", "rename-session", "moved")
        self.tmux("rename-window", "-t", "lab:one", "moved")
        self.lab("start", "claude", "one", "--cwd", self.home / "code/other")
        old = self.session("one")
        self.watchdog("send", old["sessionId"], "hi", "--delivery", "terminal", *YES)
        self.sees("moved", "done-2")
        self.assertEqual(self.prompts(), self.prompts(old["sessionId"]))

    def test_a_session_that_is_starting_is_not_hung_up_on(self):
        """A hang-up can crash a new server. Only zellij's own client connects, once a start has had its time."""
        self.start("one")
        path = next((self.root / "tmp/z").glob("*/one")).with_name("new")
        greetings = []

        class Starting(socketserver.BaseRequestHandler):
            def handle(self):
                greetings.append(self.request.recv(1))

        (program := self.root / "bin/zellij-starting").symlink_to("/usr/bin/python3")
        waits = [program, "-c", "import sys; sys.stdin.read()", "--server", path]
        with (
            subprocess.Popen(waits, env=self.bench.env(), stdin=subprocess.PIPE),
            socketserver.UnixStreamServer(str(path), Starting) as server,
        ):
            threading.Thread(target=server.serve_forever, daemon=True).start()
            self.session("one")
            server.shutdown()
        self.assertEqual({len(greeting) for greeting in greetings}, {1})

    def test_a_command_that_has_exited_is_not_run_again(self):
        self.start("one")
        command = f"echo ran >>{shlex.quote(str(self.home / 'runs'))}; exec claude hello"
        self.act("one", "new-pane", "--cwd", self.home / "code/one", "--", "sh", "-c", command)
        row = self.until(
            "its row",
            lambda: next((it for it in self.sessions() if it["surfaceId"] == "terminal_1" and it["model"]), None),
        )
        self.until("its rest", lambda: self.watchdog("wait", row["sessionId"]))
        self.watchdog("close", row["sessionId"], *YES)
        self.watchdog("send", row["sessionId"], "hi", "--delivery", "terminal", *YES, code=1)
        self.assertEqual((self.home / "runs").read_text(), "ran\n")
