#!/usr/bin/env python3
"""Measures agent-watchdog beside abtop and ccusage on a synthetic home, and prints a Markdown table.

Needs Linux, root, tmux, ripgrep, Chromium, cargo and npm. It builds the release binary, installs the peers into
$BENCH_CACHE, and measures in pid and network namespaces of its own, with a scratch HOME. It exits 1 on a missed target.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import executions
import hosts
import reader
import search
from measuring import (
    BINARY,
    CACHE,
    REPO,
    Home,
    latencies,
    memory_mib,
    missed,
    peak_mib,
    report,
    scratch_home,
    seconds_until,
    share_of_core,
    waits,
    watching,
)

ABTOP = str(CACHE / "bin/abtop")
CCUSAGE = str(CACHE / "node_modules/.bin/ccusage")
# The default `interval`. A shorter measure would hold a full scan on some runs and none on others.
SCAN_SECONDS = 30
KINDS = {
    "input": ("inputTokens", "inputTokens"),
    "output": ("outputTokens", "outputTokens"),
    "cache_read": ("cacheReadTokens", "cacheReadTokens"),
    "cache_creation": ("cacheWriteTokens", "cacheCreationTokens"),
}


def one_shots(home: Home) -> None:
    abtop = home.cpu(ABTOP, "--json", runs=3)
    report("`abtop --json`, CPU", f"{abtop:,.0f} ms")
    report("`cat` of the live transcripts, CPU", f"{home.cpu('cat', *(s['path'] for s in home.active), runs=5):.0f} ms")
    glance = home.cpu(BINARY, "status", "--json", runs=21)
    report("`status --json`, CPU", f"{glance:.1f} ms, 1/{abtop / glance:.0f} of abtop", "1/70", glance <= abtop / 70)
    for name, share in ("with no history", 4), ("from the history", 30):
        whole = home.cpu(BINARY, "status", "--json", "--cost", runs=7)
        result = f"{whole:.0f} ms, 1/{abtop / whole:.1f} of abtop"
        report(f"`status --json --cost` {name}, CPU", result, f"1/{share}", whole <= abtop / share)
        home.run(BINARY, "report")

    ours = {row["sessionId"]: row for row in json.loads(home.run(BINARY, "status", "--json", "--cost"))["sessions"]}
    listed = json.loads(home.run(CCUSAGE, "claude", "session", "--json", "--offline"))
    theirs = {row.get("sessionId") or row["period"]: row for row in listed.get("sessions") or listed["session"]}
    exact = sum(
        ours[id := session["sessionId"]]["contextTokens"] == session["contextTokens"]
        and all(ours[id]["usage"][a] == theirs[id][b] == session["tokens"][kind] for kind, (a, b) in KINDS.items())
        for session in home.active
    )
    count = len(home.active)
    report("Sessions whose totals equal ccusage's and the generator's", f"{exact} of {count}", "all", exact == count)


def history(home: Home, has_targets: bool = True) -> None:
    """It ends by deleting the transcripts. The targets for speed are set for transcripts that are files."""
    daily = [CCUSAGE, "daily", "--json", "--offline"]
    ccusage, stored = home.cpu(*daily, runs=1), home.path / ".local/state/agent-watchdog/history.db"
    report("`ccusage daily`, CPU", f"{ccusage:,.0f} ms")

    def erase() -> None:
        stored.unlink()
        stored.with_name("history.db.backup").unlink()

    first, again = home.cpu(BINARY, "report", runs=1, before=erase), home.cpu(BINARY, "report", runs=11)
    for name, ours, share in ("the first time", first, 4), ("after that", again, 200):
        result = f"{ours:,.0f} ms, 1/{ccusage / ours:.1f} of ccusage"
        if has_targets:
            report(f"`report` {name}, CPU", result, f"1/{share}", ours <= ccusage / share)
        else:
            report(f"`report` {name}, CPU", result)
    report("`history.db`", f"{stored.stat().st_size / 1e6:.0f} MB")

    truth = json.loads((home.path / "truth.json").read_text())["days"]
    theirs = {row.get("date") or row["period"]: row for row in json.loads(home.run(*daily))["daily"]}
    for when in "before", "after":
        ours = {row["key"]: row["usage"] for row in json.loads(home.run(BINARY, "report", "--json"))["rows"]}
        exact = sum(
            all(ours[day][a] == theirs[day][b] == tokens.get(kind, 0) for kind, (a, b) in KINDS.items())
            for day, tokens in truth.items()
        )
        name = f"Days that equal ccusage's and the generator's, {when} the transcripts are deleted"
        report(name, f"{exact} of {len(ours)}", "all", exact == len(ours))
        for root in ".claude", ".codex", ".pi", ".local/share/opencode":
            shutil.rmtree(home.path / root, ignore_errors=True)


def opencode() -> None:
    with scratch_home("--old", "0", "--active", "0", "--opencode", "400") as home:
        glance = home.cpu(BINARY, "status", "--json", runs=11)
        report("`status --json` beside 400 old OpenCode sessions, CPU", f"{glance:.1f} ms")
        report("`search` through them, CPU", f"{home.cpu(BINARY, 'search', search.ABSENT, runs=3):.0f} ms")
        home.run(BINARY, "report")
        history(home, has_targets=False)


def agents() -> None:
    def whole(agent: str) -> float:
        with scratch_home("--agents", agent, "--old", "0") as home:
            return home.cpu(BINARY, "status", "--json", "--cost", runs=5)

    claude = whole("claude")
    for agent, name in ("codex", "Codex"), ("pi", "Pi"):
        ratio = whole(agent) / claude
        report(f"`status --cost` with no history: {name} against Claude Code", f"×{ratio:.1f}", "×2", ratio <= 2)


def at_rest(home: Home, pid: int, seconds: int) -> float:
    """A new daemon's share of a core once it has read everything."""
    seconds_until(lambda: home.status().get("daemonPid") == pid)
    seconds_until(lambda: (rows := home.status()["sessions"]) and all(row["usage"] for row in rows))
    # An engine slows down once no agent has acted for ten seconds.
    time.sleep(12)
    return share_of_core(pid, lambda: time.sleep(seconds))


