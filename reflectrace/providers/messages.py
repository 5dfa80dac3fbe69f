"""The one reader of messages. APIs, frameworks and instrumentations spell the same few parts in many ways."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from reflectrace.core.values import TYPE, Json, digest, first, structured

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "AIMessageChunk")
# The steps of Gemini's Interactions API that are messages.
_STEP_ROLES = {"user_input": "user", "model_output": "assistant"}
_BODY_KEYS = ("parts", "contents", "content", "text", "message", "refusal")
# An object with none of these is no message, but data that the model was given.
_MESSAGE_KEYS = {"role", "content", "tool_calls", "function_call", "finish_reason"}

_TEXTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking", "thought")
_MEDIA = ("image", "image_url", "input_audio", "file", "document")
# Each is either the `type` of a part, or the key under which a part without one has its fields.
_CALLS = ("tool_call", "tool-call", "tool_use", "toolUse", "function_call", "functionCall")
_RESULTS = (
    *("tool_call_response", "tool_result", "tool-result", "toolResult"),
    *("function_response", "functionResponse", "function_call_output", "function_result"),
)
_VARYING_KEY = re.compile(r"(?:^|_)(?:id|status|signature|encrypted_content|created_at)$|[a-z]Id$")
# What the server did on its way to a reply, such as a search. Beside the reply's text it is no part of the draft.
_SERVER_WORK = re.compile(r"(?<!image_generation)_call$|_tool_use$|_tool_result$|_list_tools$|^compaction$")
# Gemini's and Bedrock's parts have no type, but a key that tells it.
_TYPE_BY_KEY = {
    **{key: key for key in ("image", "document", "video", "audio")},
    **dict.fromkeys(("inlineData", "inline_data", "fileData", "file_data"), "file"),
    **dict.fromkeys(("executableCode", "executable_code"), "code_execution_call"),
    **dict.fromkeys(("codeExecutionResult", "code_execution_result"), "code_execution_tool_result"),
}
_UNTYPED_PARTS = {"text", "reasoningContent", "toolUse", "function_call", "functionCall"}
_BESIDE_UNTYPED_PARTS = (TYPE, "thought_signature", "thoughtSignature")
_KEYS_OF_A_TEXT = {TYPE, "type", "text", "citations", "annotations", "parsed_output", "index", "id", "extras"}
_LONGEST_PART = 2000
# JSON in a string may be nested deeper than a file may be, and lists are walked by recursion.
_MOST_DEPTH = 8


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str | None
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    # Without the thinking. A part that is not text shows in brackets.
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    # On a tool's result: the id of the call that it answers.
    answers: str | None = None
    # The content in order. Each part has a `type`, and those of type `text` and `reasoning` have a `text`.
    parts: tuple[dict[str, Json], ...] = field(default=(), compare=False, repr=False)
    refused: bool = field(default=False, compare=False, repr=False)
    # The structured output that a client made of the text.
    parsed: Json = field(default=None, compare=False, repr=False)

    @property
    def full_text(self) -> str:
        calls = [f"{call.name}({call.arguments})" for call in self.tool_calls]
        return "\n".join(filter(None, [self.text, *calls]))

    @property
    def summary(self) -> str:
        """The text or, where there is none, the tool calls."""
        return self.text or self.full_text

    @property
    def thinking(self) -> list[str]:
        return [part["text"] for part in self.parts if part["type"] == "reasoning"]

    def as_chat(self) -> dict[str, Json]:
        """As a message of OpenAI's chat completions, the form in which imported messages are stored."""
        is_text = all(part["type"] == "text" for part in self.parts)
        chat: dict[str, Json] = {"role": self.role, "content": self.text if is_text else list(self.parts)}
        if self.tool_calls:
            chat["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in self.tool_calls
            ]
        if self.role == "tool":
            chat["tool_call_id"] = self.answers
        return chat


