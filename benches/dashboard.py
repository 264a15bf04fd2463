"""The dashboard's weight and speed, as Chromium sees them."""

import json
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measuring import BINARY, Home, peak_mib, report, scratch_home, seconds_until, share_of_core, waits, watching
from playwright.sync_api import Page, expect, sync_playwright

# Resolves to the page's time at the first change after which the element holds the text.
SHOWS = """([selector, text]) => { window.shown = new Promise((resolve) => {
  const box = document.querySelector(selector);
  new MutationObserver(() => box.textContent.includes(text) && resolve(Date.now()))
    .observe(box, {subtree: true, childList: true, characterData: true});
}); }"""
# The length of each frame, in ms, while it scrolls by a fixed step.
SCROLLS = """async ([selector, step]) => {
  const [box, frames] = [document.querySelector(selector), []];
  for (let last = await new Promise(requestAnimationFrame); frames.length < 300; ) {
    box.scrollTop += step;
    const now = await new Promise(requestAnimationFrame);
    frames.push(now - last);
    last = now;
  }
  return frames;
}"""

OPENS = """async ([view, selector]) => {
  const began = performance.now();
  [...document.querySelectorAll("nav a")].find((link) => link.textContent === view).click();
  while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  const fetched = performance.getEntriesByType("resource").filter((entry) => entry.startTime >= began);
  return [performance.now() - began, fetched.reduce((sum, entry) => sum + entry.encodedBodySize, 0) / 1e3];
}"""


@contextmanager
def opened(home: Home) -> Iterator[tuple[Page, int]]:
    """A page on a dashboard beside a daemon, and the dashboard's pid."""
    with watching(home, "--message-agents"), sync_playwright() as driver:
        seconds_until(lambda: (rows := home.status()["sessions"]) and all(row["usage"] for row in rows))
        server = subprocess.Popen([BINARY, "dashboard", "--no-open"], env=home.env, stdout=subprocess.PIPE)
        server.stdout.readline()
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), env=home.env)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(json.loads(home.run(BINARY, "dashboard", "pair", "--json"))["url"])
        page.wait_for_selector(".row")
        yield page, server.pid
        server.terminate()
        server.wait()


def scrolling(page: Page, what: str, selector: str, step: int) -> None:
    late = sum(length > 34 for length in page.evaluate(SCROLLS, [selector, step]))
    report(f"Scrolling {what}: frames slower than 30 a second", f"{late} of 300", "15", late <= 15)


def usual(home: Home, page: Page, pid: int, seconds: int) -> None:
    size = page.evaluate("performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)") / 1e3
    report("Dashboard: first page, gzipped", f"{size:.0f} kB", "100 kB", size <= 100)
    rest = share_of_core(pid, lambda: page.wait_for_timeout(seconds * 1e3))
    report("Dashboard at rest, with a page open", f"{rest:.2f}% of a core", "0.2%", rest <= 0.2)

    session, replies, echoes = home.active[0], [], []
    page.click(f"a[href$='{session['sessionId']}']")
    page.wait_for_selector(".reply")
    for nth in range(20):
        page.evaluate(SHOWS, [".conversation", text := f"Reply {nth}."])
        content, usage = [{"type": "text", "text": text}], {"input_tokens": 50_001 + nth}
        message = {"id": f"bench{nth}", "model": session["model"], "content": content, "usage": usage}
        with open(session["path"], "a") as transcript:
            transcript.write(json.dumps({"type": "assistant", "message": message}) + "\n")
        written = time.time() * 1e3
        replies.append(page.evaluate("shown") - written)
        page.wait_for_timeout(nth % 4 * 100)
    waits("From a reply to the page", replies, 300)

    page.get_by_role("link", name="Terminal").click()
    page.get_by_role("button", name="Take the keyboard").click()
    page.wait_for_selector(".typing:focus")
    page.evaluate("addEventListener('keydown', () => (window.pressed = Date.now()), true)")
    for nth in range(1, 21):
        page.wait_for_timeout(150)
        page.evaluate(SHOWS, [".screen", "Q" * nth])
        page.keyboard.press("Q")
        echoes.append(page.evaluate("async () => (await shown) - pressed"))
    waits("From a key to its echo", echoes, 50)
    watched = share_of_core(pid, lambda: page.wait_for_timeout(10_000))
    report("Dashboard while a still terminal is watched", f"{watched:.1f}% of a core")
    report("Dashboard's peak memory", f"{peak_mib(pid):.1f} MiB", "20 MiB", peak_mib(pid) <= 20)