def while_writing(home: Home, pid: int, seconds: int) -> tuple[float, float]:
    """The daemon's share of a core, and then its private memory in MiB, while five sessions write."""
    # The writer ends by undoing its appends, which makes the daemon read those files again. So it outlasts the measure.
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(home.generate, "append", "--seconds", str(seconds + 3))
        measured = share_of_core(pid, lambda: time.sleep(seconds)), memory_mib(pid, "RssAnon")
        writer.result()
    return measured


def fill_history(home: Home) -> None:
    """A new daemon does this once by itself, at a tenth of a core. That is no part of its steady cost."""
    home.run(BINARY, "report")


def daemon(home: Home, seconds: int) -> None:
    with watching(home) as process:
        report("Daemon at rest, 20 sessions", f"{at_rest(home, process.pid, seconds):.2f}% of a core")
    home.generate("subagents", "--count", "10")
    fill_history(home)
    with watching(home) as process:
        rest = at_rest(home, process.pid, seconds)
        report("Daemon at rest, 20 sessions and 100 subagents", f"{rest:.2f}% of a core", "0.1%", rest <= 0.1)
        glance = home.cpu(BINARY, "status", runs=21)
        report("`status` beside the daemon, CPU", f"{glance:.1f} ms", "10 ms", glance <= 10)
        bar = home.cpu(BINARY, "status", "--format", "tmux", runs=21)
        report("`status --format tmux` beside the daemon, CPU", f"{bar:.1f} ms", "5 ms", bar <= 5)
        tui(home, "attached", seconds)
        busy, private = while_writing(home, process.pid, seconds)
        report("Daemon with 5 sessions writing", f"{busy:.2f}% of a core", "0.8%", busy <= 0.8)
        report("Daemon's private memory", f"{private:.1f} MiB", "8 MiB", private <= 8)
        report("Its peak, with the pages of the binary and libraries", f"{peak_mib(process.pid):.1f} MiB")
        time.sleep(3)
        # Figures are written at most once a second, so replies that come faster would only measure that pause.
        waits("From a reply to `status.json`", latencies(home, home.status, pause=1.0), 250)
    tui(home, "embedded", seconds)


def crowd(seconds: int) -> None:
    options = ["--agents", "claude,codex,claude,pi", "--active", "200", "--active-mb", "0.2"]
    with scratch_home(*options, "--old", "20000", "--old-mb", "100") as home:
        fill_history(home)
        with watching(home) as process:
            rest = at_rest(home, process.pid, seconds)
            name = "Daemon at rest, 200 sessions among 20,000 transcripts"
            report(name, f"{rest:.2f}% of a core", "0.5%", rest <= 0.5)
            busy, _ = while_writing(home, process.pid, seconds)
            report("The same with 5 sessions writing", f"{busy:.2f}% of a core", "2%", busy <= 2)


