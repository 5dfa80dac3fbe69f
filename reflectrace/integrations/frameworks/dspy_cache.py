"""DSPy's cache of replies. One that it gives is recorded as a request with no tokens, so that the loop stays whole.

A replay or fork neither reads nor writes the cache, which has changed since the recording.
"""

import importlib
import json
from collections import OrderedDict
from functools import partial
from typing import Any

from reflectrace.capture import frames, interception
from reflectrace.capture.exchange import Exchange
from reflectrace.capture.frames import Frame
from reflectrace.capture.interception import Route
from reflectrace.capture.wrappers import Function
from reflectrace.core.values import digest
from reflectrace.integrations.frameworks.hooks import Hooks
from reflectrace.providers.http import Request
from reflectrace.providers.registry import ModelRequest, recognise

# Nothing is sent there. It shows as the request's server, and says in which API's form the request is written.
_ADDRESS = "cache://dspy-cache/v1/chat/completions"
_RECORD = "dspy_cache_record"
_MOST_REMEMBERED = 10_000
# The episodes that stored each of the latest replies. A replay tells by this a request from its cached repeat.
_stored: OrderedDict[tuple[str | None, str], None] = OrderedDict()


def attach(hooks: Hooks) -> None:
    cache = importlib.import_module("dspy.clients.cache").Cache
    hooks.replace(cache, "get", partial(_reading, hooks), takes=["request"])
    hooks.replace(cache, "put", partial(_writing, hooks), takes=["request"])


def _reading(hooks: Hooks, get: Function) -> Function:
    def read(cache: Any, request: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if (asked := _as_request(hooks, request)) is None:
            return get(cache, request, *args, **kwargs)
        if interception.session is not None:
            return _from_the_recording(asked)
        if (record := get(cache, request, *args, **kwargs)) is not None:
            with hooks.guarded():
                body = json.dumps(_as_response(record)).encode()
                if route := interception.in_its_step(asked, partial(_recorded, asked)):
                    _finish(route.exchange, body)
        return record

    return read


def _writing(hooks: Hooks, put: Function) -> Function:
    def write(cache: Any, request: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        asked, around = _as_request(hooks, request), frames.current.get()
        if asked and around:
            _stored[_key(around, asked)] = None
            if len(_stored) > _MOST_REMEMBERED:
                _stored.popitem(last=False)
        return None if asked and interception.session else put(cache, request, *args, **kwargs)

    return write


def _as_request(hooks: Hooks, key: dict[str, Any]) -> ModelRequest | None:
    """None for what else is cached, such as embeddings."""
    if hooks.is_active and isinstance(request := key.get("request"), dict):
        with hooks.guarded():
            system = [{"role": "system", "parts": request["system"]}] if request.get("system") else []
            messages = [
                {"role": said["role"], "content": _text(said["parts"])}
                for said in (*system, *request["messages"])
            ]
            body = {"model": request["model"], "messages": messages, "rollout_id": key.get("rollout_id")}
            return recognise(Request("POST", _ADDRESS, {}, json.dumps(body).encode()))
    return None


def _text(parts: Any) -> str:
    if isinstance(parts, str):
        return parts
    return "\n".join(part.get("text") or f"[{part.get('type')}]" for part in parts)


def _as_response(record: dict[str, Any]) -> dict[str, Any]:
    texts = [output if isinstance(output, str) else output.get("text") for output in record["outputs"] or ()]
    return {
        "object": "chat.completion",
        "model": record["response_model"],
        "choices": [{"message": {"role": "assistant", "content": text}} for text in texts],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0},
        _RECORD: record,
    }


def _key(around: Frame, asked: ModelRequest) -> tuple[str | None, str]:
    return around.recording.episode_id, digest(asked.http.body.decode())


def _as_asked_in(parent: Frame, asked: ModelRequest) -> ModelRequest:
    if _key(parent, asked) not in _stored:
        return asked
    return ModelRequest(asked.api, asked.target, asked.http.with_json({**asked.body, "is_repeat": True}))


def _recorded(asked: ModelRequest, parent: Frame) -> Route:
    return Route(Exchange(parent, _as_asked_in(parent, asked)), asked.http)


def _from_the_recording(asked: ModelRequest) -> Any:
    """None where DSPy is to make the request: it did so in the recording, or a fork has gone live."""

    def served(parent: Frame) -> Route | None:
        director, again = parent.recording.director, _as_asked_in(parent, asked)
        name = f"{again.target.operation} {again.target.model}"
        given = parent.recording.snapshots.take(again.body)
        if director is None or director.spends or not director.expects("llm", name, given):
            return None
        route: Route = director.route(parent, again)  # type: ignore[attr-defined]
        return route

    if (route := interception.in_its_step(asked, served)) is None:
        return None
    if route.answer is None:
        route.exchange.finish()
        return None
    body = b"".join(route.answer.respond(lambda name, message: None).body)
    _finish(route.exchange, body)
    return json.loads(body)[_RECORD]


def _finish(exchange: Exchange, body: bytes) -> None:
    exchange.answered(200, {})
    exchange.received(body)
    exchange.finish()
