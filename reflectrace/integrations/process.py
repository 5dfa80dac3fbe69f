"""What automatic episodes need to know of the running program: its name, its workers, and how it ends."""

import atexit
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

from reflectrace.core import signals

_thread = threading.local()
_waiting_for_a_job: WeakSet[Any] = WeakSet()


def name() -> str:
    """Of the script or the `-m` module."""
    if "ipykernel" in sys.modules:
        return "notebook"
    return module_name(vars(sys.modules["__main__"])) or "python"


def module_name(namespace: dict[str, Any]) -> str | None:
    """The name by which a module would be imported, also when it runs as `__main__`."""
    if spec := namespace.get("__spec__"):
        named = str(spec.name).removesuffix(".__main__")
        if named != "__main__":
            return named
    path = Path(namespace.get("__file__") or "<unknown>")
    if path.name.startswith("<"):
        return None
    return path.absolute().parent.stem if path.stem == "__main__" else path.stem


def worker() -> Any:
    """The asyncio task that is running or that this thread works for, or else the thread."""
    with signals.suppress(RuntimeError, KeyError, AttributeError):  # no loop runs, or asyncio is not imported
        if task := sys.modules["asyncio"].current_task():
            return task
    return getattr(_thread, "works_for", None) or threading.current_thread()


def job(on_end: Callable[[], None]) -> AbstractContextManager[None]:
    """A pool's job is a worker of its own, which ends with it.

    But an asyncio task that has one job at a time, as with `to_thread`, only goes on in another thread.
    """
    task = worker()
    if isinstance(task, threading.Thread) or task in _waiting_for_a_job:
        return _working_for(None, on_end)
    _waiting_for_a_job.add(task)
    return _working_for(task, partial(_waiting_for_a_job.discard, task))


@contextmanager
def _working_for(task: Any, on_end: Callable[[], None]) -> Iterator[None]:
    _thread.works_for = task
    try:
        yield
    finally:
        _thread.works_for = None
        on_end()


def when_done(worker: Any, callback: Callable[[Any], None]) -> None:
    """Only an asyncio task can call back, and only its own thread may ask it to. Otherwise there is `is_done`."""
    if not isinstance(worker, threading.Thread) and worker is not getattr(_thread, "works_for", None):
        worker.add_done_callback(callback)


def is_done(worker: Any) -> bool:
    if worker is threading.main_thread():
        return False  # it counts as ended while the program exits, and how it exits is still to be noted
    return not worker.is_alive() if isinstance(worker, threading.Thread) else bool(worker.done())


def at_exit(callback: Callable[[], None]) -> None:
    atexit.register(callback)
    # A forked worker of multiprocessing leaves through its own finalizers, without running `atexit`.
    if (multiprocessing := sys.modules.get("multiprocessing")) and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, callback, exitpriority=1)


def uncaught_error() -> BaseException | None:
    """At exit, the exception that ended the program. Prompts and pytest also keep one, which they survived."""
    traceback = getattr(sys, "last_traceback", None)
    if traceback is None or traceback.tb_frame.f_back is not None or hasattr(sys, "ps1"):
        return None
    return sys.last_value
