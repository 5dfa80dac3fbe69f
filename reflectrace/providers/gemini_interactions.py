"""Gemini's Interactions API, in which a conversation is a list of steps."""

import re
from dataclasses import replace

from reflectrace.core.numbers import count
from reflectrace.core.values import Json, first, structured
from reflectrace.providers.api import FOLLOW_UP, GEMINI, VERTEX, Api, Assembled, Reply, Target
from reflectrace.providers.gemini import tokens_by_medium
from reflectrace.providers.http import Request
from reflectrace.providers.messages import read_messages
from reflectrace.providers.streams import add_delta, objects_in
from reflectrace.providers.usage import Tokens

_FOLLOW_UP = re.compile(r"/interactions/[^/]+(/cancel)?$")
_RUNNING = ("queued", "in_progress")


class GeminiInteractions(Api):
    system_keys = ("system_instruction",)
    prompt_keys = ("input",)
    history_keys = ("previous_interaction_id", "cached_content")
    key_headers = ("authorization", "x-goog-api-key")

    def recognise(self, request: Request) -> Target | None:
        provider = VERTEX if "/locations/" in request.path else GEMINI
        is_googles = "x-goog-api-key" in request.headers or "x-goog-api-client" in request.headers
        if (found := _FOLLOW_UP.search(request.path)) and request.method == ("POST" if found[1] else "GET"):
            in_url = {"path": found[0], "stream": "stream=true" in request.url}
            return Target(FOLLOW_UP, None, provider, in_url) if is_googles else None
        if request.method == "POST" and request.path.endswith("/interactions") and "input" in request.json:
            model = first(request.json, "model", "agent")
            return Target("chat", model, provider) if isinstance(model, str) else None
        return None

    def with_model(self, request: Request, model: str) -> Request:
        """One of Google's own agents has no model to choose."""
        return request if "agent" in request.json else super().with_model(request, model)

    def is_response(self, body: dict[str, Json]) -> bool:
        if body.get("object") == "interaction":
            return True
        kinds = [step.get("type") for step in objects_in(body.get("steps"))]
        has_usage = first(body.get("usage"), "total_input_tokens") is not None
        return "status" in body and ("model_output" in kinds or has_usage)

    def read(self, body: dict[str, Json]) -> Reply:
        status = body.get("status")
        parts: list[Json] = []
        # The other steps are what Google's own tools did on the way.
        for step in objects_in(body.get("steps")):
            if step.get("type") in ("user_input", "function_result"):
                parts = []
            elif step.get("type") in ("thought", "function_call"):
                parts.append(step)
            elif step.get("type") == "model_output":
                parts += objects_in(step.get("content"))
        tier = body.get("service_tier")
        tokens = Tokens() if status in _RUNNING else _tokens(body.get("usage"))
        return Reply(
            read_messages({"role": "assistant", "content": parts}) if parts else [],
            replace(tokens, service_tier=tier if isinstance(tier, str) else None),
            body.get("id"),
            body.get("model"),
            [] if status in _RUNNING else [status],
            next(iter(objects_in(body.get("errors"))), None) if status == "failed" else None,
            is_background=status in _RUNNING,
        )

    def assemble(self, events: list[Json]) -> Assembled:
        body: dict[str, Json] = {"object": "interaction", "status": "in_progress"}
        steps: dict[Json, dict[str, Json]] = {}
        for event in objects_in(events):
            body |= event.get("interaction") or {}
            if event.get("event_type") == "step.start":
                steps[event["index"]] = event["step"]
            elif event.get("event_type") == "step.delta":
                _add(steps.setdefault(event["index"], {"type": "model_output"}), event["delta"])
        for step in steps.values():
            if arguments := step.pop("partial_json", None):
                step["arguments"] = structured(arguments)
        body["steps"] = body.get("steps") or list(steps.values())
        return Assembled(body, body["status"] not in _RUNNING)


def _add(step: dict[str, Json], delta: dict[str, Json]) -> None:
    if delta.get("type") == "arguments_delta":
        add_delta(step, {"partial_json": delta.get("arguments")})
    elif delta.get("type") == "thought_summary":
        _add_part(step.setdefault("summary", []), delta.get("content") or {})
    elif step.get("type") == "model_output" and "annotation" not in str(delta.get("type")):
        _add_part(step.setdefault("content", []), delta)


def _add_part(parts: list[dict[str, Json]], part: dict[str, Json]) -> None:
    if parts and parts[-1].get("type") == part.get("type") == "text":
        add_delta(parts[-1], part)
    elif part:
        parts.append(part)


def _tokens(usage: Json) -> Tokens:
    def total(name: str) -> int | None:
        return count(first(usage, f"total_{name}_tokens"))

    if (prompt := total("input")) is None:
        return Tokens()
    others = tokens_by_medium(
        *(usage.get(f"{name}_tokens_by_modality") for name in ("input", "cached", "output"))
    )
    given, made = prompt + (total("tool_use") or 0), (total("output") or 0) + (total("thought") or 0)
    # The count of grounding calls does not say how many of them are billed.
    is_grounded = any(entry.get("count") for entry in objects_in(usage.get("grounding_tool_count")))
    return Tokens(given, made, total("cached"), None, total("thought"), others, has_other_fees=is_grounded)
