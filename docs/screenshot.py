"""Take the screenshots of the README and of docs/ui.md: the real UI on the sample traces.

Run it with `python docs/screenshot.py`.
"""

import asyncio
import os
import re
import tempfile
from datetime import timedelta
from pathlib import Path

from textual.pilot import Pilot

from reflectrace.cli.demo import sample_files
from reflectrace.cli.import_ import load
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection
from reflectrace_tui.app import ReflectraceApp

SIZE = (132, 32)
# Just enough more rows that no table or quote is cut.
TALLER = {"screenshot-report.svg": (132, 36), "screenshot-why.svg": (132, 36)}
EPISODE = "task:median verdict:oscillating"
# Each picture, and the keys that lead to it from the one before.
TOUR = {
    "screenshot-episodes.svg": ["w"],
    "screenshot-report.svg": ["2"],
    "screenshot-why.svg": ["4"],
    "screenshot.svg": ["1", "/", *EPISODE, "enter", "enter", "]", "]", "]", "l", "l"],
    "screenshot-diff.svg": ["d"],
}
FONTS = "DejaVu Sans Mono, Menlo, Consolas, monospace"


async def settle(pilot: Pilot[None]) -> None:
    for _ in range(3):
        await pilot.pause()
        while not all(worker.is_finished or worker.is_cancelled for worker in pilot.app.workers):
            await asyncio.sleep(0.01)


def portable(svg: str) -> str:
    """Fetches no font, keeps its columns in viewers that ignore `textLength`, and has nothing that is not seen."""
    svg = re.sub(
        r'@font-face \{.*?\}|<clipPath id="[\w-]+-line-\d+">.*?</clipPath>', "", svg, flags=re.DOTALL
    )
    svg = re.sub(r' clip-path="url\(#[\w-]+-line-\d+\)"|terminal-\d+-', "", svg)
    svg = svg.replace("Fira Code, monospace", FONTS).replace("font-size: 20px", "font-size: 20.264px")
    svg = svg.replace("&#160;", " ").replace("<svg ", '<svg xml:space="preserve" ')
    svg = re.sub(r"<text[^>]*>\s*</text>", "", svg)
    # Rich paints the background once for each run of text. Neighbours of one colour become one.
    cell = r'<rect fill="(#\w+)" x="([\d.]+)" y="([\d.]+)" width="[\d.]+"([^>]*)/>'
    run = re.compile(cell + r'(?:<rect fill="\1" x="([\d.]+)" y="\3" width="([\d.]+)"[^>]*/>)+')
    return run.sub(_joined, svg)


def _joined(run: re.Match[str]) -> str:
    fill, x, y, rest, last_x, last_width = run.groups()
    width = float(last_x) + float(last_width) - float(x)
    return f'<rect fill="{fill}" x="{x}" y="{y}" width="{width:.1f}"{rest}/>'


async def take(store: Path) -> None:
    reader = Reader(store)
    [newest] = reader.summaries(Selection(), limit=1)
    reader.close()
    # A fixed time, so that the pictures change only when the UI or the samples do.
    app = ReflectraceApp(store, clock=lambda: newest.started_at + timedelta(minutes=1))
    async with app.run_test(size=SIZE) as pilot:
        for name, keys in TOUR.items():
            await pilot.resize_terminal(*TALLER.get(name, SIZE))
            for key in keys:
                await pilot.press(key)
                await settle(pilot)
            file = Path(__file__).with_name(name)
            file.write_text(portable(app.export_screenshot(simplify=True)), encoding="utf-8")
            print(file)


if __name__ == "__main__":
    os.environ.pop("NO_COLOR", None)
    os.environ["REFLECTRACE_THEME"] = "dark"
    with tempfile.TemporaryDirectory() as folder:
        load(sample_files(), Path(folder))
        asyncio.run(take(Path(folder)))
