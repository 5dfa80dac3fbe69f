"""Messages in any convention's shape, as those of a chat completion, which the rest of reflectrace reads."""

import json
from contextlib import suppress

import orjson

from reflectrace.core.values import Json

Message = dict[str, Json]

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_TEXTS = ("text", "input_text", "output_text")
_THOUGHTS = ("reasoning", "thinking")
# Each is either the `type` of a part, or the key under which a part without one has its fields.
_CALLS = ("tool_call", "tool-call", "tool_use", "toolUse", "function_call", "functionCall")
_RESULTS = (
    *("tool_call_response", "tool_result", "tool-result", "toolResult"),
    *("function_response", "functionResponse", "function_call_output"),
)
_MEDIA = ("image", "image_url", "input_audio", "file", "document")
# JSON in a string may be deeper than a file may be, and is walked by recursion.
_MOST_DEPTH = 8


def structured(value: Json) -> Json:
    """An attribute cannot be an object, so most conventions write one as JSON."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            parsed = orjson.loads(value)
            orjson.dumps(parsed)  # refuses what is too deep to work with
            return parsed
    return value


def first(record: Json, *keys: str) -> Json:
    found = (record.get(key) for key in keys) if isinstance(record, dict) else ()
    return next((value for value in found if value is not None), None)


def is_message(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    value = _unwrapped(value)
    return ("role" in value or value.get("type") in _LANGCHAIN_TYPES) and (
        "content" in value or "parts" in value
    )


def chat_messages(value: Json, role: str, depth: int = 0) -> list[Message]:
    """`role` is for those that state none."""
    if value is None:
        return []
    if isinstance(value, list) and depth < _MOST_DEPTH:
        return [message for item in value for message in chat_messages(item, role, depth + 1)]
    if not isinstance(value, dict):
        return [{"role": role, "content": _spelled(value)}]
    record = _unwrapped(value)
    said = str(
        record.get("role") or (record["type"] if record.get("type") in _LANGCHAIN_TYPES else role)
    ).lower()
    body = first(record, "parts", "contents", "content", "text", "message")
    if record.keys() == {"user"}:  # OpenLLMetry's prompt of a text completion
        body = record["user"]
    elif record.get("type") in (*_CALLS, *_RESULTS):
        said, body = "assistant", [record]
    elif body is None and not record.keys() & {
        "role",
        "content",
        "tool_calls",
        "function_call",
        "finish_reason",
    }:
        body = _spelled(record)
    return _messages(_ROLES.get(said, said), record, _parts(body))


def _unwrapped(record: dict[str, Json]) -> dict[str, Json]:
    """A choice and OpenInference have the fields under `message`; LangChain has two wrappings of its own."""
    if isinstance(inner := first(record, "message", "prompt", "completion"), dict):
        record = {**{key: value for key, value in record.items() if value is not inner}, **inner}
    if "lc" in record and isinstance(record.get("kwargs"), dict):
        name = str(record["id"][-1]) if isinstance(record.get("id"), list) and record["id"] else ""
        return {**record["kwargs"], "type": name.partition("Message")[0].lower()}
    if isinstance(record.get("data"), dict) and record.get("type") in _LANGCHAIN_TYPES:
        return {**record["data"], "type": record["type"]}
    return record


def _parts(body: Json) -> list[Json]:
    parsed = structured(body)
    if isinstance(body, str) and isinstance(parsed, list) and parsed and all(map(_is_part, parsed)):
        return parsed
    return body if isinstance(body, list) else [] if body is None else [body]


def _is_part(value: Json) -> bool:
    known = (*_TEXTS, *_THOUGHTS, *_CALLS, *_RESULTS, *_MEDIA)
    if not isinstance(value, dict):
        return False
    return value["type"] in known if "type" in value else len(value) == 1 and next(iter(value)) in known


def _messages(role: str, record: dict[str, Json], parts: list[Json]) -> list[Message]:
    content, results = [], []
    asked = structured(first(record, "tool_calls", "function_call")) or []
    calls = [_call(call) for call in (asked if isinstance(asked, list) else [asked])]
    for given in parts:
        part = first(given, "message_content") or given
        if not isinstance(part, dict):
            content.append({"type": "text", "text": _spelled(part)})
        elif (call := _part_of(part, _CALLS)) is not None:
            calls.append(_call(call))
        elif (result := _part_of(part, _RESULTS)) is not None:
            answer = first(result, "response", "result", "output", "content")
            results.append({"role": "tool", "content": _spelled(answer), "tool_call_id": _call_id(result)})
        else:
            content.append(_content_part(part))
    is_text = all(part["type"] == "text" for part in content)
    message: Message = {
        "role": role,
        "content": "\n".join(part["text"] for part in content) if is_text else content,
    }
    if calls:
        # LangChain has a call both among the parts and beside them.
        message["tool_calls"] = list(
            {call["id"] or position: call for position, call in enumerate(calls)}.values()
        )
    if role == "tool":
        message["tool_call_id"] = _call_id(record)
    return [*results, message] if content or calls or not results else results


def _part_of(part: dict[str, Json], kinds: tuple[str, ...]) -> Json:
    return part if part.get("type") in kinds else first(part, *kinds)


def _content_part(part: dict[str, Json]) -> dict[str, Json]:
    text, kind = first(part, "text", "content", "thinking"), part.get("type", "text")
    if kind in _THOUGHTS or part.get("thought") is True:
        return {"type": "reasoning", "text": _spelled(text)}
    if kind in _TEXTS:
        return {"type": "text", "text": _spelled(part if text is None and "type" not in part else text)}
    return {**part, "type": str(kind)}


def _call(call: Json) -> dict[str, Json]:
    call = first(call, "tool_call") or call
    function = first(call, "function") or call
    arguments = _spelled(first(function, "arguments", "args", "input"))
    named = {"name": _spelled(first(function, "name", "toolName")), "arguments": arguments}
    return {"id": _call_id(call), "type": "function", "function": named}


def _call_id(record: Json) -> str | None:
    found = first(record, "tool_call_id", "call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
    return None if found is None else _spelled(found)


def _spelled(value: Json) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
