"""Ollama's own API. Its routes under `/v1` follow OpenAI's and Anthropic's."""

from reflectrace.core.numbers import count
from reflectrace.core.values import Json, first
from reflectrace.providers.api import OLLAMA, Api, Assembled, Reply, Target
from reflectrace.providers.editing import before_prompt, with_system_message
from reflectrace.providers.http import Request
from reflectrace.providers.messages import read_messages
from reflectrace.providers.streams import JSON_LINES, add_delta, objects_in
from reflectrace.providers.usage import Tokens

# By the end of the path: the operation, and the key of the prompt. Many web applications have an `/api/chat` too.
_ROUTES = {
    "/api/chat": ("chat", "messages"),
    "/api/generate": ("text_completion", "prompt"),
    "/api/embed": ("embeddings", "input"),
    "/api/embeddings": ("embeddings", "prompt"),
}


class Ollama(Api):
    system_keys = ("system",)
    prompt_keys = ("messages", "input", "prompt")
    history_keys = ("context",)
    framing = JSON_LINES

    def recognise(self, request: Request) -> Target | None:
        for ending, (operation, prompt_key) in _ROUTES.items():
            is_route = request.method == "POST" and request.path.endswith(ending)
            if is_route and {"model", prompt_key} <= request.json.keys():
                return Target(operation, str(request.json["model"]), OLLAMA)
        return None

    def with_instruction(self, body: dict[str, Json], text: str, model: str) -> dict[str, Json]:
        if "messages" in body:
            return {**body, "messages": with_system_message(body["messages"], text)}
        # A raw prompt goes to the model as it is, without the system prompt.
        if body.get("raw"):
            return {**body, "prompt": before_prompt(body["prompt"], text)}
        return super().with_instruction(body, text, model)

    def is_response(self, body: dict[str, Json]) -> bool:
        return {"model", "done"} <= body.keys() and ("message" in body or "response" in body)

    def is_whole(self, body: dict[str, Json]) -> bool:
        return body.get("done") is not False

    def read(self, body: dict[str, Json]) -> Reply:
        given, model = count(body.get("prompt_eval_count")), body.get("model")
        if key := next((key for key in ("embeddings", "embedding") if key in body), None):
            return Reply(tokens=Tokens(given, None if given is None else 0), model=model, vectors_key=key)
        said = body["message"] if isinstance(body.get("message"), dict) else body
        text, thinking = first(said, "content", "response"), said.get("thinking")
        parts = [{"type": "thinking", "thinking": thinking}] if thinking else []
        message = {"content": [*parts, text or None], "tool_calls": said.get("tool_calls")}
        return Reply(
            read_messages(message, "assistant") if "message" in body or "response" in body else [],
            Tokens(given, count(body.get("eval_count"))),
            model=model,
            finish_reasons=[body.get("done_reason")],
            error=body.get("error"),
            provider=OLLAMA,
        )

    def assemble(self, events: list[Json]) -> Assembled:
        body: dict[str, Json] = {}
        pieces: dict[str, Json] = {}
        calls: list[Json] = []
        for event in objects_in(events):
            # A tool call comes whole, and not in pieces as OpenAI's do.
            if isinstance(message := event.get("message"), dict):
                calls += objects_in(message.pop("tool_calls", None))
            add_delta(
                pieces, {key: event.get(key) for key in ("message", "response", "thinking", "logprobs")}
            )
            body |= event
        if calls:
            pieces["message"]["tool_calls"] = calls
        return Assembled(body | pieces, body.get("done") is True)
