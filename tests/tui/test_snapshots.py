"""Each screen as text. After a change that is meant, run with UPDATE_SNAPSHOTS=1 and read the files' diff."""

import os
from pathlib import Path

import pytest

SNAPSHOTS = Path(__file__).parent / "snapshots"


@pytest.mark.parametrize("size", [(80, 24), (120, 40)], ids="{0[0]}x{0[1]}".format)
async def test_the_screens_look_as_they_did(ui, filled, size):
    tour = {"episodes": ["w"], "episode": ["enter", "]", "]", "l", "l"], "diff": ["d"], "help": ["?"]}
    tour |= {"fork": ["escape", "F"], "report": ["escape"] * 3 + ["2"], "lessons": ["3"], "why": ["4"]}
    async with ui(size=size) as app:
        for name, keys in tour.items():
            await app.press(*keys)
            file = SNAPSHOTS / f"{name}_{size[0]}x{size[1]}.txt"
            if os.environ.get("UPDATE_SNAPSHOTS"):
                file.write_text(app.text, encoding="utf-8")
            assert app.text == file.read_text(encoding="utf-8")
