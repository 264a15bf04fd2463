"""What differs between terminals and their releases. `.ci/run` repeats the Tmux class on an old and a new tmux."""

import json

from harness import MARKER, LiveTest

YES = ("--yes", "--message-agents")


class Tmux(LiveTest):
    def test_pill_notification_focus_and_typing(self):
        (self.root / "bin/notify-send").unlink()
        self.start("one", prompts=["hello", "grow +tokens=310000"])
        self.start("other", prompts=[])
        person = self.attach("other")
        self.daemon()
        self.until("the notification", lambda: b"Context critical" in person.shown)
        self.until("the pill", lambda: self.pane("one", "@watchdog") == "ctx 78%")
        self.assertEqual(self.status_file()["problems"], [])
        self.assertNotIn("attach a tmux client", self.watchdog("doctor"))
        self.assertIn("delivered to tmux pane", self.watchdog("send", "one", "hi;", *YES))
        self.until("the prompt", lambda: self.prompts() == [f"{MARKER} hi;"])
        self.watchdog("focus", "one")
        self.assertEqual(self.tmux("list-clients", "-F", "#{pane_id}"), self.pane("one"))

    def test_a_person_at_the_pane_is_spared_our_keys(self):
        self.start("one")
        person = self.attach("one")

        def route():
            person.press("\x05")
            return json.loads(self.watchdog("send", "one", "hi", "--json", "--dry-run", *YES))["route"]

        self.until("the inbox to come first", lambda: "inbox" in route())

    def test_typing_works_as_soon_as_copy_mode_ends(self):
        self.start("one")
        self.tmux("copy-mode", "-t", "lab:one")
        self.daemon("--interval", "1h", "--message-agents", "--delivery", "terminal")
        self.published("the obstacle", lambda status: "copy mode" in str(status["sessions"][0]["controls"]["send"]))
        self.keys("one", "-X", "cancel")
        self.assertIn("delivered", self.watchdog("send", "one", "hi", *YES))
        self.published("the way to be clear", lambda status: status["sessions"][0]["controls"]["send"]["available"])


class Cmux(LiveTest):
    cmux = True

    def test_crossed_ttys_a_working_agents_alert_and_a_closed_app(self):
        self.start("one")
        self.start("two")
        ttys = [self.pane(name, "pane_tty").removeprefix("/dev/") for name in ("two", "one")]
        crossed = dict(zip([self.surface("one"), self.surface("two")], ttys))
        (self.home / ".cmuxterm/ttys.json").write_text(json.dumps(crossed))
        row = self.session("one", cwd=str(self.home / "code/one"))
        self.watchdog("send", "one", "hi", "--delivery", "terminal", *YES)
        self.until("the prompt", lambda: self.prompts(row["sessionId"]))
        self.assertNotIn(MARKER, self.screen("two"))

        self.daemon()
        self.say("two", 'work +tokens=310000 +loop=2 +run="sleep 600"')
        self.until("the alert", lambda: self.cmux_state()["notifications"])
        self.until("one that lasts", lambda: "Context critical: two" in self.notified())
        self.assertIn("Context critical: two", self.until("the desktop", self.on_desktop))

        (self.home / ".cmuxterm/closed").touch()
        self.assertEqual(json.loads(self.watchdog("status", "--json"))["problems"], [])

    def on_desktop(self):
        return (log := self.home / "desktop.log").exists() and log.read_text()

    def test_codex_takes_a_handoff_without_its_server(self):
        self.start("one", agent="codex")
        row = self.session("one", lifecycle="idle")
        self.paste("one", "half a thought")
        self.assertIn("codex queue", self.watchdog("send", "one", "--handoff", *YES))
        self.until("the handoff", (self.home / f"code/one/handoff-{row['sessionId']}.md").exists)
        self.sees("one", "done-2")
        self.assertIn("› half a thought", self.screen("one"))
        self.keys("one", "C-u")
        self.say("one", "slow +sleep=600")
        self.session("one", lifecycle="running")
        self.assertIn("CMUX_CODEX_HOOKS_DISABLED=1", self.watchdog("send", "one", "hi", *YES, code=1))
