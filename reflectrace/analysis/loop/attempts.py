"""Turn an episode's steps into attempts, each with its output, review, reflection and outcome."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from reflectrace.analysis.loop.boundaries import split_attempts
from reflectrace.analysis.loop.conventions import Conventions
from reflectrace.analysis.loop.rereading import reread
from reflectrace.analysis.loop.reviews import effective_critiques, join_texts, review_of
from reflectrace.analysis.loop.steps import DRAFTING, loop_steps, with_implied_drafts
from reflectrace.analysis.totals import billed_requests, busy_seconds, total
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.values import is_opaque, strings_in, text_of
from reflectrace.model import Attempt, Step
from reflectrace.reviews.drafts import guessed_output
from reflectrace.text.similarity import same_text
from reflectrace.text.thinking import without_thinking


@dataclass(frozen=True, slots=True)
class Loop:
    """An episode's steps, each with its attempt number, and the attempts that they make up."""

    tree: Tree
    attempts: tuple[Attempt, ...]
    requests: list[Step]
    # Maps the id of each critique to the step that holds the draft it judged.
    judged: dict[str, Step]
    output: str | None

    @property
    def calls(self) -> list[Step]:
        """The episode's own spans: one, or one for each call of a series."""
        return [step for step in self.tree.by_time if step.role == "episode"]

    @property
    def returned(self) -> Attempt | None:
        """The latest attempt whose output the episode returned, alone or as the one draft in a larger result."""
        output = self.output and without_thinking(self.output)
        if whole := [attempt for attempt in self.attempts if same_text(attempt.output, output)]:
            return whole[-1]
        parts = set(map(without_thinking, strings_in(self.calls[-1].tagged_output))) if self.calls else set()
        inside = [attempt for attempt in self.attempts if attempt.output in parts]
        return inside[-1] if len({attempt.output for attempt in inside}) == 1 else None


def read_loop(steps: Iterable[Step], conventions: Conventions | None = None) -> Loop:
    """What these steps show is added to `conventions`."""
    conventions = conventions or Conventions()
    tree = reread(Tree(steps), conventions)
    loop_level = {step.id: step for step in with_implied_drafts(loop_steps(tree, conventions), conventions)}
    drafts_marked = not conventions.marks.isdisjoint(DRAFTING)
    groups = split_attempts(tree, list(loop_level.values()), drafts_marked=drafts_marked)
    number: dict[str | None, int] = {
        step.id: index for index, group in enumerate(groups, 1) for step in group
    }
    members: defaultdict[int | None, list[Step]] = defaultdict(list)
    numbered = []
    for step in tree.order:
        index = number.get(step.id)
        if index is None and tree.parent(step) and (index := number.get(step.parent)):
            number[step.id] = index
        numbered.append(copy := step.but(content=loop_level.get(step.id, step).content, attempt=index))
        members[index].append(copy)
    tree = tree.with_steps(numbered)

    requests = billed_requests(tree)
    billed = {request.id for request in requests}
    judged: dict[str, Step] = {}
    attempts = tuple(
        _attempt(tree, index, [tree.by_id[step.id] for step in group], members[index], billed, judged)
        for index, group in enumerate(groups, 1)
    )
    calls = [step for step in tree.by_time if step.role == "episode"]
    loop = Loop(tree, attempts, requests, judged, _output(calls[-1], attempts, requests) if calls else None)
    return _with_episode_outcome(loop)


def _output(call: Step, attempts: Sequence[Attempt], requests: list[Step]) -> str | None:
    """Of a graph's state, the latest draft in it. One in a field of its own counts before those in the history."""
    if attr.STATE not in call.attributes or not isinstance(state := call.content.get("result"), dict | list):
        return call.text
    drafts = [attempt.output for attempt in reversed(attempts) if attempt.output]
    fields = [item for item in state.values() if isinstance(item, str)] if isinstance(state, dict) else []
    for texts in (fields, strings_in(state)):
        held = {without_thinking(text).strip() for text in texts}
        if found := next((draft for draft in drafts if draft.strip() in held), None):
            return found
    replies = [text for request in requests if (text := request.text)]
    return guessed_output(state, call.content.get("input"), replies, is_draft=True) or call.text


def draft_text(tree: Tree, step: Step) -> str | None:
    if step.kind == "critique":
        text = text_of(step.content.get("draft"))
    elif is_opaque(step.tagged_output):
        # The step returned a stream that we did not read, so take the reply of the last request inside it.
        text = next((inner.text for inner in reversed(tree.descendants(step)) if inner.kind == "llm"), None)
    else:
        text = step.text
    # A request's reply still has its thinking, and so has an output that an older version recorded.
    return text and without_thinking(text)


def review_rank(passed: bool | None, score: float | None) -> tuple[bool, float]:
    """A sort key that orders reviews from worst to best. A pass beats any score."""
    return passed is True, float("-inf") if score is None else score


def best_attempt(attempts: Sequence[Attempt]) -> Attempt | None:
    """The best-reviewed attempt. Ties go to the latest, which has had the most feedback."""
    reviewed = [attempt for attempt in attempts if attempt.result is not None or attempt.score is not None]
    return max(
        reversed(reviewed), key=lambda attempt: review_rank(attempt.result, attempt.score), default=None
    )


