"""Pick a step's output, the text that is compared between attempts, out of what it returned."""

from operator import is_

from reflectrace.core.values import TYPE, Json, first, strings_in, structured
from reflectrace.model import Kind
from reflectrace.providers.registry import read_response
from reflectrace.providers.replies import last_message, reply_in, reply_in_parts, run_output, thinking_in
from reflectrace.reviews.reading import lazy_pattern
from reflectrace.text.thinking import without_thinking

_WRAPPERS = ("update", "outputs", "inputs")  # LangGraph's Command, and OpenLLMetry's record of a call
_OUTPUT_NAMES = ("draft", "answer", "output", "result", "response", "generation", "solution", "code", "text")
_COUNTER_NAME = lazy_pattern(r"iter|attempt|round|step|count|tries|retry|revision|loop|turn|calls|^[in]$")
# These bound the search for replies inside a draft.
_DEEPEST_REPLY, _MOST_ITEMS = 3, 200


def output_in(result: Json, kind: Kind = "generate") -> Json:
    """The part of a step's result that is its output. None where the result itself is."""
    if kind in ("tool", "memory"):
        # What these return is data, in which a list of messages or a tag has no special meaning.
        reply = reply_in(result)
        return reply.summary if reply else None
    output = result
    if isinstance(result, dict) and not reply_in(result):
        output = run_output(result)
        if output is result:
            output = _without_history(result)
        elif isinstance(output, dict) and len(output) == 1 and TYPE not in output:
            [output] = output.values()
    output = _answers_in(output, _DEEPEST_REPLY) if kind == "generate" else answer_in(output)
    return None if output is result else output


def answer_in(value: Json) -> Json:
    """A text, a response or a message as its text without thinking. Any other value as it is."""
    if isinstance(value, str):
        return without_thinking(value)
    reply = reply_in(value) or reply_in_parts(value)
    if reply is None:
        return value
    # A reply that was cut off while thinking has no text, and must not pass for a repeat of another.
    if not reply.summary and (thinking := thinking_in(value)):
        return "\n".join(["<think>", *thinking])
    # The same preamble may stand before different tool calls.
    return without_thinking(reply.full_text)


def _answers_in(value: Json, depth: int) -> Json:
    """As `answer_in`, also for replies inside a tuple, a list or fields. The value itself where it has none."""
    if isinstance(value, str) and value.startswith("{") and read_response(parsed := structured(value)):
        return answer_in(parsed)  # such as `response.text`, or `model_dump_json()`
    if not isinstance(value, dict | list):
        return without_thinking(value) if isinstance(value, str) and len(value) > len("</think>") else value
    answer = answer_in(value)
    if answer is not value or not depth or len(value) > _MOST_ITEMS:
        return answer
    if isinstance(value, list):
        first_said, last_said = (reply_in(value[0]), reply_in(value[-1])) if value else (None, None)
        if first_said and last_said and first_said.role != "assistant":
            # A history, in which only a closing reply can be the draft.
            return answer_in(value[-1]) if last_said.role == "assistant" else value
        items = [_answers_in(item, depth - 1) for item in value]
        return value if all(map(is_, items, value)) else items
    fields = {key: _answers_in(item, depth - 1) for key, item in value.items()}
    return value if all(map(is_, fields.values(), value.values())) else fields


def as_draft(value: Json) -> Json:
    """The value as it is compared with other drafts."""
    output = output_in(value)
    return value if output is None else output


def _without_history(result: dict[str, Json]) -> Json:
    """A graph's state as the text of its last message, beside any other fields that may hold the draft."""
    state = state_in(result)
    history = first(state, "messages")
    message = last_message(state) if history else None
    # A history that ends with the user's words or a tool's result does not end with the draft.
    if message is None or (message.role != "assistant" and isinstance(history, list) and len(history) > 1):
        return result
    if not (text := without_thinking(message.full_text)):
        return result
    others = {
        key: answer_in(item)
        for key, item in state.items()
        if key not in ("messages", TYPE)
        and answer_in(item) not in (None, "", [], {}, text)
        and not (type(item) is int and _COUNTER_NAME().search(key))
    }
    return {**others, "messages": text} if others else text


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
    text = _guessed_text(result, given, replies, is_draft)
    if text is None and isinstance(result, str):
        return None if (answer := without_thinking(result)) == result else answer
    return text and without_thinking(text)


def _guessed_text(result: Json, given: Json, replies: list[str], is_draft: bool) -> str | None:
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
