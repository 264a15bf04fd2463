"""A scratch home to measure in, and the means to measure and report."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPO = Path(__file__).resolve().parents[1]
BINARY = str(REPO / "target/release/agent-watchdog")
CACHE = Path(os.environ.get("BENCH_CACHE") or Path.home() / ".cache/agent-watchdog-bench")
missed: list[str] = []


def report(measure: str, result: str, target: str = "", met: bool = True) -> None:
    missed.extend([] if met else [measure])
    print(f"| {measure} | {result} | {target}{'' if met else ' (**missed**)'} |", flush=True)


@dataclass
class Home:
    path: Path

    @property
    def env(self) -> dict[str, str]:
        home = str(self.path)
        return {
            "HOME": home,
            "TMUX_TMPDIR": home,
            "PATH": f"{home}/bin:{os.environ['PATH']}",
            "TZ": "UTC",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
        }

    @property
    def active(self) -> list[dict[str, Any]]:
        return json.loads((self.path / "truth.json").read_text())["active"]

    def run(self, *command: str) -> str:
        return subprocess.check_output(command, env=self.env, text=True)

    def generate(self, verb: str, *options: str) -> None:
        self.run(sys.executable, str(REPO / "benches/gen_home.py"), verb, "--home", str(self.path), *options)

    def cpu(self, *command: str, runs: int, before: Callable[[], object] = lambda: None) -> float:
        """The median CPU time in ms, children included."""
        usages = []
        for _ in range(runs + 1):
            before()
            child = subprocess.Popen(command, env=self.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, failed, usage = os.wait4(child.pid, 0)
            if failed:
                sys.exit(f"bench: {command} failed")
            usages.append(usage)
        return statistics.median(u.ru_utime + u.ru_stime for u in usages[1:]) * 1e3

    def status(self) -> dict[str, Any]:
        path = self.path / ".local/state/agent-watchdog/status.json"
        return json.loads(path.read_bytes()) if path.exists() else {"sessions": []}


@contextmanager
def empty_home() -> Iterator[Home]:
    with tempfile.TemporaryDirectory(prefix="bench", dir="/tmp") as folder:
        yield Home(Path(folder))


@contextmanager
def scratch_home(*options: str) -> Iterator[Home]:
    with empty_home() as home:
        home.generate("gen", *options)
        home.generate("live")
        try:
            yield home
        finally:
            if home.active:
                home.run("tmux", "kill-server")


@contextmanager
def watching(home: Home, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
    command = [BINARY, "watch", *flags]
    with subprocess.Popen(command, env=home.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as daemon:
        try:
            yield daemon
        finally:
            daemon.terminate()


def latencies(writer: Home, status: Callable[[], dict[str, Any]], pause: float = 0.0) -> list[float]:
    """From a reply in this home until the status has it, in ms."""
    session, times = writer.active[2], []
    for nth in range(20):
        tokens = 50_001 + nth
        message = {"id": f"bench{nth}", "model": session["model"], "usage": {"input_tokens": tokens}}
        with open(session["path"], "a") as transcript:
            transcript.write(json.dumps({"type": "assistant", "message": message}) + "\n")
        took = seconds_until(lambda n=tokens: any(row["contextTokens"] == n for row in status()["sessions"]))
        times.append(took * 1e3)
        time.sleep(pause + nth % 4 * 0.1)
    return times


def waits(name: str, times: list[float], limit: int) -> None:
    result = f"{statistics.median(times):.0f} ms median, {max(times):.0f} ms worst of {len(times)}"
    report(name, result, f"{limit} ms", max(times) <= limit)


def seconds_until(test: Callable[[], object]) -> float:
    start = time.monotonic()
    while not test():
        if time.monotonic() - start > 60:
            sys.exit("bench: timed out")
        time.sleep(0.002)
    return time.monotonic() - start


def share_of_core(pid: int, during: Callable[[], object]) -> float:
    """In percent, from the scheduler's count for the process and the ticks of the children that it has reaped."""

    def used() -> float:
        reaped = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[13:15]
        return time.clock_gettime((~pid << 3) | 2) + sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")

    before, start = used(), time.monotonic()
    during()
    return (used() - before) / (time.monotonic() - start) * 100


def memory_mib(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def peak_mib(pid: int) -> float:
    return memory_mib(pid, "VmHWM")
