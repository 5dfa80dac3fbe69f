"""The object behind `@rt.generate(...)` and `with rt.generate(...)`."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import TypeVar, cast

from reflectrace.capture import frames, settings
from reflectrace.capture.arguments import NO_ARGUMENTS
from reflectrace.capture.specs import MemorySpec, Spec
from reflectrace.capture.steps import OpenStep, start
from reflectrace.capture.wrappers import wrap
from reflectrace.core import faults

Decorated = TypeVar("Decorated", bound=Callable[..., object])

_UNSET = object()


class Block:
    """A step that is written as a `with` block. Set `input` and `output` to what it was given and gave."""

    def __init__(self, call: OpenStep | None) -> None:
        self._call = call
        self._input: object = None
        self._output = _UNSET

    @property
    def id(self) -> str | None:
        """The episode's id in an episode's block, the step's in any other. None when tracing is off."""
        if self._call is None:
            return None
        step = self._call.frame.step
        return step.episode_id if step.role == "episode" else step.id

    @property
    def input(self) -> object:
        return self._input

    @input.setter
    def input(self, value: object) -> None:
        self._input = value
        if self._call is not None:
            try:
                frame, spec = self._call.frame, self._call.spec
                frame.content["input"] = frame.recording.snapshots.take(value)
                if isinstance(spec, MemorySpec) and spec.operation != "read":
                    frame.content["lessons"] = spec.lessons(frame.recording, value)
            except Exception as error:
                faults.report("record a block's input", error)

    @property
    def output(self) -> object:
        return None if self._output is _UNSET else self._output

    @output.setter
    def output(self, value: object) -> None:
        self._output = value

    def _close(self, error: BaseException | None) -> None:
        if (call := self._call) is None:
            return
        call.scope.__exit__()
        if error is not None:
            call.raised(error)
        elif self._output is _UNSET and call.spec.role is None and call.spec.kind != "memory":
            call.returned(call.reply())
        else:
            if isinstance(call.spec, MemorySpec) and call.spec.operation != "read" and self._input is None:
                self.input = self.output
            call.returned(self.output)


class Marker:
    """A decorator and a context manager, plain and async. One may be used any number of times at once."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._open: list[Block] = []

    def __call__(self, function: Decorated) -> Decorated:
        return function if settings.disabled() else cast(Decorated, wrap(self._spec, function))

    def __enter__(self) -> Block:
        return self._enter()

    async def __aenter__(self) -> Block:
        return self._enter()

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # A signal handler may raise at any call, and the block must be closed all the same.
        block = None
        try:
            block = self._current()
            block._close(error)
        except BaseException as interruption:
            block = block or self._current()
            if block._call is not None:
                block._call.cut_short(interruption)
            raise
        finally:
            if block is not None:
                self._open.remove(block)

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _enter(self) -> Block:
        spec = self._spec
        name = spec.name or (_caller_name() if spec.role == "episode" else spec.role or spec.kind)
        call = start(spec, name, NO_ARGUMENTS, frames.current.get(), is_block=True)
        block = None
        try:
            block = Block(call)
            if call is not None:
                call.scope.__enter__()
            self._open.append(block)
        except BaseException as interruption:
            if call is not None:
                call.cut_short(interruption)
            if block in self._open:
                self._open.remove(block)
            raise
        return block

    def _current(self) -> Block:
        """Several threads or tasks may be inside this marker. Each closes the block that is current for it."""
        for block in reversed(self._open.copy()):
            if block._call is None or block._call.scope.active:
                return block
        return self._open[-1]


def _caller_name() -> str:
    """The function that holds the `with`, or else its script."""
    code = sys._getframe(3).f_code
    return (
        Path(code.co_filename).stem
        if code.co_name == "<module>"
        else code.co_qualname.rpartition("<locals>.")[2]
    )
