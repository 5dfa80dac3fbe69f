"""A fork's memory: as it was at the point of the fork, plus what the fork has written. The real one is untouched.

The real one will not do even for reading. It holds what the original run went on to learn or, if it lives in the
process, lacks all that was written before, since those writes were only replayed.
"""

from collections.abc import Callable
from contextlib import suppress

from reflectrace.core import faults
from reflectrace.core.values import VALUE, Json, strings_in, swapped
from reflectrace.model import Step
from reflectrace.recorded.lessons import LESSON_NAMES
from reflectrace.recorded.rebuild import NotRebuiltError, rebuild
from reflectrace.rerun.tape import Tape, family


class ShadowMemory:
    def __init__(self, tape: Tape, cut_ns: int, drop: str | None, add: str | None) -> None:
        self._same = tape.matcher.same
        self._steps = [step for step in tape.tree.by_time if step.kind == "memory" and step.status == "ok"]
        self._recorded_writes = [step for step in self._steps if step.memory_operation != "read"]
        self._writes = [step for step in self._recorded_writes if step.start_ns < cut_ns]
        self._drop = drop
        self._add = add
        self.changed_a_read = False

    def write(self, asked: Step) -> Callable[[], object]:
        """Note the write. Returns a function that gives what a recorded write returned."""
        self._writes.append(asked)
        for step in self._steps:
            with suppress(NotRebuiltError):
                if family(step) == family(asked):
                    result = rebuild(step.content.get("result"))
                    return lambda: result
        return lambda: None

    def read(self, asked: Step) -> Callable[[], object] | None:
        """None where the recording has no read to start from."""
        alike = [step for step in self._steps if family(step) == family(asked)]
        reads = [step for step in alike if self._asks_the_same(step, asked)] or alike
        if not reads:
            return None
        # The latest read that saw only writes which the fork has made too shows the real ranking and limits.
        pairs = zip(self._recorded_writes, self._writes, strict=False)
        agreed = next((at for at, pair in enumerate(pairs) if not self._asks_the_same(*pair)), None)
        agreed = min(len(self._recorded_writes), len(self._writes)) if agreed is None else agreed
        base = next((step for step in reversed(reads) if self._writes_before(step) <= agreed), reads[0])
        seen, value = self._writes_before(base), base.content.get("result")
        for write in self._recorded_writes[agreed:seen]:
            value = _without(value, write.lessons)
        for write in self._writes[min(agreed, seen) :]:
            value = self._after(write, value, asked, alike)
        changed = _without(value, [self._drop] if self._drop else [])
        changed = _with(changed, [_record_for(self._add, None, alike)] if self._add else [])
        self.changed_a_read |= changed != value
        built = rebuild(changed)
        return lambda: built

    def _asks_the_same(self, recorded: Step, asked: Step) -> bool:
        return family(recorded) == family(asked) and self._same(
            *(one.content.get("input") for one in (recorded, asked))
        )

    def _writes_before(self, read: Step) -> int:
        return sum(write.start_ns < read.start_ns for write in self._recorded_writes)

    def _after(self, write: Step, value: Json, asked: Step, reads: list[Step]) -> Json:
        given, wanted = (step.input if isinstance(step.input, dict) else {} for step in (write, asked))
        keys = [name for name in given.keys() & wanted.keys() if given[name] not in write.lessons]
        if any(given[name] != wanted[name] for name in keys):
            return value  # it was filed under another task or key
        if write.memory_operation == "delete":
            return _without(value, write.lessons)
        if write.memory_operation == "update":
            others = [text for name in given.keys() - set(keys) for text in strings_in(given[name])]
            old = [text for text in others if text not in write.lessons]
            value = _without(
                value, old or [text for read in (*reads, *self._writes) for text in read.lessons]
            )
        return _with(value, [_record_for(text, write, reads) for text in write.lessons])


def takes_a_lesson(read: Json) -> bool:
    """Whether a lesson can be added to what a read gave."""
    return isinstance(read, str | None) or _items(read) is not None


def _record_for(text: str, write: Step | None, reads: list[Step]) -> Json:
    """The lesson as the memory would give it back: in the shape of a record that it has given, or was given."""
    arguments = write.content.get("input") if write else None
    written = [
        given
        for given in (arguments.values() if isinstance(arguments, dict) else ())
        if isinstance(given, dict)
    ]
    own = next((record for record in written if text in strings_in(record)), None)
    for read in reads:
        for item in _items(read.content.get("result")) or ():
            if old := next((lesson for lesson in read.lessons if lesson in strings_in(item)), None):
                return (
                    own
                    if own and isinstance(item, dict) and own.keys() == item.keys()
                    else swapped(item, old, text)
                )
    return own or text


def _holder(value: Json) -> str | None:
    """The key under which a wrapper, such as `{"lessons": [...]}` or a tuple's tag, has the records."""
    lists = [key for key, item in value.items() if isinstance(item, list)] if isinstance(value, dict) else []
    return next(
        (key for key in (VALUE, *LESSON_NAMES) if key in lists), lists[0] if len(lists) == 1 else None
    )


def _items(value: Json) -> list[Json] | None:
    items = value[key] if (key := _holder(value)) else value
    return items if isinstance(items, list) else None


def _holding(value: Json, items: list[Json]) -> Json:
    return {**value, key: items} if (key := _holder(value)) else items


def _without(value: Json, texts: list[str] | tuple[str, ...]) -> Json:
    if (items := _items(value)) is not None:
        return _holding(value, [item for item in items if set(texts).isdisjoint(strings_in(item))])
    for text in texts:
        value = swapped(value, text, "", inside=True)
    return value


def _with(value: Json, records: list[Json]) -> Json:
    if (items := _items(value)) is not None:
        return _holding(value, [*items, *records])
    if records and isinstance(value, str | None) and all(isinstance(record, str) for record in records):
        return "\n".join(filter(None, [value, *records]))
    if records:
        faults.warn_once(
            "The fork cannot add to a memory of this shape", "it reads as recorded; see --write-memory"
        )
    return value
