"""Imports that wait until they are needed, and that a fork must not interrupt."""

# `logging` takes its own lock before a fork, and an import may need that lock. Hooks run in reverse order of
# registration, so importing it first makes ours run first.
import logging  # noqa: F401
import os
import threading
from contextlib import suppress

# A child forked while another thread is half way through an import would hang on that module's lock.
importing = threading.RLock()
_LONGEST_IMPORT_S = 10


def _before_fork() -> None:
    importing.acquire(timeout=_LONGEST_IMPORT_S)


def _after_fork() -> None:
    with suppress(RuntimeError):
        importing.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
