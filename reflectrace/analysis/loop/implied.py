"""What a loop's going on, or stopping, says of a critique that cannot be read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from reflectrace.core import attributes as attr
from reflectrace.model import Attempt, Step
from reflectrace.text.similarity import likeness

# An approval is brief. A last critique at least this long, against the earlier rejections, is one more of them.
_AS_LONG = 0.7


@dataclass(frozen=True, slots=True)
class Habit:
    """What an agent's finished episodes show of when it stops. With neither field set, nothing is known."""

    # It always runs the same number of rounds.
    is_fixed: bool = False
    # It stops when it is satisfied, and has made this many attempts at most.
    longest: int | None = None
    # Several episodes ended at `longest`, which therefore is its limit.
    is_capped: bool = False


def habit_of(episodes_by_attempts: dict[int, int], *, one_run: bool) -> Habit:
    """Two lengths from different runs of a program may only mean that someone changed a fixed number."""
    lengths = len(episodes_by_attempts)
    if lengths == 1:
        return Habit(is_fixed=sum(episodes_by_attempts.values()) > 1)
    if lengths > 2 or (lengths == 2 and one_run):
        longest = max(episodes_by_attempts)
        return Habit(longest=longest, is_capped=episodes_by_attempts[longest] > 1)
    return Habit()


def depends_on_habit(attempts: Sequence[Attempt]) -> bool:
    """Whether the agent's other episodes can change what `with_implied_reviews` gives."""
    return any(attempt.inferred or _is_unread(attempt) for attempt in attempts) or _ends_unseen(attempts)


def with_implied_reviews(attempts: Sequence[Attempt], root: Step, habit: Habit) -> tuple[Attempt, ...]:
    """`root` is the episode's own step."""
    if not depends_on_habit(attempts) or any(attempt.result for attempt in attempts[:-1]):
        return tuple(attempts)
    *earlier, last = attempts
    # A critic that says so when it is satisfied was not before, however many rounds the agent always runs.
    if habit.is_fixed and not last.result:
        return tuple(attempts)
    longest = root.attributes.get(attr.MAX_ATTEMPTS) or habit.longest
    # Critique and revise, a set number of times, ends on a draft. A loop that can stop ends on a critique.
    can_stop = habit.longest or last.critiques or any(attempt.result is False for attempt in earlier)
    if can_stop:
        earlier = [_implied(attempt, False) if _is_unread(attempt) else attempt for attempt in earlier]
    was_stopped = any(key in root.attributes for key in (attr.ADVISED_STOP, attr.PAUSED, attr.ABANDONED))
    has_ended = root.status == "ok" and not was_stopped
    if has_ended and (_is_unread(last) or _ends_unseen(attempts)):
        rejected = [attempt for attempt in earlier if attempt.result is False]
        if any(_is_rejected_again(last, old) for old in rejected):
            last = _implied(last, False)
        elif longest and len(attempts) < longest and attr.CUT_OFF not in root.attributes:
            last = _implied(last, True)
        elif len(rejected) > 1 and _sounds_alike(last, rejected, habit):
            last = _implied(last, False)
    return (*earlier, last)


def _implied(attempt: Attempt, passed: bool) -> Attempt:
    return replace(attempt, passed=passed, inferred=True)


def _is_rejected_again(last: Attempt, rejected: Attempt) -> bool:
    # A critic that rejected plainly, and now answers in another form, may have changed its mind about the draft.
    answers_alike = rejected.inferred or not last.critiques
    is_same_draft = answers_alike and likeness(last.output, rejected.output)
    return bool(is_same_draft or likeness(last.feedback, rejected.feedback))


def _is_unread(attempt: Attempt) -> bool:
    is_open = attempt.result is None and attempt.score is None
    return is_open and any(step.text for step in _critiques_that_decide(attempt))


def _critiques_that_decide(attempt: Attempt) -> list[Step]:
    """A coding agent may go on after a check that passed, and stop after one that failed."""
    return [step for step in attempt.critiques if attr.CHECK not in step.attributes]


def _is_by_unseen_code(attempt: Attempt) -> bool:
    """Whether its review is only known from the next request. The last attempt of such a loop shows none.

    A model that gives no verdict may only be explaining what such code has found.
    """
    is_unread = attempt.inferred or _is_unread(attempt)
    return any(
        attr.INFERRED_ROLE in step.attributes and (is_unread or step.start_ns == step.end_ns)
        for step in _critiques_that_decide(attempt)
    )


def _ends_unseen(attempts: Sequence[Attempt]) -> bool:
    if not attempts or attempts[-1].critiques or attempts[-1].result is not None:
        return False
    return any(map(_is_by_unseen_code, attempts))


def may_have_passed_unseen(attempts: Sequence[Attempt]) -> bool:
    """Whether the loop's last review is one that we cannot read or see, as its earlier ones were."""
    last = attempts[-1]
    return _ends_unseen(attempts) or (_is_unread(last) and any(attempt.inferred for attempt in attempts))


def _sounds_alike(last: Attempt, rejected: list[Attempt], habit: Habit) -> bool:
    if not last.critiques:
        return habit.is_capped and len(rejected) > 2
    return len(last.feedback or "") >= _AS_LONG * median(len(attempt.feedback or "") for attempt in rejected)
