"""A fork's memory: as it was at the point of the fork, plus what the fork has written. The real one is untouched.

The real one will not do even for reading. It holds what the original run went on to learn or, if it lives in the
process, lacks all that was written before, since those writes were only replayed.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from reflectrace.capture.calls import Call
from reflectrace.capture.picking import lessons_in
from reflectrace.capture.specs import MemorySpec
from reflectrace.model import Step
from reflectrace.rebuild import NotRebuiltError, rebuild
from reflectrace.rerun.tape import Tape, family
from reflectrace.values import Json


class ShadowMemory:
    def __init__(self, tape: Tape, cut_ns: int, drop: str | None, add: str | None) -> None:
        self._tape = tape
        self._cut_ns = cut_ns
        self._steps = [step for step in tape.tree.by_time if step.kind == "memory" and step.status == "ok"]
        self._drop = drop
        self._add = add
        self._written: list[Step] = []
        self.changed_a_read = False

    def write(self, call: Call) -> Callable[[], object]:
        """Gives what the recorded write returned."""
        self._written.append(call.frame.step)
        for step in self._steps:
            with suppress(NotRebuiltError):
                if family(step) == family(call.frame.step):
                    result = rebuild(step.content.get("result"))
                    return lambda: result
        return lambda: None

    def read(self, call: Call) -> Callable[[], object] | None:
        """None where the recording has no read to start from."""
        asked, spec = call.frame.step, call.spec
        reads = [step for step in self._steps if family(step) == family(asked)]
        same = [
            step
            for step in reads
            if self._tape.matcher.same(step.content.get("input"), asked.content.get("input"))
        ]
        reads = same or reads
        if not reads or not isinstance(spec, MemorySpec):
            return None
        # The first read after the fork shows the store's own ranking and limits best, if nothing came between.
        writes = [step for step in self._steps if step.memory_operation != "read"]
        future = min((step.start_ns for step in writes if step.start_ns >= self._cut_ns), default=None)
        untouched = [step for step in reads if future is None or step.start_ns < future]
        base = untouched[-1] if untouched else reads[0]
        missed = [step for step in writes if base.start_ns < step.start_ns < self._cut_ns]
        unlearned = {
            text for step in writes if self._cut_ns <= step.start_ns < base.start_ns for text in step.lessons
        }
        value = rebuild(base.content.get("result"))

        def lessons_of(record: object) -> list[str]:
            return spec.lessons(call.frame.recording, record)

        value = _without(value, unlearned, lessons_of)
        for step in (*missed, *self._written):
            if step.memory_operation == "delete":
                value = _without(value, set(step.lessons), lessons_of)
            else:
                value = _with(value, _records_of(step, value), lessons_of)
        changed = _with(
            _without(value, {self._drop or ""}, lessons_of), [self._add] if self._add else [], lessons_of
        )
        self.changed_a_read |= changed != value
        return lambda: changed


def _records_of(write: Step, held: object) -> list[Any]:
    """In the form in which the memory gives them back: texts, or the records that were written."""
    if isinstance(held, list | tuple) and any(not isinstance(item, str) for item in held):
        given: Json = write.content.get("input")
        for value in given.values() if isinstance(given, dict) else ():
            if isinstance(value, dict) and (lessons_in(value) or len(given) == 1):
                return [rebuild(value)]
    return list(write.lessons)


def _without(value: Any, texts: set[str], lessons_of: Callable[[object], list[str]]) -> Any:
    if isinstance(value, str):
        for text in filter(None, texts):
            value = value.replace(text, "")
    elif type(value) in (list, tuple):
        value = type(value)(item for item in value if texts.isdisjoint(lessons_of(item)))
    return value


def _with(value: Any, records: list[Any], lessons_of: Callable[[object], list[str]]) -> Any:
    if isinstance(value, str | None):
        new = [text for record in records for text in lessons_of(record) if text not in (value or "")]
        return "\n".join(filter(None, [value, *new])) if new else value
    return type(value)([*value, *records]) if type(value) in (list, tuple) else value
