"""Find the attempts that repeat the output or the tool calls of an earlier one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import compress, count
from operator import is_not

import orjson

from reflectrace.analysis.loop.attempts import review_rank
from reflectrace.core.values import Json, is_opaque
from reflectrace.model import Attempt, Step
from reflectrace.text.similarity import Likeness, likeness

# Near repeats are sought only this many texts back, to keep long episodes linear. Exact repeats have no limit.
NEAR_LOOKBACK = 8


@dataclass(frozen=True, slots=True)
class Repeat:
    """Positions count from 0. `of` is the latest earlier match, and `first` the start of that chain."""

    of: int
    first: int
    likeness: Likeness


class RepeatFinder:
    """Takes texts one by one, and can take back the latest."""

    def __init__(self, lookback: int = NEAR_LOOKBACK) -> None:
        self._lookback = lookback
        self._texts: list[str | None] = []
        self._positions: dict[str, list[int]] = {}
        self.found: dict[int, Repeat] = {}

    def add(self, text: str | None) -> Repeat | None:
        texts, found, position = self._texts, self.found, len(self._texts)
        texts.append(text)
        if text is None:
            return None
        copies = self._positions.setdefault(text, [])
        for earlier in (*range(position - 1, max(-1, position - 1 - self._lookback), -1), *copies[-1:]):
            if like := likeness(texts[earlier], text):
                found[position] = Repeat(earlier, found[earlier].first if earlier in found else earlier, like)
                break
        copies.append(position)
        return found.get(position)

    def take_back(self) -> None:
        if (text := self._texts.pop()) is not None:
            self._positions[text].pop()
        self.found.pop(len(self._texts), None)


def repeated_texts(texts: Iterable[str | None], lookback: int = NEAR_LOOKBACK) -> dict[int, Repeat]:
    finder = RepeatFinder(lookback)
    for text in texts:
        finder.add(text)
    return finder.found


def shared_start(old: Sequence[Attempt], new: Sequence[Attempt]) -> int:
    """How many attempts at the start of both lists are the very same objects."""
    return next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))


def is_better_than(later: Attempt, earlier: Attempt) -> bool:
    if later.score is None or earlier.score is None:
        return later.result is True and earlier.result is not True
    return review_rank(later.result, later.score) > review_rank(earlier.result, earlier.score)


def call_key(step: Step) -> str | None:
    """A key for a tool call and its result. The result is included so that polling and paging are no repeats."""
    given, result = step.content.get("input"), step.tagged_output
    arguments = list(given.values()) if isinstance(given, dict) else [given]
    # A value that was not recorded, such as a file or `self`, may have differed, so the call gets no key.
    unknown = given is None or (bool(arguments) and all(map(is_opaque, arguments)))
    if step.status == "running" or unknown or is_opaque(result):
        return None
    if result is None and not step.error and (not arguments or any(map(is_opaque, arguments))):
        return None
    call = [step.name, _without_call_ids(given), _without_call_ids(result), step.error]
    return orjson.dumps(call, option=orjson.OPT_SORT_KEYS).decode()


def _without_call_ids(value: Json) -> Json:
    """A model gives each of its tool calls a new id, also when it repeats itself."""
    if not isinstance(value, dict):
        return [_without_call_ids(item) for item in value] if isinstance(value, list) else value
    is_call = "function" in value or (
        "name" in value and not {"arguments", "args", "input"}.isdisjoint(value)
    )
    ids = ("tool_call_id", "tool_use_id", "call_id", "id" if is_call else "")
    return {key: _without_call_ids(item) for key, item in value.items() if key not in ids}


def repeated_outputs(attempts: Sequence[Attempt]) -> dict[int, Repeat]:
    return without_improved(attempts, repeated_texts([attempt.output for attempt in attempts]))


def repeated_actions(attempts: Sequence[Attempt]) -> dict[int, Repeat]:
    return without_improved(attempts, repeated_texts(map(_actions_key, attempts), lookback=0))


def _actions_key(attempt: Attempt) -> str | None:
    """A digest, since the keys themselves would be a second copy of every result in the episode."""
    keys = [key for step in attempt.actions if (key := call_key(step))]
    if not keys or len(keys) < len(attempt.actions):
        return None
    return sha256("\n".join(keys).encode()).hexdigest()


def repeated_states(attempts: Sequence[Attempt]) -> dict[int, Repeat]:
    return StateRepeats().among(attempts)


class StateRepeats:
    """An attempt's state is its output or, where it has none to compare, its actions.

    Asked again, it compares only the attempts from the first that it has not seen.
    """

    def __init__(self) -> None:
        self._attempts: list[Attempt] = []
        self._outputs, self._actions = RepeatFinder(), RepeatFinder(lookback=0)
        # Actions are compared only as far as an attempt without output has needed it.
        self._actions_seen = 0
        self._found: dict[int, Repeat] = {}

    def among(self, attempts: Sequence[Attempt]) -> dict[int, Repeat]:
        known = shared_start(self._attempts, attempts)
        for position in range(known, len(self._attempts)):
            self._outputs.take_back()
            self._found.pop(position, None)
        while self._actions_seen > known:
            self._actions.take_back()
            self._actions_seen -= 1
        self._attempts = list(attempts)
        for position in range(known, len(attempts)):
            repeat = self._outputs.add(attempts[position].output)
            if attempts[position].output is None:
                repeat = self._repeated_actions(position)
            if repeat and not is_better_than(attempts[position], attempts[repeat.of]):
                self._found[position] = repeat
        return self._found

    def _repeated_actions(self, position: int) -> Repeat | None:
        for attempt in self._attempts[self._actions_seen : position + 1]:
            self._actions.add(_actions_key(attempt))
        self._actions_seen = position + 1
        repeat = self._actions.found.get(position)
        return repeat if repeat and self._attempts[repeat.of].output is None else None


def without_improved(attempts: Sequence[Attempt], repeats: dict[int, Repeat]) -> dict[int, Repeat]:
    """Drop repeats with a better review than their original: they must differ in a way that was not recorded."""
    return {
        position: repeat
        for position, repeat in repeats.items()
        if not is_better_than(attempts[position], attempts[repeat.of])
    }
