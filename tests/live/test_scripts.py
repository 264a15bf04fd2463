"""A script starts each real agent, waits for it, reads its reply and holds a second turn."""

import json
import subprocess

from harness import LiveTest

SAY = ("--verbatim", "--wait", "--timeout", "60s", "--yes", "--message-agents")


class ScriptTest(LiveTest):
    def prepare(self, agent):
        """A first session leaves the settings and the environment that a user would have."""
        self.start("first", agent=agent, prompts=())
        self.share_environment("first")
        self.tmux("set-environment", "-g", "PI_OFFLINE", "1")
        self.folder = self.home / "code/first"

    def new(self, agent, name, *words):
        self.names.append(name)
        return json.loads(self.watchdog("new", "--agent", agent, "--dir", self.folder, "--name", name, *words))

    def heard(self):
        return [json.loads(line)["prompt"] for line in (self.root / "prompts.jsonl").read_text().splitlines()]

    def converse(self, agent):
        self.prepare(agent)
        started = self.new(agent, "fix", "hello $HOME \\n +sleep=1")
        self.assertEqual(started["surfaceId"], self.surface("fix"))
        self.assertIn("fix (", self.watchdog("wait", started["sessionId"], "--timeout", "60s"))
        self.session("fix", name="fix", unread=True, sessionId=started["sessionId"])
        self.assertEqual(self.watchdog("last", "fix"), "done-1\n")
        self.session("fix", unread=False)
        self.assertEqual(self.heard()[-1].strip(), "hello $HOME \\n +sleep=1")


class Scripts(ScriptTest):
    def second_turns(self, *prompts):
        for turn, prompt in enumerate(prompts, 2):
            self.assertEqual(self.watchdog("send", "fix", prompt, *SAY), f"done-{turn}\n")
            self.assertIn(prompt, self.heard()[-1])
        self.assertEqual(self.prompts(), [])
        self.logs("fix", "done-2")

    def compacts(self):
        (saved := self.home / "command.txt").write_text("/compact\r\n", encoding="utf-8-sig")
        self.assertEqual(self.watchdog("send", "fix", "--file", str(saved), *SAY), "")
        self.until("the compaction", lambda: "context compacted" in self.watchdog("log", "fix"))
        self.session("fix", lifecycle="idle")
        self.assertIn("typed /compact", self.watchdog("send", "fix", "/compact", *SAY[:1], *SAY[-2:]))

    def test_claude(self):
        self.converse("claude")
        (self.folder / "notes.md").write_text("a note")
        self.second_turns("two\nlines +sleep=1", "read @notes.md", "line\n" * 30 + "end", "wide " * 400 + "end")
        self.compacts()

    def test_codex(self):
        self.converse("codex")
        self.second_turns("two\nlines +sleep=1", "line\n" * 30 + "end")
        self.compacts()

    def test_pi(self):
        self.converse("pi")
        self.second_turns("two\nlines +sleep=1", "line\n" * 30 + "end")
        self.compacts()

    def test_a_prompt_is_neither_a_subcommand_nor_a_file(self):
        self.prepare("claude")
        self.start("second", agent="pi", prompts=())
        for agent, name, prompt in [("claude", "a", "doctor"), ("claude", "b", "- one\n- two"), ("pi", "c", "@x.md y")]:
            self.watchdog("wait", self.new(agent, name, prompt)["sessionId"], "--timeout", "60s")
            self.assertEqual(self.heard()[-1].strip(), prompt)

    def test_a_worktree_that_is_not_trusted_needs_you(self):
        self.prepare("claude")
        self.prepare_repo()
        self.start("second", agent="codex", prompts=())
        self.start("third", agent="pi", prompts=())
        for agent, keys in [("claude", ["Down", "Enter"]), ("codex", ["Enter"]), ("pi", ["Enter"])]:
            started = self.new(agent, agent, "--worktree", f"fix/{agent}", "hello")
            row = self.session(agent, lifecycle="needsInput", branch=f"fix/{agent}", repo=str(self.folder))
            self.assertEqual((row["sessionId"], row["now"]["kind"]), (started["sessionId"], "question"))
            self.assertIn("trust", row["now"]["text"].lower())
            self.watchdog("send", agent, "hi", "--yes", "--message-agents", code=1)
            refusal = self.watchdog("answer", agent, "--allow", "--yes", "--message-agents", code=1)
            self.assertIn("start-up dialog", refusal)
            self.assertIn("start-up dialog", self.watchdog("last", agent, code=1))
            for key in keys:
                before = self.screen(agent)
                self.keys(agent, key)
                self.until("the key", lambda before=before, agent=agent: self.screen(agent) != before)
            self.watchdog("wait", started["sessionId"], "--until", "idle", "--timeout", "60s")
            self.assertEqual(self.watchdog("last", row["shortId"]), "done-1\n")

    def prepare_repo(self):
        self.folder = self.home / "elsewhere/api"
        (self.folder / ".pi/extensions").mkdir(parents=True)
        (self.folder / ".pi/extensions/none.js").write_text("export default () => {};")
        for words in ("init -q", "add .", "-c user.name=Lab -c user.email=lab@example.com commit -qm Start"):
            subprocess.run(["git", *words.split()], cwd=self.folder, env=self.bench.env(), check=True)

    def test_a_shell_starts_a_server_and_takes_no_message(self):
        own = ("--tmux-socket", "other")
        self.addCleanup(subprocess.run, ["tmux", "-L", "other", "kill-server"], env=self.bench.env())
        started = json.loads(self.watchdog("new", "--agent", "shell", "--name", "spare", *own))
        rows = [(row["name"], row["provider"], row["surfaceId"]) for row in self.sessions(*own)]
        self.assertEqual(rows, [("spare", "shell", started["surfaceId"])])
        self.assertIn("plain shell", self.watchdog("send", "spare", "ls", "-y", "--message-agents", *own, code=1))


class ScriptsInCmux(ScriptTest):
    cmux = True

    def test_the_prompt_is_never_typed(self):
        self.converse("claude")
        self.assertNotIn("hello", (self.home / ".cmuxterm/calls.jsonl").read_text())
