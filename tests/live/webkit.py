"""WebKit, the engine of Safari, driven over WebDriver."""

import json
import os
import signal
import subprocess
import urllib.request
from pathlib import Path

from ntfy import fetch, free_port


class WebKit:
    def __init__(self, test):
        self.test, port = test, free_port()
        environment = {"HOME": test.root, "PATH": os.environ["PATH"]}
        command = ["xvfb-run", "-a", "WebKitWebDriver", f"--port={port}"]
        driver = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL, start_new_session=True)
        test.addCleanup(driver.wait)
        test.addCleanup(os.killpg, driver.pid, signal.SIGTERM)
        self.url = f"http://127.0.0.1:{port}/session"
        browser = next(Path("/usr/lib").glob("*/webkit2gtk-4*/MiniBrowser"))
        options = {"webkitgtk:browserOptions": {"binary": str(browser), "args": ["--automation"]}}
        session = test.until("WebKit", lambda: self.post("", {"capabilities": {"alwaysMatch": options}}))
        self.url += f"/{session['sessionId']}"

    def post(self, path, body):
        """Returns None if the driver refuses, as it does while an element is not there."""
        try:
            with fetch(urllib.request.Request(self.url + path, json.dumps(body).encode())) as reply:
                return json.load(reply)["value"] or True
        except OSError:
            return None

    def find(self, xpath):
        found = self.test.until(xpath, lambda: self.post("/element", {"using": "xpath", "value": xpath}))
        return f"/element/{next(iter(found.values()))}"

    def click(self, xpath):
        self.test.until(f"a click on {xpath}", lambda: self.post(f"{self.find(xpath + '[not(@disabled)]')}/click", {}))

    def type(self, xpath, text):
        self.test.assertTrue(self.post(f"{self.find(xpath)}/value", {"text": text}))

    def evaluate(self, expression):
        return self.post("/execute/sync", {"script": f"return {expression}", "args": []})
