"""The features from which a retry's chance is forecast. Live advice and learning share them, so that they agree."""

from collections.abc import Sequence
from functools import lru_cache
from math import log
from typing import NamedTuple

from reflectrace.analysis.loop.points.keys import error_class
from reflectrace.analysis.loop.repeats import repeated_outputs
from reflectrace.model import Attempt
from reflectrace.text.similarity import squeezed

# The names of the terms, as a policy file spells them. The later ones need critiques that give feedback.
PLAIN_TERMS = ("base", "failures", "repeated_outputs")
TERMS = (*PLAIN_TERMS, "repeated_feedback", "crashed")
# With these the draft ran, and was wrong or slow. With any other class of error it broke.
_NO_CRASH = (None, "AssertionError", "Timeout")


class Features(NamedTuple):
    """Counts over the attempts so far. Reflections and tool calls are left out: a live loop may lack them."""

    failures: int
    repeated_outputs: int
    repeated_feedback: int | None
    # Of the latest failure alone.
    crashed: bool = False

    def terms(self, *, feedback: bool) -> tuple[float, ...]:
        """On a log scale, because the first failures and repeats tell the most."""
        terms = (1.0, log(self.failures), log(1 + self.repeated_outputs))
        return (*terms, log(1 + (self.repeated_feedback or 0)), float(self.crashed)) if feedback else terms


def results_of(attempts: Sequence[Attempt]) -> list[bool | None]:
    """Each attempt's pass or fail as the loop saw it: from reviews, or from outcomes if it has no review at all."""
    reviewed = any(attempt.passed is not None or attempt.score is not None for attempt in attempts)
    return [attempt.passed if reviewed else attempt.correct for attempt in attempts]


def features_after(failures: Sequence[Attempt]) -> list[Features]:
    """One entry for each failed attempt, from that attempt and those before it only."""
    repeats = repeated_outputs(failures)
    complaints: set[str] = set()
    outputs = feedback = 0
    features = []
    for position, attempt in enumerate(failures):
        outputs += position in repeats
        if complaint := squeezed(attempt.feedback or ""):
            feedback += complaint in complaints
            complaints.add(complaint)
        crashed = bool(complaint) and _is_crash(attempt.feedback or "")
        features.append(Features(position + 1, outputs, feedback if complaints else None, crashed))
    return features


# A live loop asks about all its failures again after each attempt.
@lru_cache(maxsize=64)
def _is_crash(feedback: str) -> bool:
    return error_class(feedback) not in _NO_CRASH
