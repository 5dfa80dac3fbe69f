"""Carry the current step into thread and process pools, whose workers outlive the episode that started them."""

import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from types import ModuleType
from typing import Any

from reflectrace.capture import frames, interception, settings
from reflectrace.capture.frames import Frame, Scope
from reflectrace.capture.hooks import transports
from reflectrace.capture.recording import Recording
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.values import Json
from reflectrace.model import Step

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")
_SUBMITTERS = {
    "concurrent.futures.thread": ("ThreadPoolExecutor", ("submit",)),
    "concurrent.futures.process": ("ProcessPoolExecutor", ("submit",)),
    "multiprocessing.pool": ("Pool", _POOL_METHODS),
}


class _InStep:
    """A function, and the step in which it was submitted."""

    def __init__(
        self,
        function: Callable[..., Any],
        frame: Frame | None,
        job: AbstractContextManager[None] | None = None,
    ) -> None:
        self.__wrapped__ = function
        self._frame = frame
        self._job = job

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Cleared first: a forked worker starts out inside the step that forked it.
        token = frames.current.set(None)
        try:
            with self._job or _job() or nullcontext(), Scope(self._frame) if self._frame else nullcontext():
                return self.__wrapped__(*args, **kwargs)
        finally:
            frames.current.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._frame is None:
            return _InStep, (self.__wrapped__, None)
        # The other process reports its own requests, whose responses may come back as results.
        self._frame.note_usage()
        around, director = (
            replace(self._frame.step, attributes={}, content={}),
            self._frame.recording.director,
        )
        return _unpickled, (self.__wrapped__, around, director and director.ticket())


def _job() -> AbstractContextManager[None] | None:
    return interception.automatic.job() if interception.automatic else None


def _unpickled(function: Callable[..., Any], around: Step, ticket: Json) -> _InStep:
    recording = Recording(settings.current(), around.episode_id)
    if interception.session is not None:
        interception.session.adopt(recording, ticket)
    elif ticket is not None:
        return _InStep(_refuse, None)
    # A spawned worker has had no step of its own yet, and so has not hooked the HTTP clients.
    transports.install()
    return _InStep(function, Frame(recording, None, around))


def _refuse(*args: object, **kwargs: object) -> None:
    raise ReflectraceError(
        "This pool's workers were started before the replay, and would run live: start it inside."
    )


def install() -> None:
    import wrapt

    for module in _SUBMITTERS:
        wrapt.register_post_import_hook(_patch, module)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_parent=_forked)


def _forked() -> None:
    if frame := frames.current.get():
        frame.note_usage()


def _patch(module: ModuleType) -> None:
    name, methods = _SUBMITTERS[module.__name__]
    pool = getattr(module, name, None)
    for method in methods:
        if submit := getattr(pool, method, None):
            setattr(pool, method, _keeping_the_step(submit))


def _keeping_the_step(submit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(submit)
    def submit_in_step(pool: object, /, *args: Any, **kwargs: Any) -> Any:
        if args and callable(args[0]):
            # Only a thread's `submit` runs its function once, and in this process.
            job = _job() if submit.__module__ == "concurrent.futures.thread" else None
            args = (_InStep(args[0], frames.current.get(), job), *args[1:])
        elif not args and callable(kwargs.get("func")):
            kwargs["func"] = _InStep(kwargs["func"], frames.current.get())
        return submit(pool, *args, **kwargs)

    return submit_in_step
