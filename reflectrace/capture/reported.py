"""Requests that were not seen going by: those that the agent states, and those whose response it returns."""

import weakref
from collections import deque

from reflectrace.capture import unseen
from reflectrace.capture.frames import Frame
from reflectrace.capture.hooks import httpx
from reflectrace.capture.recording import Recording
from reflectrace.capture.requests import RequestStep, record_tokens, was_counted
from reflectrace.core import attributes as attr
from reflectrace.core import faults, signals
from reflectrace.core.values import TYPE, Json, plain
from reflectrace.providers.api import Target
from reflectrace.providers.registry import read_response
from reflectrace.providers.usage import Tokens

# The latest responses that were counted here. One may be returned again, as from a cache.
_returned: deque[weakref.ref[object]] = deque(maxlen=64)


def from_return_value(frame: Frame, result: object, recorded: Json) -> None:
    """Count a response that a step returned, unless a request inside it was counted."""
    is_counted = frame.has_usage and unseen.latest_open(frame) is None
    reply = None if is_counted or frame.step.kind == "memory" else read_response(recorded)
    if reply is None or reply.tokens.input is None or reply.vectors_key:
        return
    if was_counted(reply) or any(seen() is result for seen in tuple(_returned)):
        return
    with signals.suppress(TypeError):
        _returned.append(weakref.ref(result))
    if str(recorded.get(TYPE)).startswith(("openai.", "anthropic.")) and not httpx.is_hooked():
        faults.warn_once(
            "reflectrace cannot see this client's requests", "only returned responses are counted"
        )
    target = Target("chat", reply.model if isinstance(reply.model, str) else None, reply.provider)
    request = RequestStep(frame.recording, frame, target, known=unseen.latest_open(frame))
    request.record_response(plain(recorded), reply)
    request.frame.end()


def from_usage_call(
    recording: Recording,
    parent: Frame | None,
    model: str | None,
    provider: str | None,
    tokens: Tokens,
    cost: float | None,
) -> None:
    target = Target("chat", None if model is None else str(model), provider)
    captured = parent.requests if parent else []
    # One with these very counts is likelier to be meant than one that reported none.
    alike = [seen for seen in captured if _is_same(seen, target, tokens)]
    request = max(reversed(alike), key=lambda seen: seen.step.usage.tokens is not None, default=None)
    if request is not None:
        # It was captured too. What the agent knows and we did not is added to it.
        for around in request.outwards():
            around.requests = [seen for seen in around.requests if seen is not request]
        known = request.step.usage
        if known.tokens is not None and cost is None and known.cost_usd is not None:
            return
    if request is None or attr.UNSEEN in request.attributes:
        request = RequestStep(recording, parent, target, known=request).frame
    record_tokens(request, target, tokens, cost)
    request.end()


def _is_same(request: Frame, target: Target, tokens: Tokens) -> bool:
    known = request.step.usage
    names = [name for name in (request.step.model, request.attributes.get(attr.REQUEST_MODEL)) if name]
    model = target.model or ""
    if request.step.status != "ok" or not any(model in name or name in model for name in names or [model]):
        return False
    if known.tokens is None:
        return True
    uncached = (known.input_tokens or 0) - (known.cache_read_tokens or 0) - (known.cache_write_tokens or 0)
    return tokens.input in (known.input_tokens, uncached) and (tokens.output or 0) == (
        known.output_tokens or 0
    )