def is_message(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    record = _unwrapped(value)
    has_role = "role" in record or record.get("type") in LANGCHAIN_TYPES
    return has_role and not record.keys().isdisjoint(("content", "parts", "tool_calls"))


def is_reply_part(value: Json) -> bool:
    """Whether it is one of a reply's parts or calls, and cannot well be the agent's own data."""
    if not isinstance(value, dict):
        return False
    kind = value.get("type")
    if kind is None:
        if _UNTYPED_PARTS.isdisjoint(value):
            return False
        given = {key for key, item in value.items() if item is not None}
        given -= {"thought"} if isinstance(value.get("thought"), bool) else set()
        return bool(given & _UNTYPED_PARTS) and given <= {*_UNTYPED_PARTS, *_BESIDE_UNTYPED_PARTS}
    if kind == "text":
        return isinstance(value.get("text"), str) and value.keys() <= _KEYS_OF_A_TEXT
    if kind in ("function", "custom"):
        return "id" in value and isinstance(value.get(kind), dict)
    if kind in _THOUGHTS:
        return not value.keys().isdisjoint(("thinking", "reasoning", "signature", "summary", "data"))
    is_call = kind in _CALLS or bool(_SERVER_WORK.search(str(kind)))
    return _call_id(value) is not None and (is_call or kind == "message")


def read_messages(value: Json, role: str = "user", *, parts_as_json: bool = False) -> list[Message]:
    """The messages in a text, a message or a list of them. `role` is for those that state none.

    With `parts_as_json`, a text may be the JSON of a list of parts, as in the attributes of a span.
    """
    return [message for item in _flattened(value, 0) for message in _read(item, role, parts_as_json)]


def chat_messages(value: Json, role: str) -> list[dict[str, Json]]:
    """The messages in an attribute of an imported span, in the form in which they are stored."""
    return [message.as_chat() for message in read_messages(value, role, parts_as_json=True)]


def _flattened(value: Json, depth: int) -> Iterator[Json]:
    if isinstance(value, list) and depth < _MOST_DEPTH:
        for item in value:
            yield from _flattened(item, depth + 1)
    elif value is not None:
        yield value


def _read(value: Json, role: str, parts_as_json: bool) -> list[Message]:
    record = _unwrapped(value) if isinstance(value, dict) else {"content": _spelled(value)}
    kind, body = record.get("type"), first(record, *_BODY_KEYS)
    role = str(record.get("role") or (kind if kind in LANGCHAIN_TYPES else role))
    role = role.removesuffix("MessageChunk").lower()
    if record.keys() == {"user"}:  # OpenLLMetry's prompt of a text completion
        body = record["user"]
    elif (
        isinstance(kind, str) and "role" not in record and kind not in (*LANGCHAIN_TYPES, *_TEXTS, "message")
    ):
        # The Responses API has calls, results and reasoning as items beside its messages.
        role, body = "assistant" if kind not in _MEDIA else role, [record]
    elif body is None and record.keys().isdisjoint(_MESSAGE_KEYS):
        body = _spelled(record)
    if parts_as_json and isinstance(body, str) and isinstance(parsed := structured(body), list):
        body = parsed if parsed and all(map(_is_part, parsed)) else body
    return _with_results(_ROLES.get(role, role), record, list(_flattened(body, _MOST_DEPTH - 1)))


def _unwrapped(record: dict[str, Json]) -> dict[str, Json]:
    """A choice and OpenInference have the fields under `message`; LangChain has two wrappings of its own."""
    if isinstance(inner := first(record, "message", "prompt", "completion"), dict):
        record = {**{key: value for key, value in record.items() if value is not inner}, **inner}
    if role := _STEP_ROLES.get(str(record.get("type"))):
        return {**record, "role": role}
    if "lc" in record and isinstance(record.get("kwargs"), dict):
        name = str(record["id"][-1]) if isinstance(record.get("id"), list) and record["id"] else ""
        return {**record["kwargs"], "type": name.partition("Message")[0].lower()}
    if isinstance(record.get("data"), dict) and record.get("type") in LANGCHAIN_TYPES:
        return {**record["data"], "type": record["type"]}
    return record


def _is_part(value: Json) -> bool:
    known = (*_TEXTS, *_THOUGHTS, *_CALLS, *_RESULTS, *_MEDIA)
    if not isinstance(value, dict):
        return False
    return value["type"] in known if "type" in value else len(value) == 1 and next(iter(value)) in known


def _with_results(role: str, record: dict[str, Json], given_parts: list[Json]) -> list[Message]:
    """The message, after a message of the role `tool` for each result among its parts."""
    parts, results = [], []
    calls = [_call(call) for call in _flattened(structured(first(record, "tool_calls", "function_call")), 0)]
    for given in given_parts:
        part = first(given, "message_content") or given
        # Whatever its type, an item with a `call_id` is a call for the client to make, or the output of one.
        is_output, has_call_id = (
            str(first(part, "type")).endswith("_output"),
            first(part, "call_id") is not None,
        )
        result = part if has_call_id and is_output else _fields_as(part, _RESULTS)
        if result is None and (call := part if has_call_id else _fields_as(part, _CALLS)) is not None:
            calls.append(_call(call))
        elif result is not None:
            answer = _text_in(first(result, "response", "result", "output", "content"))
            results.append(Message("tool", answer, answers=_call_id(result)))
        elif first(part, "cachePoint") is None:  # Bedrock's mark for its cache says nothing to the model
            parts.append(_content_part(part))
    # Ollama has a message's images beside its text.
    parts += [{"type": "image"} for image in _flattened(record.get("images"), 0) if isinstance(image, str)]
    if results and not parts and not calls:
        return results
    message = Message(
        role,
        shown_text(role, parts),
        # LangChain has a call both among the parts and beside them.
        tuple({call.id or position: call for position, call in enumerate(calls)}.values()),
        _call_id(record) if role == "tool" else None,
        tuple(parts),
        refused=bool(record.get("refusal")) or any(first(part, "type") == "refusal" for part in given_parts),
        parsed=record.get("parsed"),
    )
    return [*results, message]


def _fields_as(part: Json, kinds: tuple[str, ...]) -> Json:
    return part if first(part, "type") in kinds else first(part, *kinds)


def _content_part(part: Json) -> dict[str, Json]:
    if not isinstance(part, dict):
        return {"type": "text", "text": _spelled(part)}
    if (thought := part.get("reasoningContent")) is not None:  # Bedrock
        return {"type": "reasoning", "text": _spelled(first(first(thought, "reasoningText"), "text"))}
    if (cited := part.get("citationsContent")) is not None:  # Bedrock
        return {"type": "text", "text": _text_in(first(cited, "content"))}
    if (guarded := first(part.get("guardContent"), "text")) is not None:  # Bedrock
        return {"type": "text", "text": _spelled(first(guarded, "text"))}
    keyed = (kind for key, kind in _TYPE_BY_KEY.items() if isinstance(part.get(key), dict))
    if "type" not in part and (told := next(keyed, None)):
        return {**part, "type": told}
    text, kind = first(part, "text", "content", "thinking", "refusal", "summary"), part.get("type", "text")
    if kind in _THOUGHTS or part.get("thought") is True:
        return {"type": "reasoning", "text": _text_in(text)}
    if kind in _TEXTS:
        return {"type": "text", "text": _spelled(part if text is None and "type" not in part else text)}
    return {**part, "type": str(kind)}


def shown_text(role: str, parts: Sequence[dict[str, Json]]) -> str:
    spoken = [part for part in parts if part["type"] != "reasoning"]
    if role != "assistant":
        return "\n".join(part["text"] if part["type"] == "text" else f"[{part['type']}]" for part in spoken)
    if any(part["type"] == "text" and part["text"] for part in spoken):
        spoken = [part for part in spoken if not _SERVER_WORK.search(part["type"])]
    # A reply is split into parts anywhere, even inside a word, as around a citation.
    runs = groupby(spoken, key=lambda part: part["type"] == "text")
    return "\n".join(
        "".join(part["text"] for part in run) if is_text else "\n".join(map(_with_content, run))
        for is_text, run in runs
    )


def _with_content(part: dict[str, Json]) -> str:
    """A part of a type that we do not know is compared by its content."""
    content = _spelled(_without_ids({**part, "type": None}))
    return f"[{part['type']} {content if len(content) <= _LONGEST_PART else digest(content)}]"


def _text_in(value: Json) -> str:
    """A tool's result, or a thought, may itself be a list of parts."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and [*value[0]] == ["json"]:
        return _spelled(value[0]["json"])  # Bedrock
    if isinstance(value, list) and all(map(_is_part, value)):
        return "\n".join(
            _spelled(part["text"]) if "text" in part else f"[{part.get('type')}]" for part in value
        )
    return _spelled(value)


def _call(call: Json) -> ToolCall:
    call = first(call, "tool_call") or call
    function = first(call, "function", "custom") or call
    name, arguments = first(function, "name", "toolName"), first(function, "arguments", "args", "input")
    if name is None and arguments is None:
        arguments = _without_ids(call)
    return ToolCall(_call_id(call), _spelled(name or first(call, "type")), _spelled(arguments))


def _without_ids(value: Json) -> Json:
    """What differs between two parts that say the same is left out."""
    if isinstance(value, list):
        return [_without_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_ids(item)
        for key, item in value.items()
        if item is not None and not _VARYING_KEY.search(key)
    }


def _call_id(record: Json) -> str | None:
    found = first(record, "tool_call_id", "call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
    return None if found is None else _spelled(found)


def _spelled(value: Json) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
