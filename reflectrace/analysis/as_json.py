"""Episodes as the JSON of `list` and `show`. Keys may be added, and are never removed. Unknown is null."""

from dataclasses import asdict

from reflectrace.core.values import Json
from reflectrace.model import Attempt, Episode, EpisodeSummary, Point, Step, named_fields


def summary_json(episode: EpisodeSummary) -> dict[str, Json]:
    return {
        **named_fields(episode, "id", "agent", "variant", "task", "labels", "status", "verdict", "evidence"),
        **named_fields(episode, "stuck", "stuck_at", "stuck_tokens", "stuck_cost_usd"),
        "finding_kinds": list(episode.finding_kinds),
        **named_fields(episode, "attempt_count", "max_attempts", "span_count", "rerun", "origin", "damaged"),
        **asdict(episode.usage),
        "started_at": episode.started_at.isoformat(),
        "duration_s": episode.duration_s,
    }


def episode_json(episode: Episode) -> dict[str, Json]:
    return {
        **summary_json(episode),
        "output": episode.output,
        "usage_by_kind": {kind: asdict(usage) for kind, usage in episode.usage_by_kind.items()},
        "attempts": [_attempt_json(attempt) for attempt in episode.attempts],
        "steps": [step_json(step) for step in episode.steps],
        "lineage": [asdict(edge) for edge in episode.lineage],
        "findings": [{**asdict(finding), "steps": list(finding.steps)} for finding in episode.findings],
        "points": [_point_json(point) for point in episode.points],
    }


def _point_json(point: Point) -> dict[str, Json]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(point).items()}


def _attempt_json(attempt: Attempt) -> dict[str, Json]:
    return {
        **named_fields(attempt, "index", "output", "passed", "score", "scores", "feedback", "reflection"),
        **named_fields(attempt, "correct", "duration_s", "inferred"),
        **asdict(attempt.usage),
    }


def step_json(step: Step) -> dict[str, Json]:
    usage = {key: value for key, value in asdict(step.usage).items() if not key.endswith("_partial")}
    return {
        **named_fields(
            step, "id", "parent", "kind", "role", "name", "attempt", "status", "error", "input", "output"
        ),
        "model": step.model,
        **usage,
        "started_at": step.started_at.isoformat(),
        "duration_s": step.duration_s,
        "attributes": dict(step.attributes),
    }
