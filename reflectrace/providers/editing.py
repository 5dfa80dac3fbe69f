"""Change the words of a request's prompt, and nothing else in it. Each function returns a copy."""

import re
from collections.abc import Callable, Iterable

from reflectrace.core.values import Json, first, strings_in

# The keys that lead from a message to its words, those of a tool's result among them.
_TO_TEXT = frozenset(
    "content parts text message output result guardContent toolResult functionResponse function_response".split()
)
# Under these a tool's result is data, in which every string is read by the model.
_DATA = ("response", "json")
# A provider checks a thought that it is sent back against its signature, and what its own tools did likewise.
_SEALED = re.compile(r"thinking$|^reasoning$|^thought$|^compaction$|_call$|\w_tool_result$")
# Where the first turn's words start, in a prompt that is written in a model's own chat format.
_FIRST_TURN = re.compile(
    r"<\|end_header_id\|>\s*|<\|im_start\|>\w+\s*|<start_of_turn>\w+\s*|\[INST\]\s*(?:<<SYS>>\s*)?|\A\s*Human: "
)


def with_texts(body: dict[str, Json], keys: Iterable[str], edit: Callable[[str], str]) -> dict[str, Json]:
    """With `edit` applied to each text of the messages under these keys."""
    return body | {key: _edited(body[key], edit) for key in keys if key in body}


def _edited(value: Json, edit: Callable[[str], str], *, is_data: bool = False) -> Json:
    if isinstance(value, str):
        return edit(value)
    if isinstance(value, list):
        return [_edited(item, edit, is_data=is_data) for item in value]
    if not isinstance(value, dict):
        return value
    if not is_data and (value.get("thought") is True or _SEALED.search(str(value.get("type")))):
        return value
    return {
        key: _edited(item, edit, is_data=is_data or key in _DATA)
        if is_data or key in _TO_TEXT or key in _DATA
        else item
        for key, item in value.items()
    }


def appended(content: Json, text: str, *, typed: bool = True) -> Json:
    """A text or a list of parts, with `text` at its end once. Gemini's and Bedrock's parts are not `typed`."""
    if any(said == text or said.endswith(f"\n\n{text}") for said in strings_in(content)):
        return content
    if isinstance(content, list):
        # As a part of its own, which leaves the parts before it in the provider's cache.
        return [*content, {"type": "text", "text": text} if typed else {"text": text}]
    return f"{content}\n\n{text}" if content else text


def with_system_message(messages: Json, text: str) -> Json:
    """At the end of the system messages that open the chat, or else of its first one, or else as a new one."""
    if not isinstance(messages, list):
        return messages
    places = [at for at, message in enumerate(messages) if first(message, "role") in ("system", "developer")]
    if not places:
        return [{"role": "system", "content": text}, *messages]
    at = max((at for count, at in enumerate(places) if at == count), default=places[0])
    changed = {**messages[at], "content": appended(messages[at].get("content"), text)}
    return [*messages[:at], changed, *messages[at + 1 :]]


def in_user_message(messages: Json, key: str, text: str) -> Json:
    """For a request that may have no system prompt: after the parts, under `key`, of the first user's message."""
    for at, message in enumerate(messages if isinstance(messages, list) else ()):
        if first(message, "role") in ("user", None) and isinstance(first(message, key), list):
            changed = {**message, key: appended(message[key], text, typed=False)}
            return [*messages[:at], changed, *messages[at + 1 :]]
    return messages


def before_prompt(prompt: Json, text: str) -> Json:
    """A model goes on from the end of a plain prompt, so an instruction has to come at its start."""
    if isinstance(prompt, list):
        return [before_prompt(item, text) for item in prompt]
    if not isinstance(prompt, str):
        return prompt
    at = turn.end() if (turn := _FIRST_TURN.search(prompt)) else 0
    return prompt if prompt.startswith(f"{text}\n\n", at) else f"{prompt[:at]}{text}\n\n{prompt[at:]}"
