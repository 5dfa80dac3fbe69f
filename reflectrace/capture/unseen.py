"""Model requests that go out through a client that no hook can read.

Each becomes an `llm` step with no tokens, which makes the totals around it a lower bound. A later `usage()`, or a
response that the step returns, fills it in.
"""

import re

from reflectrace.capture.frames import Frame
from reflectrace.capture.posts import Posts
from reflectrace.capture.requests import RequestStep
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.providers.api import Target

HTTP = "an HTTP client"

_MODEL_METHOD = re.compile(r"Generat|Predict|Chat|Complet|Infer|Embed|Sample")
# The first byte of a WebSocket's data frame: text or binary, compressed or not.
_WEBSOCKET_DATA = (0x81, 0x82, 0xC1, 0xC2)
_MODEL_STEPS = ("plan", "generate", "critique", "reflect")


def note_bytes(frame: Frame, written: bytes | bytearray | memoryview) -> None:
    """`written` is about to be written to a socket, before any encryption."""
    if frame.streams:
        return  # a request that a hook is recording
    frame.posts = frame.posts or Posts()
    if frame.posts.is_for_a_model(written):
        add(frame, HTTP)
    # A client masks what it sends, so only the kind of step tells what a WebSocket is for.
    elif is_websocket_frame(bytes(written[:256])) and _is_for_a_model(frame):
        _add_once(frame, "a WebSocket")


def note_call(frame: Frame, method: str) -> None:
    """A gRPC method is about to be called."""
    if is_model_method(method) or (_is_for_a_model(frame) and "opentelemetry" not in method):
        add(frame, "gRPC")


def latest_open(frame: Frame) -> Frame | None:
    """The latest such request inside the frame that nothing has filled in."""
    return next((request for request in reversed(frame.requests) if attr.UNSEEN in request.attributes), None)


def warn_if_any(frame: Frame) -> None:
    """At the end of an outermost step, when no `usage()` can follow."""
    if request := latest_open(frame):
        faults.warn_once(
            f"reflectrace cannot read a model request that goes through {request.attributes[attr.UNSEEN]}",
            "tokens and cost are a lower bound, and a replay cannot check it. rt.usage(...) states its tokens.",
        )


def is_model_method(method: str) -> bool:
    return bool(_MODEL_METHOD.search(method))


def is_websocket_frame(data: bytes) -> bool:
    """A client's frame has the mask bit set beside its length, which is 126 or 127 where a longer field follows."""
    if len(data) < 6 or data[0] not in _WEBSOCKET_DATA or not data[1] & 0x80:
        return False
    return (length := data[1] & 0x7F) >= 126 or len(data) == length + 6


def _is_for_a_model(frame: Frame) -> bool:
    kinds = (around.step.kind for around in frame.outwards() if around.step.kind != "other")
    return next(kinds, "generate") in _MODEL_STEPS


def _add_once(frame: Frame, route: str) -> None:
    """One request may take many messages, so they make one step."""
    if (latest := latest_open(frame)) is None or latest.parent is not frame:
        add(frame, route)


def add(frame: Frame, route: str) -> None:
    request = RequestStep(frame.recording, frame, Target("chat", None)).frame
    request.attributes[attr.UNSEEN] = route
    request.end()
    request.offer_to_usage()
