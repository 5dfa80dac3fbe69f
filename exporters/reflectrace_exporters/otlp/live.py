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
from reflectrace_exporters.otlp.outbox import Outbox

if TYPE_CHECKING:
    from reflectrace_exporters.otlp.shipping import Shipper

FLUSH_S = 5.0
# A program waits for its pool's workers and then for itself, and is promised less than 2 s in all.
_EXIT_S, _WORKER_EXIT_S = 1.3, 0.5
# Nobody waits for a backend that has been turning us away for this long.
_HOPELESS_S = 1.0
_POLL_S = 0.005
# The thread looks this often for steps whose time has come, and ends after this many idle rounds.
_TICK_S, _IDLE_TICKS = 1.0, 60
_CATCH_UP = "`reflectrace export --otlp URL` sends what is missing"


class Mirror:
    """A journal whose steps also go to an endpoint."""

    def __init__(self, journal: Journal, endpoint: Endpoint, *, content: bool) -> None:
        self.store = journal.store
        self.sync = journal.sync
        self._journal = journal
        key = (endpoint, journal.store, content)
        self._courier = _couriers.setdefault(key, _Courier(*key))

    def write(self, steps: Iterable[Step], packer: Packer) -> None:
        steps = list(steps)
        try:
            self._journal.write(steps, packer)
        finally:
            self._courier.take(steps)


class _Courier:
    def __init__(self, endpoint: Endpoint, store: Path, content: bool) -> None:
        self._endpoint = endpoint
        self._store = store
        self._content = content
        self.reset()

    def reset(self) -> None:
        self._outbox = Outbox()
        # A queue and not an event: the garbage collector may end a step in the middle of `put`.
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._shipper: Shipper | None = None
        self._started = False
        self._trouble_since: float | None = None

    def take(self, steps: list[Step]) -> None:
        if self._endpoint.protocol == "grpc" and _forked_with_grpc:
            self.warn("gRPC does not survive a fork, so use OTLP over HTTP")
            return
        try:
            with self._outbox.lock:
                if any([self._outbox.add(step) for step in steps]):  # noqa: C419 (each must be added)
                    self._wake.put(None)
                start, self._started = not self._started, True
            if start:
                # At the first step, so that our imports are over by the time that there is something to send.
                _wait_at_exit()
                threading.Thread(target=self._run, name="reflectrace-otlp", daemon=True).start()
            if self._outbox.overflowed:
                self.warn("steps come faster than it takes them")
        except Exception as error:
            faults.report(f"set a step aside for {self._endpoint}", error)

    def wait(self, deadline: float) -> bool:
        """Whether all that has ended has been dealt with."""
        self._outbox.hurry()
        self._wake.put(None)
        while self._outbox.has_work:
            now, since = time.monotonic(), self._trouble_since
            if now >= deadline or (since is not None and now - since > _HOPELESS_S):
                return False
            time.sleep(_POLL_S)
        return True

    def warn(self, reason: str) -> None:
        faults.warn_once(f"reflectrace did not get every span to {self._endpoint}", f"{reason}; {_CATCH_UP}")

    def _run(self) -> None:
        idle = 0
        while True:
            try:
                idle = 0 if self._ship() else idle + 1
            except Exception as error:
                faults.warn_once(f"reflectrace cannot send to {self._endpoint}", type(error).__name__)
            with self._outbox.lock:
                if idle > _IDLE_TICKS and self._outbox.empty:
                    self._started = False
                    return
            with suppress(Empty):
                self._wake.get(timeout=_TICK_S)
                while True:
                    self._wake.get_nowait()

    def _ship(self) -> bool:
        with self._outbox.due() as units:
            shipper = self._shipper = self._shipper or self._new_shipper()
            if units and (reason := shipper.ship(units)):
                self.warn(reason)
            # The backend may be back by the next episode, which is then worth waiting for again.
            self._trouble_since = None
            return bool(units)

    def _new_shipper(self) -> "Shipper":
        with importing:
            from reflectrace_exporters.otlp.shipping import Shipper

            return Shipper(
                self._endpoint,
                self._store,
                content=self._content,
                on_trouble=self._on_trouble,
                give_up=self._give_up,
            )

    def _on_trouble(self, troubled: bool) -> None:
        self._trouble_since = (self._trouble_since or time.monotonic()) if troubled else None

    def _give_up(self, unit: str) -> None:
        self.warn("more episodes go on than it can keep in memory")
        self._outbox.give_up(unit)


_couriers: dict[tuple[Endpoint, Path, bool], _Courier] = {}
_forked_with_grpc = False
_hooked = _exited = False


def flush() -> None:
    deadline = time.monotonic() + FLUSH_S
    for courier in list(_couriers.values()):
        courier.wait(deadline)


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
        for courier in () if done else list(_couriers.values()):
            if not courier.wait(deadline):
                courier.warn("it did not answer before this process ended")


def _after_fork() -> None:
    """What the parent had set aside is the parent's to send."""
    global _forked_with_grpc, _hooked, _exited
    _forked_with_grpc, _hooked, _exited = "grpc" in sys.modules, False, False
    for courier in _couriers.values():
        courier.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
