"""The plain episode log: one episode a line, as a list of attempts. docs/formats.md has the format."""

import json
import re
from typing import Any

from reflectrace.capture import settings
from reflectrace.core import attributes as attr
from reflectrace.core.numbers import number
from reflectrace.core.values import Json, digest, text_of
from reflectrace.importers.formats.fields import shown
from reflectrace.importers.json_file import MOST_CHARACTERS
from reflectrace.model import Kind, Role, Step
from reflectrace.recorded.digests import without_text
from reflectrace.recorded.snapshot import Limits, Snapshots

# A file's own limits have been checked, and nothing is cut from what passed them.
UNCUT = Limits(text=MOST_CHARACTERS, characters=MOST_CHARACTERS, items=MOST_CHARACTERS, depth=64)
_EPISODE_KEYS = {"agent", "variant", "task", "labels", "input", "max_attempts", "attempts"}
_ATTEMPT_KEYS = {
    "steps",
    "lessons",
    "output",
    "feedback",
    "score",
    "scores",
    "passed",
    "correct",
    "reflection",
}
_ACTION_NAME = re.compile(r"\s*([^\W\d][\w.]{0,40})\s*[\[(]")
_TRUTHS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}


class NotAnEpisodeError(ValueError):
    """The message completes a sentence that names the file and line."""


def is_episode(value: Json) -> bool:
    return isinstance(value, dict) and "attempts" in value


def fingerprint(episode: Json) -> str:
    """Equal for the same episode however the file was saved."""
    return digest(json.dumps(episode, sort_keys=True), 16)


def episode_steps(episode: Json, episode_id: str, start_ns: int) -> list[Step]:
    """The log has no times, so the steps are a microsecond apart from `start_ns`, to keep their order."""
    if not is_episode(episode):
        raise NotAnEpisodeError(
            'it has neither spans in a known format, nor "messages", nor an episode\'s "attempts"'
        )
    current = settings.current()
    builder = _Builder(episode_id, start_ns, Snapshots(current.mask, UNCUT))
    builder.add_episode(episode)
    return builder.steps if current.content else [without_text(step) for step in builder.steps]


