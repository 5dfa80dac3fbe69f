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
_FILES = _TURNSTILE, _DATABASE = "turnstile.lock", "database.lock"

# One process cannot attach a file twice, so its threads take turns even to read.
_mutexes: dict[str, threading.Lock] = {}


@contextmanager
def database_lock(store: Path, *, exclusive: bool) -> Iterator[None]:
    with _mutexes.setdefault(os.path.realpath(store), threading.Lock()), ExitStack() as held:
        # Someone else may be able to write a store that we can only read, so its locks still count.
        if os.access(store, os.W_OK) or all(os.access(store / name, os.R_OK) for name in _FILES):
            # Hold the first lock while waiting for the second, so that later readers queue behind a waiting writer.
            with _locked(store / _TURNSTILE, portalocker.LOCK_EX):
                mode = portalocker.LOCK_EX if exclusive else portalocker.LOCK_SH
                held.enter_context(_locked(store / _DATABASE, mode))
        yield


@contextmanager
def _locked(path: Path, mode: portalocker.LockFlags) -> Iterator[None]:
    deadline = time.monotonic() + _TIMEOUT_S
    with open(path, "ab" if _may_write(path) else "rb", opener=private_opener) as file:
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


def _may_write(path: Path) -> bool:
    return os.access(path if path.exists() else path.parent, os.W_OK)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_mutexes.clear)
