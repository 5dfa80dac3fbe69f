"""Put the whole analysis of one episode together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from reflectrace.analysis.loop.attempts import Loop, read_loop
from reflectrace.analysis.loop.findings import detect_findings
from reflectrace.analysis.loop.implied import Habit, with_implied_reviews
from reflectrace.analysis.loop.inference.roles import with_roles
from reflectrace.analysis.loop.lineage import EarlierLesson, trace_lineage
from reflectrace.analysis.loop.points import follow_points
from reflectrace.analysis.loop.rereading import reread
from reflectrace.analysis.loop.verdicts import judge
from reflectrace.analysis.totals import billed_requests, busy_seconds, total, total_by_kind
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.values import is_hidden
from reflectrace.model import Episode, Status, Step
from reflectrace.reviews import READER_VERSION
from reflectrace.text.phrases import shortened
from reflectrace.text.similarity import squeezed

# Raise this with any change to what is derived. Stores then analyse their episodes again when opened.
ANALYSIS_VERSION = 19 + READER_VERSION
# As much as a line of a wide list has room for.
_QUESTION_CHARACTERS = 200
# A task that was made from the input starts with at least this much of it.
_SHARED_START = 30


def analyse(
    episode_id: str, steps: Iterable[Step], earlier: Sequence[EarlierLesson] = (), habit: Habit | None = None
) -> Episode:
    """`earlier` and `habit` are what the agent's other episodes show, where a store knows them."""
    loop = read_loop(with_roles(steps))
    root = (loop.calls or loop.tree.roots)[-1]
    attempts = with_implied_reviews(loop.attempts, root, habit or Habit())
    return _describe(episode_id, replace(loop, attempts=attempts), earlier)


def describe_loose(trace_id: str, steps: Iterable[Step]) -> Episode:
    """Wrap steps that ran outside any episode in an `Episode`, so that they can be listed and shown."""
    tree = reread(Tree(steps))
    described = _describe(trace_id, Loop(tree, (), billed_requests(tree), {}, None), ())
    task = described.task or tree.roots[0].name
    return replace(
        described, task=task, evidence="These steps ran outside any episode.", findings=(), finding_kinds=()
    )


def _describe(episode_id: str, loop: Loop, earlier: Sequence[EarlierLesson]) -> Episode:
    tree, attempts = loop.tree, loop.attempts
    judgement = judge(attempts)
    lineage = trace_lineage(loop, earlier)
    points = follow_points(attempts)
    findings = detect_findings(loop, lineage, points)
    stuck_at = judgement.stuck_at
    wasted = total(step for step in loop.requests if stuck_at and (step.attempt or 0) >= stuck_at)
    # A trace from elsewhere may lack its root, for now or for good.
    roots = loop.calls or tree.roots
    attributes: dict[str, Any] = {key: value for call in roots for key, value in call.attributes.items()}
    status = _status(loop)
    return Episode(
        id=episode_id,
        agent=attributes.get(attr.AGENT),
        variant=attributes.get(attr.VARIANT),
        task=attributes.get(attr.TASK),
        labels={k: str(v) for call in roots for k, v in call.attributes_under(attr.LABEL_PREFIX).items()},
        status=status,
        verdict=judgement.verdict,
        evidence=judgement.evidence,
        stuck_at=stuck_at,
        stuck_tokens=wasted.tokens,
        stuck_cost_usd=wasted.cost_usd,
        finding_kinds=tuple(dict.fromkeys(finding.kind for finding in findings)),
        attempt_count=len(attempts),
        max_attempts=attributes.get(attr.MAX_ATTEMPTS),
        span_count=len(tree.order),
        results=tuple(attempt.result for attempt in attempts),
        scores=tuple(attempt.score for attempt in attempts),
        usage=total(loop.requests),
        started_at=tree.by_time[0].started_at,
        duration_s=None if status in ("running", "interrupted") else busy_seconds(roots),
        rerun=attributes.get(attr.RERUN),
        origin=attributes.get(attr.ORIGIN),
        question=_question(roots[0], attributes.get(attr.TASK)),
        inferred=any(attempt.inferred for attempt in attempts)
        or any(attr.INFERRED_ROLE in step.attributes for step in tree.order),
        output=loop.output,
        usage_by_kind=total_by_kind(tree, loop.requests),
        attempts=attempts,
        steps=tuple(tree.order),
        lineage=lineage.edges,
        findings=findings,
        lessons=lineage.lessons,
        points=points,
    )


def _question(call: Step, task: str | None) -> str | None:
    given = call.content.get("input")
    if not isinstance(given, str) or is_hidden(given):
        return None
    flat = squeezed(given[: 8 * _QUESTION_CHARACTERS])
    if squeezed(task or "").startswith(flat[:_SHARED_START]):
        return None
    return shortened(flat, _QUESTION_CHARACTERS)


def _status(loop: Loop) -> Status:
    """The status of the latest call. A failed step that the agent recovered from does not count."""
    calls = loop.calls or loop.tree.roots
    return "running" if any(call.status == "running" for call in calls) else calls[-1].status
