"""Delivery to the real Claude Code, judged by what reached the model and by the screen."""

import json
import os
import shlex
import signal
import threading
from pathlib import Path

from harness import CMUX, MARKER, LiveTest

FULL = ["hello", "grow +tokens=310000"]
ASK = ["--message-agents", "--on-critical", "notify,handoff"]
TYPE = [*ASK, "--delivery", "terminal"]


class DeliveryTest(LiveTest):
    def assert_handoff(self, name, via):
        """It was asked exactly once, by this route, and wrote its file."""
        row = self.session(name)
        self.until(f"{name}'s handoff", lambda: Path(row["cwd"], f"handoff-{row['sessionId']}.md").exists())
        self.until("the receipt", lambda: any(row["shortId"] in e and via in e for e in self.events("message-sent")))
        self.heartbeats()
        self.assertEqual(len(self.prompts(row["sessionId"])), 1)
        return self.prompts(row["sessionId"])[0]

    def assert_held_back(self, name, reason):
        """Its message waits for this reason, and nothing of it has reached the pane or the model."""
        id = self.session(name)["sessionId"]
        self.published(reason, lambda s: any(p["sessionId"] == id and reason in p["waitingFor"] for p in s["pending"]))
        self.assert_untouched(name)

    def assert_untouched(self, name):
        self.heartbeats(2)
        self.assertNotIn(MARKER, self.screen(name))
        self.assertEqual(self.prompts(), [])


class Handoffs(DeliveryTest):
    delivery, via = "auto", "its terminal"

    def test_critical_and_lapsing_sessions_are_each_asked_once_also_after_clear(self):
        self.start("lapses", prompts=["hello", "grow +tokens=100000 +ttl=1h"])
        self.start("full", prompts=FULL)
        self.before_watching()
        cache = ["--on-cache-expiry", "notify,handoff", "--cache-lead", "59m57s"]
        daemon = self.daemon(*ASK, *cache, "--delivery", self.delivery)
        self.assertIn("78% full", self.assert_handoff("full", self.via))
        self.assertIn("prompt cache", self.assert_handoff("lapses", self.via))

        # The cache lapses again and again, and a restart forgets nothing.
        self.stop(daemon, signal.SIGKILL)
        self.daemon(*ASK, *cache, "--delivery", self.delivery)
        self.published("the guard", lambda s: any("type a prompt" in p["waitingFor"] for p in s["pending"]))
        self.say("full", "/clear")
        self.session("full", contextTokens=None)
        self.say("full", "hello", "done-1")
        self.say("full", "grow +tokens=320000", "done-2")
        self.assertIn("80% full", self.assert_handoff("full", self.via))
        self.assertEqual(len(self.prompts()), 3)

    def before_watching(self):
        pass


class HandoffsByInbox(Handoffs):
    delivery, via = "channel", "inbox"


class HandoffsInCmux(Handoffs):
    cmux = True

    def before_watching(self):
        if CMUX != "0.64":  # Only that release takes a reminder of idleness for a question.
            return
        store = self.home / ".cmuxterm/claude-hook-sessions.json"
        self.until("cmux to call both needsInput", lambda: store.read_text().count('"needsInput"') == 2)


