"""From an empty home to a phone, and a page that stays true while things change and the link drops."""

import contextlib
import json
import os
import pty
import re
import subprocess
import sys

from browser import DESK, PHONE, BrowserTest, expect
from harness import BINARY, call
from ntfy import Ntfy
from webkit import WebKit

LANDSCAPE = PHONE | {"viewport": {"width": 844, "height": 390}}
# A stand-in that runs each unit as its file says. It is called as `systemctl --user VERB ... UNIT`.
SYSTEMCTL = """
import os, shlex, subprocess, sys
from pathlib import Path
home, verb, unit = Path.home(), sys.argv[2], sys.argv[-1]
pid = home / f"{unit}.pid"
if verb == "restart" and not pid.exists():
    lines = [line.split("=", 1) for line in (home / ".config/systemd/user" / unit).open() if "=" in line]
    variables = dict(shlex.split(value)[0].split("=", 1) for key, value in lines if key == "Environment")
    command = shlex.split(dict(lines)["ExecStart"]) + ["--port", "0"] * ("dashboard" in unit)
    log = open(home / "daemon.log", "a")
    job = subprocess.Popen(command, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0)
    pid.write_text(str(job.pid))
elif verb == "show":
    print(f"ActiveState=active\\nMainPID={pid.read_text()}" if pid.exists() else "ActiveState=inactive")
"""


class Setup(BrowserTest):
    def run_setup(self):
        """The lab's panes have a network of their own, so this runs on a terminal outside them."""
        self.terminal, its_end = pty.openpty()
        self.shown = ""
        os.set_blocking(self.terminal, False)
        self.addCleanup(os.close, self.terminal)
        streams = {"stdin": its_end, "stdout": its_end, "stderr": its_end}
        self.addCleanup(self.stop, subprocess.Popen([BINARY, "setup"], env=self.bench.env(), **streams))
        os.close(its_end)

    def says(self, pattern):
        def found():
            with contextlib.suppress(OSError):
                self.shown += os.read(self.terminal, 65536).decode(errors="replace")
            return re.search(pattern, self.shown)

        return self.until(pattern, found)[0]

    def answer(self, question, reply):
        self.says(re.escape(question))
        os.write(self.terminal, f"{reply}\n".encode())

    def evidence(self):
        return f"{self.shown}\n{super().evidence()}"

    def test_setup_alone_leads_to_a_push_whose_link_opens_a_request(self):
        systemctl = self.root / "bin/systemctl"
        systemctl.write_text(f"#!{sys.executable}{SYSTEMCTL}")
        systemctl.chmod(0o755)
        ntfy = Ntfy(self)
        self.start("first", prompts=())
        self.run_setup()
        for question in ["background?", "Integrate claude?", "Integrate pi?", "Integrate opencode?"]:
            self.answer(f"{question} [Y/n]", "")
        self.answer("messages to agents? [y/N]", "y")
        self.answer("prompts? [Y/n]", "")
        self.answer("your phone? [y/N]", "y")
        self.answer("own server or URL:", ntfy.url)
        self.answer("Run the dashboard? [y/N]", "y")
        log = self.home / "daemon.log"
        self.url = self.until("its address", lambda: re.search(r"http://[\d.:]+", log.read_text()))[0]
        self.answer("reach the dashboard? [y/N]", "y")
        self.answer("leads to port", self.url)
        self.answer("Pair a phone? [y/N]", "y")
        page = self.page(PHONE, pair=None)
        page.goto(self.says(r"http\S+#pair=[\w-]{11}"))
        expect(page.get_by_role("heading", name="Sessions")).to_be_visible()
        self.answer("Press Enter once", "")
        self.answer("Send a test? [y/N]", "y")
        self.says("Setup has ended")
        topic = self.says(rf"{ntfy.url}/watchdog-\w+")
        self.assertEqual([message["title"] for message in ntfy.messages(topic)], ["agent-watchdog test"])

        self.start("shop", prompts=())
        self.say("shop", "go +ask")
        self.assertIn("a dashboard answers", self.watchdog("doctor"))
        # ntfy limits how often it may be asked, so the wait for `blocked-after` is on the desktop's alert.
        self.until("the alert", lambda: any("shop" in title for title in self.notified()), patience=150)
        [alert] = self.until("its push", lambda: ntfy.messages(topic)[1:])
        page.goto(alert["click"])
        page.get_by_role("button", name="Allow once").click()
        self.sees("shop", "done-1")
        self.assertTrue((self.home / "code/shop/needs-permission").exists())


