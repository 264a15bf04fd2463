"""The real Pi starts workers, and a person steers them."""

import json
import os
import signal
from pathlib import Path

from harness import MARKER, PI_GUARD, REPO, LiveTest, call

YES = ("--yes", "--message-agents")
AT_ITS_LIMIT = ("--message-agents", "--cost-limit", "0.001", "--on-limit", "stop,interrupt")
HAIKU = "claude-haiku-4-5"
STRICT = """export default (pi) => {
  pi.registerFlag("strict", { type: "boolean" });
  pi.on("tool_call", ({ toolName }) => (pi.getFlag("strict") && toolName === "bash" ? { block: true } : undefined));
  pi.on("input", ({ text }) => (text === "swallow" ? { action: "handled" } : undefined));
};
"""


def spawn(name, task, **more):
    return call("subagent", action="spawn", name=name, task=task, **more)


def every(subagents):
    return [own for child in subagents for own in (child, *every(child["subagents"]))]


def can_interrupt(session):
    return session["controls"]["interrupt"]["available"]


class WorkerTest(LiveTest):
    def pi(self, *flags, **settings):
        self.watchdog("integrate", "pi", "--with", "workers")
        for key, value in settings.items():
            self.watchdog("config", "set", key.replace("_", "-"), value)
        self.start("shop", *flags, agent="pi")

    def tell(self, *words):
        self.watchdog("send", "shop", " ".join(words), "--verbatim", *YES)

    def workers(self, **states):
        def found():
            rows = {own["name"]: own for row in self.sessions("--cost") for own in every(row["subagents"])}
            return {name: rows.get(name, {}).get("state") for name in states} == states and rows

        return self.until(f"workers to be {states}", found)

    def results(self, count):
        log = self.root / "calls.jsonl"
        lines = self.until(
            f"{count} results", lambda: log.exists() and (all := log.read_text().splitlines())[count - 1 :] and all
        )
        return [json.dumps(json.loads(line)["result"]) for line in lines]

    def marked(self):
        """The workers' processes and whatever those have started, by pid."""

        def command(pid):
            try:
                if b"AGENT_WATCHDOG_WORKER=" in Path(f"/proc/{pid}/environ").read_bytes():
                    return Path(f"/proc/{pid}/comm").read_text().strip()
            except OSError:
                return None

        return {pid: name for pid in self.bench.processes() if (name := command(pid))}

    def sleeping(self, count):
        self.until(f"{count} commands", lambda: list(self.marked().values()).count("sleep") == count)


