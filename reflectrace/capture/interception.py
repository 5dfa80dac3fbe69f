"""The points at which a replay or a fork steps in. While an agent only records, `session` is None."""

from collections.abc import AsyncGenerator, Generator
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from reflectrace.core.values import Json

if TYPE_CHECKING:
    from reflectrace.capture.calls import Call
    from reflectrace.capture.frames import Frame
    from reflectrace.capture.recording import Recording
    from reflectrace.capture.requests.exchange import Exchange


class StandIn(Protocol):
    """Runs in the place of a step's own function, or of sending a request. Any of these may raise."""

    def plain(self) -> Any: ...
    async def coroutine(self) -> Any: ...


class StepStandIn(StandIn, Protocol):
    def generator(self) -> Generator[Any, Any, Any]: ...
    def async_generator(self) -> AsyncGenerator[Any, Any]: ...
    def recorded(self, frame: "Frame") -> bool:
        """Fill the step in from the recording. False leaves that to the usual reading of its result."""


class Route(NamedTuple):
    """What becomes of an HTTP request: who watches it, what is sent, or what answers in its place."""

    watcher: "Exchange | None"
    request: Any
    stand_in: StandIn | None = None


class Identity(NamedTuple):
    agent: str
    variant: str | None
    task: str | None
    series: str | None
    given: Json


class Director(Protocol):
    """Decides for one episode."""

    @property
    def spends(self) -> bool:
        """Whether requests really go out at this point."""

    def step(self, call: "Call", *, block: bool) -> StepStandIn | None:
        """Raises for a block that must not run."""

    def call_ended(self, frame: "Frame") -> None: ...
    def ticket(self) -> Json:
        """What a worker in another process needs to go on with this episode."""


class Session(Protocol):
    def adopt_episode(
        self, recording: "Recording", parent: "Frame | None", identity: Identity
    ) -> dict[str, Any]:
        """Give the recording its director. Returns attributes for the episode's span, or raises to refuse it."""

    def adopt(self, recording: "Recording", ticket: Json = None) -> None:
        """The same for steps outside any episode, and for those that another process handed over."""

    def route(self, httpx: ModuleType, request: Any) -> Route: ...


# For the whole process and not in a context variable: a request from any thread must be caught.
session: Session | None = None
