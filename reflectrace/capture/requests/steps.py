"""One model request as an `llm` step."""

import json
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from reflectrace.capture.frames import Frame
from reflectrace.capture.recording import Recording
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.numbers import number
from reflectrace.core.values import CUT, Json
from reflectrace.model import moment
from reflectrace.providers.messages import reply_text
from reflectrace.providers.prices import Billing
from reflectrace.providers.usage import Tokens, read_tokens

# The ids of the latest responses that were seen going by, so that returning one does not count it again.
_MOST_COUNTED = 10_000
_counted: OrderedDict[str, None] = OrderedDict()

# About thirty embeddings: enough for queries and lessons, and not for indexing a library.
_MOST_VECTOR_BYTES = 256 * 1024


@dataclass(frozen=True, slots=True)
class Target:
    operation: str
    model: str | None
    provider: str | None = None
    host: str | None = None
    url: str | None = None


def was_counted(response_id: object) -> bool:
    return isinstance(response_id, str) and response_id in _counted


def open_request(
    recording: Recording, parent: Frame | None, target: Target, body: Json = None, retry: int | None = None
) -> Frame:
    """With no `body`, the request is over already and is only being reported."""
    text = recording.snapshots.take
    attributes = {
        attr.OPERATION: target.operation,
        attr.PROVIDER: text(target.provider),
        attr.REQUEST_MODEL: text(target.model),
        attr.SERVER: text(target.host),
        attr.RETRY: retry or None,
    }
    name = f"{target.operation} {target.model or ''}".strip()
    content = None if body is None else {"input": text(body)}
    frame = Frame.open(
        recording, parent, "llm", name, attributes=attributes, content=content, brief=body is None
    )
    frame.note_usage()
    return frame


def record_response(
    frame: Frame, target: Target, response: dict[str, Json], *, remember: bool = True
) -> None:
    snapshots = frame.recording.snapshots

    def text(key: str) -> str | None:
        return snapshots.text(value) if isinstance(value := response.get(key), str) and value else None

    if (response_id := text("id")) is not None and remember:
        _counted[response_id] = None
        if len(_counted) > _MOST_COUNTED:
            _counted.popitem(last=False)
    choices = response.get("choices")
    reasons = (
        [one.get("finish_reason") for one in choices if isinstance(one, dict)]
        if isinstance(choices, list)
        else []
    )
    reasons = [reason for reason in (*reasons, response.get("stop_reason")) if isinstance(reason, str)]
    frame.attributes |= {
        attr.RESPONSE_ID: response_id,
        attr.RESPONSE_MODEL: text("model"),
        attr.FINISH_REASONS: snapshots.take(reasons) or None,
    }
    reply = None if target.operation == "embeddings" else reply_text(response)
    kept = response
    if target.operation == "embeddings":
        # Apart from the rest, and as one text: no reader wants to see them, and only a replay needs them.
        kept, vectors = {**response, "data": []}, json.dumps(response.get("data"), separators=(",", ":"))
        frame.content["vectors"] = vectors if len(vectors) <= _MOST_VECTOR_BYTES else f"{CUT}the vectors]"
    frame.content |= {"result": snapshots.take(kept), "output": snapshots.take(reply)}
    for around in frame.parent.outwards() if frame.parent and reply is not None else ():
        around.reply = reply
    usage: dict[str, Any] = response["usage"] if isinstance(response.get("usage"), dict) else {}
    tier = response.get("service_tier") or usage.get("service_tier")
    # OpenRouter states what it charged, which no table can know better.
    stated = number(usage.get("cost")) if target.host == "openrouter.ai" else None
    record_tokens(frame, target, read_tokens(response), stated, tier if isinstance(tier, str) else None)


def record_tokens(
    frame: Frame, target: Target, tokens: Tokens, cost: float | None, tier: str | None = None
) -> None:
    frame.attributes |= tokens.attributes()
    if cost is None:
        models = [name for name in (frame.attributes.get(attr.RESPONSE_MODEL), target.model) if name]
        billing = Billing(models, target.provider, moment(frame.step.start_ns), target.url, tier)
        try:
            cost = frame.recording.settings.prices.cost(tokens, billing)
        except Exception as error:
            faults.report("look up a price", error)
    frame.attributes[attr.COST] = number(cost)
    director = frame.recording.director
    if attr.REPLAYED in frame.attributes or (
        director and not director.spends and "input" not in frame.step.content
    ):
        frame.attributes = as_replayed(frame.attributes)


def as_replayed(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """With the usage moved to where nothing adds it up. What is there already stays."""
    moved = {
        attr.REPLAYED_PREFIX + key: attributes[key] for key in attr.USAGE if attributes.get(key) is not None
    }
    return {
        **moved,
        **{key: attributes[key] for key in attributes if key not in attr.USAGE},
        attr.REPLAYED: True,
    }
