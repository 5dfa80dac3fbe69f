"""What happens when reflectrace itself fails inside someone else's program: it warns once, and the program goes on."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("reflectrace")

_warned: set[tuple[str, type[BaseException] | None]] = set()


def report(doing: str, error: Exception) -> None:
    """Warn once for each kind of fault. Under `REFLECTRACE_STRICT=1`, as in our own tests, raise."""
    if os.environ.get("REFLECTRACE_STRICT") == "1":
        raise error
    # Only an OSError's text is safe to log: others may quote the agent's data, secrets included.
    detail = str(error) if isinstance(error, OSError) else type(error).__name__
    warn_once(f"reflectrace could not {doing}", detail, type(error))


@contextmanager
def guarded(doing: str) -> Iterator[None]:
    """Report any fault in the block, and go on after it."""
    try:
        yield
    except Exception as error:
        report(doing, error)


def warn_once(message: str, detail: str, kind: type[BaseException] | None = None) -> None:
    if (message, kind) not in _warned:
        _warned.add((message, kind))
        try:
            logger.warning("%s: %s", message, detail)
        except RecursionError:
            _warned.discard((message, kind))
