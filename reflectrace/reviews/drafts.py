"""Pick a step's output, the text that is compared between attempts, out of what it returned."""

from reflectrace.core.values import Json, first, strings_in
from reflectrace.providers.replies import last_message, reply_in

_WRAPPERS = ("update", "outputs", "inputs")  # LangGraph's Command, and OpenLLMetry's record of a call
_OUTPUT_NAMES = ("draft", "answer", "output", "result", "response", "generation", "solution", "code", "text")


def output_in(result: Json) -> str | None:
    """The text of a response or a message. None where the result itself is the output."""
    reply = reply_in(result)
    return reply.summary if reply else None


def state_in(value: Json) -> Json:
    """A graph's state, without what a framework or an instrumentation has put around it."""
    inner = first(value, *_WRAPPERS)
    return inner if inner and ("goto" in value or "kwargs" in value or len(value) == 1) else value


def last_text(value: Json) -> str | None:
    message = last_message(value)
    return message.summary if message else None


def guessed_output(result: Json, given: Json, replies: list[str], *, is_draft: bool) -> str | None:
    """As `output_in`, for an imported step, whose user had no `output=` with which to pick a field.

    `given` is the step's input, and `replies` are those of the requests inside it.
    """
    if result is None:
        return replies[-1] if replies else None
    result, given = state_in(result), state_in(given)
    if not isinstance(result, dict | list):
        return last_text(result)
    # A counter beside the draft would make every attempt differ, and the rest of a state would clutter the diff.
    strings = {text.strip(): text for string in strings_in(result) for text in [last_text(string) or string]}
    if found := next(
        (strings[reply.strip()] for reply in reversed(replies) if reply.strip() in strings), None
    ):
        return found
    fields = result if isinstance(result, dict) and not reply_in(result) else {}
    texts = {key: value for key, value in fields.items() if isinstance(value, str) and value}
    if is_draft and (named := first(texts, *_OUTPUT_NAMES)):
        return str(named)
    changed = [text for key, text in texts.items() if text != first(given, key)]
    return last_text(result) or next(
        (only[0] for only in ([*texts.values()], changed) if len(only) == 1), None
    )
