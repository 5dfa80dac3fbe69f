"""What an episode's span says of the whole episode: enough for a list or a report, with no other span."""

from dataclasses import asdict
from typing import Any

import orjson

from reflectrace import attributes as attr
from reflectrace.model import Attempt, Episode, Usage
from reflectrace.values import Json

# Named as in `EpisodeSummary`.
_FIELDS = (
    *("status", "verdict", "evidence", "stuck", "stuck_at", "stuck_tokens", "stuck_cost_usd"),
    *("attempt_count", "span_count", "duration_s"),
)


def summary_attributes(episode: Episode) -> dict[str, Any]:
    """No name is under `gen_ai.usage.` or `llm.`, so no backend adds these totals to those of the requests."""
    findings = [_stated(asdict(finding)) for finding in episode.findings]
    by_kind = {kind: _usage(usage) for kind, usage in episode.usage_by_kind.items()}
    found = {
        **{name: getattr(episode, name) for name in _FIELDS},
        **_usage(episode.usage),
        "start_ns": str(min(step.start_ns for step in episode.steps)),  # JavaScript would round a number
        "finding_kinds": list(episode.finding_kinds) or None,
        "findings": _json(findings),
        "attempts": _json([_attempt(attempt) for attempt in episode.attempts]),
        "usage_by_kind": _json(by_kind),
    }
    return {attr.EPISODE_PREFIX + name: value for name, value in found.items() if value is not None}


def _attempt(attempt: Attempt) -> dict[str, Json]:
    named = {name: getattr(attempt, name) for name in ("passed", "score", "correct", "duration_s")}
    return _stated(named) | _usage(attempt.usage)


def _usage(usage: Usage) -> dict[str, Json]:
    return {name: value for name, value in _stated(asdict(usage)).items() if value is not False}


def _stated(fields: dict[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value not in (None, "")}


def _json(value: Json) -> str | None:
    return orjson.dumps(value).decode() if value else None
