"""Take apart what a model sent: its reply object, and the JSON in its text."""

import json
from collections.abc import Iterator

from reflectrace.core.values import TYPE, Json
from reflectrace.providers.messages import reply_messages
from reflectrace.reviews.reading import lazy

# Each try may scan the whole text, so their number bounds the work.
_MOST_JSON_TRIES = 12

_JSON_START = lazy(r'\{\s{0,200}"|^\[\s{0,200}[]{"]')
_LANGCHAIN_TYPES = ("ai", "AIMessageChunk", "human")


def reply_parts(value: dict[str, Json]) -> tuple[Json, list[tuple[str, Json]]] | None:
    """A reply's structured output or text, and the name and arguments of each tool call. None if no reply."""
    if isinstance(candidates := value.get("candidates"), list) and candidates:
        parts = _field(_field(candidates[0], "content"), "parts")
        if isinstance(parts, list):
            return "".join(
                str(_field(part, "text") or "") for part in parts if not _field(part, "thought")
            ), []
    if {"model", "response", "done"} <= value.keys():  # Ollama, whose `done` is no verdict
        return value["response"], []
    if isinstance(history := value.get("messages"), list) and history and len(value.keys() - {TYPE}) == 1:
        return history[-1], []
    if "content" in value and value.get("type") in _LANGCHAIN_TYPES:
        calls = value.get("tool_calls")
        named = (
            [(str(_field(call, "name")), _field(call, "args")) for call in calls]
            if type(calls) is list
            else []
        )
        return reply_messages({"role": "assistant", "content": value["content"]})[-1].text, named
    if _field(value.get("message"), "role") or ("role" in value and "tool_calls" in value):
        value = {"choices": [{"message": value.get("message") or value}]}
    if not (replies := reply_messages(value)):
        return None
    choices = value.get("choices")
    message = _field(choices[0], "message") if isinstance(choices, list) else value
    if _field(message, "refusal"):
        return None, []
    parsed = _field(message, "parsed")
    return parsed or replies[0].text, [(call.name, call.arguments) for call in replies[0].tool_calls]


def json_in(text: str) -> Iterator[tuple[Json, int, int]]:
    """The JSON objects in a text, each with its start and end."""
    decoder, at = json.JSONDecoder(strict=False), 0
    for _ in range(_MOST_JSON_TRIES):
        if not (found := _JSON_START().search(text, at)):
            return
        try:
            value, at = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            # The objects inside a broken one are its parts, and must not pass for the whole.
            if text.count("{", found.start(), error.pos) > text.count("}", found.start(), error.pos):
                at = text.find("\n\n", error.pos)
                if at < 0:
                    return
            at = max(at, found.end())
        except (ValueError, RecursionError):
            return
        else:
            yield value, found.start(), at


def _field(value: Json, name: str) -> Json:
    return value.get(name) if isinstance(value, dict) else None
