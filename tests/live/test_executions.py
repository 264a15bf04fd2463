"""Each real agent reports a loop through the tool, and is warned of and stopped."""

import asyncio
import json
from pathlib import Path

from harness import BINARY, LiveTest, call

from mcp import ClientSession, StdioServerParameters, stdio_client


def report(**arguments):
    return call("watchdog_execution", **arguments)


LOOP = [report(action="loop", execution="fix"), *[report(action="verify", execution="fix", result="fail")] * 3]


class Executions(LiveTest):
    def prepare(self, agent):
        self.start("first", agent=agent, prompts=())
        first = Path(f"/proc/{self.agent_pid('first')}/cwd")
        self.tmux("kill-window", "-t", "lab:first")
        self.until("it to save its settings and go", lambda: not first.exists())
        for parts in [(), ("--with", "executions")][agent not in ("pi", "opencode") :]:
            self.watchdog("integrate", agent, *parts)
        hook = {"on": ["runaway"], "run": ["sh", "-c", 'cat >>"$HOME/runaways"']}
        self.watchdog("config", "set", "hooks", json.dumps([hook]))
        self.start("shop", agent=agent)
        if agent == "claude":  # it takes prompts before its servers have listed their tools
            logs = ".cache/claude-cli-nodejs/*shop*/mcp-logs-*/*"
            self.until("the tool", lambda: any("established" in log.read_text() for log in self.home.glob(logs)))
        self.watcher = self.daemon("--message-agents", "--on-limit", "notify,interrupt")

    def tell(self, *words):
        self.watchdog("send", "shop", " ".join(words), "--verbatim", "--yes")

    def results(self, count):
        log = self.root / "calls.jsonl"
        lines = self.until(
            "the results", lambda: log.exists() and (all := log.read_text().splitlines())[count - 1 :] and all
        )
        return [json.dumps(json.loads(line)["result"]) for line in lines]

    def executions(self):
        return json.loads(self.watchdog("execution", "list", "--json"))

    def runs_away_and_is_stopped(self, agent):
        self.prepare(agent)
        self.tell("go", *LOOP)
        self.assertIn("runaway", self.results(4)[-1])
        row = self.session("shop", lifecycle="idle", stage="attempt #4")
        [run] = self.executions()
        self.assertEqual((run["sessionId"], run["subagent"]), (row["sessionId"], None))
        self.assertGreater(run["usedTokens"], run["activations"][0]["usedTokens"])

        self.watchdog("loop", "set", "fix", "--max-tokens", str(run["usedTokens"] + 60_000))
        self.tell(
            "more +tokens=70000",
            report(action="update", execution="fix", policy={"maxTokens": 10**9}),
            '+run="sleep 600"',
        )
        self.until("the interrupt", lambda: self.events("control"))
        self.session("shop", lifecycle="idle")
        self.assertIn("tokens", self.events("budget")[-1])
        self.assertLess(self.executions()[0]["policy"]["maxTokens"], 10**9)
        self.assertEqual(len((self.home / "runaways").read_text().splitlines()), 1)

        self.stop(self.watcher)
        self.tmux("new-window", "-d", "-t", "lab:", "-n", "replay", str(BINARY), "replay")
        self.names.append("replay")
        self.sees("replay", "Sessions")
        self.keys("replay", "E")
        for words in "▲ runaway", "▲ budget", "✗ verify   failed · 3 attempts":
            self.sees("replay", words)

    def test_claude(self):
        self.runs_away_and_is_stopped("claude")

    def test_codex(self):
        self.runs_away_and_is_stopped("codex")
        self.assertIn("app server", self.events("message-sent")[0])
        self.watchdog("integrate", "codex", "--remove")
        self.assertNotIn("mcp_servers", (self.home / ".codex/config.toml").read_text())

    def test_pi(self):
        self.runs_away_and_is_stopped("pi")

    def test_opencode(self):
        self.runs_away_and_is_stopped("opencode")

    def test_claudes_calls_are_its_subagents_or_the_new_sessions_after_clear(self):
        self.prepare("claude")
        self.tell("go", call("Agent", description="Fixer", subagent_type="general-purpose", prompt=" ".join(LOOP)))
        self.until("the hook", lambda: (self.home / "runaways").exists())
        old = self.session("shop", lifecycle="idle")
        self.assertEqual([run["subagent"] for run in self.executions()], [old["subagents"][0]["id"]])

        self.say("shop", "/clear")
        new = self.session("shop", contextTokens=None)
        self.say("shop", "again " + LOOP[0], "done-1")
        owners = [(run["sessionId"], run["iteration"]) for run in self.executions()]
        self.assertEqual(owners, [(old["sessionId"], 4), (new["sessionId"], 1)])

    def test_a_person_stops_it_retries_a_node_and_a_successor_inherits_it(self):
        self.prepare("claude")
        self.tell("go", LOOP[0], '+run="sleep 600"')
        self.session("shop", stage="attempt")
        self.until("the command", lambda: "sleep 600" in self.screen("shop").split("+run")[-1][20:])
        self.watchdog("execution", "stop", "fix", "--node", "attempt", code=2)
        self.watchdog("execution", "stop", "fix", "--node", "attempt", "--yes")
        old = self.session("shop", lifecycle="idle")
        self.watchdog("execution", "retry-node", "fix", "attempt", "try a smaller change", "--yes")
        self.assertIn("smaller change", self.until("the retry", self.prompts)[0])
        self.assertEqual([own["status"] for own in self.executions()[0]["activations"]], ["stopped", "running"])

        self.session("shop", lifecycle="idle")
        self.watchdog("send", "shop", "--handoff", "--yes")
        self.until("the handoff", lambda: self.session("shop", lifecycle="idle")["handoff"])
        before = self.executions()[0]["usedTokens"]
        self.watchdog("resume", "shop", "--yes")
        self.assertNotIn(self.executions()[0]["sessionId"], (None, old["sessionId"]))
        self.until("its spending", lambda: (self.executions()[0]["usedTokens"] or 0) > before)

    def test_an_automatic_successor_inherits_it_though_a_person_prompts_it_first(self):
        self.prepare("claude")
        self.stop(self.watcher)
        night = ("--message-agents", "--on-critical", "notify,resume")
        watcher = self.daemon(*night)
        self.say("shop", f"go {LOOP[0]} +tokens=310000")
        old = self.until("the execution", self.executions)[0]["sessionId"]
        self.published("its successor", lambda status: any(row["predecessorId"] for row in status["sessions"]))
        self.stop(watcher)
        self.say("shop", "mine", "done-1")
        self.daemon(*night)
        new = self.session("shop", predecessorId=old)["sessionId"]
        self.assertEqual(self.prompts(new), [])
        self.until("its execution", lambda: self.executions()[0]["sessionId"] == new)
        self.assertEqual(self.events("incomplete"), [])

    def test_the_official_sdks_client(self):
        async def converse():
            server = StdioServerParameters(command=str(BINARY), args=["mcp"], env=self.bench.env())
            async with stdio_client(server) as streams, ClientSession(*streams) as session:
                await session.initialize()
                [tool] = (await session.list_tools()).tools
                steps = [("loop", "own"), ("show", "own"), ("show", "loop")]
                return [await session.call_tool(tool.name, {"action": a, "execution": e}) for a, e in steps]

        self.watchdog("loop", "set", "root")
        began, shown, another = asyncio.run(converse())
        self.assertEqual(began.content[0].text, "own: running")
        self.assertIn("● attempt", shown.content[0].text)
        self.assertIn("there is no execution", another.content[0].text)
