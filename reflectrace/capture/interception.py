"""Where a hook hands in an HTTP request, and where a replay or fork takes over. Otherwise `session` is None."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias
from weakref import WeakSet

from reflectrace.capture import frames, settings, unseen
from reflectrace.capture.arguments import Arguments
from reflectrace.capture.exchange import Exchange
from reflectrace.capture.frames import Frame
from reflectrace.capture.recording import Recording
from reflectrace.core import faults
from reflectrace.core.values import Json
from reflectrace.providers.http import Request, Response
from reflectrace.providers.registry import ModelRequest, recognise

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


class Asked(NamedTuple):
    """A step, by what a replay finds it by."""

    kind: str
    name: str
    given: Json


class Opening(NamedTuple):
    """How a recorded automatic episode began."""

    task: str | None
    given: Json
    # The name of its first step, if that made no request.
    opener: str | None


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

    def awaits(self, identity: Identity) -> bool:
        """Whether there is a recording of such an episode that has not been run yet."""

    def opening_with(self, first: Asked, inner: Asked) -> Opening | None:
        """Of an automatic episode that has not been run yet, and whose first step is or holds `inner`."""

    def route(self, request: Request) -> Route | None:
        """As the function `route`, but raises for a request that must not be sent."""


class Automatic(Protocol):
    """Under `run` or `instrument`, finds an episode for what happens outside any."""

    def episode_attributes(self, recording: Recording) -> dict[str, Any]:
        """Called for each episode that starts, automatic or not."""

    def route(
        self, asked: ModelRequest, parent: Frame | None, send: Callable[[Frame], Route | None]
    ) -> Route | None:
        """Calls `send` with the step that the request belongs in."""

    def parent_for_step(self, spec: Any, name: str, arguments: Arguments) -> Frame: ...

    def prepare_to_serve(self, parent: Frame, spec: Any, name: str, arguments: Arguments) -> None:
        """In a replay, called before each step. Raises for one that must not run, and has no episode."""

    def parent_for_note(self) -> Frame:
        """For what shows nothing of its task, such as a `review()`."""

    def writing(self, data: bytes | bytearray | memoryview) -> None: ...

    def sending(self) -> set[Frame]:
        """This thread's requests that a hook is recording. Their bytes on a socket are no further request."""

    def job(self) -> AbstractContextManager[None]:
        """Called as a job is given to a pool. The job is run inside what this returns."""


automatic: Automatic | None = None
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
    if not is_recording():
        return None
    exchange = None

    def send(parent: Frame, asked: ModelRequest) -> Route:
        nonlocal exchange
        exchange = Exchange(parent, asked)
        return Route(exchange, asked.http)

    try:
        with faults.guarded("record a model request"):
            if asked := recognise(convert()):
                return in_its_step(asked, partial(send, asked=asked))
    except BaseException as interruption:  # a signal handler's: no hook will get the exchange, and finish it
        if exchange is not None:
            exchange.finish(interruption)
        raise
    return None


def is_recording() -> bool:
    """Whether a model request that is made here would be recorded, or replayed."""
    return frames.current.get() is not None or automatic is not None or session is not None


def in_its_step(asked: ModelRequest, send: Callable[[Frame], Route | None]) -> Route | None:
    """Call `send` with the step that a request belongs in. None if it belongs in none."""
    parent = frames.current.get()
    if automatic is not None:
        return automatic.route(asked, parent, send)
    return send(parent) if parent else None


def parent_for_note() -> Frame | None:
    """The current step, or else the automatic episode that this thread works on."""
    return frames.current.get() or (automatic.parent_for_note() if automatic else None)


def writing(connection: object, data: Any) -> None:
    """Called with what is about to be written to a socket, before any encryption. A replay may refuse it."""
    if session is not None:
        session.traffic.writing(connection, memoryview(data))
    if is_recording() and isinstance(data, bytes | bytearray | memoryview):
        with faults.guarded("look at what a step sends"):
            if (frame := frames.current.get()) is not None:
                unseen.note_bytes(frame, data)
            elif automatic is not None:
                automatic.writing(data)


def calling(method: str) -> None:
    """Called with the name of a gRPC method that is about to be called. A replay may refuse it."""
    if session is not None:
        session.traffic.calling(method)
    with faults.guarded("look at what a step sends"):
        if frame := parent_for_note() if unseen.is_model_method(method) else frames.current.get():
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
