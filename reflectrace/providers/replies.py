"""Find the model's reply in a value that a step returned: a response, a message, or a history that ends with one."""

import ast
import re

from reflectrace.core import signals
from reflectrace.core.values import TYPE, VALUE, Json, first, known, plain
from reflectrace.providers.messages import Message, is_message, is_reply_part, read_messages
from reflectrace.providers.registry import read_response
from reflectrace.providers.streams import objects_in
from reflectrace.text.thinking import split_thinking

# Older instrumentations of LangChain write a message as Python prints it.
# No possessive quantifier here: on Python 3.11.2 one around a group with a lookahead never matches.
_PRINTED_MESSAGE = re.compile(
    r"""content=((['"])(?:(?!\2)[^\\]|\\[\\'"nrtxuU])*\2) (?:additional_kwargs|response_metadata|id)="""
)

# The field that holds the answer in the result of a framework's run, by the package of the result's class.
_RUN_OUTPUTS = {"agents": ("final_output",), "pydantic_ai": ("output", "data")}
# Fields of a message or of a DSPy prediction that hold thinking, and the fields that lead to a message.
_THINKING_FIELDS = ("reasoning_content", "reasoning", "thinking", "rationale")
_MESSAGE_FIELDS = ("choices", "message", "additional_kwargs")
_MOST_PARTS = 200


def reply_in(value: Json) -> Message | None:
    """The reply, if the recorded value is a model's response or a single message."""
    if not isinstance(value, dict) or VALUE in value:
        return None
    if response := read_response(value):
        return next(iter(response.messages), None)
    # A message class whose role is not one of its fields.
    is_named_so = str(value.get(TYPE)).endswith(("Message", "MessageChunk")) and "content" in value
    return read_messages(plain(value), "assistant")[-1] if is_named_so or is_message(value) else None


def reply_in_parts(value: Json) -> Message | None:
    """The reply, if the value is a piece of a response: its content, its tool calls, or one of Gemini's candidates."""
    if not isinstance(value, dict | list):
        return None
    if isinstance(content := first(value, "content"), dict) and content.get("role") == "model":
        value = content.get("parts")
    items = value if isinstance(value, list) else [value]
    if not items or len(items) > _MOST_PARTS or not all(map(is_reply_part, items)):
        return None
    parts = [known(item) for item in plain(items)]
    # A text under the key "text" may be anyone's.
    if all(part.keys() == {"text"} for part in parts):
        return None
    calls = [part for part in parts if part.get("type") in ("function", "custom")]
    content = [
        inner
        for part in parts
        if part not in calls
        for inner in (objects_in(part.get("content")) if part.get("type") == "message" else [part])
    ]
    return read_messages({"role": "assistant", "content": content, "tool_calls": calls})[-1]


def last_message(value: Json) -> Message | None:
    """As `reply_in`, and also of a list of messages or a graph's state that has one."""
    if reply := reply_in(value):
        return reply
    history = first(value, "messages") or value
    last = history[-1] if isinstance(history, list) and history else history
    pair = first(last, VALUE) or last
    if isinstance(pair, list) and len(pair) == 2 and pair[0] in ("user", "human", "assistant", "ai"):
        return reply_in({"role": pair[0], "content": pair[1]})
    if isinstance(last, str) and (printed := _PRINTED_MESSAGE.match(last)):
        with signals.suppress(SyntaxError, ValueError):
            return Message("assistant", str(ast.literal_eval(printed[1])))
    return None if last is value else reply_in(last)


def run_output(value: Json) -> Json:
    """The answer in the result of an Agents SDK or pydantic-ai run, or a DSPy prediction without its reasoning.

    Any other value is given back as it is.
    """
    module, _, name = str(first(value, TYPE)).partition(":")
    package = module.partition(".")[0]
    if package == "dspy" and name == "Prediction":
        left_out = (TYPE, "trajectory", *_THINKING_FIELDS)
        return {key: item for key, item in value.items() if key not in left_out} or value
    output = first(value, *_RUN_OUTPUTS.get(package, ())) if "RunResult" in name else None
    return value if output is None else output


def thinking_in(value: Json) -> list[str]:
    """The thinking in a recorded result, whether it came in fields, as parts or at the start of the text."""
    output, message = run_output(value), reply_in_parts(value) or last_message(value)
    found = _thinking_fields(value) if message or output is not value else []
    if message:
        found += message.thinking
    texts = [message.text] if message else [*output.values()] if isinstance(output, dict) else [output]
    found += [block for text in texts if isinstance(text, str) for block in split_thinking(text)[0]]
    return [text for text in dict.fromkeys(found) if text.strip()]


def _thinking_fields(value: Json) -> list[str]:
    if isinstance(value, list):
        return [text for item in value for text in _thinking_fields(item)]
    if not isinstance(value, dict):
        return []
    own = [first(value.get(key), "content") or value.get(key) for key in _THINKING_FIELDS]
    inner = [value.get(key) for key in _MESSAGE_FIELDS]
    if isinstance(history := value.get("messages"), list):
        inner += history[-1:]
    return [text for text in own if isinstance(text, str)] + _thinking_fields(inner)
