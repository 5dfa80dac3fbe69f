"""What happens when reflectrace itself fails inside someone else's program: it warns once, and the program goes on."""

import logging
import os

from reflectrace.core import signals

logger = logging.getLogger("reflectrace")

_warned: set[tuple[str, type[BaseException] | None]] = set()


def report(doing: str, error: Exception) -> None:
    """Warn once for each kind of fault. Under `REFLECTRACE_STRICT=1`, as in our own tests, raise."""
    signals.let_through(error)
    if os.environ.get("REFLECTRACE_STRICT") == "1":
        raise error
    # Only an OSError's text is safe to log: others may quote the agent's data, secrets included.
    unexpected = f"{type(error).__name__}. Your program goes on. With REFLECTRACE_STRICT=1 it is raised, to show where."
    detail = str(error) if isinstance(error, OSError) else unexpected
    warn_once(f"reflectrace could not {doing}", detail, type(error))


class guarded:
    """Report any fault in the block, and go on after it."""

    __slots__ = ("_doing",)

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        report(self._doing, error)
        return True


def warn_once(message: str, detail: str, kind: type[BaseException] | None = None) -> None:
    if (message, kind) not in _warned:
        _warned.add((message, kind))
        try:
            logger.warning("%s: %s", message, detail)
        except RecursionError:
            _warned.discard((message, kind))
