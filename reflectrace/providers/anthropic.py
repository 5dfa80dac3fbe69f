"""Anthropic's Messages API."""

import json
import re
from dataclasses import replace

from reflectrace.core import signals
from reflectrace.core.values import Json, first, known
from reflectrace.providers.api import BEDROCK, VERTEX, Api, Assembled, Reply, Target
from reflectrace.providers.gemini import with_google_model
from reflectrace.providers.http import Request
from reflectrace.providers.messages import read_messages
from reflectrace.providers.streams import add_delta, objects_in
from reflectrace.providers.usage import Tokens, read_tokens

_ON_VERTEX = re.compile(
    r"/publishers/anthropic/models/(?!count-tokens)([^/]+):(?:rawPredict|streamRawPredict)$"
)


class Anthropic(Api):
    system_keys = ("system",)
    prompt_keys = ("messages",)
    key_headers = ("authorization", "x-api-key", "api-key")

    def recognise(self, request: Request) -> Target | None:
        if request.method == "POST" and request.path.endswith("/messages") and "model" in request.json:
            provider = BEDROCK if request.host.startswith("bedrock-") else "anthropic"
            return Target("chat", str(request.json["model"]), provider)
        return None

    def is_response(self, body: dict[str, Json]) -> bool:
        return body.get("type") == "message" and "content" in body

    def read(self, body: dict[str, Json]) -> Reply:
        tokens = _tokens(body.get("usage"))
        # Of the iterations, the usage adds up only the model's own turns: not a compaction, nor an advisor's work.
        iterations = objects_in(first(body.get("usage"), "iterations"))
        extra = tuple(
            (
                iteration.get("model"),
                replace(_tokens(iteration), speed=None if iteration.get("model") else tokens.speed),
            )
            for iteration in iterations
            if iteration.get("type") not in ("message", "fallback_message")
        )
        # What the model that declined before a fallback is charged, the response does not say.
        fell_back = any(iteration.get("type") == "fallback_message" for iteration in iterations)
        # Keeping the work in one country has a surcharge, which the price table lacks.
        is_regional = first(body.get("usage"), "inference_geo") == "us"
        tokens = replace(tokens, extra=extra, has_other_fees=fell_back or is_regional)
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
                delta = {**event["delta"], "type": None}
                if "citation" in delta:
                    delta["citations"] = [delta.pop("citation")]
                add_delta(blocks.setdefault(event["index"], {}), delta)
            elif kind == "message_delta":
                body |= event.get("delta") or {}
                counts = event.get("usage") or {}
                body["usage"] |= known(counts)
                complete = True
        for block in blocks.values():
            if arguments := block.pop("partial_json", None):
                block["input"] = arguments
                with signals.suppress(ValueError):
                    block["input"] = json.loads(arguments)
        return Assembled({**body, "content": list(blocks.values())}, complete)


class AnthropicOnVertex(Anthropic):
    """The same bodies, with the model in the path. For Claude on Bedrock, see `bedrock.InvokeModel`."""

    def recognise(self, request: Request) -> Target | None:
        if request.method == "POST" and (path := _ON_VERTEX.search(request.path)) and request.json:
            return Target.from_url("chat", path[1], VERTEX, streamed=request.json.get("stream") is True)
        return None

    def with_model(self, request: Request, model: str) -> Request:
        return with_google_model(request, model)


def _tokens(usage: Json) -> Tokens:
    """Anthropic's count of input tokens leaves out the cached ones."""
    tokens = read_tokens({"usage": usage and {**usage, "total_tokens": None}})
    cached = (tokens.cache_read or 0) + (tokens.cache_write or 0)
    return tokens if tokens.input is None else replace(tokens, input=tokens.input + cached)
