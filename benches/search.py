"""How quickly `search` finds sessions, beside ripgrep."""

import os
import statistics
import subprocess
import time

from measuring import BINARY, Home, report, scratch_home

ABSENT = "zanzibar"


def peak_mib(home: Home) -> float:
    child = subprocess.Popen([BINARY, "search", ABSENT], env=home.env, stdout=subprocess.DEVNULL)
    return os.wait4(child.pid, 0)[2].ru_maxrss / 1024


def measure(home: Home) -> None:
    times = []
    for _ in range(7):
        start = time.monotonic()
        home.run(BINARY, "search", "retry", "logic")
        times.append((time.monotonic() - start) * 1e3)
    first = statistics.median(times)
    report("`search`, until its first 20 hits", f"{first:.0f} ms", "100 ms", first <= 100)
    folders = [str(home.path / name) for name in (".claude", ".codex", ".pi")]
    # ripgrep exits 1 when nothing matches.
    theirs = home.cpu("sh", "-c", '! rg -i -F "$@"', "sh", ABSENT, *folders, runs=5)
    ours = home.cpu(BINARY, "search", ABSENT, runs=5)
    result = f"{ours:.0f} ms, ×{ours / theirs:.2f} of `rg -i -F`"
    report("`search` through everything, CPU", result, "×1.5", ours <= theirs * 1.5)
    common = home.cpu(BINARY, "search", "cache", runs=3)
    report("The same for a word that is in most lines and in no prompt or reply", f"{common:.0f} ms")
    with scratch_home("--active-mb", "2", "--old-mb", "100") as tenth:
        small, large = peak_mib(tenth), peak_mib(home)
    report(
        "Its peak memory at a tenth of the size, and in full",
        f"{small:.0f}, {large:.0f} MiB",
        "flat",
        large <= small * 1.25,
    )
