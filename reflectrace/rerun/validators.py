"""A critique that rejects a draft by raising. A fork gives it other feedback by raising the same kind of error."""

from typing import NoReturn

from reflectrace.analysis.tree import Tree
from reflectrace.capture import frames, inline
from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.values import TYPE, strings_in, swapped, text_of
from reflectrace.model import Step
from reflectrace.recorded import pydantic_errors
from reflectrace.recorded.rebuild import loaded_class, rebuild_error


def rejection_for(tree: Tree, step: Step) -> Step | None:
    """The recorded rejection whose error carries new feedback for the step: its own, or another call's."""
    if attr.VALIDATOR in step.attributes:
        return step
    if step.kind != "critique":
        return None
    if step.status == "error" and step.review:
        return step
    # A critic that gives its verdict in what it returns is no validator, even if it also raised once.
    verdicts = [call for call in _calls_of(tree, step) if call.status == "ok" and not _says_nothing(call)]
    if any(call.review and call.review.passed is False for call in verdicts):
        return None
    for call in (step, *_calls_of(tree, step)):
        # An error of the user's own class may not read as a rejection, but is one if the critic has no other.
        is_own_error = not verdicts and all(inner.status == "ok" for inner in tree.descendants(call))
        if call.status == "error" and (call.review or is_own_error):
            return call
    return None


def example_of_result(tree: Tree, step: Step) -> Step:
    """The step, or if it gave no result, another call that shows what type its result has."""
    returned = [call for call in _calls_of(tree, step) if call.status == "ok"]
    if step.kind == "critique" and returned and all(map(_returns_its_argument, returned)):
        raise ReflectraceError(
            f"Step {step.id[:6]} is a validator that returns the draft, so another output would become the agent's"
            " answer. It rejected nothing in this episode, which leaves unknown what error it would raise."
            " Give the step that wrote the draft another output instead."
        )
    return returned[0] if step.kind == "critique" and step.status != "ok" and returned else step


def error_with(rejection: Step, feedback: str) -> BaseException:
    """Raises `NotRebuiltError` if the error's class is not loaded."""
    if stated := rejection.attributes.get(attr.VALIDATOR):
        kind: type[BaseException] = loaded_class(stated, BaseException)
        is_pydantics = stated == pydantic_errors.NAME
        return pydantic_errors.with_message(rejection.name, feedback) if is_pydantics else kind(feedback)
    raised = rejection.content.get("raised")
    name = str(raised.get(TYPE)) if isinstance(raised, dict) else ""
    if isinstance(raised, dict) and name == pydantic_errors.NAME:
        loaded_class(name, BaseException)
        return pydantic_errors.with_message(raised.get("title", rejection.name), feedback)
    if isinstance(raised, dict):
        for old in {text_of(rejection.content.get(key)) or "" for key in ("error", "feedback")}:
            raised = swapped(raised, old, feedback) | {TYPE: name}
        if feedback not in strings_in(raised.get("args")):
            raised = raised | {"args": [feedback]}
    return rebuild_error(raised, feedback)


def reject(error: BaseException, feedback: str) -> NoReturn:
    """Runs in the place of the validator. The review is stated, since not every class of error reads as one."""
    if (frame := frames.current.get()) is None or attr.VALIDATOR not in frame.attributes:
        inline.review(passed=False, feedback=feedback)
    raise error


def _calls_of(tree: Tree, step: Step) -> list[Step]:
    return [call for call in tree.by_time if (call.kind, call.name) == (step.kind, step.name)]


def _says_nothing(call: Step) -> bool:
    return call.content.get("result") is None or _returns_its_argument(call)


def _returns_its_argument(call: Step) -> bool:
    result, given = call.content.get("result"), call.content.get("input")
    # A flag or a score may equal an argument by chance.
    return isinstance(result, str | dict | list) and isinstance(given, dict) and result in given.values()
