"""A request's prompt and replies, from wherever its span has them. What is read is taken out of the attributes."""

from collections.abc import Iterator

from reflectrace.core.values import Json, first, structured
from reflectrace.importers.conventions import genai
from reflectrace.importers.conventions.table import ALL
from reflectrace.providers.messages import chat_messages, is_message
from reflectrace.providers.replies import reply_in
from reflectrace.spans.span import Event

Attributes = dict[str, Json]
Message = dict[str, Json]

_MESSAGE_FIELDS = {"role", "parts", "content", "text", "message", "tool_calls", "lc", "data", "call_id"}
# Limits the nesting that an indexed name makes. `0.message.tool_calls.0.tool_call.function.name` has seven parts.
_MOST_KEY_PARTS = 10


def has_messages(attributes: Attributes, names: tuple[str, ...]) -> bool:
    indexed = tuple(f"{name}.0." for name in names)
    return any(key in names or key.startswith(indexed) for key in attributes)


def is_message_event(event: Event) -> bool:
    return event.name in (*genai.ATTRIBUTE_EVENTS, *genai.PROMPT_EVENTS, *genai.REPLY_EVENTS)


def with_event_attributes(attributes: Attributes, events: tuple[Event, ...]) -> Attributes:
    held: Attributes = {}
    for event in events:
        if event.name in genai.ATTRIBUTE_EVENTS:
            held |= event.attributes
    return held | attributes


def take_prompt(attributes: Attributes, events: tuple[Event, ...]) -> list[Message]:
    system = structured(attributes.pop(genai.SYSTEM_PROMPT, None))
    messages = _take_messages(attributes, ALL.prompts, "user")
    messages = messages or _event_messages(attributes, events, genai.PROMPT_EVENTS)
    if not messages and (name := _first_with_text(attributes, ALL.request_bodies)):
        request = structured(attributes[name])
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
            attributes[name] = _without_messages(request)
        else:
            del attributes[name]
    if system and not any(message["role"] == "system" for message in messages):
        messages[:0] = chat_messages(system if first(system, "parts") else {"parts": system}, "system")
    return messages


def take_replies(attributes: Attributes, events: tuple[Event, ...]) -> list[Message]:
    replies = _take_messages(attributes, ALL.replies, "assistant")
    if replies := replies or _event_messages(attributes, events, genai.REPLY_EVENTS):
        return replies
    parts = {"content": ALL.reply_texts, "tool_calls": ALL.reply_tool_calls}
    if said := {
        part: attributes.pop(key) for part, keys in parts.items() for key in keys if key in attributes
    }:
        return chat_messages(said, "assistant")
    if not (name := _first_with_text(attributes, ALL.response_bodies)):
        return []
    response = structured(attributes[name])
    if first(content := first(response, "content"), "parts", "role"):
        return chat_messages(content, "assistant")
    reply = reply_in(response)
    return [reply.as_chat()] if reply else chat_messages(attributes.pop(name), "assistant")


def _first_with_text(attributes: Attributes, keys: tuple[str, ...]) -> str | None:
    """The ADK writes `{}` where it was told to leave the text out."""
    return next((key for key in keys if attributes.get(key) not in (None, "", "{}")), None)


def _without_messages(request: dict[str, Json]) -> dict[str, Json]:
    read = ("messages", "contents", "input", "prompt", "system", "instructions", "system_instruction")
    rest = {key: value for key, value in request.items() if key not in read}
    if isinstance(config := rest.get("config"), dict):
        rest["config"] = {key: value for key, value in config.items() if key not in read}
    return rest


def _take_messages(attributes: Attributes, names: tuple[str, ...], role: str) -> list[Message]:
    """Some instrumentations write them in two conventions at once."""
    found = [value for name in names if (value := _take(attributes, name))]
    if not found:
        return []
    parsed = structured(found[0])
    messages = first(parsed, "messages") or parsed
    # JSON without a message's fields is what the model was told or said, and keeps its spelling.
    return chat_messages(messages if _holds_messages(messages, role) else found[0], role)


def _holds_messages(value: Json, role: str) -> bool:
    if not isinstance(value, list):
        return is_message(value) or bool(first(value, "parts", "tool_calls"))
    # A list of texts is `llm.prompts`, which Jaeger has as JSON.
    return not value or any(
        bool(item.keys() & _MESSAGE_FIELDS) if isinstance(item, dict) else role == "user" for item in value
    )


def _take(attributes: Attributes, name: str) -> Json:
    """The value of the attribute, or the structure that the names `NAME.0.key`, `NAME.1.key`... spell out."""
    indexed: dict[str, Json] = {}
    for key in [
        key for key in attributes if key.startswith(f"{name}.") and key[len(name) + 1 :][:1].isdigit()
    ]:
        *path, last = key[len(name) + 1 :].split(".", _MOST_KEY_PARTS)
        holder = indexed
        for part in path:
            if not isinstance(holder.get(part), dict):
                holder[part] = {}
            holder = holder[part]
        holder.setdefault(last, attributes.pop(key))
    whole = attributes.pop(name, None)
    return _with_lists(indexed) or whole


def _with_lists(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    if all(key.isdigit() for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=lambda key: (len(key), key))]
    return {key: _with_lists(item) for key, item in value.items()}


def _event_messages(
    attributes: Attributes, events: tuple[Event, ...], roles: dict[str, str]
) -> list[Message]:
    bodies = _event_bodies(attributes, events)
    return [message for name, body in bodies if name in roles for message in chat_messages(body, roles[name])]


def _event_bodies(attributes: Attributes, events: tuple[Event, ...]) -> Iterator[tuple[str, Json]]:
    for event in events:
        body = structured(first(dict(event.attributes), *genai.EVENT_BODIES))
        fields = body if isinstance(body, dict) else dict(event.attributes)
        if isinstance(message := structured(fields.get("message")), dict) and "content" in message:
            fields = {**fields, "message": message}
        yield event.name, {"content": None, **fields}
    listed = structured(first(attributes, *ALL.event_lists))
    for body in listed if isinstance(listed, list) else ():
        yield str(first(body, "event.name")), body
