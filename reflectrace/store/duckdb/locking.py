"""A fair lock on the database file. DuckDB's own lock fails at once, and a writer that retries on it starves."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import portalocker

from reflectrace.core.errors import ReflectraceError
from reflectrace.journal.writer import private_opener

# Longer than any batch or prune takes. A holder that outlasts it has been suspended.
_TIMEOUT_S = 300
_POLL_S = 0.003

# One process cannot attach a file twice, so its threads take turns even to read.
_mutexes: dict[str, threading.Lock] = {}


@contextmanager
def database_lock(store: Path, *, exclusive: bool) -> Iterator[None]:
    with _mutexes.setdefault(os.path.realpath(store), threading.Lock()), ExitStack() as held:
        if os.access(store, os.W_OK):
            # Hold the first lock while waiting for the second, so that later readers queue behind a waiting writer.
            with _locked(store / "turnstile.lock", portalocker.LOCK_EX):
                mode = portalocker.LOCK_EX if exclusive else portalocker.LOCK_SH
                held.enter_context(_locked(store / "database.lock", mode))
        yield


@contextmanager
def _locked(path: Path, mode: portalocker.LockFlags) -> Iterator[None]:
    deadline = time.monotonic() + _TIMEOUT_S
    with open(path, "ab", opener=private_opener) as file:
        while True:
            try:
                portalocker.lock(file, mode | portalocker.LOCK_NB)
                break
            except portalocker.AlreadyLocked:
                if time.monotonic() > deadline:
                    raise ReflectraceError(
                        f"Another reflectrace has held {path.parent} for {_TIMEOUT_S} s: end it, and try again."
                    ) from None
                time.sleep(_POLL_S)
            except portalocker.LockException as error:
                raise ReflectraceError(
                    f"Cannot lock {path} ({error}): keep the store on a local disk."
                ) from None
        try:
            yield
        finally:
            portalocker.unlock(file)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_mutexes.clear)