class NothingIsTyped(DeliveryTest):
    def test_each_hazard_holds_the_message_until_it_is_gone(self):
        self.start("one", prompts=FULL)
        for flags in (["--on-critical", "handoff"], [*TYPE, "--dry-run"]):
            self.watchdog("watch", "--once", "--state-file", "scratch.json", *flags)
            self.assertNotIn(MARKER, self.screen("one"))

        def held_back(reason, flags=TYPE):
            daemon = self.daemon(*flags)
            self.assert_held_back("one", reason)
            self.stop(daemon)

        self.paste("one", "half a thought")
        held_back("draft")
        self.assertIn("half a thought", self.screen("one"))
        self.keys("one", "C-u")
        self.say("one", "go +ask", "Do you want to proceed")
        held_back("permission prompt", ASK)
        self.assertIn("Do you want to proceed", self.screen("one"))
        self.assertFalse((self.home / "code/one/needs-permission").exists())
        self.keys("one", "Escape")
        self.session("one", lifecycle="idle")
        self.say("one", "pick +question", "Which colour")
        held_back("input needed", ASK)
        self.keys("one", "Escape")
        self.session("one", lifecycle="idle")
        self.say("one", "/model", "enter to save")
        held_back("dialog open", ASK)
        self.keys("one", "Escape")
        self.session("one", lifecycle="idle")
        self.keys("one", "C-z")
        self.session("one", lifecycleDetail="suspended")
        held_back("suspended", ASK)
        self.say("one", "fg")
        self.session("one", lifecycleDetail="interrupted")
        self.tmux("set-option", "-w", "-t", "lab:one", "synchronize-panes", "on")
        held_back("synchronised")
        self.tmux("set-option", "-w", "-t", "lab:one", "synchronize-panes", "off")
        self.tmux("copy-mode", "-t", "lab:one")
        self.daemon(*TYPE)
        self.assert_held_back("one", "copy mode")
        self.keys("one", "-X", "cancel")
        self.assert_handoff("one", "its terminal")

    def test_a_killed_agent_and_a_reused_pid_get_nothing(self):
        self.start("one", prompts=FULL)
        pid, row = self.agent_pid("one"), self.session("one")
        os.kill(pid, signal.SIGKILL)
        # Its entry now names the live shell, as it would if that had been given the dead agent's pid.
        shell = int(self.pane("one", "pane_pid"))
        entry = json.loads((self.home / f".claude/sessions/{pid}.json").read_text())
        (self.home / f".claude/sessions/{shell}.json").write_text(json.dumps(entry | {"pid": shell, "procStart": "1"}))
        self.daemon(*ASK)
        self.published("its end", lambda status: status["sessions"][0]["lifecycle"] == "ended")
        self.assertIn("ended", self.watchdog("send", row["shortId"], "--stop", "--yes", code=1))
        self.assert_untouched("one")

    def test_a_suggestion_is_no_draft_and_a_draft_survives_the_inbox(self):
        self.start("ghost", prompts=FULL)
        self.say("ghost", "fail +error=529", "Send a message to try again")
        self.start("drafts", prompts=FULL)
        self.paste("drafts", "half a thought")
        self.daemon(*ASK)
        self.assert_handoff("ghost", "its terminal")
        self.assert_handoff("drafts", "inbox")
        self.assertIn("❯\u00a0half a thought", self.screen("drafts"))

    def test_a_box_that_is_not_the_sessions_own_is_left_alone(self):
        self.start("one", prompts=["split +subagents=1 +sleep=600"])
        for key, shows in (
            ("Down", "to select"),
            ("Down", "enter to view"),
            ("Enter", "Message @"),
            ("Escape", "to stop"),
        ):
            self.keys("one", key)
            self.sees("one", shows)
            self.assertIn("not on the screen", self.watchdog("send", "one", "hi", "--yes", *TYPE, code=1))


class OddFolders(DeliveryTest):
    via = "tmux pane"

    def test_a_folders_name_changes_nothing_but_the_text(self):
        folder = self.home / 'code/it\'s "a" \\n @notes.md ; $(id) #(id) \x1b[31m;'
        folder.mkdir(parents=True)
        (folder / "notes.md").write_text("private notes")
        # tmux cannot be told to start there, so the shell goes there by itself.
        (self.home / "code/link").symlink_to(folder)
        self.start("odd", cwd=self.home / "code", prompts=[])
        self.say("odd", "/exit")
        self.until("its exit", lambda: self.pane("odd", "pane_current_command") == "bash")
        self.say("odd", "clear; cd -P link; claude")
        self.session("odd", lifecycle="idle", cwd=str(folder))
        self.sees("odd", "? for shortcuts")
        self.say("odd", "hello", "done-1")
        self.assertIn(self.via, self.watchdog("send", self.session("odd")["shortId"], "--handoff", "--yes", *TYPE))
        [prompt] = self.until("the prompt", self.prompts)
        self.assertIn('it\'s "a" \\n ＠notes.md ; $(id) #(id) ; with its branch', prompt)
        self.assertTrue(prompt.endswith("first)."))
        self.assertNotIn("private notes", "".join(p.read_text() for p in self.home.glob(".claude/projects/*/*.jsonl")))


class OddFoldersInCmux(OddFolders):
    cmux, via = True, "cmux surface"


