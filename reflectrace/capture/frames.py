"""A step while it runs, and which one is current."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reflectrace.capture import host
from reflectrace.capture.recording import Recording, new_id
from reflectrace.core import attributes as attr
from reflectrace.core import faults, signals
from reflectrace.core.values import Json, known
from reflectrace.model import Kind, Review, Role, Status, Step
from reflectrace.recorded import pydantic_errors
from reflectrace.recorded.snapshot import type_name
from reflectrace.recorded.spellings import SPELLINGS

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span

    from reflectrace.capture.posts import Posts
    from reflectrace.capture.randomness import States
    from reflectrace.providers.messages import Message

# Our own variable rather than OpenTelemetry's: an application's spans in between must not hide the episode.
current: ContextVar["Frame | None"] = ContextVar("reflectrace", default=None)

_TRACEBACK_FRAMES = 30
# How many of a step's latest requests `usage()` is compared with.
_MOST_REQUESTS = 64
_last_tick = 0


def now() -> int:
    """The time in nanoseconds, never the same twice: attempts are inferred from order, and Windows' clock is coarse."""
    global _last_tick
    tick = time.time_ns()
    _last_tick = tick if tick > _last_tick else _last_tick + 1
    return _last_tick


class Frame:
    # For an episode: its decorator, the object whose method that wraps, its agent and its variant.
    identity: tuple[object, ...] | None = None
    # Given by `review()` from inside a critique.
    reviews: Sequence[Review] = ()
    # The model requests inside, which a later `usage()` may report again, and the latest one's unmasked reply.
    requests: Sequence["Frame"] = ()
    reply: str | None = None
    # The HTTP requests that it writes to a socket, and that no hook recognised.
    posts: "Posts | None" = None
    # For an episode: the states that the global random generators had at its start.
    random_states: "States | None" = None
    # Set when the step has returned a response that was still unread. It is called with the reply's text.
    on_reply: Callable[[str], None] | None = None
    # For a model request: called with the unmasked reply, and its id.
    on_message: "Callable[[Message, str | None], None] | None" = None
    # Something inside has reported its own usage, or will.
    has_usage = False
    is_end_written = False
    # The id of the exception whose traceback a step inside has recorded already.
    _traceback_recorded: int | None = None

    def __init__(self, recording: Recording, parent: "Frame | None", step: Step) -> None:
        self.recording = recording
        self.parent = parent
        self.step = step
        self.span: Span | None = None
        self.attributes = dict(step.attributes)
        # Content that is known and not yet written.
        self.content: dict[str, Json] = {}
        # For each reply inside that is still streaming, a function that writes what has arrived so far.
        self.streams: dict[Frame, Callable[[], None]] = {}
        self._pid = os.getpid()

    @classmethod
    def open(
        cls,
        recording: Recording,
        parent: "Frame | None",
        kind: Kind,
        name: str,
        *,
        role: Role | None = None,
        attributes: dict[str, Any] | None = None,
        content: dict[str, Json] | None = None,
        brief: bool = False,
    ) -> "Frame":
        """A `brief` step ends at once, so its start is not written apart."""
        given = known(attributes) if attributes else {}
        kept = {} if brief or not content else recording.kept(content)
        trace_id, above = (parent.step.trace_id, parent.step.id) if parent else (new_id(16), None)
        name = recording.snapshots.text(name)
        step = Step(
            new_id(8),
            trace_id,
            above,
            recording.episode_id,
            kind,
            name,
            now(),
            None,
            "running",
            role,
            given,
            kept,
        )
        frame = cls(recording, parent, step)
        try:
            if recording.joins_host and recording.director is None:
                frame._join_host_trace()
            if brief:
                frame.content = content or {}
            else:
                recording.write(frame.step, kept)
        except BaseException as interruption:
            frame.content = content or {}
            frame.cut_short(interruption)
            raise
        return frame

    def _join_host_trace(self) -> None:
        try:
            tracer = host.tracer()
            self.recording.joins_host = tracer is not None
            around = self.parent.span if self.parent else None
            started = tracer and host.start(
                tracer, self.step, around, is_current=self.parent is current.get()
            )
        except Exception as error:
            faults.report("start a span with the application's TracerProvider", error)
            return
        if started:
            self.span, span_id, trace_id, above = started
            # Steps outside any episode are stored by trace, so they must keep to their parent's.
            trace_id = self.step.trace_id if self.parent and not self.step.episode_id else trace_id
            self.step = replace(self.step, id=span_id, trace_id=trace_id, parent=self.step.parent or above)

    @property
    def running(self) -> bool:
        return self.step.end_ns is None

    def outwards(self) -> Iterator["Frame"]:
        """This frame, and those around it in the same episode."""
        frame: Frame | None = self
        while frame is not None and frame.recording is self.recording:
            yield frame
            frame = frame.parent

    def note_usage(self) -> None:
        """Mark this frame and all around it, outer episodes too, so that a returned response is not counted again."""
        frame: Frame | None = self
        while frame is not None and not frame.has_usage:
            frame.has_usage, frame = True, frame.parent

    def offer_to_usage(self) -> None:
        """Let the steps around this finished request match it with a later `usage()`."""
        for around in self.parent.outwards() if self.parent else ():
            around.requests = [*around.requests[-_MOST_REQUESTS:], self]

    def fail(self, error: BaseException) -> None:
        text = self.recording.snapshots.text
        self.attributes[attr.ERROR_TYPE] = text(type(error).__name__)
        self.content["error"] = text(_message(error))
        if self.step.role is None and self.step.kind != "llm":
            self.content["raised"] = self.recording.snapshots.take(error)
            if type_name(type(error)) == pydantic_errors.NAME:
                self.content["raised"] |= self.recording.snapshots.take(pydantic_errors.state_of(error))
        # The step in which it was raised has the traceback; those that it passed through do not repeat it.
        if self._traceback_recorded != id(error) and isinstance(error, Exception) and self.step.kind != "llm":
            self.content["traceback"] = text(_traceback(error))
        if self.parent is not None and self.step.kind != "llm":
            self.parent._traceback_recorded = id(error)

    def cut_short(self, error: BaseException) -> None:
        """End a step that an exception, such as a signal handler's, has left with nobody else to end it."""
        if not self.is_end_written:
            with faults.guarded("record the end of a step"):
                self.fail(error)
                self.end()

    def end(self, *, final: bool = True, at: int | None = None) -> None:
        """Write the step's end. One that is not `final` may be ended again, with more to say."""
        if os.getpid() != self._pid:
            return  # a forked child is leaving a step that its parent is still in
        status: Status = "error" if attr.ERROR_TYPE in self.attributes else "ok"
        if (spellings := self.recording.snapshots.spellings).unwritten and self.recording.settings.content:
            self.content[SPELLINGS], spellings.unwritten = (
                self.content.get(SPELLINGS, {}) | spellings.unwritten,
                {},
            )
        new = self.recording.kept(self.content)
        attributes = known(self.attributes) if self.attributes else {}
        self.step = ended = self.step.but(content={**self.step.content, **new})
        ended.end_ns, ended.status, ended.attributes = at or now(), status, attributes
        self.recording.write(self.step, new)
        # Only now, so that an end which a signal handler has interrupted can be written again.
        self.content = {}
        if final and self.span is not None and self.span.is_recording():
            settings = self.recording.settings
            host.end(self.span, self.step, content=bool(settings.share_content) and settings.content)
        self.is_end_written = final


