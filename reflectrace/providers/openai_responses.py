"""OpenAI's Responses API."""

from reflectrace.core.values import Json
from reflectrace.providers.api import Assembled, Reply
from reflectrace.providers.messages import Message, read_messages
from reflectrace.providers.openai_chat import OpenAIChat
from reflectrace.providers.streams import objects_in
from reflectrace.providers.usage import read_tokens


class OpenAIResponses(OpenAIChat):
    """Requests are addressed as for chat completions, on Azure too. Only the bodies differ."""

    system_keys = ("instructions",)
    history_keys = ("previous_response_id", "conversation")
    operations = (("/responses", "chat"),)

    def is_response(self, body: dict[str, Json]) -> bool:
        return body.get("object") == "response"

    def read(self, body: dict[str, Json]) -> Reply:
        # The items of the output are the parts of one reply.
        items = read_messages(body.get("output"), "assistant")
        whole = Message(
            "assistant",
            "".join(item.text for item in items),
            tuple(call for item in items for call in item.tool_calls),
            parts=tuple(part for item in items for part in item.parts),
            refused=any(item.refused for item in items),
        )
        messages = [whole] if whole.full_text else []
        return Reply(messages, read_tokens(body), body.get("id"), body.get("model"), (), body.get("error"))

    def assemble(self, events: list[Json]) -> Assembled:
        def values(kind: str, key: str) -> list[Json]:
            return [event.get(key) for event in objects_in(events) if event.get("type") == kind]

        states = objects_in([event.get("response") for event in objects_in(events)])
        body = {"object": "response", **(states[-1] if states else {})}
        if not body.get("output"):
            # The last event has the whole output. Without it, there are the finished items and the text so far.
            body["output"] = items = objects_in(values("response.output_item.done", "item"))
            deltas = values("response.output_text.delta", "delta")
            text = "".join(delta for delta in deltas if isinstance(delta, str))
            if text and all(item.get("type") != "message" for item in items):
                content = [{"type": "output_text", "text": text}]
                items.append({"type": "message", "role": "assistant", "content": content})
        return Assembled(body, body.get("status") in ("completed", "incomplete", "failed"))
