"""What automatic episodes need to know of the running program: its name, its workers, and how it ends."""

import atexit
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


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
    """The asyncio task that is running, or else the thread."""
    with suppress(RuntimeError, KeyError, AttributeError):  # no loop runs, or asyncio is not imported
        if task := sys.modules["asyncio"].current_task():
            return task
    return threading.current_thread()


def when_done(worker: Any, callback: Callable[[Any], None]) -> None:
    """Only an asyncio task can call back. A thread has to be asked, with `is_done`."""
    if not isinstance(worker, threading.Thread):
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