def _traceback(error: Exception) -> str:
    """With paths from where Python finds each module, since whole ones would tell an export's reader your name."""
    text = "".join(traceback.format_exception(error, limit=-_TRACEBACK_FRAMES))
    for folder in sorted({*map(str, sys.path), str(Path(__file__).parents[2])} - {""}, key=len, reverse=True):
        text = text.replace(f'File "{folder}{os.sep}', 'File "')
    return text


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception as error:
        signals.let_through(error)
        return ""


class Scope:
    """Makes a frame current, as often as it is entered. A generator's own blocks stay open across its yields."""

    __slots__ = ("_frame", "_host_inside", "_host_outside", "_inside", "_outside")

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._inside: Frame | None = frame
        self._host_inside: Context | None = None

    @property
    def active(self) -> bool:
        frame = current.get()
        while frame is not None and frame is not self._frame:
            frame = frame.parent
        return frame is not None

    # A signal handler may raise at any call. The application's context is switched only while this scope is `active`,
    # so that another `__exit__` can always undo what was half done.
    def __enter__(self) -> None:
        self._outside = current.get()
        if self._frame.span is None:
            current.set(self._inside)
            return
        self._host_outside = host.current()
        current.set(self._inside)
        host.switch(host.with_span(self._frame.span) if self._host_inside is None else self._host_inside)

    def __exit__(self, *error: object) -> None:
        # The garbage collector, or another task, may close a coroutine in the middle of someone else's step.
        if (inside := current.get()) is self._frame or self.active:
            self._inside = inside
            if self._frame.span is not None:
                self._host_inside = host.current()
                host.switch(self._host_outside)
            current.set(self._outside)
