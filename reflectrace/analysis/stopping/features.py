"""The features from which a retry's chance is forecast. Live advice and learning share them, so that they agree.

Most of a policy's gain comes from the variant and the number of failures. Given those, repeated points, repeated
classes of error and broken drafts save no more on held-out tasks, so they are not features.
"""

from collections import Counter
from collections.abc import Sequence
from math import log
from typing import NamedTuple

from reflectrace.analysis.loop.points.keys import error_class
from reflectrace.analysis.loop.repeats import RepeatFinder, is_better_than, shared_start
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
    return FeatureCounter().after(failures)


class FeatureCounter:
    """Asked again, it counts only the failures from the first that it has not seen."""

    def __init__(self) -> None:
        self._failures: list[Attempt] = []
        self._outputs = RepeatFinder()
        self._complaints: Counter[str] = Counter()
        self._features: list[Features] = []

    def after(self, failures: Sequence[Attempt]) -> list[Features]:
        for attempt in self._failures[shared_start(self._failures, failures) :]:
            self._outputs.take_back()
            self._complaints[squeezed(attempt.feedback or "")] -= 1
            self._features.pop()
        self._failures = list(failures)
        for attempt in failures[len(self._features) :]:
            self._features.append(self._next(attempt))
        return self._features

    def _next(self, attempt: Attempt) -> Features:
        failures, outputs, feedback, _ = self._features[-1] if self._features else Features(0, 0, None)
        repeat = self._outputs.add(attempt.output)
        outputs += repeat is not None and not is_better_than(attempt, self._failures[repeat.of])
        if complaint := squeezed(attempt.feedback or ""):
            feedback = (feedback or 0) + (self._complaints[complaint] > 0)
        self._complaints[complaint] += 1
        crashed = bool(complaint) and error_class(attempt.feedback or "") not in _NO_CRASH
        return Features(failures + 1, outputs, feedback, crashed)
