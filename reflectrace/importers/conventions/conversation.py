"""Where each convention keeps a request's prompt and reply. What is read is taken out of the attributes."""

from collections.abc import Iterator

from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, first, structured
from reflectrace.providers.messages import chat_messages, is_message
from reflectrace.providers.replies import reply_in
from reflectrace.spans.span import Event

Attributes = dict[str, Json]
Message = dict[str, Json]

ADK_REQUEST, ADK_RESPONSE = "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"
_SYSTEM = "gen_ai.system_instructions"
# Each may be one attribute, or many with an index: `gen_ai.prompt.0.role`.
_PROMPTS = (attr.INPUT_MESSAGES, "llm.input_messages", "gen_ai.prompt", "llm.prompts", "ai.prompt.messages")
_REPLIES = (
    attr.OUTPUT_MESSAGES,
    "llm.output_messages",
    "gen_ai.completion",
    "llm.completions",
    "llm.choices",
)
_HOLDING_EVENTS = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE_EVENT = "gen_ai.choice"
_MESSAGE_FIELDS = {"role", "parts", "content", "text", "message", "tool_calls", "lc", "data", "call_id"}
# `0.message.tool_calls.0.tool_call.function.name` has seven.
_MOST_KEY_PARTS = 10


def has_messages(attributes: Attributes, events: tuple[Event, ...]) -> bool:
    homes = (*_PROMPTS, *_REPLIES)
    indexed = tuple(f"{home}.0." for home in homes)
    return any(key in homes or key.startswith(indexed) for key in attributes) or any(
        map(is_message_event, events)
    )


def is_message_event(event: Event) -> bool:
    return event.name in (*_HOLDING_EVENTS, *_MESSAGE_EVENTS, _CHOICE_EVENT)


def with_event_attributes(attributes: Attributes, events: tuple[Event, ...]) -> Attributes:
    held = {
        key: value for one in events if one.name in _HOLDING_EVENTS for key, value in one.attributes.items()
    }
    return held | attributes


def take_prompt(attributes: Attributes, events: tuple[Event, ...]) -> list[Message]:
    system = structured(attributes.pop(_SYSTEM, None))
    messages = _take_messages(attributes, _PROMPTS, "user") or [
        message
        for name, body in _event_bodies(attributes, events)
        if name in _MESSAGE_EVENTS
        for message in chat_messages(body, _MESSAGE_EVENTS[name])
    ]
    if not messages and (home := _home_of(attributes, ADK_REQUEST, attr.INPUT_VALUE)):
        request = structured(attributes[home])
        given = (
            first(request, "messages", "contents", "input", "prompt")
            if isinstance(request, dict)
            else request
        )
        messages = chat_messages(given, "user")
        system = (
            system
            or first(request, "system", "instructions")
            or first(first(request, "config"), "system_instruction")
        )
        # The rest of the request, such as the tools, is kept.
        if isinstance(request, dict):
            attributes[home] = _without_messages(request)
        else:
            del attributes[home]
    if system and not any(message["role"] == "system" for message in messages):
        messages[:0] = chat_messages(system if first(system, "parts") else {"parts": system}, "system")
    return messages


def take_replies(attributes: Attributes, events: tuple[Event, ...]) -> list[Message]:
    replies = _take_messages(attributes, _REPLIES, "assistant") or [
        message
        for name, body in _event_bodies(attributes, events)
        if name == _CHOICE_EVENT
        for message in chat_messages(body, "assistant")
    ]
    if replies:
        return replies
    if "ai.response.text" in attributes or "ai.response.toolCalls" in attributes:
        said = {
            "content": attributes.pop("ai.response.text", None),
            "tool_calls": attributes.pop("ai.response.toolCalls", None),
        }
        return chat_messages(said, "assistant")
    if not (home := _home_of(attributes, ADK_RESPONSE, attr.OUTPUT_VALUE, "gen_ai.output")):
        return []
    response = structured(attributes[home])
    if first(content := first(response, "content"), "parts", "role"):
        return chat_messages(content, "assistant")
    reply = reply_in(response)
    return [reply.as_chat()] if reply else chat_messages(attributes.pop(home), "assistant")


def _home_of(attributes: Attributes, *keys: str) -> str | None:
    """The ADK writes `{}` where it was told to leave the text out."""
    return next((key for key in keys if attributes.get(key) not in (None, "", "{}")), None)


def _without_messages(request: dict[str, Json]) -> dict[str, Json]:
    read = ("messages", "contents", "input", "prompt", "system", "instructions", "system_instruction")
    rest = {key: value for key, value in request.items() if key not in read}
    if isinstance(config := rest.get("config"), dict):
        rest["config"] = {key: value for key, value in config.items() if key not in read}
    return rest


def _take_messages(attributes: Attributes, homes: tuple[str, ...], role: str) -> list[Message]:
    """Some instrumentations write them in two conventions at once."""
    found = [value for home in homes if (value := _take(attributes, home))]
    if not found:
        return []
    parsed = structured(found[0])
    messages = first(parsed, "messages") or parsed
    # JSON without a message's fields is what the model was told or said, and keeps its spelling.
    return chat_messages(messages if _is_shaped(messages, role) else found[0], role)


def _is_shaped(value: Json, role: str) -> bool:
    if not isinstance(value, list):
        return is_message(value) or bool(first(value, "parts", "tool_calls"))
    # A list of texts is `llm.prompts`, which Jaeger has as JSON.
    return not value or any(
        bool(item.keys() & _MESSAGE_FIELDS) if isinstance(item, dict) else role == "user" for item in value
    )


def _take(attributes: Attributes, home: str) -> Json:
    indexed: dict[str, Json] = {}
    for key in [
        key for key in attributes if key.startswith(f"{home}.") and key[len(home) + 1 :][:1].isdigit()
    ]:
        *path, last = key[len(home) + 1 :].split(".", _MOST_KEY_PARTS)
        holder = indexed
        for part in path:
            if not isinstance(holder.get(part), dict):
                holder[part] = {}
            holder = holder[part]
        holder.setdefault(last, attributes.pop(key))
    whole = attributes.pop(home, None)
    return _with_lists(indexed) or whole


def _with_lists(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    if all(key.isdigit() for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=lambda key: (len(key), key))]
    return {key: _with_lists(item) for key, item in value.items()}


def _event_bodies(attributes: Attributes, events: tuple[Event, ...]) -> Iterator[tuple[str, Json]]:
    for event in events:
        body = structured(first(dict(event.attributes), "gen_ai.event.content", "body", "event.body"))
        fields = body if isinstance(body, dict) else dict(event.attributes)
        if isinstance(message := structured(fields.get("message")), dict) and "content" in message:
            fields = {**fields, "message": message}
        yield event.name, {"content": None, **fields}
    # Logfire has the events in an attribute.
    listed = structured(attributes.get("events"))
    for body in listed if isinstance(listed, list) else ():
        yield str(first(body, "event.name")), body
