"""The text that matters in what a node of a graph returned, and the review in a critic's."""

import ast
import re
from contextlib import suppress
from dataclasses import replace

from reflectrace.core import attributes as attr
from reflectrace.core.numbers import number
from reflectrace.core.values import Json, strings_in, text_of
from reflectrace.importers.conventions.chat import chat_messages, first, is_message
from reflectrace.importers.conventions.mapping import KindMapping
from reflectrace.providers.messages import reply_text
from reflectrace.reviews import read_review

_WRAPPERS = ("update", "outputs", "inputs")  # LangGraph's Command, and OpenLLMetry's record of a call
_OUTPUT_NAMES = ("draft", "answer", "output", "result", "response", "generation", "solution", "code", "text")
# Older instrumentations of LangChain write a message as Python prints it.
_PRINTED_MESSAGE = re.compile(
    r"""content=((['"])(?:(?!\2)[^\\]|\\[\\'"nrtxuU])*+\2) (?:additional_kwargs|response_metadata|id)="""
)


def unwrapped(value: Json) -> Json:
    inner = first(value, *_WRAPPERS)
    return inner if inner and ("goto" in value or "kwargs" in value or len(value) == 1) else value


def last_message(value: Json) -> str | None:
    """Of a message, a list of them, a state that has such a list, or a model's response."""
    if isinstance(value, dict) and not is_message(value):
        if "messages" not in value:
            return reply_text(value)
        value = value["messages"]
    last = value[-1] if isinstance(value, list) and value else value
    if isinstance(last, list) and len(last) == 2 and last[0] in ("user", "human", "assistant", "ai"):
        last = {"role": last[0], "content": last[1]}
    if isinstance(last, str) and (printed := _PRINTED_MESSAGE.match(last)):
        with suppress(SyntaxError, ValueError):
            return str(ast.literal_eval(printed[1]))
    return reply_text(chat_messages(last, "assistant")[-1]) if is_message(last) else None


def chosen_output(result: Json, given: Json, replies: list[str], *, is_draft: bool) -> str | None:
    """None where the whole result is the best there is. `replies` are those of the requests inside the step."""
    if result is None:
        return replies[-1] if replies else None
    result, given = unwrapped(result), unwrapped(given)
    if not isinstance(result, dict | list):
        return last_message(result)
    # A counter beside the draft would make every attempt differ, and the rest of a state would drown the diff.
    held = {text.strip(): text for one in strings_in(result) for text in [last_message(one) or one]}
    if found := next((held[reply.strip()] for reply in reversed(replies) if reply.strip() in held), None):
        return found
    fields = result if isinstance(result, dict) and not is_message(result) else {}
    texts = {key: value for key, value in fields.items() if isinstance(value, str) and value}
    if is_draft and (named := first(texts, *_OUTPUT_NAMES)):
        return str(named)
    changed = [text for key, text in texts.items() if text != first(given, key)]
    return last_message(result) or next(
        (only[0] for only in (list(texts.values()), changed) if len(only) == 1), None
    )


def review_of(result: Json, given: Json, mapping: KindMapping) -> tuple[dict[str, Json], dict[str, Json]]:
    """The attributes and the content that a critique gets from its result. `given` is its input."""
    value, given = unwrapped(result), unwrapped(given)
    # A node may return the whole state, in which the history that it was handed ends with the draft.
    if first(value, "messages") and len(value) > 1 and value["messages"] == first(given, "messages"):
        value = {key: item for key, item in value.items() if key != "messages"}
    words = last_message(value)
    fields = (
        {key: item for key, item in value.items() if key != "messages"} if isinstance(value, dict) else None
    )
    if words is None and fields and len(fields) == 1 and isinstance(only := next(iter(fields.values())), str):
        words = only
    review = read_review(
        fields if fields and words is not None and "messages" in value else value, mapping.pass_at
    )
    if words is not None:
        if review.passed is None and review.score is None:
            review = read_review(words, mapping.pass_at)
        review = replace(review, feedback=review.feedback or words)
    passed = review.passed
    if mapping.passes is not None:
        texts = [text_of(value) if words is None else words]
        if fields and (words is None or "messages" in value):
            own = _own_fields(fields, given, review.feedback)
            texts = [words, text_of(own or None), *strings_in(list(own.values()))]
        passed = any(mapping.passes.search(text) for text in texts if text is not None)
    scores = {f"{attr.SCORES_PREFIX}{name}": number(score) for name, score in (review.scores or {}).items()}
    attributes = {attr.PASSED: passed, attr.SCORE: number(review.score), **scores}
    content = {"feedback": review.feedback, "output": words if words == review.feedback else None}
    return known(attributes), known(content)


def _own_fields(state: dict[str, Json], given: Json, feedback: str | None) -> dict[str, Json]:
    """Without the task and the draft, which pass through and may quote the word for a pass.

    A critic may also say the same twice, so its feedback and a verdict of a word or two stay.
    """
    return {
        key: value
        for key, value in state.items()
        if value != first(given, key) or value == feedback or len(str(value).split(maxsplit=2)) <= 2
    }


def known(values: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in values.items() if value is not None}
