"""What a process knows of one running episode, or of one trace's steps outside any."""

import os
from collections import OrderedDict
from collections.abc import AsyncGenerator, Callable, Generator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

from reflectrace.capture import sinks
from reflectrace.capture.settings import Settings
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.import_lock import importing
from reflectrace.core.values import Json, is_opaque
from reflectrace.journal.packing import Packer
from reflectrace.model import Step
from reflectrace.recorded.snapshot import Snapshots

if TYPE_CHECKING:
    from reflectrace.analysis.loop.running import RunningLoop
    from reflectrace.analysis.stopping.advice import Comparisons

Reading: TypeAlias = "tuple[RunningLoop, Comparisons]"
Replay: TypeAlias = Literal["live", "recorded"] | None

# Advice looks at an episode's latest steps, and at this many series. Both keep an endless agent's memory flat.
MOST_STEPS = 20_000
MOST_SERIES = 20_000


@dataclass(slots=True)
class History:
    """What `should_stop` and `best` work from."""

    steps: dict[str, Step] = field(default_factory=dict)
    # The drafts as the agent has them, neither masked nor cut, by the id of their step.
    drafts: dict[str, object] = field(default_factory=dict)
    # What earlier advice has read: one reading, or none while that is in use.
    readings: list[Reading] = field(default_factory=list)

    def add(self, step: Step) -> None:
        if step.kind == "llm":
            # A replayed request counts as it once did, so that limits of tokens and cost stop the loop alike.
            once = step.attributes_under(attr.REPLAYED_PREFIX) if attr.REPLAYED in step.attributes else None
            attributes = step.attributes if once is None else once
            step = replace(step, attributes=attributes, content={"output": step.content.get("output")})
        self.steps[step.id] = step
        if len(self.steps) > MOST_STEPS:
            for old in list(self.steps.values())[: MOST_STEPS // 10]:
                if old.status != "running":
                    self.steps.pop(old.id, None)
                    self.drafts.pop(old.id, None)


_series: OrderedDict[str, History] = OrderedDict()


def series_history(episode_id: str) -> History:
    history = _series.setdefault(episode_id, History())
    _series.move_to_end(episode_id)
    if len(_series) > MOST_SERIES:
        _series.popitem(last=False)
    return history


def forget_series(episode_id: str) -> None:
    _series.pop(episode_id, None)


def new_id(size: int) -> str:
    return os.urandom(size).hex()


@cache
def _digester() -> Callable[[dict[str, Json]], dict[str, Json]]:
    """Imported only by an agent that keeps no text, since it brings a part of the analysis with it."""
    with importing:
        from reflectrace.recorded.digests import content_digests
    return content_digests


class StandIn(Protocol):
    """Runs in the place of a step's own function, in whichever of the four ways that is called. Each may raise."""

    def plain(self) -> Any: ...
    async def coroutine(self) -> Any: ...
    def generator(self) -> Generator[Any, Any, Any]: ...
    def async_generator(self) -> AsyncGenerator[Any, Any]: ...

    def recorded(self) -> Step | None:
        """The recorded step whose attributes and content this one takes over. None to read its result as usual."""


class StepCall(NamedTuple):
    """A step that is about to run, with the options that decide whether it may be served from a recording."""

    recording: "Recording"
    step: Step
    replay: Replay
    picks_output: bool
    # A `with` block, which cannot be skipped.
    is_block: bool


class Director(Protocol):
    """Decides, for one episode of a replay or fork, what runs and what is served from the recording."""

    @property
    def spends(self) -> bool:
        """Whether requests really go out at this point."""

    def stand_in(self, call: StepCall) -> StandIn | None:
        """None lets the step run. Raises for a block that must not run."""

    def expects(self, kind: str, name: str, given: Json) -> bool:
        """Whether the recording has such a step still to come."""

    def request_ended(self, step: Step) -> None:
        """A model request has ended, or been reported. It may be so again, with more to say."""

    def call_ended(self, step: Step) -> None:
        """A call of the episode's function has ended."""

    def call_paused(self) -> None:
        """An automatic episode may be over, and its process may be ended before that is certain."""

    def ticket(self) -> Json:
        """What a worker in another process needs to go on with this episode."""


class Recording:
    def __init__(
        self, settings: Settings, episode_id: str | None = None, history: History | None = None
    ) -> None:
        self.settings = settings
        self.sink = sinks.sink_for(settings)
        self.episode_id = episode_id
        self.history = history
        self.snapshots = Snapshots(settings.mask)
        self.director: Director | None = None
        # A replay does not record the episodes that it only passes through.
        self.silent = False
        # False once its first step has found no `TracerProvider`: later ones would have no root in that trace.
        self.joins_host = True
        self.on_write: Callable[[Step], None] | None = None
        self._packer: Packer | None = None

    def kept(self, content: dict[str, Json]) -> dict[str, Json]:
        """As much of a step's content as may be kept."""
        return content if self.settings.content else _digester()(content)

    def keep_draft(self, step: Step, draft: object, recorded: Json) -> None:
        # Holding on to a stream or a client would keep it open.
        if self.history is not None and draft is not None and not is_opaque(recorded):
            self.history.drafts[step.id] = draft

    def write(self, step: Step, new_content: dict[str, Json]) -> None:
        """Journal the step's state. Of its content, only what has not been written yet."""
        if self.history is not None:
            self.history.add(step)
        if self.on_write is not None:
            self.on_write(step)
        if self.director is not None and step.kind == "llm" and step.end_ns is not None:
            with faults.guarded("count a request's cost"):
                self.director.request_ended(step)
        if self.silent:
            return
        try:
            self._packer = self._packer or Packer(step.unit)
            written = step if step.content is new_content else step.but(content=new_content)
            self.sink.write((written,), self._packer)
        except Exception as error:
            faults.report(f"write to {self.sink.store}", error)
