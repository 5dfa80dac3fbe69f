"""Read the messages out of a model request or response, whichever API shaped it.

Requests and responses are stored as they went over the wire, so that nothing is lost to this reading.
"""

import json
from dataclasses import dataclass

from reflectrace.core.values import Json, plain

_TEXT_PARTS = {"text", "input_text", "output_text"}
_REASONING_PARTS = {"thinking", "redacted_thinking", "reasoning"}


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str | None
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    # On a tool's result: the call that it answers.
    answers: str | None = None

    @property
    def full_text(self) -> str:
        calls = [f"{call.name}({call.arguments})" for call in self.tool_calls]
        return "\n".join(filter(None, [self.text, *calls]))


def prompt_messages(request: Json) -> list[Message]:
    """The conversation that a request sent, system prompt first."""
    request = plain(request)
    if not isinstance(request, dict):
        return []
    system = request.get("system") or request.get("instructions")
    messages = [Message("system", _text(system))] if system else []
    for item in _listed(request.get("messages") or request.get("input") or request.get("prompt")):
        messages += _read(item, "user")
    return messages


def reply_messages(response: Json) -> list[Message]:
    """What a response said: one message for each choice."""
    if not isinstance(response, dict):
        return []
    if "choices" in response:
        choices = [choice for choice in _listed(response["choices"]) if isinstance(choice, dict)]
        replies = [choice.get("message") or choice.get("text") for choice in choices]
        return [message for reply in replies if reply is not None for message in _read(reply, "assistant")]
    if response.get("object") == "response":
        parts = [message for item in _listed(response.get("output")) for message in _read(item, "assistant")]
        calls = tuple(call for part in parts for call in part.tool_calls)
        return [Message("assistant", "".join(part.text for part in parts), calls)] if parts else []
    return _read(response, "assistant") if "content" in response and "role" in response else []


def reply_text(response: Json) -> str | None:
    """The first reply's text or, where it has none, its tool calls."""
    replies = reply_messages(response)
    return (replies[0].text or replies[0].full_text) if replies else None


def _listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _read(item: Json, default_role: str) -> list[Message]:
    if not isinstance(item, dict):
        return [Message(default_role, item if isinstance(item, str) else json.dumps(item))]
    kind = str(item.get("type"))
    if kind in _REASONING_PARTS:
        return []
    if kind == "function_call":
        return [Message("assistant", "", (_call(item),))]
    if kind == "function_call_output":
        return [Message("tool", _text(item.get("output")), answers=item.get("call_id"))]
    content = item.get("content") or item.get("refusal")
    parts = [part for part in _listed(content) if isinstance(part, dict)]
    results = [
        Message("tool", _text(part.get("content")), answers=part.get("tool_use_id"))
        for part in parts
        if part.get("type") == "tool_result"
    ]
    asked = [*_listed(item.get("tool_calls")), *(part for part in parts if part.get("type") == "tool_use")]
    calls = tuple(_call(call) for call in asked if isinstance(call, dict))
    own = Message(str(item.get("role") or default_role), _text(content), calls, item.get("tool_call_id"))
    return results if results and not own.full_text else [*results, own]


def _call(call: dict[str, Json]) -> ToolCall:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = function.get("arguments", function.get("input", ""))
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    return ToolCall(call.get("call_id") or call.get("id"), str(function.get("name")), arguments)


def _text(content: Json) -> str:
    if isinstance(content, str):
        return content
    texts = []
    for part in _listed(content):
        if not isinstance(part, dict):
            texts.append(str(part))
        elif (kind := str(part.get("type", "text"))) in _TEXT_PARTS:
            texts.append(str(part.get("text", "")))
        elif kind == "refusal":
            texts.append(str(part.get("refusal", "")))
        elif kind not in _REASONING_PARTS and kind not in ("tool_use", "tool_result"):
            texts.append(f"[{kind}]")
    return "\n".join(texts)
