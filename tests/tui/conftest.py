import asyncio
import os
import shutil
from contextlib import asynccontextmanager

import pytest
from textual import events
from textual.keys import _character_to_key

from reflectrace.store.duckdb.reader import Reader
from reflectrace_tui.app import ReflectraceApp
from tests.tui import stores

# Not a measure of speed: it only ends a test that would otherwise wait for ever.
_GIVE_UP_S = 60


class Driver:
    """Presses keys and reads the screen. It waits for the app's workers, and never for a fixed time."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return self.app.screen

    @property
    def strips(self):
        return self.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips) + "\n"

    @property
    def cursor_line(self):
        return next(line for line in self.text.splitlines() if "│▌" in line)

    @property
    def notices(self):
        return [notice.message for notice in self.app._notifications]

    async def settle(self):
        async with asyncio.timeout(_GIVE_UP_S):
            quiet = 0
            while quiet < 2:
                await self.pilot.pause(0)
                quiet += 1
                # One that was overtaken before it started never counts as finished.
                while not all(worker.is_finished or worker.is_cancelled for worker in self.app.workers):
                    quiet = 0
                    await asyncio.sleep(0.002)
                if self._is_drawing():
                    quiet = 0
                    await asyncio.sleep(0.002)

    def _is_drawing(self):
        """Layout and scrolling wait for a timer, and each may ask for another round."""
        screen = self.screen
        if screen._layout_required or screen._scroll_required or screen._callbacks or not self.text.strip():
            return True
        return any(node.message_queue_size for node in (self.app, *screen.walk_children(with_self=True)))

    def send(self, *keys):
        """Without waiting, as a fast typist does."""
        for key in keys:
            single = len(key) == 1
            self.app.post_message(
                events.Key(_character_to_key(key) if single else key, key if single else None)
            )

    async def press(self, *keys):
        for key in keys:
            self.send(key)
            await self.settle()

    async def type(self, text):
        """Into the filter or search box."""
        self.send("/", *text)
        await self.pilot.pause(0)
        await self.press("enter")

    async def until(self, shown, gone=None):
        try:
            async with asyncio.timeout(_GIVE_UP_S):
                while shown not in self.text or (gone and gone in self.text):
                    await self.pilot.pause(0.01)
        except TimeoutError:
            pytest.fail(f"{shown!r} never came:\n{self.text}")

    def place_of(self, shown):
        return next((line.index(shown), y) for y, line in enumerate(self.text.splitlines()) if shown in line)

    async def click(self, shown):
        await self.pilot.click(offset=self.place_of(shown))
        await self.settle()


@pytest.fixture
def ui(store_path):
    """Opens the UI on the test's store, at a fixed time. `task` names an episode to start in."""
    for name in ("COLORFGBG", "PAGER"):
        os.environ.pop(name, None)

    @asynccontextmanager
    async def opened(task=None, size=(120, 40)):
        app = ReflectraceApp(store_path, task and stores.id_of(task), clock=lambda: stores.NOW)
        async with app.run_test(size=size) as pilot:
            driver = Driver(pilot)
            await driver.settle()
            yield driver

    return opened


@pytest.fixture(scope="session")
def ordinary_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("ordinary") / "store"
    stores.write(path, *stores.ordinary())
    reader = Reader(path)
    reader.refresh()
    reader.close()
    return path


@pytest.fixture
def filled(store_path, ordinary_store):
    """The test's store, holding the ordinary episodes."""
    return shutil.copytree(ordinary_store, store_path)
