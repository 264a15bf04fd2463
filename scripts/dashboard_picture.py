#!/usr/bin/env python3
"""Remakes the dashboard's pictures from the demo. Needs a debug build, Chromium and tests/live/requirements.txt."""

import base64
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

REPO = Path(__file__).resolve().parents[1]


def picture(page: Page, width: int, scheme: str) -> str:
    page.set_viewport_size({"width": width, "height": 760})
    page.emulate_media(color_scheme=scheme)
    page.wait_for_timeout(500)
    source = f"data:image/png;base64,{base64.b64encode(page.screenshot()).decode()}"
    return f'<img src="{source}" style="border: 1px solid #888; border-radius: 14px">'


with tempfile.TemporaryDirectory() as home, sync_playwright() as driver:
    command = [REPO / "target/debug/agent-watchdog", "dashboard", "--demo", "--port", "0", "--no-open", "--json"]
    server = subprocess.Popen(command, env={"HOME": home, "TMUX_TMPDIR": home}, stdout=subprocess.PIPE)
    try:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(locale="en-GB")
        page.goto(json.loads(server.stdout.readline())["url"])
        page.wait_for_timeout(12_000)
        phone = picture(page, 390, "dark")
        page.locator(".row", has_text="shop").click()
        desk = picture(page, 1400, "light")
        both = browser.new_page(viewport={"width": 1814, "height": 762})
        both.set_content(f'<body style="margin: 0; display: flex; gap: 20px">{desk}{phone}')
        both.screenshot(path=REPO / "docs/dashboard.png", omit_background=True)
        page.set_viewport_size({"width": 1200, "height": 1400})
        page.emulate_media(reduced_motion="reduce")
        page.get_by_role("link", name="Yard").click()
        page.wait_for_selector(".train")
        page.locator(".yard").screenshot(path=REPO / "docs/yard.png")
    finally:
        server.terminate()
        server.wait()
