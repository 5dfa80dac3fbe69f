"""What an episode's span says of the whole episode: enough for a list or a report, with no other span."""

from dataclasses import asdict, fields
from typing import Any

import orjson

from reflectrace.analysis.loop.lineage import lesson_id
from reflectrace.analysis.reporting.facts import Facts, facts_of
from reflectrace.analysis.reporting.recalls import recalls_of
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, hidden, is_digest
from reflectrace.model import Attempt, Episode, Usage

# Named as in `EpisodeSummary`.
_FIELDS = (
    *("status", "verdict", "evidence", "stuck", "stuck_at", "stuck_tokens", "stuck_cost_usd"),
    *("attempt_count", "span_count", "duration_s"),
)
_NAMED_ALIKE = ("agent", "variant", "labels", "max_attempts", "results", "scores", "rerun", "origin")
# The keys of two JSON objects. A late outcome states its episode too, and has none of the first as its own.
ABOUT = (*_NAMED_ALIKE, "finding_kinds", "task", "series", "latest_call_ns")
FACTS = tuple(field.name for field in fields(Facts))
# A key of `about`: how many calls and late grades were counted, if several. More of them show what it missed.
PIECES = "pieces"
# As much of an id as lists show. An index finds a whole value, and never the start of one.
SHORT_ID_LENGTH = 8
# Every list reads these spans, so the lessons must not swamp them: about 150 bytes a row, and their texts.
MOST_LESSON_ROWS = 1000
MOST_LESSON_CHARACTERS = 64_000


def summary_attributes(episode: Episode) -> dict[str, Any]:
    """No name is under `gen_ai.usage.` or `llm.`, so no backend adds these totals to those of the requests."""
    findings = [_stated(asdict(finding)) for finding in episode.findings]
    by_kind = {kind: _usage(usage) for kind, usage in episode.usage_by_kind.items()}
    calls = [step for step in episode.steps if step.role == "episode"]
    own = {key: value for call in calls for key, value in call.attributes.items()}
    pieces = len(calls) + sum(attr.OF_RESULT in step.attributes for step in episode.steps)
    about = {
        **{name: getattr(episode, name) for name in _NAMED_ALIKE},
        "task": own.get(attr.TASK),  # the steps' may have become a digest on the way out
        "finding_kinds": episode.finding_kinds,  # again, since collectors disagree on how to store an array
        "series": attr.SERIES in own or None,
        "latest_call_ns": max(step.start_ns for step in calls or episode.steps),
        PIECES: pieces if pieces > 1 else None,
    }
    facts = facts_of(episode)
    found = {
        **{name: getattr(episode, name) for name in _FIELDS},
        **_usage(episode.usage),
        "start_ns": str(min(step.start_ns for step in episode.steps)),  # JavaScript would round a number
        "finding_kinds": list(episode.finding_kinds) or None,
        "findings": _json(findings),
        "attempts": _json([_attempt(attempt) for attempt in episode.attempts]),
        "usage_by_kind": _json(by_kind),
        "short_id": episode.id[:SHORT_ID_LENGTH],
        "about": _json({name: value for name, value in about.items() if value is not None}),
        "facts": _json(_stated({name: getattr(facts, name) for name in FACTS})),
        "lessons": _json(_lessons(episode, content=attr.NO_CONTENT not in own)),
    }
    return {attr.EPISODE_PREFIX + name: value for name, value in found.items() if value is not None}


def _lessons(episode: Episode, *, content: bool) -> Json:
    if episode.rerun or not episode.lessons:
        return None
    # Writes first: without them, a lesson has no source.
    uses = sorted(episode.lessons, key=lambda use: use.operation == "read")[:MOST_LESSON_ROWS]
    texts = {
        use.lesson_id: use.text if content or is_digest(use.text) else hidden(use.text)
        for use in reversed(uses)
    }
    # A lesson is known by its text, so one that is sent as a digest is known by that.
    ids = {key: lesson_id(text) for key, text in texts.items()}
    longest = (
        MOST_LESSON_CHARACTERS // len(texts)
        if sum(map(len, texts.values())) > MOST_LESSON_CHARACTERS
        else None
    )
    steps = {step.id: step for step in episode.steps}
    used = [
        {
            "lesson_id": ids[use.lesson_id],
            "operation": use.operation,
            "step": use.step,
            "in_prompt": use.in_prompt,
        }
        | {name: getattr(steps[use.step], name) for name in ("kind", "attempt", "start_ns")}
        for use in uses
    ]
    recalls = [
        asdict(recall) | {"lesson_id": ids[recall.lesson_id]} | ({} if content else {"tokens": None})
        for recall in recalls_of(episode)[:MOST_LESSON_ROWS]
        if recall.lesson_id in ids
    ]
    return {
        "texts": {ids[key]: text[:longest] for key, text in texts.items()},
        "uses": list(map(_stated, used)),
        "recalls": list(map(_stated, recalls)),
    }


def _attempt(attempt: Attempt) -> dict[str, Json]:
    named = {name: getattr(attempt, name) for name in ("passed", "score", "correct", "duration_s")}
    return _stated(named) | _usage(attempt.usage)


def _usage(usage: Usage) -> dict[str, Json]:
    return {name: value for name, value in _stated(asdict(usage)).items() if value is not False}


def _stated(named: dict[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in named.items() if value not in (None, "")}


def _json(value: Json) -> str | None:
    return orjson.dumps(value).decode() if value else None
