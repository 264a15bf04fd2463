"""What must hold when nobody is watching: never wider, never over and never mixed."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

from harness import BINARY, MARKER, LiveTest, call

NIGHT = ("--message-agents", "--on-critical", "notify,resume")
PI_LOOP = """
import fs from "node:fs";
export default (pi) => {
  const later = { deliverAs: "followUp" };
  const wake = () => fs.unlink("wake", (absent) => absent || pi.sendUserMessage("again +sleep=60", later));
  const timer = setInterval(wake, 100).unref();
  pi.on("session_shutdown", () => clearInterval(timer));
  pi.registerCommand("mine", { handler: async () => pi.sendUserMessage('mine +run="sleep 3; touch ours"') });
};
"""


class ResumeTest(LiveTest):
    def fill(self, name, tokens):
        old = self.until("its first reply", lambda: (row := self.session(name))["model"] and row)
        self.daemon(*NIGHT)
        self.say(name, f"grow +tokens={tokens}")
        return old

    def successor(self, name, old):
        """Waits for the session that follows in the same pane to have answered its first prompt."""
        new = self.session(name, predecessorId=old["sessionId"])
        self.until("its first prompt", lambda: self.prompts(new["sessionId"]))
        self.assertIn(f"handoff in handoff-{old['sessionId']}.md", self.prompts(new["sessionId"])[0])
        self.until("the event", lambda: any("resumed from its handoff" in told for told in self.events("resume")))
        self.sees(name, "done-1")
        new = self.session(name, lifecycle="idle")
        self.assertEqual((new["model"], new["effort"], new["name"]), (old["model"], old["effort"], old["name"]))
        return new

    def assert_not_resumed(self, name, old, why):
        self.until("the reason", lambda: any(why in told for told in self.events("resume")))
        self.assertIn("Not resumed", [event.get("headline") for event in self.status_file()["events"]])
        self.assertEqual(self.session(name)["sessionId"], old["sessionId"])


class NeverWider(ResumeTest):
    def start_bypassing(self, wrapper=""):
        self.claude_settings(skipDangerousModePermissionPrompt=True)
        self.start("shop", prompts=[])
        self.say("shop", "/exit")
        self.until("its exit", lambda: self.pane("shop", "pane_current_command") == "bash")
        # Claude Code refuses bypass to root unless it is told that it is in a sandbox.
        self.say("shop", f"clear; IS_SANDBOX=1 {wrapper} claude --dangerously-skip-permissions")
        self.sees("shop", "bypass permissions on")
        self.say("shop", "hello", "done-1")

    def test_claude_in_a_sandbox_is_resumed_inside_it(self):
        (precious := self.home / "precious").mkdir()
        self.start_bypassing("bwrap --dev-bind / / --ro-bind ~/precious ~/precious")
        self.successor("shop", self.fill("shop", 310000))
        self.say("shop", 'try +run="touch ~/precious/file ~/allowed"', "done-2")
        self.assertEqual(((self.home / "allowed").exists(), list(precious.iterdir())), (True, []))

        self.watchdog("send", "shop", "--handoff", "--yes", "--message-agents")
        self.until("its handoff", lambda: self.session("shop", lifecycle="idle")["handoff"])
        self.assertNotRegex(self.watchdog("resume", "shop", "--print"), "bypass|dangerously")
        self.assertIn("not carried over: the sandbox", self.watchdog("resume", "shop", code=2))
        self.assertIn("bypassPermissions", self.watchdog("resume", "shop", "--print", "--keep-permissions"))

    def test_a_mode_that_was_left_since_the_last_prompt_is_not_carried_over(self):
        self.start_bypassing()
        self.watchdog("send", "shop", "--handoff", "--yes", "--message-agents")
        self.until("its handoff", lambda: self.session("shop", lifecycle="idle")["handoff"])
        self.assertIn("--permission-mode bypassPermissions", self.watchdog("resume", "shop", "--print"))
        for mode in ("auto mode on", "manual mode on"):
            self.keys("shop", "BTab")
            self.sees("shop", mode)
        self.assertIn("--permission-mode default", self.watchdog("resume", "shop", "--print"))

    def test_pi_keeps_its_choice_of_tools(self):
        self.watchdog("integrate", "pi")
        self.start("shop", "--tools", "read,write", "--thinking", "low", agent="pi")
        old = self.fill("shop", 800000)
        self.successor("shop", old)
        self.say("shop", 'try +run="touch ran"', "Tool bash not found")
        self.assertIn("--tools 'read,write'", self.watchdog("resume", old["sessionId"], "--print"))

    def test_codex_keeps_its_sandbox_in_a_repository(self):
        (folder := self.home / "code/shop").mkdir(parents=True)
        for words in ("init -q", "-c user.name=Lab -c user.email=lab@example.com commit -q --allow-empty -m Start"):
            subprocess.run(["git", *words.split()], cwd=folder, env=self.bench.env(), check=True)
        self.start("shop", "-m", "gpt-6-luna", agent="codex")
        self.successor("shop", self.fill("shop", 215000))

    def test_codex_is_not_resumed_into_wider_settings(self):
        self.start("shop", agent="codex")
        config = self.home / ".codex/config.toml"
        config.write_text('sandbox_mode = "danger-full-access"\n' + config.read_text())
        self.assert_not_resumed("shop", self.fill("shop", 215000), "may allow more")


class NeverWiderInCmux(ResumeTest):
    cmux = True

    def test_a_resume_waits_while_its_pane_has_the_focus(self):
        self.claude_settings(promptSuggestionEnabled=False)
        self.start("other", prompts=[])
        self.start("shop")
        self.watchdog("focus", "shop")
        old = self.fill("shop", 310000)
        self.assert_not_resumed("shop", old, "has the focus")
        self.assertIn("inbox", self.events("message-sent")[0])
        self.watchdog("focus", "other")
        self.successor("shop", old)


class NeverOver(LiveTest):
    def test_an_agent_that_wakes_itself_is_stopped_again(self):
        self.start("shop")
        self.daemon("--message-agents", "--cost-limit", "1", "--on-limit", "notify,stop,interrupt")
        alarm = call("Bash", command="until test -e wake; do sleep 0.1; done", run_in_background=True)
        self.say("shop", f"first {alarm}", "done-2")
        # The model takes up the next of these whenever it is woken.
        work = " ".join(call("Bash", command=f"tail -f /dev/null #{nth}") for nth in range(3))
        self.say("shop", f"go {work} +tokens=250000")
        self.until("the first interrupt", lambda: len(self.events("control")) == 1)
        self.published("its row", lambda status: (status["sessions"][0]["overLimit"] or {}).get("stopped"))
        (self.home / "code/shop/wake").touch()
        self.until("the second interrupt", lambda: len(self.events("control")) == 2)
        self.session("shop", lifecycle="idle")
        self.until("its command to have ended", lambda: not self.runs("tail -f"))

        self.say("shop", 'mine +run="sleep 3; touch mine"')
        self.until("a person's turn to go on", (self.home / "code/shop/mine").exists)
        self.assertIn("Over the limit: shop", self.notified())

    def at_a_limit(self):
        self.say("shop", "go +tokens=250000", "done-2")
        self.session("shop", lifecycle="idle")
        self.daemon("--message-agents", "--cost-limit", "0.05", "--on-limit", "notify,stop,interrupt")
        self.published("the limit", lambda status: any(row["overLimit"] for row in status["sessions"]))

    def test_a_turn_that_only_its_stop_hook_keeps_busy_is_not_woken(self):
        hook = "until test -e done; do sleep 0.1; done"
        self.claude_settings(hooks={"Stop": [{"hooks": [{"type": "command", "command": hook}]}]})
        self.start("shop", prompts=["go +tokens=250000"])
        self.until("its hook", lambda: self.runs("until test"))
        self.daemon("--message-agents", "--cost-limit", "1", "--on-limit", "notify,stop,interrupt")
        self.published("its row", lambda status: status["sessions"][0]["overLimit"])
        self.heartbeats()
        (self.home / "code/shop/done").touch()
        self.session("shop", lifecycle="idle")
        self.assertEqual(self.events("message-sent"), [])

    def test_a_draft_that_holds_back_the_interrupt_does_not_hold_back_the_stop(self):
        self.start("shop")
        self.daemon("--message-agents", "--cost-limit", "1", "--on-limit", "notify,stop,interrupt")
        work = " ".join(call("Bash", command=f"sleep 4 #{nth}") for nth in range(6))
        self.say("shop", f"go +sleep=3 {work} +tokens=250000")
        self.session("shop", lifecycle="running")
        self.paste("shop", "half a thought")
        self.until("the stop", lambda: any("stop" in told for told in self.events("message-sent")))
        self.assertIn("half a thought", self.screen("shop"))

    def test_a_persons_request_for_a_handoff_is_their_turn(self):
        self.start("shop")
        self.watchdog("config", "set", "handoff-message", "Write things down +sleep=3")
        self.at_a_limit()
        for delivery, reply in (("terminal", "done-3"), ("channel", "done-4")):
            self.watchdog("send", "shop", "--handoff", "--yes", "--delivery", delivery)
            self.sees("shop", reply)
            self.session("shop", lifecycle="idle")
        self.assertEqual(self.events("control"), [])

    def test_an_agents_slash_commands_are_no_turns_of_a_persons(self):
        (commands := self.home / ".claude/commands").mkdir(parents=True, exist_ok=True)
        (commands / "work.md").write_text("do $ARGUMENTS")
        self.start("shop")
        self.at_a_limit()
        (agent := self.home / "claude").symlink_to("/bin/sh")
        send = [BINARY, "send", "shop", "--verbatim", "--yes", "/work +sleep=30"]

        def is_sent():
            # Claude Code puts a prompt that is interrupted before its reply back into the input box.
            self.keys("shop", "C-u")
            command = [agent, "-c", '"$@"; exit $?', "-", *send]
            return subprocess.run(command, env=self.bench.env(), capture_output=True).returncode == 0

        for count in (1, 2):
            self.until("the agent's command to be sent", is_sent)
            self.until("an interrupt", lambda n=count: " ".join(self.events("control")).count("interrupt sent") == n)
            self.session("shop", lifecycle="idle")
        self.assertNotIn("Over the limit: shop", self.notified())

    def test_what_an_agent_has_queued_behind_its_clear_is_no_turn_of_a_persons(self):
        (commands := self.home / ".claude/commands").mkdir(parents=True, exist_ok=True)
        (commands / "work.md").write_text("do $ARGUMENTS")
        self.start("shop")
        self.at_a_limit()
        (agent := self.home / "claude").symlink_to("/bin/sh")
        self.say("shop", 'mine +run="until test -e go; do sleep 0.1; done"')
        self.until("the person's command", lambda: self.runs("until test -e go"))
        for text in ("/clear", "/work +sleep=30"):
            command = [agent, "-c", '"$@"; exit $?', "-", BINARY, "send", "shop", "--verbatim", "--yes", text]
            subprocess.run(command, env=self.bench.env(), capture_output=True, check=True)
        (self.home / "code/shop/go").touch()
        # While the screen is drawn afresh no key may be pressed, and a message stops the turn instead.
        sent = re.compile("interrupt sent|sent stop message")
        self.until("a stop", lambda: any(map(sent.search, self.events("control") + self.events("message-sent"))))
        self.assertEqual(self.notified().count("Over the limit: shop"), 1)

    def test_the_prompts_of_a_pi_extension_are_no_turns_of_a_persons(self):
        self.watchdog("integrate", "pi")
        (loop := self.home / "loop.js").write_text(PI_LOOP)
        self.start("shop", "-e", str(loop), agent="pi")
        self.at_a_limit()
        for count in (1, 2):
            (self.home / "code/shop/wake").touch()
            self.until("an interrupt", lambda count=count: len(self.events("control")) == count)
            self.session("shop", lifecycle="idle")
        self.assertNotIn("Over the limit: shop", self.notified())
        self.say("shop", "/mine")
        self.until("a person's command to go on", (self.home / "code/shop/ours").exists)
        self.session("shop", lifecycle="idle")
        self.say("shop", 'mine +run="sleep 3; touch mine"')
        self.until("a person's turn to go on", (self.home / "code/shop/mine").exists)

    def test_a_pi_extensions_queued_prompt_is_its_own_whatever_a_person_sends_meanwhile(self):
        self.watchdog("integrate", "pi")
        (loop := self.home / "loop.js").write_text(PI_LOOP)
        self.start("shop", "-e", str(loop), agent="pi")
        self.at_a_limit()
        self.say("shop", 'mine +run="touch begun; until [ -e go ]; do sleep 0.1; done"')
        self.until("a person's turn", (self.home / "code/shop/begun").exists)
        (self.home / "code/shop/wake").touch()
        self.sees("shop", "Follow-up: again")
        self.say("shop", 'steer +run="touch steered"', "Steering: steer")
        (self.home / "code/shop/go").touch()
        self.until("the person's second prompt", (self.home / "code/shop/steered").exists)
        self.until("an interrupt", lambda: self.events("control"))

        def driven():
            files = (self.home / ".pi/agent/agent-watchdog").glob("*.json")
            return {path.name: json.loads(path.read_text()).get("driven") for path in files}

        self.session("shop", lifecycle="idle")
        before = driven()
        self.say("shop", "/reload", "Reloaded")
        after = self.until("the reloaded extension", lambda: (now := driven()).keys() - before.keys() and now)
        self.assertEqual(list(after.values()), list(before.values()))


class NeverMixed(LiveTest):
    SENDS = int(os.environ.get("AIMED_SENDS", 24))

    def test_no_letter_of_a_draft_is_submitted_and_no_pane_stays_closed(self):
        self.start("one")
        person, chance, outcomes = self.attach("one"), random.Random(1), Counter()
        state = self.status_path.with_name("state.json")
        for nth in range(self.SENDS):
            text = f"aimed {nth} ends"
            command = [BINARY, "send", "one", text, "--yes", "--message-agents", "--delivery", "terminal"]
            send = subprocess.Popen(command, env=self.bench.env(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            # The send is on disk a moment before its last check.
            while send.poll() is None and not (state.exists() and text in state.read_text()):
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.25))
            done = threading.Event()
            typing = threading.Thread(target=self.type_letters, args=(person, done))
            typing.start()
            if nth % 12 == 11:
                send.send_signal(signal.SIGKILL)
            self.until("the send or its Enter", lambda send=send, text=text: send.poll() is not None or self.has(text))
            done.set()
            typing.join()
            outcomes[{0: "delivered", 1: "refused"}.get(send.wait(), "killed")] += 1
            self.until("the pane to be open", lambda: self.pane("one", "pane_input_off") == "0")
            self.until("an empty box", self.clear_box)
        heard = [json.loads(line)["prompt"] for line in (self.root / "prompts.jsonl").read_text().splitlines()]
        self.assertEqual([prompt for prompt in heard if "z" in prompt], [])
        self.assertGreater(outcomes["delivered"], 0)
        print(f"\n{self.SENDS} aimed sends: {dict(outcomes)}", file=sys.stderr)

    def has(self, text):
        return f"{MARKER} {text}" in self.prompts()

    def type_letters(self, person, done):
        while not done.wait(0.004):
            person.press("z")

    def clear_box(self):
        self.keys("one", "C-e", "C-u", "BSpace")
        return (
            re.search(r"─\n❯\s*(run the tests)?\n─", self.screen("one")) and self.session("one")["lifecycle"] == "idle"
        )