class Workers(WorkerTest):
    def test_three_are_steered_stopped_and_retried_from_the_tui_and_none_outlives_pi(self):
        self.pi(message_agents="true")
        self.tell(
            spawn("a-lead", "lead " + spawn("hand", "help +tokens=30000", wait=True), delegation={}),
            spawn("b-slow", 'hold +run="until [ -e go ]; do read -t 0.1 <> <(:); done"', thinking="low"),
            spawn("c-stuck", "try " + spawn("never", "no") + ' +run="sleep 600"'),
        )
        rows = self.workers(**{"a-lead": "finished", "hand": "finished", "b-slow": "running", "c-stuck": "running"})
        self.sleeping(1)
        self.assertEqual([own["name"] for own in rows["a-lead"]["subagents"]], ["hand"])
        self.assertIn("subagent not found", " ".join(self.results(5)))
        self.assertEqual((rows["b-slow"]["kind"], rows["b-slow"]["requestedEffort"]), ("worker", "low"))
        self.sees("shop", "watchdog: 2 of 4 workers running")
        self.session("shop", lifecycle="running", lifecycleDetail="workers")
        self.assertEqual(len(self.sessions("--all")), 1)

        def press(*steps):
            for keys, shown in steps:
                self.keys("tui", *keys)
                self.sees("tui", shown)

        self.tui()
        self.sees("tui", "c-stuck")
        press(
            (["Space", "Down", "Down"], "shop · b-slow"),
            (["m"], "Alt-↵ new line"),
            (["use the index", "Enter"], "its supervisor"),
        )
        press((["y"], "message handed"))
        (self.home / "code/shop/go").touch()
        self.logs("shop", "use the index", "--subagent", "b-slow")
        press((["Down"], "shop · c-stuck"), (["x"], "its supervisor"), (["y"], "interrupt sent"))
        self.sleeping(0)
        self.sees("tui", "stopped")
        press(
            (["r"], "A model and an effort"), ([f"{HAIKU} high", "Enter"], "its supervisor"), (["y"], "message handed")
        )
        stuck = self.workers(**{"b-slow": "finished", "c-stuck": "finished"})["c-stuck"]
        self.assertEqual((stuck["model"], stuck["requestedModel"], stuck["effort"]), (HAIKU, HAIKU, "high"))
        self.until("the resting workers to close", lambda: not self.marked())

        records = [
            json.loads(line)
            for file in self.home.glob(".pi/agent/sessions/**/*.jsonl")
            for line in file.read_text().splitlines()
        ]
        paid = sum(record.get("message", {}).get("usage", {}).get("cost", {}).get("total", 0) for record in records)
        self.assertAlmostEqual(self.session("shop", "--cost")["usage"]["costUsd"], paid, 6)
        report = json.loads(self.watchdog("report", "--json", "--by", "session"))
        self.assertEqual(len(report["rows"]), 1)
        self.assertAlmostEqual(report["total"]["costUsd"], paid, 6)

        self.watchdog("send", "shop", "--subagent", "hand", 'again +run="sleep 600 & sleep 600"', "--yes")
        self.sleeping(2)
        os.kill(self.agent_pid("shop"), signal.SIGKILL)
        self.until("every process to go", lambda: not self.marked())
        self.until("the supervisor to go", lambda: not self.runs("pi-workers"))

    def test_the_limits_queue_and_refuse_and_a_waiting_parent_makes_room(self):
        self.pi(pi_max_workers="3", pi_max_concurrent="1")
        self.tell(
            spawn("first", 'hold +run="sleep 600"'),
            spawn("lead", "lead " + spawn("hand", "help", wait=True), delegation={}),
            spawn("odd", "x", model="anthropic/nope"),
        )
        self.workers(first="running", lead="queued")
        self.assertIn("no single model", self.results(3)[2])
        self.tell(call("subagent", action="stop", name="first"), call("subagent", action="wait", name="lead"))
        self.assertIn("lead: finished on claude-opus-5-5\\ndone-1", self.results(6)[5])
        self.tell(spawn("third", "more"), spawn("fourth", "more"))
        self.assertIn("limit of 3 workers", self.results(8)[7])

        self.session("shop", lifecycle="idle")
        self.say("shop", "/watchdog-agents", "hand: finished on claude-opus-5-5, for lead")
        self.say("shop", "/watchdog-stop", "watchdog: stopped")
        self.assertIn("/watchdog-start", self.watchdog("send", "shop", "--subagent", "lead", "hi", *YES, code=1))
        self.say("shop", "/watchdog-start", "0 of 4 workers running")
        self.say("shop", "/watchdog-status", "the tool is subagent")
        self.watchdog("send", "shop", "--subagent", "lead", "and now", *YES)
        self.logs("shop", "done-2", "--subagent", "lead")
        self.say("shop", "/watchdog-open", "The dashboard is at http://127.0.0.1:4242")

    def test_a_failure_a_crash_and_a_dialog_reach_someone_and_leaving_ends_every_process(self):
        (self.root / "guard.js").write_text(PI_GUARD)
        tool = {"name": "subagent", "description": "Another extension's", "parameters": {"type": "object"}}
        taken = f"export default (pi) => pi.registerTool({json.dumps(tool)});"
        (self.root / "taken.js").write_text(taken)
        self.pi("-e", self.root / "guard.js", "-e", self.root / "taken.js")

        def start(name, task, **more):
            self.tell(call("watchdog_subagent", action="spawn", name=name, task=task, **more))

        start("broken", "fail +error=400", wait=True)
        self.assertIn("broken: failed", self.results(1)[0])
        start("asker", 'ship +run="touch deployed"', wait=True)
        self.sees("shop", "Worker asker: Allow this command?")
        self.assertEqual(self.session("shop", lifecycle="needsInput")["now"]["text"], "touch deployed")
        self.keys("shop", "Enter")
        self.assertIn("asker: finished", self.results(2)[1])
        self.assertTrue((self.home / "code/shop/deployed").exists())

        start("doomed", 'hold +run="sleep 600"')
        self.sleeping(1)
        os.kill(next(pid for pid, name in self.marked().items() if name == "pi"), signal.SIGKILL)
        self.sees("shop", "Worker doomed failed")
        self.sleeping(0)

        start("awaited", 'hold +run="sleep 600"', wait=True)
        self.sleeping(1)
        self.keys("shop", "Escape")
        self.workers(awaited="stopped")
        for nth, leave in enumerate(["/reload", "/new", "/quit"]):
            self.sleeping(0)
            self.until(
                "Pi to take messages",
                lambda: any(row["controls"]["send"]["available"] for row in self.sessions("--message-agents")),
            )
            start(f"left-{nth}", 'hold +run="sleep 600"')
            self.sleeping(1)
            self.session("shop", lifecycleDetail="workers")
            self.say("shop", leave)
            self.until(f"{leave} to end them", lambda: not self.marked())
            if leave != "/quit":
                self.sees("shop", {"/reload": "Reloaded", "/new": "New session started"}[leave])

    def test_a_guards_flag_holds_and_no_answer_is_lost_or_given_twice(self):
        (self.root / "strict.js").write_text(STRICT)
        self.pi("-e", self.root / "strict.js", "--strict")
        follow_up = call("subagent", action="send", name="a", task="and then", followUp=True, wait=True)
        self.tell(spawn("other", "hold +sleep=600"), spawn("a", 'try +sleep=1 +run="touch forbidden"'), follow_up)
        self.assertIn("done-1\\n\\ndone-2", self.results(3)[2])
        self.assertFalse((self.home / "code/shop/forbidden").exists())
        self.tell(call("subagent", action="send", name="a", task="swallow", wait=True))
        self.assertIn("no turn ran", self.results(4)[3])
        self.assertEqual(self.watchdog("send", "shop", "--subagent", "a", "more", "--wait", *YES), "done-3\n")

    def test_a_cost_limit_interrupts_the_workers_of_a_resting_pi_and_does_not_wake_it(self):
        self.pi()
        self.tell(spawn("one", 'hold +run="sleep 600"'), spawn("two", 'hold +run="sleep 600"'))
        self.sleeping(2)
        self.session("shop", lifecycleDetail="workers")
        before = self.prompts()
        self.daemon(*AT_ITS_LIMIT)
        self.workers(one="stopped", two="stopped")
        self.sleeping(0)
        self.heartbeats()
        self.assertEqual(self.prompts(), before)
        self.assertEqual((len(self.events("control")), self.events("message-skipped")), (2, []))

    def test_stopping_an_execution_stops_the_workers_of_its_owner_and_theirs(self):
        self.pi()
        self.watchdog("loop", "set", "shop")
        hand = spawn("hand", 'hold +run="sleep 600"', wait=True)
        self.tell(spawn("lead", f"lead {hand}", delegation={}), spawn("other", 'hold +run="sleep 600"'))
        self.sleeping(2)
        self.session("shop", lifecycleDetail="workers")
        self.assertIn("stopped execution", self.watchdog("execution", "stop", "loop", *YES))
        self.workers(lead="stopped", hand="stopped", other="stopped")
        self.sleeping(0)

    def test_a_background_job_ends_with_pi_and_a_daemon_does_not(self):
        self.pi()
        daemon = 'go +run="tmux -L own new -d; sleep 600"'
        self.tell(spawn("jobs", 'go +run="sleep 700 >/dev/null 2>&1 &"', wait=True), spawn("daemon", daemon))
        self.sleeping(2)
        self.watchdog("interrupt", "shop", "--subagent", "daemon", *YES)
        self.sleeping(1)
        self.say("shop", "/quit")
        self.sleeping(0)
        self.until("the supervisor to go", lambda: not self.runs("pi-workers"))
        self.assertIn("1 windows", self.tmux("-L", "own", "list-sessions"))

    def test_the_first_releases_extension_lists_no_worker_as_a_session_and_doctor_offers_the_upgrade(self):
        self.watchdog("integrate", "pi", "--with", "workers")
        released = REPO / "tests/released/0.1.0/pi-extension.js"
        (self.home / ".pi/agent/extensions/agent-watchdog.js").write_text(released.read_text())
        self.start("shop", agent="pi")
        self.tell(spawn("one", 'hold +run="sleep 600"'))
        self.sleeping(1)
        self.workers(one="running")
        self.assertEqual(len(self.sessions("--all")), 1)
        self.assertIn("integrate pi, then /reload", self.watchdog("doctor"))


