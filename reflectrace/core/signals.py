"""An exception that a signal handler raises is the agent's, even if it lands in our code.

Python runs a handler in the middle of whatever the main thread is doing, so a time limit's `TimeoutError` can come
out of any line of ours, and looks like a fault of that line. Code that runs on the agent's thread therefore calls
`let_through` before it handles an exception, and uses this module's `suppress`.
"""

import contextlib
from itertools import pairwise
from types import FrameType, TracebackType

_CO_VARARGS = 0x04  # `inspect.CO_VARARGS`
_HIGHEST_SIGNAL = 128
_DELETED = object()


def let_through(error: BaseException) -> None:
    """Raise the error again if it came out of a signal handler."""
    if type(error) is RuntimeError and isinstance(error.__cause__, StopIteration):
        error = error.__cause__  # Python has wrapped it on its way out of a generator
    entry = error.__traceback__
    while entry is not None and (entry := entry.tb_next) is not None:
        if _is_handler(entry.tb_frame):
            raise error


def _is_handler(frame: FrameType) -> bool:
    """Whether the call was given a signal's number and then a frame, as only a handler is.

    `signal.getsignal` would not tell, since a handler may have put the previous one back before it raised. Unused
    arguments are often deleted, so a deleted one counts as either.
    """
    code, variables = frame.f_code, frame.f_locals
    given = [variables.get(name, _DELETED) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & _CO_VARARGS:
        rest = variables.get(
            code.co_varnames[code.co_argcount + code.co_kwonlyargcount], (_DELETED, _DELETED)
        )
        given += rest if type(rest) is tuple else ()
    return any(
        (number is _DELETED or (type(number) is int and 0 < number <= _HIGHEST_SIGNAL))
        and (interrupted is _DELETED or type(interrupted) is FrameType)
        for number, interrupted in pairwise(given)
    )


class suppress(contextlib.suppress):
    """As `contextlib.suppress`, but never for a signal handler's exception."""

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if error is None:
            return False
        let_through(error)
        return super().__exit__(kind, error, traceback)
