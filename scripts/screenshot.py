#!/usr/bin/env python3
"""Runs `tui --demo` in a private tmux server and renders its screen to a PNG.

Needs tmux, the DejaVu fonts, and `pip install pillow pyte`. With no arguments it remakes the README's picture.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import pyte
from PIL import Image, ImageColor, ImageDraw, ImageFont

REPO = Path(__file__).resolve().parents[1]
CELL_WIDTH, CELL_HEIGHT, FONT_SIZE, MARGIN = 10, 20, 16.6, 12
NAMES = ["default", "background", "red", "green", "brown", "blue", "magenta", "cyan"]
THEMES = {
    "dark": ["#d8dee9", "#1b1e25", "#f0616d", "#8fce7e", "#e9c46a", "#74a8f0", "#d38aea", "#62c6d8"],
    "light": ["#24292f", "#ffffff", "#cf222e", "#1a7f37", "#9a6700", "#0969da", "#a02fc0", "#0f7b8a"],
}
UPRIGHT, SIDEWAYS = "▁▂▃▄▅▆▇█", "▏▎▍▌▋▊▉█"


class Screen(pyte.Screen):
    """pyte has no dim, so it is kept in the blink flag, which the TUI does not use."""

    def select_graphic_rendition(self, *codes: int, **options: bool) -> None:
        if codes[:1] not in [(38,), (48,)]:
            codes = tuple(new for code in codes for new in {2: [5], 22: [22, 25]}.get(code, [code]))
        super().select_graphic_rendition(*codes)


def capture(binary: Path, columns: int, rows: int, keys: list[str]) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        env = {"HOME": scratch, "TMUX_TMPDIR": scratch, "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}

        def tmux(*args: str) -> str:
            return subprocess.check_output(["tmux", "-u", "-f", "/dev/null", *args], env=env, text=True)

        tmux("new-session", "-d", "-x", str(columns), "-y", str(rows), str(binary), "tui", "--demo")
        try:
            deadline = time.monotonic() + 30
            while "looping" not in tmux("capture-pane", "-p") and time.monotonic() < deadline:
                time.sleep(0.1)
            for key in keys:
                tmux("send-keys", key)
                time.sleep(0.5)
            return tmux("capture-pane", "-p", "-e", "-N")
        finally:
            tmux("kill-server")


def render(text: str, columns: int, rows: int, theme: str) -> Image.Image:
    screen = Screen(columns, rows)
    pyte.Stream(screen).feed(text.rstrip("\n").replace("\n", "\r\n"))
    palette = dict(zip(NAMES, THEMES[theme], strict=True))
    by_index = dict(zip(pyte.graphics.FG_BG_256[1:7], THEMES[theme][2:], strict=True))
    fonts = [ImageFont.truetype(f"DejaVuSansMono{weight}.ttf", FONT_SIZE) for weight in ("", "-Bold")]
    size = (columns * CELL_WIDTH + 2 * MARGIN, rows * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, palette["background"])
    draw = ImageDraw.Draw(image)
    for row in range(rows):
        for column in range(columns):
            cell = screen.buffer[row][column]
            left, top = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
            right, bottom = left + CELL_WIDTH - 1, top + CELL_HEIGHT - 1
            ink = (palette | by_index).get(cell.fg, palette["default"])
            if cell.blink:
                pairs = zip(ImageColor.getrgb(ink), ImageColor.getrgb(palette["background"]), strict=True)
                ink = tuple((front * 11 + back * 9) // 20 for front, back in pairs)
            if cell.reverse:
                draw.rectangle((left, top, right, bottom), ink)
                ink = palette["background"]
            if cell.data and cell.data in UPRIGHT:
                draw.rectangle(
                    (left, bottom + 1 - (UPRIGHT.index(cell.data) + 1) * CELL_HEIGHT // 8, right, bottom), ink
                )
            elif cell.data and cell.data in SIDEWAYS:
                draw.rectangle((left, top, left - 1 + (SIDEWAYS.index(cell.data) + 1) * CELL_WIDTH // 8, bottom), ink)
            else:
                draw.text((left, top), cell.data, ink, fonts[cell.bold])
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keys", nargs="*", default=["Down"] * 6, help="tmux key names to press first")
    parser.add_argument("--binary", type=Path, default=REPO / "target/debug/agent-watchdog")
    parser.add_argument("--size", default="140x35")
    parser.add_argument("--theme", choices=THEMES, default="dark")
    parser.add_argument("--out", type=Path, default=REPO / "docs/screenshot.png")
    args = parser.parse_args()
    columns, rows = map(int, args.size.split("x"))
    render(capture(args.binary.resolve(), columns, rows, args.keys), columns, rows, args.theme).save(
        args.out, optimize=True
    )


if __name__ == "__main__":
    main()
