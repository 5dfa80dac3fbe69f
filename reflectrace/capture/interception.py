"""Where a hook hands in an HTTP request, and where a replay or fork takes over. Otherwise `session` is None."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, TypeAlias
from weakref import WeakSet

from reflectrace.capture import frames, settings, unseen
from reflectrace.capture.exchange import Exchange
from reflectrace.capture.frames import Frame
from reflectrace.capture.recording import Recording
from reflectrace.core import faults
from reflectrace.core.values import Json
from reflectrace.providers.http import Request, Response
from reflectrace.providers.registry import recognise

# From the name and message of a recorded error, the HTTP library's own exception. None if it has no such one.
MakeError: TypeAlias = Callable[[str, str], Exception | None]


class Answer(Protocol):
    """Takes the place of sending a request. Either method may raise."""

    def respond(self, make_error: MakeError) -> Response: ...
    async def respond_async(self, make_error: MakeError) -> Response: ...


class Route(NamedTuple):
    """What a hook is to do: report to `exchange`, and send `request` unless there is an `answer`."""

    exchange: Exchange
    request: Request
    answer: Answer | None = None


class Identity(NamedTuple):
    """What tells one call of an episode from another."""

    agent: str
    variant: str | None
    task: str | None
    series: str | None
    given: Json


class Traffic(Protocol):
    """`writing` and `calling` raise for what must not leave the process."""

    def writing(self, connection: Any, data: memoryview) -> None: ...
    def calling(self, method: str | None) -> None: ...

    def frame(self) -> Frame | None:
        """The step that this thread works for, also where it is not the current one."""


class Session(Protocol):
    @property
    def traffic(self) -> Traffic: ...

    def adopt_episode(self, recording: Recording, parent: Frame | None, identity: Identity) -> dict[str, Any]:
        """Give the recording its director. Returns attributes for the episode's span, or raises to refuse it."""

    def adopt(self, recording: Recording, ticket: Json = None) -> None:
        """The same for steps outside any episode, and for those that another process handed over."""

    def route(self, request: Request) -> Route | None:
        """As the function `route`, but raises for a request that must not be sent."""


# The connections on which this process is the server. A replay leaves those alone.
accepted: WeakSet[object] = WeakSet()
# For the whole process and not in a context variable: a request from any thread must be caught.
session: Session | None = None
# True while a hook sends a request that it has routed. httpx can send through aiohttp, whose hook then stays out.
is_sending: ContextVar[bool] = ContextVar("reflectrace_is_sending", default=False)


def route(convert: Callable[[], Request]) -> Route | None:
    """None for a request that the hook is to send as it is, unrecorded. `convert` gives it as our own type."""
    if session is not None:
        return session.route(convert())
    if (parent := frames.current.get()) is not None:
        with faults.guarded("record a model request"):
            if asked := recognise(convert()):
                return Route(Exchange(parent, asked), asked.http)
    return None


def writing(connection: object, data: Any) -> None:
    """Called with what is about to be written to a socket, before any encryption. A replay may refuse it."""
    if session is not None:
        session.traffic.writing(connection, memoryview(data))
    if (frame := frames.current.get()) is not None and isinstance(data, bytes | bytearray | memoryview):
        with faults.guarded("look at what a step sends"):
            unseen.note_bytes(frame, data)


def calling(method: str) -> None:
    """Called with the name of a gRPC method that is about to be called. A replay may refuse it."""
    if session is not None:
        session.traffic.calling(method)
    if (frame := frames.current.get()) is not None:
        with faults.guarded("look at what a step sends"):
            unseen.note_call(frame, method)


def streaming() -> None:
    """Called before a message is written to an open gRPC stream. A replay may refuse it."""
    if session is not None:
        session.traffic.calling(None)


def recording_for(parent: Frame | None) -> Recording:
    """The recording that a step belongs to, unless it is an episode."""
    if parent is not None:
        return parent.recording
    recording = Recording(settings.current())
    if session is not None:
        session.adopt(recording)
    return recording
