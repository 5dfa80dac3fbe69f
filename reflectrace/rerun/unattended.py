"""Make sure that a run which nobody attends ends with the program that started it, and spends no more.

Such a run has a session of its own. That keeps it off the terminal, and lets it be killed with all that it started.
But a closed terminal then no longer ends it, so it also watches a lock that its starter holds.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import portalocker

_POLL_S = 0.1


@contextmanager
def starter_lock(file: Path) -> Iterator[str | None]:
    """Gives what to pass to `end_with_starter`, or None on a file system that has no locks."""
    with file.open("wb") as held:
        name = None
        with suppress(portalocker.LockException):
            portalocker.lock(held, portalocker.LOCK_EX | portalocker.LOCK_NB)
            name = str(file)
        yield name


def kill_session(process: "subprocess.Popen[bytes]") -> None:
    """On Windows, the other processes of the run end through the lock, if they have imported reflectrace."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def end_with_starter(lock_file: str) -> None:
    """In a process of the run. The system releases the lock however the starter ends."""

    def watch() -> None:
        # Polled, since under gevent a call that blocks would halt the agent too.
        while _is_held(lock_file):
            threading.Event().wait(_POLL_S)
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=watch, name="reflectrace-starter", daemon=True).start()


def _is_held(lock_file: str) -> bool:
    try:
        with Path(lock_file).open("rb") as file:
            portalocker.lock(file, portalocker.LOCK_SH | portalocker.LOCK_NB)
    except FileNotFoundError:
        return False
    except (portalocker.LockException, OSError):
        return True
    return False
