"""One model request as an `llm` step."""

import json
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from reflectrace.capture.frames import Frame
from reflectrace.capture.recording import Recording
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.numbers import count, number
from reflectrace.core.values import CUT, Json, first
from reflectrace.model import moment
from reflectrace.providers.api import Reply, Target
from reflectrace.providers.http import Request
from reflectrace.providers.prices import Billing
from reflectrace.providers.usage import Tokens
from reflectrace.reviews import READER_VERSION

# The ids of the latest responses that a hook has seen, so that returning one does not count it again.
_MOST_COUNTED = 10_000
_counted: OrderedDict[str, None] = OrderedDict()
# About thirty embeddings: enough for queries and lessons, and not for indexing a library.
_MOST_VECTOR_BYTES = 256 * 1024


def was_counted(response_id: object) -> bool:
    return isinstance(response_id, str) and response_id in _counted


class RequestStep:
    """Without `http`, no hook saw the request: it is over already, and is only being reported."""

    def __init__(
        self, recording: Recording, parent: Frame | None, target: Target, http: Request | None = None
    ) -> None:
        self._target, self._http = target, http
        take = recording.snapshots.take
        attributes = {
            attr.OPERATION: target.operation,
            attr.PROVIDER: take(target.provider),
            attr.REQUEST_MODEL: take(target.model),
            attr.SERVER: http and take(http.host),
            attr.RETRY: (http and count(http.headers.get("x-stainless-retry-count"))) or None,
        }
        name = f"{target.operation} {target.model or ''}".strip()
        content = None if http is None else {"input": take(http.json)}
        self.frame = Frame.open(
            recording, parent, "llm", name, attributes=attributes, content=content, brief=http is None
        )
        self.frame.note_usage()

    def record_response(self, body: dict[str, Json], reply: Reply) -> None:
        frame = self.frame
        take = frame.recording.snapshots.take
        response_id, model = (
            take(name) if isinstance(name, str) and name else None for name in (reply.id, reply.model)
        )
        if response_id is not None and self._http is not None:
            _counted[response_id] = None
            if len(_counted) > _MOST_COUNTED:
                _counted.popitem(last=False)
        frame.attributes |= {
            attr.RESPONSE_ID: response_id,
            attr.RESPONSE_MODEL: model,
            attr.FINISH_REASONS: take([why for why in reply.finish_reasons if isinstance(why, str)]) or None,
            attr.OUTPUT_READER: READER_VERSION,
        }
        if key := reply.vectors_key:
            # Apart from the rest, and as one text: no reader wants to see them, and only a replay needs them.
            body, vectors = {**body, key: []}, json.dumps(body[key], separators=(",", ":"))
            frame.content["vectors"] = vectors if len(vectors) <= _MOST_VECTOR_BYTES else f"{CUT}the vectors]"
        text = reply.messages[0].summary if reply.messages else None
        frame.content |= {"result": take(body), "output": take(text)}
        for around in frame.parent.outwards() if frame.parent and text is not None else ():
            around.reply = text
        # OpenRouter states what it charged, which no table can know better.
        is_openrouter = self._http is not None and self._http.host == "openrouter.ai"
        stated = number(first(body.get("usage"), "cost")) if is_openrouter else None
        record_tokens(frame, self._target, reply.tokens, stated, self._http.address if self._http else None)


def record_tokens(
    frame: Frame, target: Target, tokens: Tokens, cost: float | None, url: str | None = None
) -> None:
    """Without a `cost`, it is looked up."""
    frame.attributes |= tokens.attributes()
    if cost is None:
        models = [name for name in (frame.attributes.get(attr.RESPONSE_MODEL), target.model) if name]
        with faults.guarded("look up a price"):
            billing = Billing(models, target.provider, moment(frame.step.start_ns), url)
            cost = frame.recording.settings.prices.cost(tokens, billing)
    frame.attributes[attr.COST] = number(cost)
    director, is_reported = frame.recording.director, "input" not in frame.step.content
    if attr.REPLAYED in frame.attributes or (director and not director.spends and is_reported):
        frame.attributes = as_replayed(frame.attributes)


def as_replayed(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """With the usage moved under a prefix, where nothing adds it up. What is under it already stays."""
    moved = {
        attr.REPLAYED_PREFIX + key: attributes[key] for key in attr.USAGE if attributes.get(key) is not None
    }
    return {
        **moved,
        **{key: attributes[key] for key in attributes if key not in attr.USAGE},
        attr.REPLAYED: True,
    }