class CmuxHazards(DeliveryTest):
    cmux = True

    def test_a_stale_surface_and_a_refusing_cmux_get_no_keys(self):
        self.start("other")
        self.start("one", prompts=FULL)
        # The recorded surface is now another terminal, and the agent's own has no id.
        surface = self.surface("one")
        self.tmux("set-option", "-p", "-t", "lab:other", "@cmux_surface", surface)
        self.tmux("set-option", "-pu", "-t", "lab:one", "@cmux_surface")
        short = self.until("its row", lambda: [r for r in self.sessions() if r["level"] == "critical"])[0]["shortId"]
        no_tmux = ["--tmux-socket", "none"]
        self.assertIn("own terminal", self.watchdog("send", short, "--stop", "--yes", *TYPE, *no_tmux, code=1))
        self.tmux("set-option", "-pu", "-t", "lab:other", "@cmux_surface")
        self.tmux("set-option", "-p", "-t", "lab:one", "@cmux_surface", surface)

        (self.home / ".cmuxterm/deny").touch()
        self.daemon(*ASK, *no_tmux)
        self.until("the inbox", lambda: any("inbox" in event for event in self.events("message-sent")))
        self.assertIn("Automation mode", self.status_file()["problems"][0]["fix"])
        self.assertNotRegex((self.home / ".cmuxterm/calls.jsonl").read_text(), '"send|"paste')
        self.assertNotIn(MARKER, self.screen("other"))

    def test_tmux_inside_a_surface_is_typed_to_through_tmux(self):
        self.start("outer", prompts=[])
        self.say("outer", "/exit")
        self.until("its exit", lambda: self.pane("outer", "pane_current_command") == "bash")
        self.addCleanup(self.tmux, "-L", "inner", "kill-server")
        self.say("outer", "clear; TMUX= tmux -L inner new claude")
        self.sees("outer", "? for shortcuts")
        self.say("outer", "hello", "done-1")
        self.say("outer", "grow +tokens=310000", "done-2")
        self.tmux("-L", "inner", "new-window", "cat")
        # As cmux's shell integration can, have the surface claim the inner pane's tty.
        outer, inner = self.pane("outer", "pane_tty"), self.tmux("-L", "inner", "display", "-pt", "%0", "#{pane_tty}")
        self.assertEqual(self.sessions()[0]["terminal"], "tmux")
        stand_in = self.root / "bin/cmux"
        real = stand_in.resolve()
        stand_in.unlink()
        stand_in.write_text(f'#!/bin/bash\nset -o pipefail\n{real} "$@" | sed \'s|"{outer[5:]}"|"{inner[5:]}"|\'\n')
        stand_in.chmod(0o755)
        self.assertEqual(self.sessions()[0]["terminal"], "cmux")
        self.daemon(*TYPE)
        self.until("the receipt", lambda: any("its terminal" in event for event in self.events("message-sent")))
        self.assertNotIn(MARKER, (self.home / ".cmuxterm/calls.jsonl").read_text())
        self.until("the prompt", self.prompts)
        self.assertEqual(self.tmux("-L", "inner", "capture-pane", "-p", "-t", "%1"), "")


class Crashes(DeliveryTest):
    def test_kill_9_at_any_step_never_sends_twice(self):
        self.start("one")
        # A tmux that kills the daemon at its nth call of one command, before or after carrying it out.
        wrapper = self.root / "bin/tmux"
        wrapper.write_text(
            '#!/bin/bash\nread command left when <~/fuse\n[[ $* == *-N*$command* ]] || exec /usr/bin/tmux "$@"\n'
            "echo $command $((left - 1)) $when >~/fuse\n"
            '[ $left$when = 1before ] && kill -9 $PPID && exit 1\n/usr/bin/tmux "$@"; code=$?\n'
            "[ $left$when = 1after ] && kill -9 $PPID\nexit $code\n"
        )
        (self.home / "fuse").write_text("none 0 never\n")
        wrapper.chmod(0o755)

        def in_box():
            return "❯\u00a0" + MARKER in self.screen("one")

        # Before the record it is tried again; between the record and the paste it is lost, not doubled.
        copies = {"capture-pane 1 after": 1, "capture-pane 2 before": 0, "paste-buffer 1 before": 0}
        copies |= {
            "paste-buffer 1 after": 1,
            "capture-pane 3 after": 1,
            "send-keys 1 before": 1,
            "send-keys 1 after": 1,
        }
        for fuse, expected in copies.items():
            total = len(self.prompts()) + expected
            self.say("one", f"shrink {fuse} +tokens=30000")
            self.session("one", contextTokens=30000, lifecycle="idle")
            (self.home / "fuse").write_text(fuse + "\n")
            daemon = self.daemon(*TYPE)
            self.heartbeats(1)
            self.say("one", f"grow {fuse} +tokens=310000 +sleep=0.1")
            self.until("the crash", lambda daemon=daemon: daemon.poll() == -signal.SIGKILL)
            self.until("tmux to open the pane", lambda: self.pane("one", "pane_input_off") == "0")
            daemon = self.daemon(*TYPE)
            self.published("nothing to be pending", lambda status: not status["pending"])
            self.until("the message", lambda total=total: len(self.prompts()) + in_box() >= total)
            self.heartbeats(2)
            self.stop(daemon)
            self.assertEqual(len(self.prompts()) + in_box(), total, fuse)
            if in_box():
                self.keys("one", "C-c")
                self.until("an empty box", lambda: not in_box())


