"""Put a streamed reply together into the body that the same request would have had without streaming."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reflectrace.core.values import Json
from reflectrace.providers.chunks import DONE, packed

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
# Of a delta's texts, these say what a part is. All others come in pieces, and are joined.
_LABELS = ("role", "type", "id", "name", "finish_reason", "format")


@dataclass(frozen=True, slots=True)
class Assembled:
    body: dict[str, Json]
    complete: bool
    error: Json
    chunks: Json


def assemble(raw: bytes) -> Assembled:
    sent = list(_events(raw))
    # Before the events are merged into one another.
    chunks = packed(sent)
    events = _dicts(sent)
    kinds = [str(event.get("type")) for event in events]
    failures = (event for event in events if event.get("error") or event.get("type") == "error")
    error = next((event.get("error") or event for event in failures), None)
    if "message_start" in kinds:
        return Assembled(_anthropic(events), "message_delta" in kinds, error, chunks)
    if any(kind.startswith("response.") for kind in kinds):
        body = _responses(events)
        complete = body.get("status") in ("completed", "incomplete", "failed")
        return Assembled(body, complete, error or body.get("error"), chunks)
    body = _chat(events)
    finished = bool(body["choices"]) and all(choice.get("finish_reason") for choice in body["choices"])
    return Assembled(body, finished or DONE in sent[-1:], error, chunks)


def _events(raw: bytes) -> Iterator[Json]:
    for block in _EVENT_END.split(raw):
        data = b"\n".join(line[5:] for line in block.splitlines() if line.startswith(b"data:"))
        with suppress(ValueError):
            yield DONE if data.strip() == DONE.encode() else json.loads(data)


def _dicts(value: Json) -> list[dict[str, Json]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _extend(whole: dict[str, Any], delta: Json) -> None:
    for key, part in delta.items() if isinstance(delta, dict) else ():
        held = whole.get(key)
        if key == "tool_calls":
            for call in _dicts(part):
                _extend(_call_for(whole.setdefault(key, []), call), call)
        elif isinstance(part, dict):
            _extend(whole.setdefault(key, {}), part)
        elif isinstance(part, str | list) and type(held) is type(part) and key not in _LABELS:
            whole[key] = held + part  # type: ignore[operator]
        elif part is not None and (part != "" or held is None):
            whole[key] = part


def _call_for(calls: list[dict[str, Json]], delta: dict[str, Json]) -> dict[str, Json]:
    """By index. Some servers give every call the index 0, or none, and a new id is then a new call."""
    for call in reversed(calls):
        if call.get("index") == delta.get("index") and delta.get("id") in (None, "", call.get("id")):
            return call
    calls.append({})
    return calls[-1]


def _chat(events: list[dict[str, Json]]) -> dict[str, Json]:
    body: dict[str, Json] = {}
    choices: dict[str, dict[str, Json]] = {}
    for event in events:
        # Usage may be in any chunk, and where it is in several it is cumulative: the last one counts.
        body |= {
            key: value
            for key, value in event.items()
            if value and key not in ("choices", "obfuscation", "error")
        }
        for choice in _dicts(event.get("choices")):
            if usage := choice.pop("usage", None):
                body["usage"] = usage
            if "delta" in choice:
                choice["message"] = choice.pop("delta")
            _extend(choices.setdefault(str(choice.get("index", 0)), {}), choice)
    if body.get("object") == "chat.completion.chunk":
        body["object"] = "chat.completion"
    return {
        **body,
        "choices": [choices[index] for index in sorted(choices, key=lambda index: (len(index), index))],
    }


def _responses(events: list[dict[str, Json]]) -> dict[str, Json]:
    states = _dicts([event.get("response") for event in events])
    body = {"object": "response", **(states[-1] if states else {})}
    if not body.get("output"):
        done = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
        deltas = (event.get("delta") for event in events if event.get("type") == "response.output_text.delta")
        text = "".join(delta for delta in deltas if isinstance(delta, str))
        begun = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        whole = any(item.get("type") == "message" for item in _dicts(done))
        body["output"] = [*_dicts(done), *([begun] if text and not whole else [])]
    return body


def _anthropic(events: list[dict[str, Json]]) -> dict[str, Json]:
    body: dict[str, Json] = {}
    blocks: dict[Json, dict[str, Json]] = {}
    for event in events:
        kind = event.get("type")
        if kind == "message_start":
            body = event["message"]
            # Its count of output tokens is a placeholder until the end comes.
            body["usage"] = {**(body.get("usage") or {}), "output_tokens": None}
        elif kind == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif kind == "content_block_delta":
            _extend(blocks.setdefault(event["index"], {}), {**event["delta"], "type": None})
        elif kind == "message_delta":
            body |= event.get("delta") or {}
            body["usage"] |= {
                key: value for key, value in (event.get("usage") or {}).items() if value is not None
            }
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = arguments
            with suppress(ValueError):
                block["input"] = json.loads(arguments)
    return {**body, "content": list(blocks.values())}
