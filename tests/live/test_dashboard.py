"""The dashboard in a real browser and from curl, on the real agents."""

import json
import re
import subprocess
import sys
from pathlib import Path

from browser import DESK, PHONE, BrowserTest, expect
from harness import BINARY, REPO

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"


class Dashboard(BrowserTest):
    def setUp(self):
        super().setUp()
        self.watchdog("config", "set", "message-agents", "true")

    def test_from_a_phone_pair_start_approve_read_type_and_confirm_a_handoff(self):
        self.watchdog("integrate", "claude", "--with", "answers")
        self.start("first", prompts=())
        self.share_environment("first")
        self.daemon("--on-critical", "handoff")
        self.dashboard()
        page = self.page(PHONE, pair=None)
        self.looks_right(page, "phone-pair")
        page.get_by_label("Code").fill(self.code().lower())
        page.get_by_role("button", name="Pair").click()

        page.get_by_role("link", name="New").click()
        page.get_by_label("Folder").fill("~/code/first")
        page.get_by_label("First prompt").fill("hello")
        page.get_by_label("Name").fill("fix")
        self.looks_right(page, "phone-new")
        page.get_by_role("button", name="Review").click()
        self.confirm(page, "Start")
        self.names.append("fix")
        expect(page.get_by_role("region", name="Conversation")).to_contain_text("done-1")

        self.send(page, "go +ask")
        expect(page.get_by_role("region", name="What it waits for")).to_contain_text("touch needs-permission")
        expect(page).to_have_title(re.compile(r"^\(1\)"))
        expect(page.get_by_role("button", name="Allow once")).to_be_enabled()
        self.looks_right(page, "phone-request")
        page.get_by_role("button", name="Allow once").click()
        expect(page.get_by_role("region", name="Conversation")).to_contain_text("done-2")
        self.assertTrue((self.home / "code/first/needs-permission").exists())

        self.send(page, "choose +question")
        page.get_by_role("button", name="Show it").click()
        page.get_by_label("Blue").check()
        self.looks_right(page, "phone-question")
        page.get_by_role("button", name="Answer").click()
        self.sees("fix", "done-3")
        self.logs("fix", '"Blue"')

        page.get_by_role("link", name="Terminal", exact=True).click()
        page.get_by_role("button", name="Take the keyboard").click()
        page.get_by_label("Text to type").fill("grow +tokens=310000 é")
        page.get_by_role("button", name="Type", exact=True).click()
        expect(page.get_by_role("region", name="Terminal", exact=True)).to_contain_text("grow +tokens=310000 é")
        self.looks_right(page, "phone-terminal")
        page.get_by_role("button", name="Enter").click()
        expect(page.get_by_role("region", name="Terminal", exact=True)).to_contain_text("done-4")

        page.get_by_role("link", name="Conversation").click()
        page.get_by_role("button", name="Review").click()
        expect(page.get_by_role("dialog")).to_contain_text("78% full")
        self.looks_right(page, "phone-confirm")
        self.assertEqual(self.prompts(), [])
        self.confirm(page, "Confirm")
        page.get_by_role("link", name="Handoff").click()
        expect(page.locator(".markdown")).not_to_be_empty()
        self.assertEqual(len(self.prompts()), 1)

    def test_the_manuals_script_does_the_same_with_curl(self):
        self.watchdog("integrate", "claude", "--with", "answers")
        self.start("first", prompts=(), cwd=self.home / "code/shop")
        self.share_environment("first")
        self.dashboard()
        script = re.search(
            r"## From a script.*?```sh\n(.*?)```", (REPO / "docs/reference/dashboard.md").read_text(), re.S
        )[1]
        script = script.replace("http://127.0.0.1:4242", self.url).replace("Run the tests", "go +ask")
        env = self.bench.env()
        env["PATH"] = f"{BINARY.parent}:{env['PATH']}"
        done = subprocess.run(["sh", "-ec", script], env=env, text=True, capture_output=True, timeout=180)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertIn("done-1", done.stdout)
        self.assertTrue((self.home / "code/shop/needs-permission").exists())
        self.until("its handoff", lambda: list((self.home / "code/shop").glob("handoff-*.md")))

    def test_the_keyboard_disturbs_no_client_and_keeps_automatic_messages_off(self):
        self.start("shop", prompts=["hello", "grow +tokens=310000"])
        self.attach("shop")
        clients = self.tmux("list-clients", "-F", "#{client_name} #{window_width}x#{window_height}")
        self.dashboard("--attach")
        self.daemon()
        page = self.page(DESK)
        page.get_by_role("link", name="shop").click()
        page.get_by_role("link", name="Terminal", exact=True).click()
        screen = page.get_by_role("region", name="Terminal", exact=True)
        expect(screen).to_contain_text("done-2")
        screen.press("z")
        page.get_by_role("button", name="Take the keyboard").click()
        expect(screen).to_be_focused()
        page.keyboard.type("ab;$ #{x}")
        page.keyboard.press("Backspace")
        page.keyboard.press("Alt+1")
        self.until("the keys", lambda: re.search(r"❯.ab;\$ #\{x *$", self.screen("shop"), re.M))
        self.looks_right(page, "desk-terminal")
        page.keyboard.press("Control+u")
        expect(screen).not_to_contain_text("ab;$")

        self.watchdog("config", "set", "confirm", "never")
        self.watchdog("config", "set", "on-critical", "handoff")
        self.assertIn("inbox", self.until("the handoff", lambda: self.events("message-sent"))[0])

        page.keyboard.press("Control+z")
        expect(page.get_by_role("alert")).to_contain_text("would suspend")
        page.get_by_role("button", name="Take the keyboard").click()
        expect(screen).to_be_focused()
        self.tmux("copy-mode", "-t", "lab:shop")
        page.keyboard.type("q")
        expect(page.get_by_role("alert")).to_contain_text("copy mode")
        expect(page.get_by_role("button", name="Take the keyboard")).to_be_visible()
        self.assertEqual((self.pane("shop", "pane_in_mode"), self.tmux("list-buffers")), ("1", ""))
        self.keys("shop", "q")
        self.keys("shop", "C-z")
        self.sees("shop", "Stopped")
        page.get_by_role("button", name="Take the keyboard").click()
        expect(screen).to_be_focused()
        page.keyboard.type("x")
        expect(page.get_by_role("alert")).to_contain_text("not in front")
        self.assertEqual(self.tmux("list-clients", "-F", "#{client_name} #{window_width}x#{window_height}"), clients)

    def test_codex_and_pi_converse(self):
        self.watchdog("integrate", "pi")
        self.start("cx", agent="codex")
        self.start("py", agent="pi")
        self.dashboard()
        page = self.page(DESK, scheme="dark")
        for name in "py", "cx":
            page.get_by_role("link", name=re.compile(f"^{name}")).click()
            self.send(page, 'again +run="echo printed"')
            expect(page.get_by_role("region", name="Conversation")).to_contain_text("done-2")
            page.get_by_text(re.compile(": echo printed")).last.click()
            expect(page.locator(".call pre").last).to_contain_text("printed")
        self.send(page, "go +ask")
        expect(page.get_by_role("region", name="What it waits for")).to_contain_text("touch approved.txt")
        self.looks_right(page, "desk-codex")
        page.get_by_role("button", name="Deny").click()
        self.sees("cx", "done-3")
        self.assertFalse((self.home / "code/cx/approved.txt").exists())

    def test_markup_stays_text_and_history_pages_back_without_a_jump(self):
        self.start("shop", prompts=[HOSTILE])
        self.logs("shop", "done-1")
        [transcript] = self.home.glob(".claude/projects/*/*.jsonl")
        words = f"{HOSTILE} [a](javascript:alert(3)) ![b](https://example.com/b.png) **bold**\n\n```diff\n-a\n+b\n```"
        replies = [
            {"content": [{"type": "text", "text": text}]} for text in [*map("line {}".format, range(400)), words]
        ]
        lines = [
            {"type": "custom-title", "customTitle": HOSTILE},
            *({"type": "assistant", "message": r} for r in replies),
        ]
        with open(transcript, "a") as file:
            file.writelines(json.dumps(line) + "\n" for line in lines)
        self.dashboard()
        page = self.page(DESK)
        page.get_by_role("link", name=HOSTILE).click()
        conversation = page.get_by_role("region", name="Conversation")
        expect(conversation).to_contain_text(HOSTILE)
        expect(conversation.locator("strong")).to_have_text("bold")
        self.assertEqual(page.locator("main :is(img, script, [href^=javascript])").count(), 0)
        self.looks_right(page, "desk-hostile")

        count = page.locator(".reply").count()
        conversation.evaluate("box => { window.first = box.querySelector('.reply') }")
        top = conversation.evaluate("box => (box.scrollTop = 0, first.getBoundingClientRect().top)")
        self.until("an earlier page", lambda: page.locator(".reply").count() > count)
        self.assertAlmostEqual(page.evaluate("first.getBoundingClientRect().top"), top, delta=1)
        page.get_by_role("link", name="Terminal", exact=True).click()
        expect(page.get_by_role("region", name="Terminal", exact=True)).to_contain_text(HOSTILE)

    def test_it_is_honest_about_no_sessions_no_daemon_a_lost_connection_and_a_revoked_token(self):
        server = self.dashboard("--attach")
        page = self.page(PHONE, pair=["--read-only"])
        expect(page.get_by_text("No daemon is running")).to_be_visible()
        self.daemon()
        expect(page.get_by_text("No sessions. Start")).to_be_visible()
        self.stop(server)
        expect(page.get_by_text("The connection is lost")).to_be_visible()
        self.looks_right(page, "phone-lost")
        self.start("shop")
        self.dashboard(port=self.url.rsplit(":", 1)[1])
        page.get_by_role("link", name="shop").click()
        expect(page.get_by_role("region", name="Conversation")).to_contain_text("done-1")
        self.assertEqual(page.get_by_role("button").count(), 0)
        self.watchdog("dashboard", "revoke", "Chrome on Linux")
        expect(page.get_by_text("This device has been revoked")).to_be_visible()

    def test_every_page_of_the_demo_at_each_size_in_each_theme(self):
        self.dashboard("--demo")
        for name, size, scheme in ("desk", DESK, "light"), ("phone", PHONE, "dark"):
            page = self.page(size, scheme=scheme)
            for title, shows in (
                ("History", ".hit"),
                ("Events", ".event"),
                ("Spend", ".spend"),
                ("Devices", ".device"),
                ("Settings", ".setting"),
                ("Sessions", ".row"),
            ):
                page.get_by_role("navigation", name="Pages").get_by_role("link", name=title).click()
                expect(page.locator(shows).first).to_be_visible()
                self.looks_right(page, f"{name}-{title.lower()}")
            page.get_by_label("Filter").fill("shop")
            page.locator(".row").first.press("Enter")
            expect(page.locator(".prompt, .call").first).to_be_attached()
            self.looks_right(page, f"{name}-session")
            page.get_by_role("link", name="Details").click()
            self.looks_right(page, f"{name}-details")

    def test_the_bar_with_a_usage_window_fits_every_width(self):
        self.dashboard("--demo")
        page = self.page(DESK)
        expect(page.locator(".quota")).to_be_visible()
        for width in 320, 390, 521, 860, 861, 1101, 1301:
            page.set_viewport_size({"width": width, "height": 800})
            self.looks_right(page, f"bar-{width}")

    def test_a_phone_on_its_side_keeps_the_page_clear_of_the_notch(self):
        self.dashboard()
        page = self.page(PHONE | {"viewport": {"width": 844, "height": 390}})
        insets = {"insets": {"left": 47, "right": 47}}
        page.context.new_cdp_session(page).send("Emulation.setSafeAreaInsetsOverride", insets)
        expect(page.locator(".bar nav")).to_be_visible()
        for part in ["main", ".bar nav"]:
            box = page.locator(part).bounding_box()
            self.assertGreaterEqual(box["x"], 47, part)
            self.assertLessEqual(box["x"] + box["width"], 844 - 47, part)

    def test_the_routes_are_as_the_openapi_document_says(self):
        self.dashboard("--demo")
        token = json.loads(self.watchdog("dashboard", "token", "fuzzing script"))["token"]
        checks = "not_a_server_error,content_type_conformance,response_schema_conformance,ignored_auth"
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{self.url}/api/v1/openapi.json",
            "--checks",
            checks,
        ]
        options = ["-H", f"Authorization: Bearer {token}", "--max-examples", "25", "--generation-deterministic"]
        done = subprocess.run(
            [*command, *options], env={"HOME": self.root}, cwd=self.root, text=True, capture_output=True
        )
        self.assertEqual(done.returncode, 0, done.stdout[-5000:] + done.stderr)


class DashboardInCmux(BrowserTest):
    cmux = True

    def test_its_screen_shows_and_takes_keys(self):
        self.start("shop")
        # The stand-in's surface is a tmux pane, which must not serve in its place.
        self.dashboard("--message-agents", "--tmux-socket", "none")
        page = self.page(DESK)
        page.get_by_role("link", name="shop").click()
        page.get_by_role("link", name="Terminal", exact=True).click()
        page.get_by_role("button", name="Take the keyboard").click()
        screen = page.get_by_role("region", name="Terminal", exact=True)
        expect(screen).to_be_focused()
        page.keyboard.type("more")
        expect(screen).to_contain_text(re.compile("❯.more"))
        page.keyboard.type(" +ask")
        expect(screen).to_contain_text(re.compile(r"❯.more \+ask"))
        page.keyboard.press("Enter")
        expect(screen).to_contain_text("Do you want to proceed")
        page.keyboard.press("1")
        expect(screen).to_contain_text("done-2")
        self.assertTrue((self.home / "code/shop/needs-permission").exists())
