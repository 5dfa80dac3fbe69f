"""Put a fork's new output into a recorded step. The result keeps its type, or the change is refused."""

import json
from dataclasses import replace

from reflectrace.analysis.loop.inference.roles import ADDED
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core import signals
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.values import TYPE, VALUE, Json, plain, strings_in, swapped, text_of
from reflectrace.model import Step
from reflectrace.providers.registry import reply_messages
from reflectrace.rerun import feedback, validators
from reflectrace.text.thinking import without_thinking

_REVIEW_FIELDS = {bool: "passed", int: "score", float: "score", str: "feedback"}


def check(tree: Tree, step: Step, output: object) -> None:
    """Refuse an output now, and not once something has been spent."""
    if is_inferred(step):
        _check_inferred(tree, step, output)
        return
    reply = [step.content.get("result"), step.content.get("chunks")]
    if step.kind == "llm" and step.text not in set(strings_in(reply)):
        raise ReflectraceError(
            f"Step {step.id[:6]} is a request whose reply is not one text, as when it failed or called a tool."
            " Give the step around it another output instead."
        )
    if not isinstance(output, str | dict) or new_reply(tree, step, output) is not None:
        return
    if validators.rejection_for(tree, step) is None:
        new_result(validators.example_of_result(tree, step), output)
    elif not isinstance(output, str) or not output.strip():
        raise ReflectraceError(f"Step {step.id[:6]} rejects by raising: give its new feedback as text.")


def editable_text(tree: Tree, step: Step) -> str | None:
    """What to edit to get the step's new output: its text or feedback, or else its result as JSON."""
    as_json = None if step.output is None else json.dumps(step.output, ensure_ascii=False, indent=2)
    for text in filter(None, (step.text if step.kind == "llm" else _words(step), as_json)):
        with signals.suppress(ReflectraceError):
            check(tree, step, text)
            return text
    return None


def is_inferred(step: Step) -> bool:
    """No call that can be skipped stands for such a step, so only the requests in and after it can be changed."""
    role = step.attributes.get(attr.INFERRED_ROLE)
    return role == ADDED or (role is not None and attr.NODE in step.attributes)


def _check_inferred(tree: Tree, step: Step, output: object) -> None:
    if requests := _requests_in(tree, step):
        check(tree, requests[-1], output)
    elif not feedback.lines_of(step) or not isinstance(output, str):
        raise ReflectraceError(
            f"Step {step.id[:6]} is inferred, and only text that it put into the next request can be replaced."
            " Mark its function, as with --kind critique=NAME, and record it again."
        )


def _requests_in(tree: Tree, step: Step) -> list[Step]:
    return [inner for inner in tree.descendants(step) if inner.kind == "llm" and inner.text]


def new_reply(tree: Tree, step: Step, output: object) -> Step | None:
    """The request behind the step with the output as its reply, if that is where the old one came from.

    The step's own code then runs on it, as it would have: it parses it, and adds it to its history.
    """
    if step.kind == "llm":
        return with_reply(step, str(output))
    if is_inferred(step) and (requests := _requests_in(tree, step)):
        text = json.dumps(output) if isinstance(output, dict) else str(output)
        return _relayed_reply(tree, step, text) or with_reply(requests[-1], text)
    return _relayed_reply(tree, step, output)


def _relayed_reply(tree: Tree, step: Step, output: object) -> Step | None:
    if not isinstance(output, str) or not output or step.kind in ("tool", "memory"):
        return None
    words, said = _words(step), text_of(step.content.get("feedback"))
    is_validator = validators.rejection_for(tree, step) is not None
    structured = step.output is not None and not isinstance(step.output, str)
    for request in reversed(_requests_in(tree, step)):
        old, fields = _parsed(_reply_text(request)), _parsed(output)
        if (
            isinstance(old, dict)
            and isinstance(fields, dict)
            and (words == request.text or fields.keys() <= old.keys())
        ):
            return with_reply(request, json.dumps(old | fields))
        if isinstance(old, dict) and said and said in strings_in(old) and isinstance(fields, str):
            return with_reply(request, json.dumps(swapped(old, said, output)))
        field = said or words
        if attr.FIELDS in step.attributes and field and field in (request.text or ""):
            # The reply is in the framework's own format, which has to stay.
            return with_reply(request, output.join((request.text or "").rsplit(field, 1)))
        relayed = step.output is None or without_thinking(request.text or "").strip() == (words or "").strip()
        if relayed and not is_validator and not (structured and not isinstance(fields, str)):
            return with_reply(request, output)
    return None


def with_reply(request: Step, text: str) -> Step:
    old = _reply_text(request)
    content = swapped(dict(request.content), old, text)
    if old != request.text and isinstance(arguments := _parsed(text), dict):
        content = _with_record(content, _parsed(old), arguments)
    return replace(request, content=content)


def _reply_text(request: Step) -> str:
    """A structured reply may come as the arguments of one tool call."""
    reply = next(iter(reply_messages(request.content.get("result"))), None)
    is_one_call = reply is not None and not reply.text and len(reply.tool_calls) == 1
    return reply.tool_calls[0].arguments if reply and is_one_call else request.text or ""


def _with_record(value: Json, old: Json, new: Json) -> Json:
    """Some APIs give a tool's arguments as an object, and not as JSON text."""
    if isinstance(value, dict):
        return new if value == old else {key: _with_record(item, old, new) for key, item in value.items()}
    return [_with_record(item, old, new) for item in value] if isinstance(value, list) else value


def new_result(step: Step, output: str | dict[str, Json]) -> Json:
    """Text takes the place of the text in a structured result, and JSON that of its fields, or of the whole."""
    result = step.content.get("result")
    if result is None or isinstance(result, str):
        return output
    given, words = _parsed(output) if isinstance(output, str) else output, _words(step)
    spoken = [text for text in strings_in(result) if words in (text, without_thinking(text))]
    if isinstance(given, str) and spoken:
        return swapped(result, spoken[-1], given)
    is_record = isinstance(result, dict) and VALUE not in result
    if is_record and str(result.get(TYPE)).endswith(":Review") and type(given) in _REVIEW_FIELDS:
        given = {_REVIEW_FIELDS[type(given)]: given}
    if is_record and isinstance(given, dict):
        return {**result, **given}
    if isinstance(plain(result), list) and (isinstance(given, list) or given == ""):
        return {**result, VALUE: given or []} if isinstance(result, dict) else given or []
    if type(given) is type(result) or {type(given), type(result)} == {int, float}:
        return given
    example = json.dumps(plain(result), ensure_ascii=False)[:100]
    raise ReflectraceError(
        f"Step {step.id[:6]} returned {example}, which has no text to replace: give --output as JSON of that shape."
    )


def _words(step: Step) -> str | None:
    return step.text if isinstance(step.output, str) else text_of(step.content.get("feedback"))


def _parsed(text: str) -> Json:
    with signals.suppress(ValueError):
        if (value := json.loads(text)) is not None and not isinstance(value, str):
            return value
    return text
