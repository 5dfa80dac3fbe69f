"""Align the steps of two runs, and find where they diverge."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from reflectrace.analysis.diff.alignment import Change, align, change_of, resemblance
from reflectrace.analysis.diff.content import ContentDiff, canonical, diff_content
from reflectrace.analysis.diff.matching import common_start
from reflectrace.analysis.loop.boundaries import JUDGING
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, is_opaque, known
from reflectrace.model import Attempt, Step

# Steps of these kinds are compared by their output alone. Their input is the prompt, which has its own view.
TEXT_KINDS = ("plan", "generate", "llm", "reflect")

# Any two steps of a kind may pair, but one pair with the same name beats several without.
OTHER_NAME_WEIGHT = 0.15
# Between two episodes, steps that are not equal belong with those of the same attempt, unless others are far closer.
SAME_ATTEMPT_BONUS = 1.0


@dataclass(frozen=True, slots=True)
class ComparedStep:
    """A step as it is compared."""

    step: Step
    given: Json
    result: Json
    # Its number among the run's tool calls, from 1.
    action: int | None
    call: tuple[str, str, str]
    answer: str


@dataclass(frozen=True, slots=True)
class StepDiff:
    change: Change
    left: ComparedStep | None
    right: ComparedStep | None
    given: ContentDiff
    result: ContentDiff

    @property
    def sides(self) -> list[ComparedStep]:
        return [move for move in (self.left, self.right) if move]

    @property
    def step(self) -> Step:
        """The right one, if there is one. Both are of one kind."""
        return self.sides[-1].step


class Divergence(NamedTuple):
    """`position` is an index into the aligned steps. `action` is None for runs without tool calls."""

    position: int
    action: int | None


def work_steps(attempt: Attempt) -> list[Step]:
    """What was done to make the attempt's output, without the judging of it."""
    tree = Tree(attempt.steps)
    judging: set[str] = set()
    for step in tree.order:
        if step.kind in JUDGING or step.parent in judging:
            judging.add(step.id)
    # A step that holds a critique, such as a framework's run, is the loop itself.
    critiques = (step for step in tree.order if step.kind == "critique")
    judging |= {outer.id for step in critiques for outer in tree.ancestors(step) if outer.kind == "other"}
    own = {step.id for step in (*attempt.actions, attempt.draft) if step and step.kind not in JUDGING}
    return [
        step for step in attempt.steps if step.role is None and (step.id in own or step.id not in judging)
    ]


def trajectory(attempts: Sequence[Attempt], *, with_reviews: bool) -> list[ComparedStep]:
    """The steps worth comparing. With `judged`, also the critiques, reflections and memory writes."""
    sides = []
    actions = 0
    for attempt in attempts:
        shown = _informative_ids(work_steps(attempt), with_reviews)
        shown |= {step.id for step in (*attempt.critiques, *attempt.reflections) if with_reviews}
        # A draft or plan is placed where it ended, after the steps inside it.
        for step in sorted((step for step in attempt.steps if step.id in shown), key=_output_time):
            actions += step.kind == "tool"
            sides.append(_compared_step(step, actions if step.kind == "tool" else None))
    return sides


def _output_time(step: Step) -> int:
    return step.end_ns if step.kind in ("plan", "generate") and step.end_ns is not None else step.start_ns


def _informative_ids(work: list[Step], with_reviews: bool) -> set[str]:
    by_id = {step.id: step for step in work}
    last_request = {step.parent: step.id for step in work if step.kind == "llm"}
    calling_tools = {step.parent for step in work if step.kind == "tool"}
    informative = set()
    for step in work:
        parent = by_id.get(step.parent or "")
        no_output = step.kind in TEXT_KINDS and _result(step) is None and step.status == "ok"
        # The last reply inside a step is what that step goes on to return.
        redundant = last_request.get(step.parent) == step.id and parent and _result(parent) is not None
        writes_memory = step.kind == "memory" and step.memory_operation not in ("read", None)
        if step.kind == "other" and attr.NODE in step.attributes:
            redundant = step.id in calling_tools or attr.PAUSED in step.attributes
        if not (no_output or redundant) and (with_reviews or not writes_memory):
            informative.add(step.id)
    return informative


def _result(step: Step) -> Json:
    return None if is_opaque(step.tagged_output) else step.output


def _compared_step(step: Step, action: int | None) -> ComparedStep:
    # A graph's node is given the whole state, in which all that went before would differ again.
    has_arguments = step.kind not in TEXT_KINDS and attr.NODE not in step.attributes
    given, result = step.input if has_arguments else None, _result(step)
    if review := step.review:
        verdict = {"passed": review.passed, "score": review.score, **(review.scores or {})}
        given, result = known(verdict), review.feedback
    elif step.kind == "memory" and step.lessons:
        given, result = None, list(step.lessons)
    if step.status != "ok":
        result = f"({step.status}) {step.error or ''}".rstrip()
    call = (step.kind, step.name, canonical(given))
    return ComparedStep(step, given, result, action, call, canonical([result, step.status]))


def diff_steps(left: Sequence[ComparedStep], right: Sequence[ComparedStep]) -> tuple[StepDiff, ...]:
    next_arguments = {id(move): after.call[2] for run in (left, right) for move, after in pairwise(run)}

    def score(old: ComparedStep, new: ComparedStep) -> float:
        if old.step.kind != new.step.kind:
            return 0
        similarity = resemblance(old.answer, new.answer)
        if old.action:
            alike = 2 * resemblance(old.call[2], new.call[2]) + similarity / 4
        else:
            # Prefer to pair reasoning steps that lead to similar tool calls.
            alike = similarity + resemblance(next_arguments.get(id(old), ""), next_arguments.get(id(new), ""))
        alike += SAME_ATTEMPT_BONUS * (old.step.attempt == new.step.attempt)
        return (0.5 + alike) * (1 if old.step.name == new.step.name else OTHER_NAME_WEIGHT)

    # Tool calls go first: they are the path, and thoughts are reworded from one attempt to the next.
    keys = (
        lambda move: (move.call, move.answer) if move.action else None,
        lambda move: move.call if move.action else None,
        lambda move: (move.call, move.answer),
    )
    # Align leading memory reads on their own, so that they stay at the top even if only one side has any.
    a, b = (list(takewhile(lambda move: move.step.kind == "memory", run)) for run in (left, right))
    pairs = [*align(a, b, keys, score), *align(left[len(a) :], right[len(b) :], keys, score)]
    return tuple(_step_diff(old, new) for old, new in pairs)


def _step_diff(old: ComparedStep | None, new: ComparedStep | None) -> StepDiff:
    same = bool(old and new and (old.call, old.answer) == (new.call, new.answer))
    given = diff_content(old.given if old else None, new.given if new else None)
    result = diff_content(old.result if old else None, new.result if new else None)
    return StepDiff(change_of(old, new, same=same), old, new, given, result)


def divergence(steps: Sequence[StepDiff]) -> Divergence | None:
    """The first tool call that the runs do not share or, without any, the first step that differs."""
    left = [step.left.call for step in steps if step.left and step.left.action]
    right = [step.right.call for step in steps if step.right and step.right.action]
    action = common_start(left, right) + 1 if left or right else None
    for index, step in enumerate(steps):
        differs = step.change != "kept" and step.step.kind != "memory"
        if any(side.action == action for side in step.sides) if action else differs:
            return Divergence(index, action)
    return None
