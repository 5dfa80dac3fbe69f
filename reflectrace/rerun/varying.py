"""Text that differs between two runs of the same code: fresh ids, and the time of the run.

The form of a text does not decide, since a task may hold a UUID or a date too. A UUID varies if this run made it.
A time varies if the recorded one lies within the recorded run, and the new one within this run.
"""

import os
import re
import time
from collections.abc import Iterable
from uuid import UUID

from reflectrace.core.values import Json
from reflectrace.model import Step
from reflectrace.providers.messages import LANGCHAIN_TYPES
from reflectrace.rerun import times

UUIDS, MESSAGE_IDS, TIMES = "fresh UUIDs", "message ids", "the time of the run"
# Takes the place of a message's id.
MESSAGE_ID = "[message id]"

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![0-9a-f])[0-9a-f]{12}[147][0-9a-f]{19}(?![0-9a-f])"
_ANY_UUID = re.compile(_UUID, re.IGNORECASE)
# The start of a UUID, as in `uuid4().hex[:8]`. One that has only digits may be a time, which is tried before it.
_SHORT_ID = r"(?<![0-9a-f])[0-9a-f]{8,31}(?![0-9a-z])"
_CANDIDATE = re.compile(rf"(?i:{_UUID})|(?=\d{{0,30}}[a-f]){_SHORT_ID}|{times.PATTERN}|{_SHORT_ID}")
_PLACEHOLDER = "\0"
# A program often reads the clock a little before its episode starts.
_LEAD_S = 300
# The first digits of a random UUID, which come before its version and are enough to tell it by.
_HEAD_DIGITS = 8
# Seconds from the start of a version 1 UUID's calendar to 1970.
_GREGORIAN_S = 12_219_292_800


def may_vary(text: str) -> bool:
    return _CANDIDATE.search(text) is not None


def outline(text: str) -> str:
    """The text without anything that might vary. Texts can only match if their outlines are equal."""
    return _CANDIDATE.sub(_PLACEHOLDER, text)


def without_message_ids(value: Json) -> Json:
    """Frameworks give each message an id, sometimes in native code or another process, where we do not see it made."""
    if isinstance(value, list):
        return [without_message_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_message = "content" in value and ("role" in value or value.get("type") in LANGCHAIN_TYPES)
    if is_message and isinstance(value.get("id"), str) and _ANY_UUID.search(value["id"]):
        value = {**value, "id": MESSAGE_ID}
    # Fresh ids as keys must not decide the order, so those stay in the order in which they were added.
    keys = sorted(value, key=lambda key: _ANY_UUID.sub(_PLACEHOLDER, key))
    return {key: without_message_ids(value[key]) for key in keys}


class Varying:
    def __init__(self) -> None:
        self._started = time.time()
        self._recorded_runs: set[times.Period] = set()
        self._random_heads: set[str] = set()
        self._urandom = os.urandom

    def start(self) -> None:
        """`uuid4` is usually imported by name, so it is watched where it gets its bytes."""

        def urandom(size: int, /) -> bytes:
            drawn = self._urandom(size)
            if size == 16:
                self._random_heads.add(drawn.hex()[:_HEAD_DIGITS])
            return drawn

        os.urandom = urandom

    def stop(self) -> None:
        os.urandom = self._urandom

    def add_recording(self, steps: Iterable[Step]) -> None:
        if moments := [moment / 1e9 for step in steps for moment in (step.start_ns, step.end_ns) if moment]:
            self._recorded_runs.add(times.Period(min(moments) - _LEAD_S, max(moments) + 1))

    def aligned(self, recorded: str, new: str) -> tuple[str, set[str]]:
        """`new` with the recorded spelling of each part that varies, and the kinds of those parts."""
        olds = (found[0] for found in _CANDIDATE.finditer(recorded))
        this_run, kinds = times.Period(self._started - _LEAD_S, time.time() + 1), set()

        def align(found: re.Match[str]) -> str:
            old, now = next(olds, found[0]), found[0]
            if old == now:
                return now
            if _ANY_UUID.fullmatch(old) and _ANY_UUID.fullmatch(now):
                kind = UUIDS if self._is_fresh(UUID(now), this_run) else None
            elif len(old) == len(now) and now[:_HEAD_DIGITS] in self._random_heads:
                kind = UUIDS
            else:
                is_time = any(times.are_both_now(old, run, now, this_run) for run in self._recorded_runs)
                kind = TIMES if is_time else None
            if kind is None:
                return now
            kinds.add(kind)
            return old

        return _CANDIDATE.sub(align, new), kinds

    def _is_fresh(self, made: UUID, this_run: times.Period) -> bool:
        if made.version == 1:
            return this_run.start <= made.time / 1e7 - _GREGORIAN_S <= this_run.end
        if made.version == 7:
            return this_run.start <= (made.int >> 80) / 1e3 <= this_run.end
        return made.hex[:_HEAD_DIGITS] in self._random_heads