def yard(home: Home, page: Page) -> None:
    """Every train runs and every carriage is out, while five sessions write."""
    for session in home.active:
        for meta in Path(session["path"]).with_suffix("").glob("subagents/*.meta.json"):
            meta.write_text(json.dumps(json.loads(meta.read_text()) | {"finished": False}))
            with open(str(meta).replace(".meta.json", ".jsonl"), "a") as transcript:
                transcript.write(json.dumps({"type": "user", "message": {"content": "Go on"}}) + "\n")
    report("Yard: what it adds, gzipped", f"{(size := opening(page, 'Yard', '.train')[1]):.0f} kB", "60 kB", size < 60)
    expect(page.locator(".carriage[data-state=running]")).to_have_count(100, timeout=60_000)
    writer = threading.Thread(target=home.generate, args=("append", "--every", "0.5", "--seconds", "8"))
    writer.start()
    scrolling(page, "the Yard with 20 sessions and 100 subagents", ".stage", 3)
    writer.join()


def operator(home: Home, page: Page) -> None:
    """Twenty stages of ten nodes, each joined to two of the next, with a loop-back every fourth stage."""
    ends = [(n, n + 10 + step) for n in range(190) for step in (0, 1 - 10 * (n % 10 == 9))]
    edges = [{"id": f"e{nth}", "from": f"n{a}", "to": f"n{b}"} for nth, (a, b) in enumerate(ends)]
    edges += [{"id": f"b{n}", "from": f"n{n + 30}", "to": f"n{n}", "kind": "loop-back"} for n in range(0, 200, 40)]
    graph = {"id": "large", "nodes": [{"id": f"n{n}"} for n in range(200)], "edges": edges}
    (home.path / "graph.json").write_text(json.dumps(graph))
    home.run(BINARY, "execution", "declare", str(home.path / "graph.json"))
    seconds_until(lambda: home.status()["executions"])
    page.goto(page.url.removesuffix("yard"))
    page.wait_for_selector(".row")
    took, size = opening(page, "Operator", ".node[title=n199]")
    report("Operator: what it adds, gzipped", f"{size:.0f} kB", "60 kB", size < 60)
    report("Operator opens a graph of 200 nodes and 385 edges", f"{took:.0f} ms", "1 s", took <= 1000)


def opening(page: Page, view: str, selector: str) -> list[float]:
    """From the click to the frame that shows it, in ms, and the kB fetched. A view that was cached counts too."""
    return page.evaluate(OPENS, [view, selector])


def measure(seconds: int) -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with scratch_home("--old", "0", "--active-mb", "2") as home, opened(home) as (page, pid):
        usual(home, page, pid, seconds)
    with scratch_home("--old", "0", "--active", "200", "--active-mb", "0.1") as home, opened(home) as (page, _):
        scrolling(page, "200 sessions", "main", 40)
    with scratch_home("--old", "0", "--active", "1", "--active-mb", "100") as home, opened(home) as (page, _):
        page.click(".row")
        page.wait_for_selector(".reply")
        scrolling(page, "back through a 100 MB transcript", ".conversation", -40)
    measure_views()


def measure_views() -> None:
    with scratch_home("--old", "0", "--active-mb", "0.1") as home:
        home.generate("subagents", "--count", "5", "--mb", "0.02")
        with opened(home) as (page, _):
            yard(home, page)
            operator(home, page)
