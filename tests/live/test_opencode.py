"""The real OpenCode, first with no set-up and then with our plugin."""

import json
import os
import re
import shutil
import signal
import sqlite3
from contextlib import closing

from harness import LiveTest, call, read_json

YES = ("--yes", "--message-agents")
# A plugin that prompts a session again whenever it falls idle, once this file exists.
LOOP = """import fs from "node:fs";
export const Loop = async ({ client }) => ({ event: async ({ event }) => {
  if (event.type === "session.idle" && fs.existsSync("loop")) {
    fs.unlinkSync("loop");
    const body = { parts: [{ type: "text", text: 'again +run="sleep 600"' }] };
    await client.session.promptAsync({ path: { id: event.properties.sessionID }, body });
  }
}});
"""
# A plugin that runs OpenCode's own program as a child, which is no sign of a wrapper.
CHILD = """import { spawn } from "node:child_process";
export const Child = async () => ({ event: async ({ event }) => {
  const options = { env: { ...process.env, BUN_BE_BUN: "1" }, stdio: "ignore" };
  if (event.type === "session.idle") spawn(process.execPath, ["-e", "setTimeout(() => {}, 600600)"], options);
}});
"""


class OpenCode(LiveTest):
    def open(self, name, *flags, **options):
        self.start(name, *flags, agent="opencode", **options)

    def command(self, name, command):
        """A command runs from its menu, which a paste does not open."""
        self.keys(name, "-l", command)
        self.until("its menu", lambda: self.screen(name).count(command) > 1)
        self.keys(name, "Enter")

    def equals_its_footer(self, name):
        def agree():
            footer = re.search(r"([\d.]+)K \((\d+)%\) · \$([\d.]+)", self.screen(name))
            row = self.session(name, "--cost", lifecycle="idle")
            own = row["usage"]["costUsd"] - sum(child["usage"]["costUsd"] for child in row["subagents"])
            ours = (f"{row['contextTokens'] / 1000:.1f}", f"{row['contextPct']:.0f}", f"{own:.2f}")
            return footer and footer.groups() == ours and row

        return self.until("the row to equal the footer", agree)

    def query(self, sql):
        with closing(sqlite3.connect(f"file:{self.home}/.local/share/opencode/opencode.db?mode=ro", uri=True)) as db:
            return db.execute(sql).fetchall()

    def test_with_no_set_up_it_is_watched_and_gets_no_key(self):
        self.open("shop", prompts=["hello", "grow +tokens=310000", "split +subagents=2"])
        row = self.equals_its_footer("shop")
        self.assertEqual((row["title"], row["compactsAt"], row["cacheTtlMs"]), ("Lab session", 968_000, 300_000))
        self.assertEqual(
            [(it["task"], it["state"]) for it in row["subagents"]], [(f"Child {n}", "finished") for n in (1, 2)]
        )
        self.assertIn("integrate opencode", self.watchdog("send", "shop", "stop! now", *YES, code=1))

        self.daemon()
        self.say("shop", "risky +ask", "Permission required")
        self.assertEqual(self.session("shop", lifecycle="needsInput")["now"]["text"], "touch needs-permission")
        self.published("the prompt", lambda status: status["sessions"][0]["displayState"] == "needsInput")
        self.keys("shop", "Enter")
        self.sees("shop", "done-4")
        self.say("shop", "choose +question", "Which colour?")
        self.assertEqual(self.session("shop", lifecycle="needsInput")["now"]["options"], ["Red", "Blue"])
        self.keys("shop", "Escape")
        self.session("shop", lifecycle="idle", lifecycleDetail="interrupted")

        self.say("shop", "overflow +tokens=968000")
        self.logs("shop", "Conversation compacted")
        self.session("shop", lifecycle="idle", contextTokens=12_000)
        self.equals_its_footer("shop")

        self.command("shop", "/new")
        self.sees("shop", "Ask anything")
        self.say("shop", 'afresh +run="sleep 600"')
        new = self.session("shop", lifecycle="running")
        self.assertNotEqual(new["sessionId"], row["sessionId"])
        self.published("its process", lambda status: any(it["continuedAs"] for it in status["sessions"]))
        os.kill(self.agent_pid("shop"), signal.SIGKILL)
        self.published("the ends", lambda status: [it["lifecycle"] for it in status["sessions"]] == ["ended"] * 2)

    def test_a_child_that_runs_its_program_does_not_take_its_pane(self):
        plugins = self.home / ".config/opencode/plugins"
        plugins.mkdir(parents=True)
        (plugins / "child.js").write_text(CHILD)
        self.open("shop")
        self.until("the child", lambda: self.runs("600600"))
        self.session("shop", lifecycle="idle")

    def test_a_fork_is_counted_once_and_a_models_own_limit_is_its_window(self):
        self.open("shop", prompts=["hello", "grow +tokens=100000"])
        first = self.session("shop", "--cost", lifecycle="idle")
        settings = self.home / ".config/opencode/opencode.json"
        chosen = read_json(settings)
        chosen["provider"]["anthropic"]["models"] = {"claude-opus-5-5": {"limit": {"context": 400_000, "output": 8000}}}
        settings.write_text(json.dumps(chosen))
        self.tmux("kill-window", "-t", "lab:shop")
        self.open("fork", "--session", first["sessionId"], "--fork", cwd=first["cwd"], prompts=())
        self.sees("fork", "(fork #1)")
        self.say("fork", "more", "done-3")
        fork = self.session("fork", "--cost", lifecycle="idle", contextTokens=100_500)
        self.sees("fork", f"100.5K ({fork['contextPct']:.0f}%)")
        self.assertEqual((fork["contextWindow"], fork["compactsAt"]), (400_000, 392_000))
        [(own,)] = self.query("SELECT data ->> 'cost' FROM message ORDER BY time_created DESC LIMIT 1")
        rows = json.loads(self.watchdog("report", "--by", "session", "--json"))["rows"]
        costs = {row["key"]: round(row["usage"]["costUsd"], 6) for row in rows}
        self.assertEqual(
            costs, {first["sessionId"]: round(first["usage"]["costUsd"], 6), fork["sessionId"]: round(own, 6)}
        )
        self.assertAlmostEqual(fork["usage"]["costUsd"], own)

    def test_its_prompts_are_answered_from_the_tui_and_a_draft_is_left_alone(self):
        self.watchdog("integrate", "opencode")
        self.open("shop", prompts=["hello", "grow +tokens=310000"])
        self.assertEqual(self.equals_its_footer("shop")["windowSource"], "agent")
        self.tui("--message-agents")
        self.say("shop", "risky +ask", "Permission required")
        self.sees("tui", "wants to run: touch needs-permission")
        self.keys("tui", "A")
        self.sees("tui", "needs bash for")
        self.keys("tui", "y")
        self.sees("shop", "done-3")
        self.assertTrue((self.home / "code/shop/needs-permission").exists())

        self.say("shop", "choose +question", "Which colour?")
        self.session("shop", lifecycle="needsInput")
        self.watchdog("answer", "shop", "blue", *YES)
        self.logs("shop", '"Which colour?"="Blue"')
        self.sees("shop", "done-4")
        self.say(
            "shop", call("task", description="Child", subagent_type="general", prompt="go +ask"), "Permission required"
        )
        self.session("shop", lifecycle="needsInput")
        self.assertIn("answer that first", self.watchdog("send", "shop", "hi", *YES, code=1))
        self.assertIn("denied", self.watchdog("answer", "shop", "--deny", "not now", *YES))
        self.sees("shop", "done-5")

        self.paste("shop", "my draft")
        self.watchdog("send", "shop", "echo stop! now", *YES)
        self.sees("shop", "done-6")
        self.assertIn("┃  my draft", self.screen("shop").split("done-6")[1])
        self.assertIn("keys", self.watchdog("send", "shop", "/compact", "--verbatim", *YES, code=1))

    def test_a_plan_session_stays_one_through_a_nights_resume(self):
        self.watchdog("integrate", "opencode")
        self.open("shop", "--agent", "plan")
        old = self.session("shop", permissionMode="plan")
        self.daemon("--message-agents")
        self.watchdog("send", "shop", "go on", *YES)
        self.sees("shop", "done-2")
        (self.home / f"code/shop/handoff-{old['sessionId']}.md").write_text("# Handoff\n")
        self.published(
            "the handoff", lambda status: (row := status["sessions"][0])["handoff"] and row["lifecycle"] == "idle"
        )
        self.assertRegex(self.watchdog("resume", "shop", "--print"), "--prompt=.* --agent plan")
        self.watchdog("resume", "shop", "--here", *YES)
        self.logs(self.session("shop", predecessorId=old["sessionId"])["sessionId"], "done-1")
        self.assertEqual(self.query("SELECT DISTINCT data ->> 'agent' FROM message"), [("plan",)])
        self.sees("shop", "Plan · Claude Opus 5.5 Anthropic")

    def test_a_mode_that_tab_has_chosen_is_not_lost_in_a_resume(self):
        self.watchdog("integrate", "opencode")
        self.open("shop")
        old = self.session("shop", permissionMode="build", lifecycle="idle")
        (self.home / f"code/shop/handoff-{old['sessionId']}.md").write_text("# Handoff\n")
        self.daemon("--message-agents")
        self.published("the handoff", lambda status: any(row["handoff"] for row in status["sessions"]))
        self.tmux("send-keys", "-t", "lab:shop", "Tab")
        self.sees("shop", "Plan · Claude Opus 5.5 Anthropic")
        self.assertIn("--agent plan", self.watchdog("resume", "shop", "--print"))
        self.assertIn("mode has been changed", self.watchdog("resume", "shop", "--here", *YES, code=1))

    def test_a_full_one_hands_off_and_is_resumed_with_nobody_watching(self):
        self.watchdog("integrate", "opencode")
        self.open("first", prompts=())
        self.share_environment("first")
        self.tmux("kill-window", "-t", "lab:first")
        old = json.loads(
            self.watchdog(
                "new", "grow +tokens=800000", "--agent", "opencode", "--dir", self.home / "code/first", "--json"
            )
        )
        self.daemon("--message-agents", "--on-critical", "notify,resume")
        new = self.until(
            "the successor",
            lambda: next((it for it in self.sessions() if it["predecessorId"] and it["contextTokens"]), None),
        )
        self.assertEqual((new["predecessorId"], new["surfaceId"]), (old["sessionId"], old["surfaceId"]))
        self.assertIn(f"handoff-{old['sessionId']}.md", self.watchdog("log", new["sessionId"]))

    def test_a_limit_stops_a_plugins_loop_and_a_session_that_is_out_of_sight(self):
        self.watchdog("integrate", "opencode")
        plugins = self.home / ".config/opencode/plugins"
        plugins.mkdir()
        (plugins / "loop.js").write_text(LOOP)
        self.open("shop")
        self.daemon("--message-agents", "--cost-limit", "0.001", "--on-limit", "notify,interrupt")
        self.published("the limit", lambda status: status["sessions"][0]["overLimit"])
        (self.home / "code/shop/loop").touch()
        self.say("shop", "mine", "done-2")
        self.until("the interrupt", lambda: self.events("control"))
        old = self.session("shop", lifecycle="idle", lifecycleDetail="interrupted")

        self.say("shop", 'mine +run="sleep 601"')
        self.until("its command", lambda: self.runs("sleep 601"))
        self.command("shop", "/new")
        self.sees("shop", "Ask anything")
        self.say("shop", "other", "done-1")
        self.published(
            "both", lambda status: sorted(it["lifecycle"] for it in status["sessions"]) == ["idle", "running"]
        )
        [other] = [row["sessionId"] for row in self.sessions() if row["sessionId"] != old["sessionId"]]
        self.assertIn("works in its process too", self.watchdog("close", other, *YES, code=1))
        self.watchdog("interrupt", old["sessionId"], *YES)
        self.until("its end", lambda: not self.runs("sleep 601"))
        self.published("its rest", lambda status: [it["lifecycle"] for it in status["sessions"]] == ["idle"] * 2)
        self.assertIn("shows another session", self.watchdog("close", old["sessionId"], *YES, code=1))
        self.open("again", "--session", old["sessionId"], cwd=old["cwd"], prompts=())
        self.session("again", sessionId=old["sessionId"])

    def test_at_a_limit_a_persons_command_runs_and_their_escape_lets_no_loop_in(self):
        self.watchdog("integrate", "opencode")
        plugins = self.home / ".config/opencode/plugins"
        plugins.mkdir()
        (plugins / "loop.js").write_text(LOOP)
        self.open("shop")
        self.daemon("--message-agents", "--cost-limit", "0.001", "--on-limit", "notify,interrupt")
        self.published("the limit", lambda status: status["sessions"][0]["overLimit"])
        self.keys("shop", "-l", "!")
        self.sees("shop", "Shell")
        self.say("shop", "sleep 601")
        self.published("its command", lambda status: status["sessions"][0]["lifecycle"] == "running")
        self.heartbeats()
        self.assertEqual((self.events("control"), self.runs("sleep 601")), ([], True))

        (self.home / "code/shop/loop").touch()
        self.keys("shop", "Escape")
        self.sees("shop", "again to interrupt")
        self.keys("shop", "Escape")
        self.until("the loop's interrupt", lambda: self.events("control"))

    def test_a_switch_back_to_a_working_session_joins_no_costs(self):
        self.watchdog("integrate", "opencode")
        self.open("shop", prompts=["hello +tokens=300000"])
        first = self.session("shop", "--cost", lifecycle="idle")
        limit = first["usage"]["costUsd"] * 1.7
        self.daemon("--message-agents", "--cost-limit", f"{limit:.3f}", "--on-limit", "notify,interrupt")
        self.say("shop", 'long +tokens=20000 +run="sleep 601"')
        self.until("its command", lambda: self.runs("sleep 601"))
        self.command("shop", "/new")
        self.sees("shop", "Ask anything")
        self.say("shop", "other +tokens=300000", "done-1")
        self.assertEqual([row["continuedAs"] for row in self.heartbeats()["sessions"]], [None, None])
        self.command("shop", "/sessions")
        self.sees("shop", "Search")
        self.keys("shop", "Down", "Enter")
        self.sees("shop", "sleep 601")
        self.heartbeats()
        self.assertEqual((self.events("cost"), self.runs("sleep 601")), ([], True))

    def test_spend_that_is_undone_still_counts_and_later_turns_have_later_positions(self):
        self.open("shop", prompts=["hello +tokens=300000"])
        first = self.session("shop", "--cost", lifecycle="idle")
        self.daemon("--cost-limit", f"{first['usage']['costUsd'] * 1.7:.3f}")
        before = [json.loads(line)["offset"] for line in self.watchdog("log", "shop", "--json").splitlines()]
        self.command("shop", "/undo")
        self.sees("shop", "reverted")
        self.paste("shop", " +sleep=4")
        self.keys("shop", "Enter")
        self.published("the limit", lambda status: status["sessions"][0]["overLimit"])
        after = [json.loads(line)["offset"] for line in self.watchdog("log", "shop", "--json").splitlines()]
        self.assertGreater(min(after), max(before))

    def test_spend_that_is_undone_while_no_engine_runs_still_counts(self):
        self.open("shop", prompts=["hello +tokens=300000"])
        first = self.session("shop", "--cost", lifecycle="idle")
        limit = ("--cost-limit", f"{first['usage']['costUsd'] * 1.7:.3f}")
        daemon = self.daemon(*limit)
        self.published("its cost", lambda status: any(row["usage"] for row in status["sessions"]))
        self.stop(daemon)
        self.command("shop", "/undo")
        self.sees("shop", "reverted")
        self.keys("shop", "Enter")

        def has_replied_again():
            # For a moment the session has no message at all.
            return (self.session("shop", lifecycle="idle")["lastActivityAt"] or "") > first["lastActivityAt"]

        self.until("the same reply again", has_replied_again)
        self.daemon(*limit)
        self.published("the limit", lambda status: status["sessions"][0]["overLimit"])

    def test_under_a_wrapper_it_takes_messages_and_resumes_without_an_approval_that_was_turned_off(self):
        self.watchdog("integrate", "opencode")
        wrapper = self.root / "bin/opencode"
        real = shutil.which("opencode", path=self.bench.env()["PATH"])
        wrapper.write_text(f'#!/bin/bash\n({real} "$@"; exit)\nexit\n')
        wrapper.chmod(0o755)
        self.open("shop", "--auto")
        self.assertTrue(self.runs(str(wrapper)))
        session_id = self.session("shop", lifecycle="idle")["sessionId"]
        self.watchdog("send", "shop", "go on", *YES)
        self.sees("shop", "done-2")
        (self.home / f"code/shop/handoff-{session_id}.md").write_text("# Handoff\n")
        self.assertIn("--auto", self.watchdog("resume", "shop", "--print"))
        self.keys("shop", "C-p")
        self.sees("shop", "Search")
        self.keys("shop", "-l", "Disable auto")
        self.sees("shop", "Disable auto-approve")
        self.keys("shop", "Enter")
        self.sees("shop", "┃  Build · ")
        self.assertNotIn("--auto", self.watchdog("resume", "shop", "--print"))
