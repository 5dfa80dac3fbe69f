"""Work that must not run on the UI's thread."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from textual.dom import DOMNode

from reflectrace.core.errors import ReflectraceError

T = TypeVar("T")

# A result that comes sooner than this replaces the last one with no loading state to flicker in between.
_SLOW_S = 0.2


class Job:
    """One kind of background work, of which only the latest request counts. Callbacks run on the UI's thread.

    A thread cannot be stopped, so a superseded request runs to its end, using up one of `threads`. The threads
    are daemons, unlike those of Textual's workers, so that quitting never waits for a long diff.
    """

    def __init__(self, owner: DOMNode, name: str, failed: Callable[[str], None], threads: int = 1) -> None:
        self._owner = owner
        self._name = name
        self._failed = failed
        self._slots = asyncio.Semaphore(threads)
        self._latest: object | None = None
        # When the latest request was made.
        self.asked_at = 0.0

    @property
    def busy(self) -> bool:
        return self._latest is not None

    def run(
        self, work: Callable[[], T], done: Callable[[T], None], slow: Callable[[], None] | None = None
    ) -> None:
        self._latest = request = object()
        self.asked_at = monotonic()
        waiting: Callable[[], Coroutine[None, None, Any]] = partial(self._wait, request, work, done, slow)
        self._owner.run_worker(waiting, self._name, group=self._name, exclusive=True)

    async def _wait(
        self,
        request: object,
        work: Callable[[], T],
        done: Callable[[T], None],
        slow: Callable[[], None] | None,
    ) -> None:
        timer = asyncio.get_running_loop().call_later(_SLOW_S, slow) if slow else None
        try:
            await self._slots.acquire()
            running = asyncio.wrap_future(_in_thread(work))
            running.add_done_callback(lambda _: self._slots.release())
            result = await asyncio.shield(running)
        finally:
            if timer:
                timer.cancel()
        if request is self._latest and self._owner.is_running:
            self._latest = None
            if isinstance(result, Exception):
                self._failed(self._explained(result))
            else:
                done(result)

    def _explained(self, error: Exception) -> str:
        if isinstance(error, ReflectraceError):
            return str(error)
        return f"Could not {self._name}: {type(error).__name__}: {error}"


def _in_thread(work: Callable[[], T]) -> Future[T | Exception]:
    future: Future[T | Exception] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_result(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, daemon=True).start()
    return future
