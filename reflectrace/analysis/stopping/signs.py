"""What a loop shows after each failed attempt. Live advice and learning both read it here, so they agree."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

from reflectrace.analysis.loop.repeats import repeated_outputs
from reflectrace.model import Attempt
from reflectrace.text.similarity import squeezed

# The names of the terms, as a policy file spells them. The last is known only where critiques give feedback.
TERMS = ("base", "failures", "repeated_outputs", "repeated_feedback")


class Signs(NamedTuple):
    """Counts over the attempts so far. Reflections and tool calls are left out: a live loop may lack them."""

    failures: int
    repeated_outputs: int
    repeated_feedback: int | None

    def terms(self, *, feedback: bool) -> tuple[float, ...]:
        """On a log scale, because the first failures and repeats tell the most."""
        terms = (1.0, log(self.failures), log(1 + self.repeated_outputs))
        return (*terms, log(1 + (self.repeated_feedback or 0))) if feedback else terms


def results_of(attempts: Sequence[Attempt]) -> list[bool | None]:
    """The outcome stands in only where the loop has no review at all: otherwise the loop does not see it."""
    reviewed = any(attempt.passed is not None or attempt.score is not None for attempt in attempts)
    return [attempt.passed if reviewed else attempt.correct for attempt in attempts]


def signs_after(failures: Sequence[Attempt]) -> list[Signs]:
    """One entry for each failed attempt, from that attempt and those before it only."""
    repeats = repeated_outputs(failures)
    complaints: set[str] = set()
    outputs = feedback = 0
    signs = []
    for position, attempt in enumerate(failures):
        outputs += position in repeats
        if complaint := squeezed(attempt.feedback or ""):
            feedback += complaint in complaints
            complaints.add(complaint)
        signs.append(Signs(position + 1, outputs, feedback if complaints else None))
    return signs
