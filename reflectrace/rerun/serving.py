"""What runs in the place of a step's own function."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NoReturn

from reflectrace.capture import frames
from reflectrace.capture.recording import StepCall, new_id
from reflectrace.capture.requests import as_replayed
from reflectrace.core import attributes as attr
from reflectrace.core.values import text_of
from reflectrace.model import Step
from reflectrace.recorded.rebuild import NotRebuiltError, rebuild, rebuild_error
from reflectrace.rerun.explain import named
from reflectrace.rerun.tape import Tape

# Makes the error that stops the replay, from a sentence.
Diverge = Callable[[str], BaseException]

# A call that was cancelled is waited on this much longer than it took, for the same time-out to strike again.
_CANCELLATION_GRACE_S = 5


async def wait_to_be_cancelled(step: Step, diverge: Diverge) -> None:
    if step.attributes.get(attr.ERROR_TYPE) == "CancelledError":
        await asyncio.sleep((step.duration_s or 0) + _CANCELLATION_GRACE_S)
        raise diverge(f"In the recording, {named(step)} was cancelled, and now it was not.")


def require_finished(step: Step, diverge: Diverge) -> None:
    if step.end_ns is None:
        raise diverge(f"The recording ends inside {named(step)}: `reflectrace fork` can go on from there.")


class Given:
    """A value that does not come from the recording."""

    def __init__(self, value: Callable[[], object], *, awaited: bool = False) -> None:
        self._value = value
        self._awaited = awaited

    def plain(self) -> Any:
        return self.coroutine() if self._awaited else self._value()

    async def coroutine(self) -> Any:
        return self._value()

    def generator(self) -> Generator[Any, Any, Any]:
        yield self._value()

    async def async_generator(self) -> AsyncGenerator[Any, Any]:
        for item in self.generator():
            yield item

    def recorded(self) -> Step | None:
        return None


def refusal(error: BaseException) -> Given:
    def refuse() -> NoReturn:
        raise error

    return Given(refuse)


class Served(Given):
    """A step's recorded result. The steps that ran inside it are copied, so that the new episode is whole."""

    def __init__(self, call: StepCall, step: Step, tape: Tape, diverge: Diverge) -> None:
        super().__init__(self._result, awaited=attr.AWAITED in step.attributes)
        self._call = call
        self._step = step
        self._content = tape.content_of(step)
        self._tape = tape
        self._diverge = diverge
        self._failed = False

    async def coroutine(self) -> Any:
        await wait_to_be_cancelled(self._step, self._stop)
        return self._result()

    def generator(self) -> Generator[Any, Any, Any]:
        given = self._rebuilt(lambda: rebuild(self._content.get("yielded") or {"items": []}))
        ends = accumulate(map(int, given.get("lengths", "").split()), initial=0)
        # A generator, since a list takes no `send`.
        yield from (item for item in given.get("items") or [given["text"][a:b] for a, b in pairwise(ends)])
        if attr.ABANDONED in self._step.attributes:
            raise self._stop(f"The code reads further from {named(self._step)} than it did in the recording.")
        self._raise_its_error()
        return given.get("returned")

    def _result(self) -> object:
        self._raise_its_error()
        result = self._rebuilt(lambda: rebuild(self._content.get("result")))
        if self._step.kind == "generate" and not self._call.picks_output:
            self._call.recording.keep_draft(self._call.step, result, None)
        return result

    def _raise_its_error(self) -> None:
        step = self._step
        require_finished(step, self._stop)
        if attr.PAUSED in step.attributes:
            raise self._rebuilt(lambda: rebuild(self._content.get("raised")))
        if step.status == "error":
            message = text_of(self._content.get("error")) or ""
            error = self._rebuilt(lambda: rebuild_error(self._content.get("raised"), message))
            raise (
                error
                if isinstance(error, Exception)
                else self._stop(f"The recording was stopped in {named(step)}.")
            )

    def _rebuilt(self, build: Callable[[], Any]) -> Any:
        try:
            return build()
        except NotRebuiltError as error:
            advice = 'Give the step replay="live" to run it instead.'
            raise self._stop(f"Cannot serve {named(self._step)}: its result {error}. {advice}") from None

    def _stop(self, sentence: str) -> BaseException:
        self._failed = True
        return self._diverge(sentence)

    def recorded(self) -> Step | None:
        if self._failed:
            return None
        self._call.recording.snapshots.spellings.unwritten |= self._tape.notes
        _copy(self._tape.tree.descendants(self._step), {self._step.id: self._call.step.id}, self._call)
        return self._step


def _copy(steps: list[Step], ids: dict[str, str], into: StepCall) -> None:
    """With new ids, and new times in the old order."""
    ids |= {step.id: new_id(8) for step in steps}
    moments = sorted({moment for step in steps for moment in (step.start_ns, step.end_ns or step.start_ns)})
    clock = {moment: frames.now() for moment in moments}
    for step in steps:
        copy = replace(
            step,
            id=ids[step.id],
            parent=ids[step.parent or ""],
            trace_id=into.step.trace_id,
            episode_id=into.step.episode_id,
            start_ns=clock[step.start_ns],
            end_ns=clock[step.end_ns or step.start_ns],
            status="interrupted" if step.status == "running" else step.status,
            attributes=as_replayed(step.attributes),
            content=into.recording.kept(dict(step.content)),
            attempt=None,
        )
        into.recording.write(copy, dict(copy.content))