class _Builder:
    def __init__(self, episode_id: str, start_ns: int, snapshots: Snapshots) -> None:
        self._id = episode_id
        self._now = start_ns
        self._count = 0
        self._snapshots = snapshots
        self.steps: list[Step] = []

    def add_episode(self, episode: dict[str, Json]) -> None:
        labels = _typed(episode, "labels", dict, "an object") or {}
        cap = _number(episode, "max_attempts")
        if cap is not None and (cap != int(cap) or not 0 <= cap < 2**31):
            raise NotAnEpisodeError(f'"max_attempts" must be a whole number, not {cap}')
        about = {
            attr.AGENT: self._text(episode.get("agent")),
            attr.VARIANT: self._text(episode.get("variant")),
            attr.TASK: self._text(episode.get("task")),
            attr.MAX_ATTEMPTS: None if cap is None else int(cap),
            **{f"{attr.LABEL_PREFIX}{self._text(key)}": self._text(item) for key, item in labels.items()},
        }
        if not isinstance(episode["attempts"], list):
            raise NotAnEpisodeError(f'"attempts" must be a list, not {shown(episode["attempts"])}')
        root, start = self._open()
        for index, attempt in enumerate(episode["attempts"], 1):
            try:
                self._add_attempt(root, attempt)
            except NotAnEpisodeError as error:
                raise NotAnEpisodeError(f"attempt {index}: {error}") from None
        content = {"input": episode.get("input"), "extra": _others(episode, _EPISODE_KEYS)}
        self._add(
            None, "other", str(about[attr.AGENT] or "episode"), about, content, "episode", (root, start)
        )

    def _add_attempt(self, root: str, attempt: Json) -> None:
        if not isinstance(attempt, dict):
            raise NotAnEpisodeError(f"expected an object, not {shown(attempt)}")
        own, start = self._open()
        lessons = attempt.get("lessons")
        lessons = [lessons] if isinstance(lessons, str) else _typed(attempt, "lessons", list, "a list")
        if texts := [text for lesson in lessons or () if (text := self._text(lesson))]:
            reading = {attr.MEMORY_OPERATION: "read", attr.IN_PROMPT: True}
            self._add(own, "memory", "lessons", reading, {"lessons": texts, "result": texts})
        self._add_trajectory(own, _typed(attempt, "steps", list, "a list") or [])
        self._add(own, "generate", "output", {}, {"result": attempt.get("output")})
        scores = _typed(attempt, "scores", dict, "an object") or {}
        review = {
            attr.PASSED: truth(attempt, "passed"),
            attr.SCORE: _number(attempt, "score"),
            **{f"{attr.SCORES_PREFIX}{self._text(name)}": _number(scores, name) for name in scores},
        }
        feedback = attempt.get("feedback")
        if feedback is not None or any(value is not None for value in review.values()):
            self._add(own, "critique", "review", review, {"feedback": feedback, "result": feedback})
        if (correct := truth(attempt, "correct")) is not None:
            self._add(own, "other", "outcome", {attr.CORRECT: correct}, {}, "outcome")
        if attempt.get("reflection"):
            self._add(own, "reflect", "reflection", {}, {"result": attempt["reflection"]})
        self._add(
            root, "other", "attempt", {}, {"extra": _others(attempt, _ATTEMPT_KEYS)}, "attempt", (own, start)
        )

    def _add_trajectory(self, parent: str, entries: list[Json]) -> None:
        if not all(isinstance(entry, dict) and isinstance(entry.get("kind"), str) for entry in entries):
            raise NotAnEpisodeError('each of "steps" must be an object with a "kind" and a "text"')
        kinds = [entry["kind"].strip().lower() for entry in entries]
        for position, (kind, entry) in enumerate(zip(kinds, entries, strict=True)):
            text = entry.get("text")
            if kind == "action":
                observed = kinds[position + 1 : position + 2] == ["observation"]
                content = {"input": text, "result": entries[position + 1].get("text") if observed else None}
                named = _ACTION_NAME.match(text) if isinstance(text, str) else None
                self._add(parent, "tool", named[1] if named else "action", {}, content)
            elif kind != "observation" or position == 0 or kinds[position - 1] != "action":
                self._add(parent, "plan" if kind == "thought" else "other", kind, {}, {"result": text})

    def _text(self, value: Json) -> str | None:
        return text_of(self._snapshots.take(value))

    def _open(self) -> tuple[str, int]:
        self._now += 1000
        self._count += 1
        return digest(f"{self._id}/{self._count}"), self._now

    def _add(
        self,
        parent: str | None,
        kind: Kind,
        name: str,
        attributes: dict[str, Any],
        content: dict[str, Json],
        role: Role | None = None,
        opened: tuple[str, int] | None = None,
    ) -> None:
        step_id, start = opened or self._open()
        known = {key: value for key, value in attributes.items() if value is not None}
        said = {key: self._snapshots.take(value) for key, value in content.items() if value is not None}
        name, known = self._snapshots.text(name), {**known, attr.UNTIMED: True}
        times = (start, self._now + 500)
        self.steps.append(
            Step(step_id, self._id, parent, self._id, kind, name, *times, "ok", role, known, said)
        )


def _others(record: dict[str, Json], known: set[str]) -> dict[str, Json] | None:
    return {key: value for key, value in record.items() if key not in known} or None


def _typed(record: dict[str, Json], key: str, kind: type, wanted: str) -> Json:
    value = record.get(key)
    if value is not None and not isinstance(value, kind):
        raise NotAnEpisodeError(f'"{key}" must be {wanted}, not {shown(value)}')
    return value


def truth(record: dict[str, Json], key: str) -> bool | None:
    value = record.get(key)
    spelled = str(value).strip().lower()
    if value is not None and spelled not in (*_TRUTHS, "", "nan"):
        raise NotAnEpisodeError(f'"{key}" must be true or false, not {shown(value)}')
    return _TRUTHS.get(spelled)


def _number(record: dict[str, Json], key: str) -> float | None:
    value = record.get(key)
    if value is None or value == "":
        return None
    try:
        return number(float(value))
    except (TypeError, ValueError, OverflowError):
        raise NotAnEpisodeError(f'"{key}" must be a number, not {shown(value)}') from None
