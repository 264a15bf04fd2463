"""A dashboard in a bench, and Chromium to look at it with."""

import json
import os
import shutil
import subprocess

from harness import BINARY, PATIENCE, REPO, LiveTest
from playwright.sync_api import expect, sync_playwright

PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True, "device_scale_factor": 2}
DESK = {"viewport": {"width": 1440, "height": 900}}
expect.set_options(timeout=PATIENCE * 1000)


class BrowserTest(LiveTest):
    def dashboard(self, *flags, port="0"):
        command = [BINARY, "dashboard", "--port", port, "--no-open", "--json", *flags]
        server = subprocess.Popen(command, env=self.bench.env(), cwd=self.home, stdout=subprocess.PIPE)
        self.addCleanup(server.stdout.close)
        self.addCleanup(self.stop, server)
        self.url = json.loads(server.stdout.readline())["url"].split("/#")[0]
        return server

    def page(self, size, *, scheme="light", pair=()):
        """A fresh browser that has followed a pairing link. Any error in it, or request elsewhere, fails the test."""
        if not hasattr(self, "chromium"):
            driver = sync_playwright().start()
            self.addCleanup(driver.stop)
            env = {"HOME": str(self.root), "PATH": os.environ["PATH"]}
            self.chromium = driver.chromium.launch(executable_path=shutil.which("chromium"), env=env)
            self.addCleanup(self.chromium.close)
        page = self.chromium.new_context(**size, color_scheme=scheme, locale="en-GB").new_page()
        page.set_default_timeout(PATIENCE * 1000)
        faults = []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda request: request.url.startswith(self.url) or faults.append(request.url))
        self.addCleanup(lambda: self.assertEqual(faults, []))
        page.goto(self.url if pair is None else f"{self.url}/#pair={self.code(*pair)}")
        return page

    def code(self, *flags):
        return json.loads(self.watchdog("dashboard", "pair", "--json", *flags))["code"]

    def confirm(self, page, verb):
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(page.get_by_role("dialog")).to_be_hidden()

    def send(self, page, text):
        page.get_by_label("Your message").fill(text)
        page.get_by_role("button", name="Send", exact=True).click()
        self.confirm(page, "Send")

    def looks_right(self, page, name):
        """axe finds nothing, and nothing sticks out sideways. LIVE_PICTURES names a folder for a picture of it."""
        if folder := os.environ.get("LIVE_PICTURES"):
            page.screenshot(path=f"{folder}/{name}.png")
        page.evaluate((REPO / "web/node_modules/axe-core/axe.min.js").read_text())
        # An agent's own colours are not ours to correct.
        found = page.evaluate("axe.run({exclude: ['.screen > *']}, {preload: false})")["violations"]
        self.assertEqual([(own["id"], own["nodes"][0]["html"][:120]) for own in found], [], name)
        widths = page.evaluate("[...document.querySelectorAll('html, main')].map(e => e.scrollWidth - e.clientWidth)")
        self.assertEqual(max(widths), 0, name)
