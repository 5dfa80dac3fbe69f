"""Anthropic's Messages API."""

import json
from contextlib import suppress
from dataclasses import replace

from reflectrace.core.values import Json
from reflectrace.providers.api import Api, Assembled, Reply, Target
from reflectrace.providers.http import Request
from reflectrace.providers.messages import read_messages
from reflectrace.providers.streams import add_delta, objects_in
from reflectrace.providers.usage import read_tokens


class Anthropic(Api):
    system_keys = ("system",)
    prompt_keys = ("messages",)
    key_headers = ("authorization", "x-api-key", "api-key")

    def recognise(self, request: Request) -> Target | None:
        if request.method == "POST" and request.path.endswith("/messages") and "model" in request.json:
            return Target("chat", str(request.json["model"]), "anthropic")
        return None

    def is_response(self, body: dict[str, Json]) -> bool:
        return body.get("type") == "message" and "content" in body

    def read(self, body: dict[str, Json]) -> Reply:
        tokens = read_tokens(body)
        if tokens.input is not None:
            # Anthropic's count of input tokens leaves out the cached ones.
            tokens = replace(
                tokens, input=tokens.input + (tokens.cache_read or 0) + (tokens.cache_write or 0)
            )
        messages = read_messages(body, "assistant") if "content" in body else []
        return Reply(
            messages, tokens, body.get("id"), body.get("model"), [body.get("stop_reason")], body.get("error")
        )

    def assemble(self, events: list[Json]) -> Assembled:
        body: dict[str, Json] = {"type": "message", "usage": {}}
        blocks: dict[Json, dict[str, Json]] = {}
        complete = False
        for event in objects_in(events):
            kind = event.get("type")
            if kind == "message_start":
                body |= event["message"]
                # Its count of output tokens is a placeholder until the end comes.
                body["usage"] = {**(body["usage"] or {}), "output_tokens": None}
            elif kind == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif kind == "content_block_delta":
                add_delta(blocks.setdefault(event["index"], {}), {**event["delta"], "type": None})
            elif kind == "message_delta":
                body |= event.get("delta") or {}
                counts = event.get("usage") or {}
                body["usage"] |= {key: value for key, value in counts.items() if value is not None}
                complete = True
        for block in blocks.values():
            if arguments := block.pop("partial_json", None):
                block["input"] = arguments
                with suppress(ValueError):
                    block["input"] = json.loads(arguments)
        return Assembled({**body, "content": list(blocks.values())}, complete)