class SingleChildren(LiveTest):
    def children(self, *states):
        def found():
            own = self.session("shop", "--message-agents")["subagents"]
            return tuple(child["state"] for child in own) == states and own

        return self.until(f"children to be {states}", found)

    def test_an_interrupted_codex_child_loses_its_command_and_its_parent_hears(self):
        self.start("shop", agent="codex")
        self.say("shop", 'split +subagents=1 +child="sleep 654"')
        [child] = self.children("running")
        self.until("its command", lambda: self.runs("sleep 654"))
        self.assertIn("interrupt it", child["controls"]["stop"]["reason"])
        self.assertIn("is told", self.watchdog("interrupt", "shop", "--subagent", child["id"], *YES))
        self.children("stopped")
        self.until("its command to end", lambda: not self.runs("sleep 654"))
        self.logs("shop", "I have interrupted your subagent")
        self.session("shop", lifecycle="idle")

    def test_stopping_an_execution_stops_codex_and_its_child(self):
        self.start("shop", agent="codex")
        self.watchdog("loop", "set", "shop")
        self.say("shop", 'split +subagents=1 +child="sleep 654"')
        self.until("its command", lambda: self.runs("sleep 654"))
        self.assertIn("stopped execution", self.watchdog("execution", "stop", "loop", *YES))
        self.children("stopped")
        self.until("its command to end", lambda: not self.runs("sleep 654"))
        self.session("shop", lifecycle="idle")

    def test_a_cost_limit_interrupts_codex_and_then_its_child(self):
        self.start("shop", agent="codex")
        self.say("shop", 'split +subagents=1 +child="sleep 654"')
        self.until("its command", lambda: self.runs("sleep 654"))
        self.daemon(*AT_ITS_LIMIT)
        self.children("stopped")
        self.until("its command to end", lambda: not self.runs("sleep 654"))
        self.session("shop", lifecycle="idle")
        self.assertEqual([prompt for prompt in self.prompts() if MARKER in prompt], [])

    def test_a_cost_limit_interrupts_claude_and_then_asks_it_to_stop_its_child(self):
        self.start("shop")
        self.say("shop", "split +subagents=1 +sleep=600", "done-2")
        self.children("running")
        self.say("shop", 'hold +run="sleep 654"')
        self.until("its command", lambda: self.runs("sleep 654"))
        self.daemon(*AT_ITS_LIMIT)
        self.until("its command to end", lambda: not self.runs("sleep 654"))
        self.until("the request", self.prompts)
        self.heartbeats()
        [request] = self.prompts()
        self.assertIn("stop any subagents", request)

    def assert_tidies_up_in_peace(self):
        self.published("an interrupt to be possible", lambda status: can_interrupt(status["sessions"][0]))
        self.heartbeats()
        self.assertEqual(self.events("control"), [])
        self.assertTrue(self.runs("sleep 765"))

    def test_the_turn_in_which_a_resting_claude_reads_our_stop_is_not_interrupted(self):
        self.start("shop")
        self.say("shop", 'split +subagents=1 +sleep=600 +tidy="sleep 765"', "done-2")
        self.children("running")
        self.until("its turn to be over", lambda: not can_interrupt(self.session("shop", "--message-agents")))
        self.daemon(*AT_ITS_LIMIT)
        self.until("it to tidy up", lambda: self.runs("sleep 765"))
        self.assert_tidies_up_in_peace()

    def test_a_blocked_interrupt_is_dropped_once_claude_has_read_our_stop(self):
        self.start("shop")
        self.say("shop", 'hold +run="until test -e go; do sleep 0.1; done" +tidy="sleep 765"')
        self.until("its command", lambda: self.runs("until test"))
        self.tmux("copy-mode", "-t", "lab:shop")
        self.daemon(*AT_ITS_LIMIT)
        self.until("the request", lambda: self.events("message-sent"))
        (self.home / "code/shop/go").touch()
        self.until("it to tidy up", lambda: self.runs("sleep 765"))
        self.published("the row to show it", lambda status: "sleep 765" in str(status["sessions"][0]["now"]))
        self.tmux("send-keys", "-t", "lab:shop", "-X", "cancel")
        self.assert_tidies_up_in_peace()

    def test_an_interrupt_that_copy_mode_blocks_goes_afterwards_though_a_stop_has_gone(self):
        self.start("shop")
        self.say("shop", 'hold +run="sleep 654"')
        self.until("its command", lambda: self.runs("sleep 654"))
        self.tmux("copy-mode", "-t", "lab:shop")
        self.daemon(*AT_ITS_LIMIT)
        self.until("the request", lambda: self.events("message-sent"))
        self.tmux("send-keys", "-t", "lab:shop", "-X", "cancel")
        self.until("its command to end", lambda: not self.runs("sleep 654"))
        self.until("the request to be read", self.prompts)
        self.session("shop", lifecycle="idle")
        self.assertEqual(len(self.events("message-sent")), 1)

    def test_claudes_parent_is_asked_and_a_child_that_it_stops_shows_as_stopped(self):
        self.start("shop")
        self.say("shop", "split +subagents=1 +sleep=600", "done-2")
        [child] = self.children("running")
        self.assertIn("ask its parent", self.watchdog("interrupt", "shop", "--subagent", child["id"], *YES, code=1))
        self.assertIn("may decline", self.watchdog("send", "shop", "--subagent", child["id"], "--stop", *YES))
        self.until("the request", lambda: any(child["id"] in prompt for prompt in self.prompts()))
        self.children("stopped")
