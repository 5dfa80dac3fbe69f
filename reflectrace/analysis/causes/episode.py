"""The likely causes of one episode's trouble, likeliest first. A cause comes before the repeats that follow from it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from reflectrace.analysis.causes.cause import Cause, Example
from reflectrace.analysis.causes.changes import with_change
from reflectrace.analysis.loop.findings.tools import FEWEST_FAILURES, ToolUse, tool_uses
from reflectrace.analysis.loop.points import error_class, points_in
from reflectrace.analysis.tree import Tree
from reflectrace.core.values import is_hidden, strings_in
from reflectrace.model import Attempt, Episode, Finding, Step
from reflectrace.text.phrases import attempts_phrase, quoted, shortened
from reflectrace.text.similarity import is_complaint, looks_like_code

_ROOTS = (
    "false_rejection",
    "inconsistent_review",
    "continued_after_pass",
    "feedback_dropped",
    "cut_off",
    "failing_tool",
    "not_a_draft",
    "rejected_but_returned",
    "lesson_unused",
    "error",
    "tool_loop",
)
_SYMPTOMS = (
    "tool_failure",
    "repeated_output",
    "repeated_actions",
    "repeated_point",
    "repeated_critique",
    "same_error",
    "repeated_lesson",
)
# These spoil the result, but do not keep a loop from getting anywhere.
_OF_THE_RESULT = ("false_approval", "best_not_returned", "unreviewed_result")
_ORDER = (*_ROOTS, *_SYMPTOMS, *_OF_THE_RESULT)
# In a few attempts among many, these do not explain the other failures.
_OF_SINGLE_ATTEMPTS = (
    "cut_off",
    "not_a_draft",
    "tool_loop",
    "repeated_lesson",
    "repeated_point",
    "repeated_critique",
)

# What a finding's own message leaves to be understood.
_LEADS = {
    "failing_tool": "A tool gives the agent little to work with",
    "feedback_dropped": "The model retries without being told what was wrong",
    "repeated_output": "Retrying brings no new draft",
    "repeated_actions": "Retrying does not change what the agent does",
    "repeated_point": "Revising does not clear one complaint",
    "repeated_critique": "Revising does not satisfy the critic",
    "best_not_returned": "Revising made the result worse",
    "repeated_lesson": "Reflection finds nothing new",
}
_MOST_EXAMPLES = 3
_QUOTE_CHARACTERS = 240
# A tool that misses this often slows an agent down, though most of its calls work.
_OFTEN = 0.3


def has_trouble(episode: Episode) -> bool:
    """Whether there is anything to explain: it is stuck, or broke off, or its last known result is a failure."""
    known = [result for result in episode.results if result is not None]
    return episode.stuck or episode.status == "error" or known[-1:] == [False]


def causes_of(episode: Episode) -> list[Cause]:
    """For an episode without trouble, only the faults that cost something or put its result in doubt."""
    tree = Tree(episode.steps)
    uses = list(tool_uses(tree))
    causes = [_of_finding(episode, tree, finding, uses) for finding in episode.findings]
    causes += _inconsistent_review(episode)
    if has_trouble(episode):
        causes += [*_raised(episode), *_missing_tools(episode, uses), *_same_error(episode)]
        causes = [with_change(cause, [episode]) for cause in causes]
    else:
        causes = [cause for cause in causes if cause.kind not in _SYMPTOMS]
    kinds = {cause.kind for cause in causes}
    # Each of these says less than the one before it, of the same critiques.
    complaints = [kind for kind in ("repeated_point", "repeated_critique", "same_error") if kind in kinds]
    minor = {finding.kind for finding in episode.findings if _is_minor(episode, tree, finding)}
    return sorted(
        (cause for cause in causes if cause.kind not in complaints[1:]),
        key=lambda cause: (cause.kind in _OF_THE_RESULT, cause.kind in minor, _ORDER.index(cause.kind)),
    )


def _is_minor(episode: Episode, tree: Tree, finding: Finding) -> bool:
    """Whether it touches too few of the attempts to explain how the episode ended."""
    if finding.kind == "continued_after_pass":
        return episode.verdict != "regressing"
    if finding.kind in ("repeated_output", "repeated_actions"):
        return episode.verdict not in ("stalled", "oscillating")
    touched = {tree.by_id[step].attempt for step in finding.steps if step in tree.by_id}
    failed = sum(result is False for result in episode.results)
    is_few = 2 * len(touched) < failed and episode.attempt_count not in touched
    return finding.kind in _OF_SINGLE_ATTEMPTS and is_few


def _of_finding(episode: Episode, tree: Tree, finding: Finding, uses: list[ToolUse]) -> Cause:
    steps = [tree.by_id[step] for step in finding.steps if step in tree.by_id]
    quotes: Iterable[tuple[Step, str | None]]
    if finding.kind == "failing_tool":
        named = set(finding.steps)
        quotes = ((use.step, _call(use)) for use in uses if use.step.id in named and use.failure)
    elif finding.kind == "cut_off":
        quotes = ((step, _ending(step.text or "")) for step in steps)
    elif finding.kind == "repeated_point":
        points = (point for point in episode.points if set(point.steps) == set(finding.steps))
        quotes = ((steps[0], point.text) for point in points)
    elif finding.kind == "repeated_output":
        # The draft that came back, and what had been said against it.
        last = episode.attempts[(steps[-1].attempt or 1) - 1]
        before = episode.attempts[max(0, last.index - 2)]
        said = [
            step
            for step in (*before.critiques, *last.critiques, *before.reflections)
            if is_complaint(_said(step))
        ]
        # Code opens with imports and a docstring, which tell no draft from another.
        draft = _ending(last.output or "") if looks_like_code(last.output or "") else last.output
        quotes = [(steps[-1], draft), *((step, _said(step)) for step in said)]
    else:
        quotes = ((step, _said(step)) for step in steps)
    lead, message = None if _is_minor(episode, tree, finding) else _LEADS.get(finding.kind), finding.message
    summary = f"{lead}: {message[0].lower()}{message[1:]}" if lead and message else message
    return Cause(
        kind=finding.kind, summary=summary, advice=finding.advice, examples=_examples(episode, quotes)
    )


def _said(step: Step) -> str | None:
    if step.kind == "tool":
        return _call(ToolUse(step, step.name, step.input, step.output, step.error))
    if feedback := step.review and step.review.feedback:
        # A long critique may open with praise or a traceback, and its points say what is wrong.
        is_long = len(feedback) > _QUOTE_CHARACTERS
        return " ".join(points_in(feedback)[:_MOST_EXAMPLES] if is_long else ()) or feedback
    return "\n".join(step.lessons) or step.text


def _call(use: ToolUse) -> str | None:
    given = ", ".join(strings_in(use.arguments))
    answer = use.failure or " ".join(strings_in(use.result))
    if is_hidden(given) or is_hidden(answer):
        return None
    call = given if given.startswith(use.name) else f"{use.name}({given[: _QUOTE_CHARACTERS // 2]})"
    return f"{call} → {answer}"


def _ending(text: str) -> str:
    kept = _QUOTE_CHARACTERS // 2
    return text if is_hidden(text) or len(text) <= kept else f"…{text[-kept:]}"


def _examples(episode: Episode, quotes: Iterable[tuple[Step, str | None]]) -> tuple[Example, ...]:
    found: dict[str, Example] = {}
    for step, text in quotes:
        if text is not None and not is_hidden(text):
            quote = shortened(text, _QUOTE_CHARACTERS)
            found.setdefault(quote, Example(episode.id, step.id, quote))
        if len(found) == _MOST_EXAMPLES:
            break
    return tuple(found.values())


def _reviews(attempts: Iterable[Attempt]) -> Iterator[tuple[Step, str | None]]:
    return ((step, _said(step)) for attempt in attempts for step in attempt.critiques)


def _inconsistent_review(episode: Episode) -> Iterator[Cause]:
    """Without any outcome, one draft that both passes and fails shows that the critic was wrong once."""
    by_draft: defaultdict[str, dict[bool, Attempt]] = defaultdict(dict)
    for attempt in episode.attempts:
        # What an agent did through tools may differ behind the same words.
        if attempt.output and attempt.passed is not None and not attempt.inferred and not attempt.actions:
            by_draft[attempt.output].setdefault(attempt.passed, attempt)
    if pair := next((pair for pair in by_draft.values() if len(pair) == 2), None):
        yield Cause(
            kind="inconsistent_review",
            summary=f"The critic is not consistent: it passed attempt {pair[True].index} and rejected"
            f" attempt {pair[False].index}, which is the same draft.",
            advice="Make the critic repeatable: look for a flaky test, a high temperature or a vague rubric.",
            examples=_examples(episode, _reviews(pair.values())),
        )


def _raised(episode: Episode) -> Iterator[Cause]:
    failed = [step for step in episode.steps if step.status == "error" and step.error]
    root = next((step for step in reversed(failed) if step.role == "episode"), None)
    if episode.status != "error" or root is None:
        return
    # Parents come first, so the last step with this error is where it began.
    origin = next(step for step in reversed(failed) if step.error == root.error)
    if origin is not root or not episode.stuck:
        yield Cause(
            kind="error",
            summary=f"An error in {origin.name} ended the episode: {quoted(origin.error or '', 120)}",
            advice="Fix that error, or catch it and let the loop try again.",
            examples=_examples(episode, [(origin, origin.error)]),
        )


def _missing_tools(episode: Episode, uses: list[ToolUse]) -> Iterator[Cause]:
    if "failing_tool" in episode.finding_kinds:
        return
    work = [use for use in uses if not use.is_check]
    calls = Counter(use.name for use in work)
    failed = [use for use in work if use.failure]
    for name, count in Counter(use.name for use in failed).most_common(1):
        if count >= FEWEST_FAILURES and count >= _OFTEN * calls[name]:
            yield Cause(
                kind="tool_failure",
                summary=f"{count} of {calls[name]} calls of {name} failed or found nothing.",
                advice="Fix the tool if those calls should have worked. If not, tell the model what it accepts.",
                examples=_examples(episode, ((use.step, _call(use)) for use in failed if use.name == name)),
            )


def _same_error(episode: Episode) -> Iterator[Cause]:
    """The critiques differ in their words, and end in one class of error."""
    rejected = [attempt for attempt in episode.attempts if attempt.result is False and attempt.feedback]
    classes = {attempt.index: error_class(attempt.feedback or "") for attempt in rejected}
    name = classes[rejected[-1].index] if rejected else None
    alike = [attempt for attempt in rejected if classes[attempt.index] == name]
    if name and len(alike) > 1 and 2 * len(alike) > len(rejected):
        yield Cause(
            kind="same_error",
            summary=f"The same class of error, {name}, fails {attempts_phrase(one.index for one in alike)}.",
            advice="Have the model explain this error before it revises, and check that the test itself is right.",
            examples=_examples(episode, _reviews(reversed(alike))),
        )
