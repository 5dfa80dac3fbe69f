"""What every command does first, and how its errors become a sentence and an exit code."""

import gc
import io
import logging
import os
import sys
from collections.abc import Callable

from reflectrace.core.errors import ReflectraceError

_INTERRUPTED = 130


def run_and_exit(command: Callable[[], None]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a pipe in a code page that has none of our marks.
            stream.reconfigure(encoding="utf-8", errors="replace")
    logging.basicConfig(format="%(message)s")
    for name in ("clickhouse_connect", "urllib3.connectionpool"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # we say what went wrong ourselves
    # Folds and exports build millions of small objects and no cycles; the default threshold costs them a fifth.
    gc.set_threshold(50_000)
    try:
        command()
    except ReflectraceError as error:
        note(str(error))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except Exception as error:
        if os.environ.get("REFLECTRACE_STRICT") == "1":
            raise
        note(f"reflectrace failed with {type(error).__name__}: {error}. REFLECTRACE_STRICT=1 shows where.")
        sys.exit(2)


def note(sentence: str) -> None:
    """As `console.note`. That module loads Rich, which `run` would have to wait for."""
    from reflectrace.cli import console

    console.note(sentence)
