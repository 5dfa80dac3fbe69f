"""What reflectrace has to know of a model API. Each API is a subclass of `Api`, listed in `registry.py`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from reflectrace.core.values import Json
from reflectrace.providers.http import Request
from reflectrace.providers.messages import Message
from reflectrace.providers.streams import SERVER_SENT_EVENTS, Framing
from reflectrace.providers.usage import Tokens

# The operation of a request that asks after an earlier one, such as a poll of a background response.
FOLLOW_UP = "follow_up"


@dataclass(frozen=True, slots=True)
class Target:
    """What a request asks for, and of whom. The operation and provider are named as in the GenAI conventions."""

    operation: str
    model: str | None
    provider: str | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    """What a response says. `messages` has one entry for each choice."""

    messages: Sequence[Message] = ()
    tokens: Tokens = field(default_factory=Tokens)
    id: Json = None
    model: Json = None
    finish_reasons: Sequence[Json] = ()
    # A failure that was reported with a status of success.
    error: Json = None
    # The key of the response that holds embeddings.
    vectors_key: str | None = None
    # The model works on after the request has been answered, and a follow-up will bring its reply.
    is_background: bool = False


@dataclass(frozen=True, slots=True)
class Assembled:
    """A stream, as the body that the same request would have had without streaming."""

    body: dict[str, Json]
    complete: bool


class Api(ABC):
    """Bodies come from outside, so any part of one may be missing or of another type."""

    # The keys under which a request has its system prompt, and the rest of its conversation.
    system_keys: tuple[str, ...] = ()
    prompt_keys: tuple[str, ...] = ()
    # The keys by which a request refers to a conversation that the server keeps.
    history_keys: tuple[str, ...] = ()
    # The headers that carry an API key, which is then masked wherever it turns up.
    key_headers: tuple[str, ...] = ("authorization",)
    framing: Framing = SERVER_SENT_EVENTS

    @abstractmethod
    def recognise(self, request: Request) -> Target | None:
        """None unless the request asks a model through this API."""

    @abstractmethod
    def is_response(self, body: dict[str, Json]) -> bool:
        """Whether the body, or the client's object for it, is a response of this API."""

    @abstractmethod
    def read(self, body: dict[str, Json]) -> Reply:
        """What a response of this API says."""

    @abstractmethod
    def assemble(self, events: list[Json]) -> Assembled:
        """Put a stream together. It may have been cut short, and the events may be changed in place."""

    def recorded_body(self, request: Request) -> dict[str, Json]:
        """What is stored of a request, and what a replay matches it by."""
        return request.json

    def with_model(self, request: Request, model: str) -> Request:
        return request.with_json({**request.json, "model": model})
