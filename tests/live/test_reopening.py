"""Finding sessions, listing what they changed, and getting them back."""

import base64
import json
import os
import re
import signal
import subprocess
import time

from browser import PHONE, BrowserTest, expect
from harness import call

PATCH = """*** Begin Patch
*** Update File: cart.py
@@
 one
-two
+2
+2.5
 three
*** Add File: tax.py
+rate = 1
*** End Patch
"""


class Reopening(BrowserTest):
    def git(self, folder, words):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words.split()]
        return subprocess.check_output(command, cwd=folder, env=self.bench.env(), text=True)

    def checkout(self, name):
        folder = self.home / "code" / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "cart.py").write_text("one\ntwo\nthree\n")
        for words in ["init -qb main", "add .", "commit -qm Begin"]:
            self.git(folder, words)
        return folder

    def open_rows(self):
        return {row["sessionId"]: row for row in self.sessions() if row["surfaceId"] and row["lifecycle"] != "ended"}

    def shows(self, row, text):
        self.until(f"{text!r} in its pane", lambda: text in self.tmux("capture-pane", "-p", "-t", row["surfaceId"]))

    def test_one_key_restores_what_ended_with_the_terminal(self):
        self.start("quit")
        self.start("shop", "--model", "sonnet")
        self.start("first", agent="codex", prompts=())
        self.tmux("kill-window", "-t", "lab:first")
        self.start("py", "--tools", "read,bash", agent="pi")
        self.share_environment("shop")
        daemon = self.daemon("--message-agents")
        self.watchdog("new", "hello", "--agent", "codex", "--dir", self.home / "code/first", "--name", "cart")
        self.watchdog("wait", "cart")
        before = {name: self.session(name) for name in ["shop", "cart", "py"]}
        quit_id = self.session("quit")["sessionId"]
        self.say("quit", "/exit")
        state = self.status_path.with_name("state.json")
        self.until("the quit to be seen", lambda: quit_id not in json.loads(state.read_text())["open"])
        self.say("py", 'wait +run="sleep 600"')
        self.session("py", lifecycle="running")
        self.heartbeats()
        environment = self.tmux("show-environment", "-g").splitlines()
        self.assertNotIn(next(line for line in environment if "API_KEY=" in line).split("=")[1], state.read_text())

        self.stop(daemon, signal.SIGKILL)
        self.lab("down")
        self.lab("up")
        # A new start gives the agents' settings the model's new address.
        for agent in ["claude", "codex", "pi"]:
            self.start(f"new-{agent}", agent=agent, prompts=())
        self.share_environment("new-claude")
        for agent in ["claude", "codex", "pi"]:
            self.tmux("kill-window", "-t", f"lab:new-{agent}")
        self.tui()
        self.sees("tui", "Restore 3 sessions?")
        self.assertRegex(self.screen("tui"), r"\[x\] py +pi .*mid-turn")
        self.assertEqual(self.screen("tui").count("mid-turn"), 1)
        self.keys("tui", "y")
        wanted = {row["sessionId"] for row in before.values()}
        self.until("exactly the three", lambda: set(self.open_rows()) == wanted)
        for row in before.values():
            again = self.open_rows()[row["sessionId"]]
            self.shows(again, "done-1")
            fields = ["name", "model", "contextWindow", "cwd"]
            self.assertEqual([again[field] for field in fields], [row[field] for field in fields])
        self.until("an empty list", lambda: json.loads(self.watchdog("restore", "--print", "--json"))["sessions"] == [])
        self.assertEqual(self.prompts(), [])
        self.watchdog("send", "shop", "--verbatim", "again", "--yes", "--message-agents")
        self.logs("shop", "done-2")

    def test_a_word_from_a_month_old_prompt_finds_its_session_and_reopens_it(self):
        self.start("shop", prompts=["Fix the Zürich invoice", "more"])
        self.share_environment("shop")
        session_id = self.session("shop")["sessionId"]
        self.say("shop", "/exit")
        self.until("its end", lambda: not self.open_rows())
        [transcript] = self.home.glob(".claude/projects/*/*.jsonl")
        then = time.time() - 29 * 86400
        stamp = time.strftime('"timestamp":"%Y-%m-%dT', time.gmtime(then))
        transcript.write_text(re.sub(r'"timestamp":"[\d-]+T', stamp, transcript.read_text()))
        os.utime(transcript, (then, then))
        self.assertEqual(self.sessions("--all"), [])

        self.dashboard("--attach")
        daemon = self.daemon()
        page = self.page(PHONE)
        page.get_by_role("link", name="History").click()
        page.get_by_label("Search").press_sequentially("ZÜRICH")
        expect(page.locator("mark")).to_have_text("Zürich")
        self.looks_right(page, "phone-history")
        page.locator(".hit").click()
        expect(page.locator(".found")).to_contain_text("Fix the Zürich invoice")
        self.looks_right(page, "phone-found")
        page.get_by_role("link", name="Details").click()
        expect(page.get_by_role("button", name="Reopen")).to_be_visible()
        self.stop(daemon)

        self.tui("--embedded")
        self.sees("tui", "History")
        self.keys("tui", "6", "/")
        self.keys("tui", "-l", "zürich")
        self.sees("tui", "prompt  Fix the Zürich invoice")
        self.keys("tui", "Enter", "r")
        self.sees("tui", f"--resume {session_id[:8]}")
        self.keys("tui", "y")
        self.shows(self.until("its row", lambda: self.open_rows().get(session_id)), "done-2")
        self.assertIn("focused", self.watchdog("reopen", session_id))
        self.assertEqual(list(self.open_rows()), [session_id])

    def test_changes_equal_gits_figures(self):
        folders = {name: self.checkout(name) for name in ["shop", "cx", "py"]}
        cart, tax = (str(folders["shop"] / name) for name in ["cart.py", "tax.py"])
        prompts = [
            call("Read", file_path=cart),
            call("Edit", file_path=cart, old_string="two", new_string="2\n2.5"),
            call("Write", file_path=tax, content="rate = 1\nbase = 2\n"),
            call("Edit", file_path=tax, old_string="base = 2\n", new_string=""),
        ]
        self.start("shop", "--permission-mode", "acceptEdits", prompts=prompts)
        patch = base64.urlsafe_b64encode(json.dumps(PATCH).encode()).decode()
        self.start("cx", "-s", "danger-full-access", agent="codex", prompts=[f"+call=apply_patch:{patch}"])
        prompts = [
            call("edit", path="cart.py", edits=[{"oldText": "two", "newText": "2\n2.5"}]),
            call("write", path="tax.py", content="rate = 1\n"),
        ]
        self.start("py", agent="pi", prompts=prompts)
        for name, folder in folders.items():
            self.session(name, lifecycle="idle")
            files = json.loads(self.watchdog("changes", name, "--json"))["files"]
            self.git(folder, "add -N tax.py")
            ours = "".join(f"{file['added']}\t{file['removed']}\t{file['path']}\n" for file in files)
            self.assertEqual([ours, self.git(folder, "diff --numstat")], ["2\t1\tcart.py\n1\t0\ttax.py\n"] * 2, name)
        self.dashboard()
        page = self.page(PHONE)
        page.get_by_role("link", name=re.compile("^shop")).click()
        page.get_by_role("link", name="Changes").click()
        page.get_by_text("cart.py · modified +2 -1").click()
        expect(page.locator(".removed")).to_have_text("-two")
        self.looks_right(page, "phone-changes")

    def test_close_ends_each_agent_and_removes_only_a_clean_worktree(self):
        repo = self.checkout("shop")
        self.watchdog("config", "set", "message-agents", "true")
        for agent in ["claude", "codex", "pi"]:
            self.start(f"first-{agent}", agent=agent, cwd=repo, prompts=())
        self.share_environment("first-claude")
        for agent in ["claude", "codex", "pi"]:
            self.watchdog("new", "hi", "--agent", agent, "--dir", repo, "--name", agent, "--worktree", agent)
            self.watchdog("wait", agent)
            folder = repo.with_name(f"shop-{agent}")
            (folder / "notes.txt").write_text("keep me")
            self.assertIn("uncommitted", self.watchdog("close", agent, "--remove-worktree", "--yes", code=1))
            if agent == "pi":
                (folder / "notes.txt").unlink()
            else:
                self.git(folder, "add .")
                self.git(folder, "commit -qm Notes")
            self.watchdog("close", agent, "--remove-worktree", "--yes")
            self.assertFalse(folder.exists())
            self.until(
                "its pane to close", lambda name=agent: name not in self.tmux("list-windows", "-F", "#W").split()
            )
        self.watchdog("new", "--agent", "shell", "--dir", repo, "--name", "mine", "--", "-i")
        self.say("mine", "claude", "❯")
        self.say("mine", "hello", "done-1")
        rows = [row for row in self.sessions() if row["surfaceId"] == self.surface("mine")]
        [session_id] = [row["sessionId"] for row in rows if row["provider"] == "claude"]
        self.watchdog("wait", session_id)
        self.watchdog("close", session_id, "--yes")
        self.say("mine", "echo still $((1 + 1))", "still 2")
        self.assertEqual(self.git(repo, "branch --format=%(refname:short)").split(), ["claude", "codex", "main"])

    def test_a_session_whose_sandbox_is_not_known_reopens_in_a_mode_that_asks(self):
        self.start("cx", "-s", "danger-full-access", "-a", "never", agent="codex")
        self.start("shop", "--permission-mode", "acceptEdits")
        self.share_environment("shop")
        for name, mode in ("cx", "workspace-write"), ("shop", "default"):
            session_id = self.session(name)["sessionId"]
            self.watchdog("close", name, "--yes", "--message-agents")
            self.watchdog("reopen", session_id, "--yes")
            self.shows(self.open_rows()[session_id], "done-1")
            self.watchdog("send", session_id, "--verbatim", "again", "--yes", "--message-agents")
            self.logs(session_id, "done-2")
            self.assertEqual(self.open_rows()[session_id]["permissionMode"], mode)
