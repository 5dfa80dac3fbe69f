"""Live export. The agent's thread only sets steps aside; a thread of ours analyses and sends them.

Attempts and verdicts exist only for a whole episode, so its steps wait until its call ends. Whatever is not
sent from here is in the journal, and `reflectrace export --otlp` sends just that.
"""

import atexit
import os
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from reflectrace.core import faults
from reflectrace.core.import_lock import importing
from reflectrace.journal.packing import Packer
from reflectrace.journal.writer import Journal
from reflectrace.model import Step
from reflectrace_exporters.otlp.endpoint import Endpoint
from reflectrace_exporters.otlp.pending import PendingSteps

if TYPE_CHECKING:
    from reflectrace_exporters.otlp.live_sender import LiveSender

FLUSH_S = 5.0
# A program waits for its pool's workers and then for itself, and is promised less than 2 s in all.
_EXIT_S, _WORKER_EXIT_S = 1.3, 0.5
# Neither `flush` nor exit waits for a backend that has been failing for this long.
_LONGEST_FAILING_S = 1.0
_POLL_S = 0.005
# The thread looks this often for steps that are due, and ends after this many idle rounds.
_TICK_S, _IDLE_TICKS = 1.0, 60
_CATCH_UP = "`reflectrace export --otlp URL` sends what is missing"


class LiveExporter:
    """A journal whose steps also go to an endpoint."""

    def __init__(self, journal: Journal, endpoint: Endpoint, *, content: bool) -> None:
        self.store = journal.store
        self.sync = journal.sync
        self._journal = journal
        if endpoint.borrows_headers:
            faults.warn_once(
                f"reflectrace sends OTEL_EXPORTER_OTLP_HEADERS to {endpoint}",
                "OTEL_EXPORTER_OTLP_ENDPOINT does not name that URL",
            )
        key = (endpoint, journal.store, content)
        self._worker = _workers.setdefault(key, _Worker(*key))

    def write(self, steps: Iterable[Step], packer: Packer) -> None:
        steps = list(steps)
        try:
            self._journal.write(steps, packer)
        finally:
            self._worker.add(steps)


class _Worker:
    """The pending steps for one endpoint, and the thread that sends them."""

    def __init__(self, endpoint: Endpoint, store: Path, content: bool) -> None:
        self._endpoint = endpoint
        self._store = store
        self._content = content
        self.reset()

    def reset(self) -> None:
        self._pending = PendingSteps()
        # A queue and not an event: the garbage collector may end a step in the middle of `put`.
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._sender: LiveSender | None = None
        self._started = False
        self._failing_since: float | None = None

    def add(self, steps: list[Step]) -> None:
        if self._endpoint.protocol == "grpc" and _forked_with_grpc:
            self.warn("gRPC does not survive a fork, so use OTLP over HTTP")
            return
        try:
            with self._pending.lock:
                if any([self._pending.add(step) for step in steps]):  # noqa: C419 (each must be added)
                    self._wake.put(None)
                start, self._started = not self._started, True
            if start:
                # At the first step, so that our imports are over by the time that there is something to send.
                _wait_at_exit()
                threading.Thread(target=self._run, name="reflectrace-otlp", daemon=True).start()
            if self._pending.overflowed:
                self.warn("steps come faster than it takes them")
        except Exception as error:
            faults.report(f"set a step aside for {self._endpoint}", error)

    def wait(self, deadline: float) -> bool:
        """Wait for the episodes that have ended to be sent or refused. False if some are still pending."""
        self._pending.stop_waiting_for_streams()
        self._wake.put(None)
        while self._pending.has_work:
            now, since = time.monotonic(), self._failing_since
            if now >= deadline or (since is not None and now - since > _LONGEST_FAILING_S):
                return False
            time.sleep(_POLL_S)
        return True

    def warn(self, reason: str) -> None:
        faults.warn_once(f"reflectrace did not get every span to {self._endpoint}", f"{reason}; {_CATCH_UP}")

    def _run(self) -> None:
        idle = 0
        while True:
            try:
                idle = 0 if self._send_due() else idle + 1
            except Exception as error:
                faults.warn_once(f"reflectrace cannot send to {self._endpoint}", type(error).__name__)
            with self._pending.lock:
                if idle > _IDLE_TICKS and self._pending.empty:
                    self._started = False
                    return
            with suppress(Empty):
                self._wake.get(timeout=_TICK_S)
                while True:
                    self._wake.get_nowait()

    def _send_due(self) -> bool:
        with self._pending.due() as units:
            sender = self._sender = self._sender or self._new_sender()
            if units and (reason := sender.send(units)):
                self.warn(reason)
            # The backend may be back by the next episode, which is then worth waiting for again.
            self._failing_since = None
            return bool(units)

    def _new_sender(self) -> "LiveSender":
        with importing:
            from reflectrace_exporters.otlp.live_sender import LiveSender

            return LiveSender(
                self._endpoint,
                self._store,
                content=self._content,
                on_failing=self._on_failing,
                give_up=self._give_up,
            )

    def _on_failing(self, failing: bool) -> None:
        self._failing_since = (self._failing_since or time.monotonic()) if failing else None

    def _give_up(self, unit: str) -> None:
        self.warn("more episodes go on than it can keep in memory")
        self._pending.give_up(unit)


_workers: dict[tuple[Endpoint, Path, bool], _Worker] = {}
_forked_with_grpc = False
_hooked = _exited = False


def flush() -> None:
    deadline = time.monotonic() + FLUSH_S
    for worker in list(_workers.values()):
        worker.wait(deadline)


def _wait_at_exit() -> None:
    global _hooked
    if not _hooked:
        _hooked = True
        atexit.register(_at_exit, _EXIT_S)
        # A forked worker of multiprocessing leaves through its own finalizers, without running `atexit`.
        if (multiprocessing := sys.modules.get("multiprocessing")) and multiprocessing.parent_process():
            from multiprocessing.util import Finalize

            Finalize(None, _at_exit, (_WORKER_EXIT_S,), exitpriority=0)


def _at_exit(seconds: float) -> None:
    global _exited
    deadline, done, _exited = time.monotonic() + seconds, _exited, True
    with suppress(KeyboardInterrupt):
        for worker in () if done else list(_workers.values()):
            if not worker.wait(deadline):
                worker.warn("it did not answer before this process ended")


def _after_fork() -> None:
    """Start empty in a forked child, since the parent sends the steps that were pending."""
    global _forked_with_grpc, _hooked, _exited
    _forked_with_grpc, _hooked, _exited = "grpc" in sys.modules, False, False
    for worker in _workers.values():
        worker.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
