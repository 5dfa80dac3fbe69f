"""What an episode's span says of the whole episode: enough for a list or a report, with no other span."""

from dataclasses import asdict, fields
from typing import Any

import orjson

from reflectrace.analysis.loop.lineage import lesson_id
from reflectrace.analysis.reporting.facts import Facts, facts_of
from reflectrace.analysis.reporting.recalls import recalls_of
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, hidden, is_digest, known
from reflectrace.model import Attempt, Episode, Usage
from reflectrace.spans.span import Event

# Named as in `EpisodeSummary`.
_FIELDS = (
    *("status", "verdict", "evidence", "stuck", "stuck_at", "stuck_tokens", "stuck_cost_usd"),
    *("attempt_count", "span_count", "duration_s"),
)
_COPIED_FIELDS = ("agent", "variant", "labels", "max_attempts", "results", "scores", "rerun", "origin")
# The keys of the JSON objects `about` and `facts`. `about` repeats what the episode's span has as attributes,
# because the span of a late outcome also carries a summary, and lacks those.
ABOUT = (*_COPIED_FIELDS, "finding_kinds", "task", "series", "latest_call_ns")
FACTS = tuple(field.name for field in fields(Facts))
# A key of `about`: how many calls and late grades were counted, if several. A reader that finds more
# such spans knows that the summary is out of date.
PIECES = "pieces"
# As much of an id as lists show. It is an attribute of its own because an index cannot find a prefix.
SHORT_ID_LENGTH = 8
# Every list reads these spans, so the lessons must not swamp them: about 150 bytes a row, and their texts.
MOST_LESSON_ROWS = 1000
MOST_LESSON_CHARACTERS = 64_000
# The `findings` attribute has them all.
_MOST_FINDING_EVENTS = 20


def summary_attributes(episode: Episode) -> dict[str, Any]:
    """No name is under `gen_ai.usage.` or `llm.`, so no backend adds these totals to those of the requests."""
    findings = [_without_empty(asdict(finding)) for finding in episode.findings]
    by_kind = {kind: _usage(usage) for kind, usage in episode.usage_by_kind.items()}
    calls = [step for step in episode.steps if step.role == "episode"]
    own = {key: value for call in calls for key, value in call.attributes.items()}
    pieces = len(calls) + sum(attr.OF_RESULT in step.attributes for step in episode.steps)
    about = {
        **{name: getattr(episode, name) for name in _COPIED_FIELDS},
        "task": own.get(attr.TASK),  # as the steps have it, which is a digest without content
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
        "about": _json(known(about)),
        "facts": _json(_without_empty({name: getattr(facts, name) for name in FACTS})),
        "lessons": _json(_lessons(episode, content=attr.NO_CONTENT not in own)),
    }
    return {attr.EPISODE_PREFIX + name: value for name, value in found.items() if value is not None}


def summary_events(episode: Episode) -> list[Event]:
    """For people. Jaeger gives each event a line, but sorts attributes by name, with the verdict below the JSON."""
    verdict = {attr.VERDICT_EVENT: episode.verdict, f"{attr.VERDICT_EVENT}.evidence": episode.evidence}
    findings = [
        {attr.FINDING_EVENT: finding.kind, f"{attr.FINDING_EVENT}.message": finding.message}
        for finding in episode.findings[:_MOST_FINDING_EVENTS]
    ]
    return [
        Event(attr.VERDICT_EVENT, _without_empty(verdict)),
        *(Event(attr.FINDING_EVENT, _without_empty(finding)) for finding in findings),
    ]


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
        "uses": list(map(_without_empty, used)),
        "recalls": list(map(_without_empty, recalls)),
    }


def _attempt(attempt: Attempt) -> dict[str, Json]:
    named = {name: getattr(attempt, name) for name in ("passed", "score", "correct", "duration_s")}
    return _without_empty(named) | _usage(attempt.usage)


def _usage(usage: Usage) -> dict[str, Json]:
    return {name: value for name, value in _without_empty(asdict(usage)).items() if value is not False}


def _without_empty(named: dict[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in named.items() if value not in (None, "")}


def _json(value: Json) -> str | None:
    return orjson.dumps(value).decode() if value else None