class People(DeliveryTest):
    def test_send_pending_reminders_and_controls(self):
        self.start("one", prompts=["hello +ignore"])
        self.assertIn("config set message-agents true", self.watchdog("send", "one", "hi", "--yes", code=1))
        self.watchdog("config", "set", "message-agents", "true")
        self.assertIn("--yes", self.watchdog("send", "one", "hi", code=2))
        self.assertIn("delivered", self.watchdog("send", "one", "slow +sleep=600", "--yes"))
        self.session("one", lifecycle="running")
        self.assertIn("goes back into its input box", self.watchdog("interrupt", "one", "--yes"))
        self.session("one", lifecycle="idle")
        self.sees("one", "❯\u00a0[agent-watchdog] slow")
        self.keys("one", "C-c")

        self.say("one", 'work +run="sleep 6"')
        self.session("one", lifecycleDetail="Bash")
        queued = threading.Thread(target=self.watchdog, args=("send", "one", "afterwards", "--after-turn", "--yes"))
        self.watchdog("send", "one", "steer", "--yes")
        queued.start()
        queued.join()
        self.until("both", lambda: self.prompts()[-2:] == [f"{MARKER} steer", f"{MARKER} afterwards"])
        self.say("one", "fail +error=400", "API Error")
        self.session("one", lifecycle="error")
        self.assertIn("own terminal", self.watchdog("retry", "one", "--model", "haiku", "--yes", code=1))
        self.watchdog("retry", "one", "--yes")
        self.session("one", lifecycle="idle")

        self.daemon("--on-critical", "handoff", "--confirm", "always", "--remind-after", "2s")
        self.say("one", "grow +tokens=310000")
        before = len(self.prompts())
        for kind in ("handoff", "reminder"):
            held = self.published(kind, lambda s, kind=kind: [p["kind"] for p in s["pending"]] == [kind])["pending"][0]
            self.assertIn(held["id"], self.watchdog("pending"))
            self.heartbeats(2)
            self.assertEqual(len(self.prompts()), before)
            self.watchdog("pending", "confirm", held["id"])
            before += 1
            self.until(f"the {kind}", lambda before=before: len(self.prompts()) == before)
        self.assertEqual(self.heartbeats(4)["pending"], [])

    def test_an_inbox_that_holds_messages_is_not_used(self):
        self.claude_settings(crossSessionInbound="hold")
        self.start("one")
        self.paste("one", "a draft")
        self.assertIn("crossSessionInbound", self.watchdog("send", "one", "hi", "--yes", "--message-agents", code=1))


class Resume(DeliveryTest):
    def test_a_fresh_agent_starts_from_the_handoff(self):
        self.start("one")
        self.assertIn("no handoff yet", self.watchdog("resume", "one", "--yes", code=1))
        self.watchdog("send", "one", "--handoff", "--yes", "--message-agents")
        old = self.until("the handoff", lambda: (row := self.session("one", lifecycle="idle"))["handoff"] and row)
        self.assertEqual(shlex.split(self.watchdog("resume", "one", "--print"))[:4], ["cd", old["cwd"], "&&", "claude"])
        self.share_environment("one")
        self.watchdog("resume", "one", "--yes")
        log = self.root / "prompts.jsonl"
        self.until("its first prompt", lambda: f"handoff in handoff-{old['sessionId']}.md" in log.read_text())
        rows = self.until("two panes", lambda: (r := self.sessions())[1:] and all(x["surfaceId"] for x in r) and r)
        self.assertEqual([(row["cwd"], row["terminal"]) for row in rows], [(old["cwd"], old["terminal"])] * 2)
        self.assertEqual(len(self.prompts()), 1)


class ResumeInCmux(Resume):
    cmux = True
