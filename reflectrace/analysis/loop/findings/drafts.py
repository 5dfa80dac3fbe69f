"""Drafts that are none, and replies that the token limit cut short."""

from collections.abc import Iterator, Sequence

from reflectrace.analysis.loop.attempts import Loop
from reflectrace.analysis.loop.findings.advice import ADVICE, finding
from reflectrace.analysis.loop.findings.talk import Context, Fault, fault_of
from reflectrace.analysis.loop.inference.coding.actions import EDITS
from reflectrace.analysis.loop.inference.coding.tools import actions_of
from reflectrace.analysis.totals import purpose
from reflectrace.core import attributes as attr
from reflectrace.core.values import is_hidden, strings_in
from reflectrace.model import Attempt, Finding, Step
from reflectrace.providers.endings import is_token_limit
from reflectrace.providers.registry import reply_messages
from reflectrace.text.phrases import attempts_phrase, counted, quoted

_WHAT_IT_DOES: dict[Fault, str] = {
    "empty": "is empty",
    "refusal": "refuses the task",
    "talk": "talks about the task instead of doing it",
    "echo": "echoes the critique",
}
_ADVICE: dict[Fault, str] = {
    "empty": "Treat an empty output as an error and ask again. Check the code that takes it out of the reply.",
    "refusal": "Reword what the model refuses, and stop on a refusal rather than revising it.",
}
# A critic that is allowed only a word or a digit ends at the limit by design.
_VERDICT_TOKENS = 5


def broken_drafts(loop: Loop) -> Iterator[Finding]:
    faults = list(_faults(loop))
    if not faults:
        return
    attempt, fault = faults[0]
    message = f"The output of attempt {attempt.index} {_WHAT_IT_DOES[fault]}"
    message += "." if fault == "empty" else f": {quoted(attempt.output or '')}"
    if others := [later.index for later, _ in faults[1:]]:
        message += f" There is no draft in {attempts_phrase(others)} either."
    if passed := [one.index for one, _ in faults if one.passed]:
        message += f" The critic passed {attempts_phrase(passed)}."
    request = _drafting_request(loop, attempt)
    advice = ADVICE["cut_off"] if request and _was_cut(request) else _ADVICE.get(fault)
    yield finding("not_a_draft", message, (one.draft for one, _ in faults), advice)


def _faults(loop: Loop) -> Iterator[tuple[Attempt, Fault]]:
    call = next(iter(loop.calls), None)
    given = [call.attributes.get(attr.TASK), call.content.get("input")] if call else []
    task, last_draft, critique = "\n".join(strings_in(given)), "", ""
    for attempt in loop.attempts:
        if (output := attempt.output) is not None and not is_hidden(output):
            # A draft that is known to be right is one, however it reads.
            fault = None if attempt.correct else _fault(loop, attempt, Context(task, last_draft, critique))
            if fault:
                yield attempt, fault
            else:
                last_draft = output
        critique = attempt.feedback or attempt.reflection or ""


def _fault(loop: Loop, attempt: Attempt, context: Context) -> Fault | None:
    request = _drafting_request(loop, attempt)
    if request and any(reply.refused for reply in reply_messages(request.content.get("result"))[:1]):
        return "refusal"
    fault = fault_of(attempt.output or "", context)
    if fault not in ("empty", "talk") or not attempt.actions:
        return fault
    # An agent that works through tools may have nothing to say, or only report what it did.
    actions = (action for step in attempt.actions for action in actions_of(step.name, step.input)[0])
    return fault if attempt.result is False and all(action.verb not in EDITS for action in actions) else None


def _last_request(steps: Sequence[Step]) -> Step | None:
    """Only the last counts: an agent may ask the model to go on where it was cut off."""
    requests = (step for step in steps if step.kind == "llm" or attr.FINISH_REASONS in step.attributes)
    finished = (step for step in requests if step.status == "ok" or attr.FINISH_REASONS in step.attributes)
    return max(finished, key=lambda step: step.start_ns, default=None)


def _request_in(loop: Loop, step: Step) -> Step | None:
    return _last_request([step, *loop.tree.descendants(step)])


def _drafting_request(loop: Loop, attempt: Attempt) -> Step | None:
    if attempt.draft and attempt.draft.kind == "generate":
        return _request_in(loop, attempt.draft)
    requests = (step for step in attempt.steps if step.kind == "llm")
    return _last_request([step for step in requests if purpose(loop.tree, step) in ("generate", "llm")])


def _was_cut(request: Step) -> bool:
    reasons = request.attributes.get(attr.FINISH_REASONS)
    return reasons is not None and is_token_limit(reasons)


def cut_replies(loop: Loop) -> Iterator[Finding]:
    if not any(map(_was_cut, loop.tree.order)):
        return
    cut: dict[str, list[tuple[int, Step]]] = {}
    for attempt in loop.attempts:
        for what, request in _replies(loop, attempt):
            if request and _was_cut(request):
                cut.setdefault(what, []).append((attempt.index, request))
    if not cut:
        return
    parts = [f"the {what} of {attempts_phrase(index for index, _ in found)}" for what, found in cut.items()]
    requests = [request for found in cut.values() for _, request in found]
    made, thought = requests[0].usage.output_tokens, requests[0].usage.reasoning_tokens
    is_one_limit = made and all(request.usage.output_tokens == made for request in requests)
    after = f", after {counted(made or 0, 'token')}" if is_one_limit else ""
    advice = None
    if made and thought and 2 * thought > made:
        advice = "Reasoning used up most of the limit on output tokens: raise the limit, or lower the effort."
    yield finding("cut_off", f"The token limit cut off {' and '.join(parts)}{after}.", requests, advice)


def _replies(loop: Loop, attempt: Attempt) -> Iterator[tuple[str, Step | None]]:
    yield "draft", _drafting_request(loop, attempt)
    # A critique that could not be parsed because it was cut off is not among those that count.
    for step in attempt.steps:
        if step.kind in ("critique", "reflect") and (request := _request_in(loop, step)):
            made = request.usage.output_tokens
            if made is None or made > _VERDICT_TOKENS or (attempt.passed is None and attempt.score is None):
                yield "critique" if step.kind == "critique" else "reflection", request