def tui(home: Home, mode: str, seconds: int) -> None:
    terminal, its_end = os.openpty()
    subprocess.run(["stty", "cols", "160", "rows", "45"], stdin=its_end, check=True)
    start = time.monotonic()
    process = subprocess.Popen([BINARY, "tui"], env=home.env, stdin=its_end, stdout=its_end)
    shown = b""
    while b"proj0" not in shown:
        shown += os.read(terminal, 65536)
    first = (time.monotonic() - start) * 1e3
    reader = subprocess.Popen(["cat"], stdin=terminal, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    report(f"TUI, {mode}: first rows", f"{first:.0f} ms", "100 ms", first <= 100)
    time.sleep(12)
    rest = share_of_core(process.pid, lambda: time.sleep(seconds))
    report(f"TUI, {mode}: at rest", f"{rest:.2f}% of a core", "0.5%", rest <= 0.5)
    for child in (process, reader):
        child.terminate()
        child.wait()


def scaling() -> None:
    def times(active: int, megabytes: int, old: int) -> list[float]:
        options = [
            "--active",
            str(active),
            "--active-mb",
            str(megabytes),
            "--old",
            str(old),
            "--old-mb",
            str(old / 100),
        ]
        with scratch_home(*options) as home:
            return [home.cpu(BINARY, "status", "--json", *cost, runs=11) for cost in ([], ["--cost"])]

    base = times(20, 2, 1000)
    for name, grown, limits in (
        ("the live sessions", times(200, 2, 1000), (10, 10)),
        ("the transcripts' size", times(20, 20, 1000), (1.25, 10)),
        ("the old transcripts", times(20, 2, 10000), (10, 10)),
    ):
        glance, whole = (after / before for after, before in zip(grown, base, strict=True))
        result, target = (
            f"`status` ×{glance:.1f}, `--cost` ×{whole:.1f}",
            "flat, linear" if limits[0] < 10 else "linear",
        )
        report(f"Ten times {name}", result, target, glance <= limits[0] and whole <= limits[1])


def prepare() -> None:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=REPO, check=True)
    if not shutil.which(ABTOP):
        subprocess.run(["cargo", "install", "--locked", "--root", CACHE, "abtop", "--version", "0.5.5"], check=True)
    if not shutil.which(CCUSAGE):
        install = ["npm", "install", "--prefix", CACHE, "--ignore-scripts", "ccusage@20.0.24"]
        subprocess.run(install, check=True, stdout=sys.stderr)

    subprocess.run([sys.executable, "-m", "venv", CACHE / "python"], check=True)
    subprocess.run([CACHE / "python/bin/pip", "install", "-qr", REPO / "tests/live/requirements.txt"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=1, help="measure each share of a core over this many full scans")
    parts = ["commands", "crowd", "daemon", "dashboard", "executions", "hosts", "opencode", "reader", "scaling"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="measure only these")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.inside:
        prepare()
        os.execvp("unshare", ["unshare", "-npf", "--mount-proc", CACHE / "python/bin/python", *sys.argv, "--inside"])
    print("| Measure | Result | Target |\n| --- | --- | --- |")
    size = os.path.getsize(BINARY) / 1e6
    report("The binary", f"{size:.1f} MB", "17 MB", size <= 17)
    if "commands" in args.only:
        with scratch_home() as home:
            one_shots(home)
            search.measure(home)
            history(home)
        agents()
    if "daemon" in args.only:
        with scratch_home("--agents", "claude,codex,claude,pi", "--old-mb", "20") as home:
            daemon(home, args.scans * SCAN_SECONDS)
    if "crowd" in args.only:
        crowd(args.scans * SCAN_SECONDS)
    if "dashboard" in args.only:
        # Only the Python that `prepare` has made has Playwright.
        import dashboard

        dashboard.measure(args.scans * SCAN_SECONDS)
    if "executions" in args.only:
        executions.measure(args.scans * SCAN_SECONDS)
    if "hosts" in args.only:
        hosts.measure(args.scans * SCAN_SECONDS)
    if "opencode" in args.only:
        opencode()
    if "reader" in args.only:
        reader.measure()
    if "scaling" in args.only:
        scaling()
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
