"""One model request as an `llm` step."""

import json
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from reflectrace.capture.frames import Frame
from reflectrace.capture.recording import Recording
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.numbers import count, number
from reflectrace.core.values import CUT, Json, digest, first
from reflectrace.model import moment
from reflectrace.providers.api import FOLLOW_UP, Reply, Target
from reflectrace.providers.prices import Billing
from reflectrace.providers.registry import ModelRequest
from reflectrace.providers.usage import Tokens
from reflectrace.reviews import READER_VERSION

# The identities of the latest responses that a hook has seen, so that returning one does not count it again.
# One that is still being made in the background has its request, which is waiting for the tokens.
_MOST_COUNTED = 10_000
_counted: OrderedDict[str, "RequestStep | None"] = OrderedDict()
# About thirty embeddings: enough for queries and lessons, and not for indexing a library.
_MOST_VECTOR_BYTES = 256 * 1024


def was_counted(reply: Reply) -> bool:
    return _identity(reply) in _counted


def _identity(reply: Reply) -> str:
    """Bedrock's and Ollama's responses have no id, and are told apart by what they say and count."""
    if isinstance(reply.id, str) and reply.id:
        return reply.id
    return digest(
        repr((reply.tokens.input, reply.tokens.output, [message.text for message in reply.messages]))
    )


class RequestStep:
    """Without `asked`, no hook saw the request: it is over already, and is only being reported.

    `known` is the step that the request has already, if it was noticed and could not be read.
    """

    def __init__(
        self,
        recording: Recording,
        parent: Frame | None,
        target: Target,
        asked: ModelRequest | None = None,
        *,
        known: Frame | None = None,
    ) -> None:
        self._target, self._http = target, asked.http if asked else None
        take, http = recording.snapshots.take, self._http
        attributes = {
            attr.OPERATION: target.operation,
            attr.PROVIDER: take(target.provider),
            attr.REQUEST_MODEL: take(target.model),
            attr.SERVER: http and take(http.host),
            attr.RETRY: (http and count(http.headers.get("x-stainless-retry-count"))) or None,
        }
        name = f"{target.operation} {target.model or ''}".strip()
        content = {"input": take(asked.body)} if asked else None
        if known is not None:
            known.attributes |= attributes
            known.step = replace(known.step, name=recording.snapshots.text(name))
        self.frame = known or Frame.open(
            recording, parent, "llm", name, attributes=attributes, content=content, brief=asked is None
        )

    def record_response(self, body: dict[str, Json], reply: Reply) -> None:
        if key := reply.vectors_key:
            # Apart from the rest, and as one text: no reader wants to see them, and only a replay needs them.
            body, vectors = {**body, key: []}, json.dumps(body[key], separators=(",", ":"))
            self.frame.content["vectors"] = (
                vectors if len(vectors) <= _MOST_VECTOR_BYTES else f"{CUT}the vectors]"
            )
        self.frame.content["result"] = self.frame.recording.snapshots.take(body)
        self._record_reply(reply)
        if self._target.operation == FOLLOW_UP:
            self._follow_up(reply)
            return
        # OpenRouter states what it charged, which no table can know better.
        is_openrouter = self._http is not None and self._http.host == "openrouter.ai"
        self._bill(reply, number(first(body.get("usage"), "cost")) if is_openrouter else None)

    def _record_reply(self, reply: Reply) -> None:
        frame = self.frame
        take = frame.recording.snapshots.take
        frame.attributes |= {
            attr.RESPONSE_ID: take(reply.id) if isinstance(reply.id, str) and reply.id else None,
            attr.RESPONSE_MODEL: take(reply.model) if isinstance(reply.model, str) and reply.model else None,
            attr.FINISH_REASONS: take([why for why in reply.finish_reasons if isinstance(why, str)]) or None,
            attr.OUTPUT_READER: READER_VERSION,
        }
        message = next(iter(reply.messages), None)
        frame.content["output"] = take(message.summary) if message else None
        if message and frame.on_message is not None:
            frame.on_message(message, reply.id if isinstance(reply.id, str) else None)
        # A reply with nothing to read must not leave an earlier one to pass for it.
        if message or self._target.operation in ("chat", "text_completion", "generate_content"):
            for around in frame.outwards():
                around.reply = message.full_text if message else None
                if message and around.on_reply is not None:
                    around.on_reply(message.summary)

    def _bill(self, reply: Reply, cost: float | None = None) -> None:
        record_tokens(
            self.frame, self._target, reply.tokens, cost, self._http.address if self._http else None
        )
        if self._http is not None:
            _counted[_identity(reply)] = self if reply.is_background and reply.tokens.input is None else None
            if len(_counted) > _MOST_COUNTED:
                _counted.popitem(last=False)

    def _follow_up(self, reply: Reply) -> None:
        """A background response is counted once, for the request that started it if this process made that."""
        if reply.tokens.input is None or not isinstance(reply.id, str):
            return
        if started := _counted.get(reply.id):
            started._record_reply(reply)
            started._bill(reply)
            started.frame.end()
        elif reply.is_background and reply.id not in _counted:
            self._bill(reply)


def record_tokens(
    frame: Frame, target: Target, tokens: Tokens, cost: float | None, url: str | None = None
) -> None:
    """Without a `cost`, it is looked up."""
    frame.note_usage()
    frame.attributes.pop(attr.UNSEEN, None)
    frame.attributes |= {**tokens.attributes(), attr.COST: number(cost), attr.COST_PARTIAL: None}
    if cost is None:
        models = [name for name in (frame.attributes.get(attr.RESPONSE_MODEL), target.model) if name]
        with faults.guarded("look up a price"):
            billing = Billing(models, target.provider, moment(frame.step.start_ns), url)
            frame.attributes |= frame.recording.settings.prices.attributes(tokens, billing)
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
