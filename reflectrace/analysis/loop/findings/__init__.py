"""Specific faults of a loop, each with the steps that prove it and a line on what to try."""

from reflectrace.analysis.loop.attempts import Loop
from reflectrace.analysis.loop.findings.repetition import (
    repeated_critiques,
    repeated_lessons,
    repeated_work,
    tool_loops,
)
from reflectrace.analysis.loop.findings.results import wrong_return, wrong_reviews
from reflectrace.analysis.loop.findings.unheard import dropped_feedback, unused_lessons
from reflectrace.analysis.loop.lineage import Lineage
from reflectrace.model import Finding


def detect_findings(loop: Loop, lineage: Lineage) -> tuple[Finding, ...]:
    return (
        *repeated_work(loop.attempts),
        *repeated_critiques(loop.attempts),
        *repeated_lessons(loop, lineage),
        *(finding for attempt in loop.attempts for finding in tool_loops(attempt)),
        *dropped_feedback(loop, lineage),
        *unused_lessons(loop, lineage),
        *wrong_return(loop),
        *wrong_reviews(loop.attempts),
    )
