"""What following ten machines costs. Each is a home with its own daemon and processes, behind a stand-in for ssh."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from measuring import (
    BINARY,
    REPO,
    Home,
    empty_home,
    latencies,
    peak_mib,
    report,
    seconds_until,
    share_of_core,
    waits,
    watching,
)

HOSTS, SESSIONS = 10, 20


@contextmanager
def machine(seed: int) -> Iterator[tuple[Home, str]]:
    """Its home, and the words that run a command on it."""
    with empty_home() as home:
        home.generate("gen", "--old", "0", "--active-mb", "0.2", "--agents", "claude,codex,claude,pi", f"--seed={seed}")
        agents = shlex.join([sys.executable, str(REPO / "benches/gen_home.py"), "live", "--home", str(home.path)])
        boot = ["unshare", "-pf", "--mount-proc", "--kill-child", "sh", "-c", f"{agents} && exec {BINARY} watch"]
        box = subprocess.Popen(boot, env=home.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            seconds_until(lambda: len(home.status()["sessions"]) == SESSIONS)
            enter = ["nsenter", f"--pid=/proc/{box.pid}/ns/pid_for_children", f"--mount=/proc/{box.pid}/ns/mnt"]
            yield home, shlex.join([*enter, "env", "-i", *(f"{name}={value}" for name, value in home.env.items())])
        finally:
            box.kill()
            box.wait()


def measure(seconds: int) -> None:
    with ExitStack() as stack:
        homes, logins = zip(*(stack.enter_context(machine(seed)) for seed in range(HOSTS)), strict=True)
        here = stack.enter_context(empty_home())
        cases = "".join(f'*" box{nth} "*) exec {login} sh -c "exec $last";;\n' for nth, login in enumerate(logins))
        (ssh := here.path / "bin/ssh").parent.mkdir()
        ssh.write_text(f'#!/bin/sh\nfor last; do :; done\ncase "$*" in\n{cases}esac\n')
        ssh.chmod(0o755)
        hosts = [{"name": f"box{nth}", "ssh": f"box{nth}", "command": BINARY} for nth in range(HOSTS)]
        here.run(BINARY, "config", "set", "hosts", json.dumps(hosts))

        start = time.monotonic()
        rows = len(json.loads(here.run(BINARY, "status", "--json"))["sessions"])
        took = (time.monotonic() - start) * 1e3
        report("Ten hosts: `status` with no engine here", f"{rows} rows in {took:.0f} ms", met=rows == HOSTS * SESSIONS)

        daemon = stack.enter_context(watching(here))
        took = seconds_until(lambda: len(here.status()["sessions"]) == HOSTS * SESSIONS) * 1e3
        report("Ten hosts: from the daemon's start to all their rows", f"{took:.0f} ms")
        time.sleep(15)
        rest = share_of_core(daemon.pid, lambda: time.sleep(seconds))
        report("Ten hosts: the daemon here at rest", f"{rest:.2f}% of a core")

        def write(home: Home) -> None:
            home.generate("append", "--count", "1", "--every", "4", "--seconds", str(seconds))

        with ThreadPoolExecutor(HOSTS) as writers:
            busy = share_of_core(daemon.pid, lambda: list(writers.map(write, homes)))
        report("Ten hosts: the same while a session writes on each", f"{busy:.2f}% of a core")
        report("Ten hosts: its peak memory", f"{peak_mib(daemon.pid):.1f} MiB")
        time.sleep(3)
        asked = latencies(homes[0], lambda: json.loads(here.run(BINARY, "status", "--json")))
        waits("Ten hosts: from a reply there to `status` here", asked, 1000)
