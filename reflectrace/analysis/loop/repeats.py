"""Find the attempts that repeat the output or the tool calls of an earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass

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


def repeated_texts(texts: Sequence[str | None]) -> dict[int, Repeat]:
    found: dict[int, Repeat] = {}
    latest: dict[str, int] = {}
    for position, text in enumerate(texts):
        if text is None:
            continue
        recent = range(position - 1, max(-1, position - 1 - NEAR_LOOKBACK), -1)
        for earlier in (*recent, *([latest[text]] if text in latest else ())):
            if like := likeness(texts[earlier], text):
                found[position] = Repeat(earlier, found[earlier].first if earlier in found else earlier, like)
                break
        latest[text] = position
    return found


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
    found: dict[int, Repeat] = {}
    seen: dict[tuple[str | None, ...], list[int]] = {}
    for position, attempt in enumerate(attempts):
        calls = tuple(call_key(step) for step in attempt.actions)
        if calls and None not in calls:
            if earlier := seen.setdefault(calls, []):
                found[position] = Repeat(earlier[-1], earlier[0], "exact")
            earlier.append(position)
    return without_improved(attempts, found)


def repeated_states(attempts: Sequence[Attempt]) -> dict[int, Repeat]:
    """An attempt's state is its output or, where it has none to compare, its actions."""
    actions = {
        position: repeat
        for position, repeat in repeated_actions(attempts).items()
        if attempts[position].output is None and attempts[repeat.of].output is None
    }
    return actions | repeated_outputs(attempts)


def without_improved(attempts: Sequence[Attempt], repeats: dict[int, Repeat]) -> dict[int, Repeat]:
    """Drop repeats with a better review than their original: they must differ in a way that was not recorded."""
    return {
        position: repeat
        for position, repeat in repeats.items()
        if not is_better_than(attempts[position], attempts[repeat.of])
    }