class Page(BrowserTest):
    def setUp(self):
        super().setUp()
        self.watchdog("config", "set", "message-agents", "true")
        self.watchdog("integrate", "claude", "--with", "answers")

    def open(self, size, *flags):
        self.start("shop", *flags)
        self.watcher, self.server = self.daemon(), self.dashboard("--attach")
        page = self.page(size)
        page.get_by_role("link", name=re.compile("^shop")).click()
        self.outcomes = page.get_by_role("status", name="Outcomes")
        self.card = page.get_by_role("region", name="What it waits for")
        return page

    def restart_dashboard(self):
        self.stop(self.server)
        self.server = self.dashboard("--attach", port=self.url.rsplit(":", 1)[1])

    def heard(self, text):
        lines = (self.root / "prompts.jsonl").read_text().splitlines()
        return [json.loads(line)["prompt"] for line in lines].count(text)

    @contextlib.contextmanager
    def link_cut(self, page, step, lost):
        """Loses each request of this step, or each reply to one."""

        def cut(route):
            if lost == "reply":
                route.fetch()
            route.abort()

        pattern = "**/api/v1/actions" + "/*" * (step == "commit")
        page.route(pattern, cut)
        yield
        page.unroute_all(behavior="wait")

    def dismiss(self):
        self.outcomes.get_by_role("button", name="Dismiss").click()

    def test_a_link_cut_at_any_step_of_a_send_gives_no_false_outcome_and_sends_once(self):
        page = self.open(PHONE)
        box, send = page.get_by_label("Your message"), page.get_by_role("button", name="Send", exact=True)
        for lost in "request", "reply":
            with self.link_cut(page, "prepare", lost):
                box.fill("never")
                send.click()
                expect(page.get_by_role("dialog")).to_contain_text("nothing was done")
                self.confirm(page, "Close")
        cases = [(lost, reloads) for lost in ("request", "reply") for reloads in (False, True)]
        for turn, (lost, reloads) in enumerate(cases, 2):
            text = f"message {turn}"
            with self.link_cut(page, "commit", lost):
                self.send(page, text)
                expect(self.outcomes).to_contain_text("not known")
                if reloads:
                    page.reload()
                    expect(self.outcomes).to_contain_text("not known")
                expect(box).to_have_value(text)
                expect(send).to_be_disabled()
                self.looks_right(page, "phone-unanswered")
            expect(box).to_have_value("")
            self.assertNotIn("not done", self.outcomes.inner_text())
            self.sees("shop", f"done-{turn}")
            self.session("shop", lifecycle="idle")
        with self.link_cut(page, "commit", "reply"):
            self.send(page, "last")
            self.sees("shop", "done-6")
            self.restart_dashboard()
        expect(self.outcomes).to_contain_text("no record of that")
        self.assertNotIn("not done", self.outcomes.inner_text())
        counts = [self.heard(text) for text in ["never", *(f"message {turn}" for turn in range(2, 6)), "last"]]
        self.assertEqual(counts, [0, 1, 1, 1, 1, 1])

    def test_a_link_cut_at_any_step_of_an_answer_gives_no_false_outcome(self):
        page = self.open(PHONE)
        allow, made = page.get_by_role("button", name="Allow once"), self.home / "code/shop/needs-permission"
        self.say("shop", "go +ask")
        for lost in "request", "reply":
            with self.link_cut(page, "prepare", lost):
                allow.click()
                expect(self.outcomes).to_contain_text("not done")
                self.dismiss()
        for turn, lost in (2, "request"), (3, "reply"):
            self.assertFalse(made.exists())
            with self.link_cut(page, "commit", lost):
                allow.click()
                expect(self.outcomes).to_contain_text("not known")
            expect(self.outcomes).to_contain_text("Allowed Bash")
            self.sees("shop", f"done-{turn}")
            made.unlink()
            self.say("shop", "go +ask")
            page.reload()

        # The keyboard wins while the Allow is on its way.
        with self.link_cut(page, "commit", "request"):
            allow.click()
            expect(self.outcomes).to_contain_text("not known")
            self.keys("shop", "Escape")
            expect(self.card).to_be_hidden()
        expect(self.outcomes).to_contain_text("Allow once (shop): not done")
        self.assertNotRegex(self.outcomes.inner_text(), r"`|claude \w{8}")
        self.looks_right(page, "phone-refused")
        page.get_by_role("link", name="All sessions").click()
        self.dismiss()
        self.assertFalse(made.exists())

    def test_a_request_takes_neither_a_stray_tap_nor_the_words_being_typed(self):
        page = self.open(DESK)
        box, folder = page.get_by_label("Your message"), self.home / "code/shop"
        box.fill("half a")
        self.say("shop", " ".join(call("Write", file_path=str(folder / name), content="x") for name in "ab"))
        expect(self.card).to_contain_text("A new request")
        page.keyboard.type(" thought")
        expect(box).to_have_value("half a thought")
        self.looks_right(page, "desk-folded")
        page.get_by_role("button", name="Show it").click()
        spot = page.get_by_role("button", name="Allow once").bounding_box()
        self.keys("shop", "1")
        expect(self.card).to_contain_text("A new request")
        page.mouse.click(spot["x"] + 9, spot["y"] + 9)

        page.get_by_role("link", name="Terminal").click()
        take = page.get_by_role("button", name="Take the keyboard")
        take.click(trial=True)
        spot = take.bounding_box()
        take.click()
        enter = page.get_by_role("button", name="Enter")
        expect(enter).to_be_visible()
        page.mouse.move(enter.bounding_box()["x"] + 9, spot["y"] + 9)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        expect(enter).to_be_enabled()
        self.heartbeats()
        self.assertEqual([(folder / name).exists() for name in "ab"], [True, False])

    def test_after_an_outage_every_part_recovers_and_drafts_outlive_the_page(self):
        page = self.open(PHONE)
        page.get_by_label("Your message").fill("keep --this")
        page.goto(f"{self.url}/new")
        page.get_by_label("First prompt").fill("and this")
        context = page.context
        page.close()
        page = context.new_page()
        page.goto(f"{self.url}/new")
        expect(page.get_by_label("First prompt")).to_have_value("and this")
        self.say("shop", "go +ask")
        session = f"sessions/{self.session('shop', lifecycle='needsInput')['sessionId']}"
        for path, shows in ("devices", "this one"), (session, "Allow once"):
            page.route("**/api/v1/**", lambda route: route.abort())
            page.goto(f"{self.url}/{path}")
            expect(page.get_by_text("did not answer")).to_be_visible()
            page.unroute_all()
            expect(page.get_by_text(shows)).to_be_visible()
        expect(page.get_by_label("Your message")).to_have_value("keep --this")
        self.assertEqual(page.get_by_label("Your message").get_attribute("spellcheck"), "false")
        page.get_by_role("link", name="Terminal").click()
        page.get_by_role("button", name="Take the keyboard").click()
        page.get_by_role("button", name="Down").click(trial=True)
        self.stop(self.watcher)
        page.get_by_role("button", name="Down").click()
        expect(page.get_by_role("alert")).to_contain_text("No daemon answers")
        expect(page.get_by_role("button", name="Take the keyboard")).to_be_hidden()
        self.daemon()
        expect(page.get_by_role("alert")).to_be_hidden()
        expect(page.get_by_role("button", name="Take the keyboard")).to_be_visible()

    def test_it_follows_the_session_through_clear_a_resume_and_a_trust_dialog(self):
        page = self.open(DESK)
        self.share_environment("shop")
        first = page.url
        page.get_by_label("Your message").fill("my draft")
        self.say("shop", "/clear")
        expect(page).not_to_have_url(first)
        self.assertIn(self.session("shop")["sessionId"], page.url)
        expect(page.get_by_label("Your message")).to_have_value("my draft")

        self.say("shop", "hello", "done-1")
        second = page.url
        handoff = self.home / f"code/shop/handoff-{self.session('shop')['sessionId']}.md"
        handoff.write_text("See [the plan](docs/plan.md).")
        self.say("shop", "more", "done-2")
        page.get_by_role("link", name="Handoff", exact=True).click()
        expect(page.locator(".markdown")).to_contain_text("the plan docs/plan.md")
        page.get_by_role("button", name="Resume from its handoff").click()
        self.confirm(page, "Confirm")
        expect(page).not_to_have_url(re.compile(re.escape(second)))

        self.start("cx", agent="codex", prompts=())
        subprocess.run(["git", "init", "-q", self.home / "untrusted"], env=self.bench.env(), check=True)
        page.goto(f"{self.url}/new")
        page.get_by_label("Agent").select_option("codex")
        for label, text in ("Folder", "~/untrusted"), ("First prompt", "hello"), ("Name", "fresh"):
            page.get_by_label(label).fill(text)
        page.get_by_role("button", name="Review").click()
        self.confirm(page, "Start")
        expect(self.card).to_contain_text(re.compile("trust", re.I))
        self.keys("fresh", "Enter")
        expect(page.get_by_role("region", name="Conversation")).to_contain_text("done-1")

    def test_on_its_side_a_phone_shows_all_of_a_plan_a_question_and_a_command(self):
        page = self.open(LANDSCAPE, "--permission-mode", "plan")
        [transcript] = self.home.glob(".claude/projects/*/*.jsonl")
        plan = self.home / re.search(r'"planFilePath":"(.*?)"', transcript.read_text())[1]
        plan.parent.mkdir(exist_ok=True)
        plan.write_text("# Add a cart\n\n" + "".join(f"- Step {nth}\n" for nth in range(17)))
        self.say("shop", call("ExitPlanMode"))
        expect(self.card.get_by_role("listitem")).to_have_count(17)
        approve = page.get_by_role("button", name="Approve")
        expect(self.card.get_by_text("Scroll for the rest")).to_be_in_viewport()
        expect(approve).not_to_be_in_viewport()
        self.looks_right(page, "landscape-plan")
        page.get_by_label("What should change?").fill("nothing")
        page.get_by_role("link", name="Changes").click()
        page.go_back()
        expect(page.get_by_label("What should change?")).to_have_value("nothing")
        page.get_by_label("acceptEdits").check()
        approve.click()
        self.sees("shop", "accept edits on")
        self.sees("shop", "done-2")

        self.say("shop", "ask +question")
        page.reload()
        page.get_by_label("Your own answer").fill("Mauve, please")
        page.get_by_role("button", name="Answer").click()
        self.logs("shop", "Mauve, please")

    def test_a_period_is_the_same_in_any_zone_and_a_read_only_link_is_not_ignored(self):
        self.dashboard("--demo")
        page = self.page(DESK | {"timezone_id": "Pacific/Kiritimati"})
        with page.expect_response("**/report?since=7d&by=day") as asked:
            page.get_by_role("link", name="Spend").click()
        report = asked.value.json()
        expect(page.get_by_text("agent-watchdog report --since 7d --by project")).to_be_visible()
        expect(page.locator(".axis span").last).to_have_text(report["dates"][-1])
        self.assertEqual(len(report["dates"]), 8)
        page.goto(f"{self.url}/operator/run/999")
        expect(page.get_by_text("That execution is no longer listed")).to_be_visible()
        expect(page.locator(".node")).to_have_count(0)

        page.on("dialog", lambda dialog: dialog.accept())
        link = json.loads(self.watchdog("dashboard", "pair", "--read-only"))["url"]
        page.goto(f"{self.url}/#{link.split('#')[1]}")
        expect(page.get_by_role("heading", name="Sessions")).to_be_visible()

        def are_read_only():
            return [own["readOnly"] for own in json.loads(self.watchdog("dashboard", "devices", "--json"))]

        self.until("one read-only device", lambda: are_read_only() == [True])

    def test_webkit_pairs_sends_and_answers(self):
        self.start("shop")
        self.dashboard()
        safari = WebKit(self)
        safari.post("/url", {"url": f"{self.url}/#pair={self.code()}"})
        safari.click("//a[@class='row']")
        safari.type("//textarea", "go +ask")
        safari.click("//button[.='Send']")
        safari.find("//dialog//pre")
        self.assertLess(safari.evaluate("document.querySelector('dialog').offsetHeight"), 400)
        safari.click("//dialog//button[.='Send']")
        safari.click("//button[.='Allow once']")
        safari.find("//*[@aria-label='Conversation'][contains(., 'done-2')]")
        self.assertTrue((self.home / "code/shop/needs-permission").exists())
