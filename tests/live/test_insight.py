"""Subagents, warnings, hooks, replay, the status-line tap and policies, on the real Claude Code."""

import json
import re

from harness import BINARY, LiveTest


class Insight(LiveTest):
    def test_a_run_is_seen_from_inside_and_replayed(self):
        hook = {"on": ["needsInput"], "run": ["sh", "-c", 'cat >>"$HOME/hook.jsonl"']}
        self.watchdog("config", "set", "hooks", json.dumps([hook]))
        self.start("shop")
        daemon = self.daemon("--stall-after", "8s")

        def states(status):
            return [child["state"] for child in status["sessions"][0]["subagents"]]

        self.say("shop", "split +subagents=2 +sleep=4")
        self.published("two running subagents", lambda status: states(status) == ["running"] * 2)
        self.published("two finished subagents", lambda status: states(status) == ["finished"] * 2)
        row = self.session("shop", "--cost", lifecycle="idle")
        self.assertEqual([child["task"] for child in row["subagents"]], ["Child 1", "Child 2"])
        self.assertGreater(row["usage"]["costUsd"], sum(child["usage"]["costUsd"] for child in row["subagents"]))
        self.assertIn("child 2 +sleep", self.watchdog("inspect", "shop", "--subagent", "Child 2"))

        self.say("shop", "again +loop=7")
        self.until("the loop", lambda: self.events("loop"))
        self.session("shop", lifecycle="idle")
        self.say("shop", "slow +sleep=14")
        self.until("the stall", lambda: self.events("stall"))
        self.session("shop", lifecycle="idle")
        self.say("shop", "go +ask", "Do you want to proceed")
        log = self.home / "hook.jsonl"
        self.until("the hook", lambda: log.exists() and log.read_text().endswith("\n"))
        self.heartbeats()
        [call] = map(json.loads, log.read_text().splitlines())
        self.assertEqual(
            (call["transition"]["to"], call["session"]["lifecycleDetail"]), ("needsInput", "permission prompt")
        )
        self.assertEqual(self.notified(), ["Looping: shop", "Stalled: shop"])
        self.stop(daemon)

        self.assertIn("the same Bash call gave the same result", self.watchdog("events"))
        self.tmux("new-window", "-d", "-t", "lab:", "-n", "replay", str(BINARY), "replay")
        self.names.append("replay")
        self.sees("replay", "REPLAY")
        self.keys("replay", "+", "+")
        self.sees("replay", "paused")
        self.sees("replay", "◆ needs you")

        def position():
            return re.search(r" \d+/\d+", self.screen("replay"))[0]

        for earlier in ("▲ stalled", "● running general-purpose"):
            while earlier not in self.screen("replay"):
                before = position()
                self.keys("replay", ",")
                self.until(f"a step back towards {earlier}", lambda before=before: position() != before)
        self.keys("replay", "h")
        self.sees("replay", "every control is off")

    def test_the_tap_keeps_the_users_status_line_and_follows_a_rewind(self):
        own = {"type": "command", "command": 'grep -q session_id && echo "it\'s mine" # a comment', "padding": 1}
        self.claude_settings(statusLine=own)
        self.watchdog("integrate", "claude")
        self.start("shop", prompts=["one +tokens=50000", "two +tokens=200000"])
        self.sees("shop", "it's mine")
        self.session("shop", contextTokens=200000, contextWindow=400000, windowSource="agent")
        self.say("shop", "/rewind", "(current)")
        self.keys("shop", "Up")
        self.sees("shop", "❯ two")
        self.keys("shop", "Enter")
        self.sees("shop", "Restore conversation")
        self.keys("shop", "Enter")
        self.session("shop", contextTokens=50000)
        self.watchdog("integrate", "claude", "--remove")
        self.assertEqual(json.loads((self.home / ".claude/settings.json").read_text())["statusLine"], own)


class Policies(LiveTest):
    def test_a_ready_artifact_wakes_the_idle_owner_once_and_leaves_the_busy_one(self):
        self.start("rests")
        self.start("works")
        self.say("works", "slow +sleep=600")
        pool = {
            "when": "pool-ready",
            "pool": {"path": "~/queue", "status": ["ready"]},
            "idle-for": "1s",
            "scan-every": "1s",
        }
        policies = [pool | {"name": name, "cwd": [f"~/code/{name}"]} for name in ("rests", "works")]
        self.watchdog("config", "set", "policies", json.dumps(policies))
        daemon = self.daemon("--message-agents")
        waiting = ["no work is waiting"] * 2
        self.published("empty pools", lambda status: [policy["reason"] for policy in status["policies"]] == waiting)
        (self.home / "queue").mkdir()
        (self.home / "queue/task-1.md").write_text("---\nstatus: ready\n---\nReview it.\n")
        [prompt] = self.until("the wake", self.prompts)
        self.assertRegex(prompt, r"wake from policy rests \(idle for \d+s; ready in .*/queue: task-1.md\)")
        self.until("its event", lambda: self.events("policy"))
        self.stop(daemon)
        self.daemon("--message-agents")
        reasons = [policy["reason"] for policy in self.heartbeats(4)["policies"]]
        self.assertEqual(reasons, ["the last nudge was less than 10m ago", "its owner is working"])
        self.assertEqual((self.prompts(), self.prompts(self.session("works")["sessionId"])), ([prompt], []))
