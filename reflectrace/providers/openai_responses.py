"""OpenAI's Responses API."""

import re
from collections import Counter
from dataclasses import replace

from reflectrace.core.values import Json, first
from reflectrace.providers.api import FOLLOW_UP, Assembled, Reply, Target
from reflectrace.providers.editing import appended
from reflectrace.providers.http import Request
from reflectrace.providers.messages import Message, read_messages, shown_text
from reflectrace.providers.openai_chat import OpenAIChat
from reflectrace.providers.streams import objects_in
from reflectrace.providers.usage import Tokens, read_tokens

_FOLLOW_UP = re.compile(r"/responses/resp[\w-]+(/cancel)?$")
# The hosted tools that have a fee: those that the price table knows, by its name for them, and the others.
_FEES = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}
_OTHER_FEES = ("code_interpreter_call", "image_generation_call")


class OpenAIResponses(OpenAIChat):
    """Requests are addressed as for chat completions, on Azure too. Only the bodies differ."""

    system_keys = ("instructions",)
    history_keys = ("previous_response_id", "conversation")
    operations = (("/responses", "chat"), ("/responses/compact", "compact"))

    def recognise(self, request: Request) -> Target | None:
        if (found := _FOLLOW_UP.search(request.path)) and request.method == ("POST" if found[1] else "GET"):
            return Target(FOLLOW_UP, None, "openai")
        return super().recognise(request)

    def recorded_body(self, request: Request) -> dict[str, Json]:
        found = _FOLLOW_UP.search(request.path)
        return {"path": found[0], "query": request.url.partition("?")[2]} if found else request.json

    def with_instruction(self, body: dict[str, Json], text: str, model: str) -> dict[str, Json]:
        """`instructions` is no part of a history that the server keeps, so it never piles up there."""
        if "prompt" not in body or body.get("instructions"):
            return {**body, "instructions": appended(body.get("instructions"), text)}
        # They would take the place of a stored prompt's own.
        given = body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        added = {"role": "developer", "content": text}
        return body if added in items else {**body, "input": [added, *items]}

    def is_response(self, body: dict[str, Json]) -> bool:
        return body.get("object") in ("response", "response.compaction")

    def read(self, body: dict[str, Json]) -> Reply:
        # A compaction's output is the shortened history, and no reply.
        output = [] if body.get("object") == "response.compaction" else objects_in(body.get("output"))
        return Reply(
            _as_one_message(output),
            _with_fees(read_tokens(body), output),
            body.get("id"),
            body.get("model"),
            [first(body.get("incomplete_details"), "reason") or "incomplete"]
            if body.get("status") == "incomplete"
            else [],
            body.get("error"),
            is_background=body.get("background") is True or body.get("status") == "queued",
        )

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


def _as_one_message(output: list[dict[str, Json]]) -> list[Message]:
    items = [item for item in read_messages(output, "assistant") if item.role == "assistant"]
    parts = tuple(part for item in items for part in item.parts)
    calls = tuple(call for item in items for call in item.tool_calls)
    refused = any(item.refused for item in items)
    whole = Message("assistant", shown_text("assistant", parts), calls, parts=parts, refused=refused)
    return [whole] if whole.full_text or whole.thinking else []


def _with_fees(tokens: Tokens, output: list[dict[str, Json]]) -> Tokens:
    # Opening a page, or looking inside one, is a web search call too, and has no fee.
    used = Counter(
        str(item.get("type"))
        for item in output
        if item.get("status") != "failed" and first(item.get("action"), "type") in (None, "search")
    )
    fees = {name: used[kind] for kind, name in _FEES.items() if used[kind]}
    return replace(
        tokens, others=tokens.others | fees, has_other_fees=any(used[kind] for kind in _OTHER_FEES)
    )
