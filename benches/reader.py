"""How quickly the TUI's reader draws a key's effect, in a transcript of 100 MB."""

import os
import select
import subprocess
import time

from measuring import BINARY, scratch_home, waits

# The sequence that ends a synchronized update, and so a frame.
FRAME_END = b"\x1b[?2026l"


def read_until(terminal: int, sign: bytes) -> None:
    shown = b""
    while sign not in shown:
        shown += os.read(terminal, 65536)


def drain(terminal: int, seconds: float) -> None:
    while select.select([terminal], [], [], seconds)[0]:
        os.read(terminal, 65536)


def measure() -> None:
    with scratch_home("--active", "1", "--active-mb", "100", "--old", "0") as home:
        terminal, its_end = os.openpty()
        subprocess.run(["stty", "cols", "200", "rows", "50"], stdin=its_end, check=True)
        with subprocess.Popen([BINARY, "tui"], env=home.env, stdin=its_end, stdout=its_end) as tui:
            read_until(terminal, b"proj0")
            os.write(terminal, b"i")
            read_until(terminal, b"Reply")
            times = []
            # Each key moves further back, so that older pages keep arriving.
            for key in b"kkb[o" * 40:
                drain(terminal, 0.03)
                start = time.monotonic()
                os.write(terminal, bytes([key]))
                read_until(terminal, FRAME_END)
                times.append((time.monotonic() - start) * 1e3)
            tui.terminate()
            drain(terminal, 0.2)
        waits("From a key to its frame, in the reader of a 100 MB transcript", times, 16)
