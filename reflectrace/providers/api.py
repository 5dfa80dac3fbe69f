"""What reflectrace has to know of a model API. Each API is a subclass of `Api`, listed in `registry.py`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reflectrace.core.values import Json
from reflectrace.providers.editing import appended
from reflectrace.providers.http import Request
from reflectrace.providers.messages import Message
from reflectrace.providers.streams import SERVER_SENT_EVENTS, Framing
from reflectrace.providers.usage import Tokens

# The operation of a request that asks after an earlier one, such as a poll of a background response.
FOLLOW_UP = "follow_up"
# The operations in which a model writes a reply to a prompt.
WRITING = ("chat", "text_completion", "generate_content")
# The providers that more than one module has to know. All but the last are named as in the GenAI conventions.
BEDROCK, VERTEX, GEMINI, OLLAMA = "aws.bedrock", "gcp.vertex_ai", "gcp.gemini", "ollama"


@dataclass(frozen=True, slots=True)
class Target:
    """What a request asks for, and of whom. The operation and provider are named as in the GenAI conventions."""

    operation: str
    model: str | None
    provider: str | None = None
    # What the URL says in place of the body, under the keys that other APIs have for it.
    in_url: Mapping[str, Json] = field(default_factory=dict)

    @classmethod
    def from_url(cls, operation: str, model: str, provider: str, *, streamed: bool) -> "Target":
        return cls(
            operation, model, provider, {"model": model, "stream": True} if streamed else {"model": model}
        )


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
    # Who answered, where the shape of the response tells.
    provider: str | None = None


class Assembled(NamedTuple):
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
    # The headers that carry an API key.
    key_headers: tuple[str, ...] = ("authorization",)
    # The headers of a response that are recorded with it, and sent again by a replay.
    kept_headers: tuple[str, ...] = ()
    # The keys under which a client adds the HTTP headers, with their ids and dates, to its object for a response.
    transport_keys: tuple[str, ...] = ()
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

    def is_whole(self, body: dict[str, Json]) -> bool:
        """False for the first event of a stream, where that alone looks like a response."""
        return True

    def unread_body(self, returned: dict[str, Json]) -> Json:
        """Where a client's response only holds a stream that is still to be read, that stream."""
        return None

    def tokens_in(self, headers: Mapping[str, str]) -> Tokens:
        """From the kept headers, for a response whose body has no counts."""
        return Tokens()

    def secrets(self, request: Request) -> list[str]:
        """The credentials in a request, which are then masked wherever they turn up."""
        # A signature is new each time, and would crowd out the keys that are remembered.
        names = ("x-amz-security-token",) if request.is_signed else self.key_headers
        return [request.headers.get(name, "").removeprefix("Bearer ") for name in names]

    def with_instruction(self, body: dict[str, Json], text: str, model: str) -> dict[str, Json]:
        """A request's body with `text` at the end of its system prompt, which is made if there is none."""
        key = self.system_keys[0]
        return {**body, key: appended(body.get(key), text)}

    def with_model(self, request: Request, model: str) -> Request:
        return request.with_json({**request.json, "model": model})
