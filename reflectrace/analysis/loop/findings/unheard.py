"""Feedback and lessons that reached no prompt."""

from collections.abc import Iterator

from reflectrace.analysis.loop.attempts import Loop
from reflectrace.analysis.loop.findings.advice import finding
from reflectrace.analysis.loop.lineage import Lineage
from reflectrace.model import Finding
from reflectrace.text.phrases import attempts_phrase, quoted


def dropped_feedback(loop: Loop, lineage: Lineage) -> Iterator[Finding]:
    if lineage.dropped:
        which = attempts_phrase(attempt.index for attempt in lineage.dropped)
        yield finding(
            "feedback_dropped",
            f"The feedback on {which} is in none of the prompts of the attempt after it.",
            (
                step
                for attempt in lineage.dropped
                for step in (*attempt.critiques, *attempt.reflections, loop.attempts[attempt.index].draft)
            ),
        )


def unused_lessons(loop: Loop, lineage: Lineage) -> Iterator[Finding]:
    used = {use.lesson_id for use in lineage.lessons if use.in_prompt}
    if unused := [use for use in lineage.lessons if use.in_prompt is False and use.lesson_id not in used]:
        count = len({use.lesson_id for use in unused})
        subject = "A lesson was" if count == 1 else f"{count} lessons were"
        yield finding(
            "lesson_unused",
            f"{subject} read and reached no prompt: {quoted(unused[0].text)}",
            (loop.tree.by_id[use.step] for use in unused),
        )
