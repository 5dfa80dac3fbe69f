"""The episodes that a command runs on its way to the one being forked.

The code may have been edited, so they may ask for something new. That must neither cost money nor end the script
before it gets to the fork, so each call gets the recorded answer that fits it best. None of this is stored.
"""

from rapidfuzz import fuzz

from reflectrace.analysis.rerunnable import is_stated
from reflectrace.model import Step
from reflectrace.rerun.replayer import Replayer
from reflectrace.rerun.tape import Tape, family

_COMPARED_CHARACTERS = 4000
# Of 100 for equal inputs. It keeps answers in their order where the inputs are much alike.
_UNUSED_BONUS = 5
# A loop that waits for an answer which the recording does not have would never end.
_MOST_GUESSES = 1000


class NearestTape(Tape):
    _guesses = 0

    def find(self, asked: Step, parent: str | None) -> Step | None:
        if (found := super().find(asked, parent)) is not None or self._guesses >= _MOST_GUESSES:
            return found
        self._guesses += 1
        question, unused = self._question_of(asked), {step.id for step in self.unused(asked)}

        def fit(step: Step) -> float:
            return fuzz.ratio(question, self._question_of(step)) + _UNUSED_BONUS * (step.id in unused)

        alike = (step for step in self.tree.by_time if family(step) == family(asked) and not is_stated(step))
        return max(alike, key=fit, default=None)

    def _question_of(self, step: Step) -> str:
        return self.matcher.as_text(step.content.get("input"))[:_COMPARED_CHARACTERS]


class Bystander(Replayer):
    def _different_ending(self, now: Step) -> str | None:
        return None
