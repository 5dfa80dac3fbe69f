"""Specific faults of a loop, each with the steps that prove it and a line on what to try."""

from collections.abc import Sequence

from reflectrace.analysis.loop.attempts import Loop
from reflectrace.analysis.loop.findings.drafts import broken_drafts, cut_replies
from reflectrace.analysis.loop.findings.fitting import with_fitting_advice
from reflectrace.analysis.loop.findings.points import repeated_points
from reflectrace.analysis.loop.findings.repetition import (
    repeated_critiques,
    repeated_lessons,
    repeated_work,
    tool_loops,
)
from reflectrace.analysis.loop.findings.results import (
    continued_after_pass,
    unreviewed_result,
    wrong_return,
    wrong_reviews,
)
from reflectrace.analysis.loop.findings.tools import failing_tools
from reflectrace.analysis.loop.findings.unheard import dropped_feedback, unused_lessons
from reflectrace.analysis.loop.lineage import Lineage
from reflectrace.model import Finding, Point


def detect_findings(loop: Loop, lineage: Lineage, points: Sequence[Point]) -> tuple[Finding, ...]:
    found = (
        *repeated_work(loop.attempts),
        *repeated_critiques(loop.attempts),
        *repeated_points(loop, points),
        *repeated_lessons(loop, lineage),
        *(finding for attempt in loop.attempts for finding in tool_loops(attempt)),
        *dropped_feedback(loop, lineage),
        *unused_lessons(loop, lineage),
        *wrong_return(loop),
        *wrong_reviews(loop.attempts),
        *broken_drafts(loop),
        *cut_replies(loop),
        *failing_tools(loop.tree),
        *continued_after_pass(loop),
        *unreviewed_result(loop),
    )
    return with_fitting_advice(found, loop, points)