def _attempt(
    tree: Tree,
    index: int,
    loop_level: list[Step],
    members: list[Step],
    billed: set[str],
    judged: dict[str, Step],
) -> Attempt:
    """Build one attempt. `members` is all its steps, and `loop_level` those that `loop_steps` selected."""
    drafts = _drafts(tree, index, loop_level)
    critiques = effective_critiques(loop_level)
    by_draft: defaultdict[str | None, list[Step]] = defaultdict(list)
    for critique in [step for step in loop_level if step.kind == "critique"]:
        target = _judged_draft(tree, critique, drafts)
        if target is not None:
            judged[critique.id] = target
        if critique.id in critiques:
            by_draft[target.id if target else None].append(critique)

    draft, reviewers = _representative_draft(tree, drafts, by_draft)
    named = next((step for step in reversed(reviewers) if "draft" in step.content), None)
    if named and (draft is None or not same_text(draft_text(tree, draft), draft_text(tree, named))):
        draft = named
    reflections, correct = [], None
    for step in loop_level:
        if step.kind == "reflect" and step.status == "ok":
            reflections.append(step)
        elif step.role == "outcome":
            correct = step.attributes.get(attr.CORRECT)
    draft = next((step for step in loop_level if step.role == "attempt" and step.text is not None), draft)

    review = review_of(reviewers, loop_level)
    return Attempt(
        index=index,
        output=draft_text(tree, draft) if draft else None,
        passed=review.passed,
        score=review.score,
        scores=review.scores,
        feedback=review.feedback,
        reflection=join_texts([step.text for step in reflections]) if reflections else None,
        correct=correct,
        usage=total([step for step in members if step.id in billed] if billed else ()),
        duration_s=busy_seconds([step for step in members if not _spans_attempts(tree, index, step)]),
        steps=tuple(members),
        draft=draft,
        critiques=tuple(reviewers),
        reflections=tuple(reflections),
        actions=_actions(loop_level),
    )


def _actions(loop_level: list[Step]) -> tuple[Step, ...]:
    """The attempt's tool calls, without those after its final critique (a grader's, say), which made no output."""
    if not (calls := [step for step in loop_level if step.kind == "tool"]):
        return ()
    last = next(
        (step for step in reversed(loop_level) if step.kind in ("plan", "generate", "critique")), None
    )
    end = last.end_ns if last is not None and last.kind == "critique" else None
    return tuple(calls if end is None else [step for step in calls if step.start_ns < end])


def _spans_attempts(tree: Tree, index: int, step: Step) -> bool:
    return step.id in tree.parent_ids and any(inner.attempt != index for inner in tree.descendants(step))


def _drafts(tree: Tree, index: int, loop_level: list[Step]) -> list[Step]:
    """The finished generate steps, in the order in which they ended. One that wraps the loop is no draft."""
    drafts = [
        step
        for step in loop_level
        if step.kind == "generate" and step.status == "ok" and attr.PAUSED not in step.attributes
        if not _spans_attempts(tree, index, step)
    ]
    if len(drafts) < 2:
        return drafts
    outside_plans = [
        step for step in drafts if all(ancestor.kind != "plan" for ancestor in tree.ancestors(step))
    ]
    return sorted(outside_plans or drafts, key=lambda step: step.end_ns or 0)


def _judged_draft(tree: Tree, critique: Step, drafts: list[Step]) -> Step | None:
    """The draft that a critique judged: the one that it was given, or else the last before it."""
    earlier = [draft for draft in drafts if (draft.end_ns or 0) <= critique.start_ns]
    if len(earlier) < 2:
        around = (draft for draft in drafts if tree.contains(draft, critique))
        return earlier[0] if earlier else next(around, None)
    arguments = critique.content.get("input")
    given = list(arguments.values()) if isinstance(arguments, dict) else []
    for key in ("result", "output"):
        for draft in reversed(earlier):
            if draft.content.get(key) is not None and draft.content[key] in given:
                return draft
    seen = [text for step in (critique, *tree.descendants(critique)) for text in strings_in(step.input)]
    quoted = [draft for draft in earlier if (text := draft.text) and any(text in whole for whole in seen)]
    # A draft assembled from smaller drafts contains them all, so the longest match is the one judged.
    return max(reversed(quoted), key=lambda draft: len(draft.text or ""), default=earlier[-1])


def _representative_draft(
    tree: Tree, drafts: list[Step], by_draft: dict[str | None, list[Step]]
) -> tuple[Step | None, list[Step]]:
    """The draft that represents the attempt, and its critiques. Of several candidates, the best reviewed."""
    reviewed = [draft for draft in drafts if draft.id in by_draft]
    if not reviewed:
        return (drafts[-1] if drafts else None), by_draft.get(None, [])
    if len(drafts) == 1:
        return drafts[0], by_draft[drafts[0].id]
    first_review_end = min(critique.end_ns or 0 for group in by_draft.values() for critique in group)
    revised_after_review = drafts[-1].start_ns >= first_review_end
    if revised_after_review and any(ancestor.role == "attempt" for ancestor in tree.ancestors(drafts[-1])):
        return drafts[-1], by_draft[reviewed[-1].id]

    def rank(draft: Step) -> tuple[bool, float]:
        review = review_of(by_draft[draft.id])
        return review_rank(review.passed, review.score)

    best = max(reversed(reviewed), key=rank)
    return best, by_draft[best.id]


def _with_episode_outcome(loop: Loop) -> Loop:
    """Give an outcome recorded for the whole episode to the attempt that was returned, or else to the last."""
    grades = [step for step in loop.tree.by_time if attr.OF_RESULT in step.attributes]
    if not grades or not loop.attempts:
        return loop
    graded = loop.returned or loop.attempts[-1]
    correct = grades[-1].attributes.get(attr.CORRECT)
    attempts = tuple(
        replace(attempt, correct=correct) if attempt is graded else attempt for attempt in loop.attempts
    )
    return replace(loop, attempts=attempts)
