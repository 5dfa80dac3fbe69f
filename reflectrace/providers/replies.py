"""Find the model's reply in a value that a step returned: a response, a message, or a history that ends with one."""

import ast
import re
from contextlib import suppress

from reflectrace.core.values import TYPE, VALUE, Json, first, plain
from reflectrace.providers.messages import Message, is_message, read_messages
from reflectrace.providers.registry import read_response

# Older instrumentations of LangChain write a message as Python prints it.
# No possessive quantifier here: on Python 3.11.2 one around a group with a lookahead never matches.
_PRINTED_MESSAGE = re.compile(
    r"""content=((['"])(?:(?!\2)[^\\]|\\[\\'"nrtxuU])*\2) (?:additional_kwargs|response_metadata|id)="""
)


def reply_in(value: Json) -> Message | None:
    """The reply, if the recorded value is a model's response or a single message."""
    if not isinstance(value, dict) or VALUE in value:
        return None
    if response := read_response(value):
        return next(iter(response.messages), None)
    # A message class whose role is not one of its fields.
    is_named_so = str(value.get(TYPE)).endswith(("Message", "MessageChunk")) and "content" in value
    return read_messages(plain(value), "assistant")[-1] if is_named_so or is_message(value) else None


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
        with suppress(SyntaxError, ValueError):
            return Message("assistant", str(ast.literal_eval(printed[1])))
    return None if last is value else reply_in(last)
