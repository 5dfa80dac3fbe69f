"""Steps that are started and ended explicitly, under any parent and from any thread.

Nothing that goes wrong in here reaches the agent.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, TypeAlias

from reflectrace.capture import frames, interception, randomness, reported, settings, unseen
from reflectrace.capture.arguments import Arguments
from reflectrace.capture.frames import Frame, Scope
from reflectrace.capture.hooks import pools, transports
from reflectrace.capture.recording import StandIn, StepCall
from reflectrace.capture.requests import as_replayed
from reflectrace.capture.specs import Spec
from reflectrace.capture.yields import Yields
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.import_lock import importing
from reflectrace.core.values import Json
from reflectrace.providers.registry import unread_body

# Opens the step for a call with these arguments and keywords.
Start: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], "OpenStep | None"]


@cache
def set_up() -> None:
    """At the first step, so that importing reflectrace changes nothing in the process."""
    with importing:
        for install in (transports.install, pools.install, randomness.install):
            with faults.guarded("hook into a library, so some steps may be missing"):
                install()


def start(
    spec: Spec, name: str, arguments: Arguments, parent: Frame | None, *, is_block: bool = False
) -> "OpenStep | None":
    """None when nothing is recorded. In a replay, raises for a step that must not run."""
    call = None
    try:
        if parent is None:
            if settings.disabled():
                return None
            set_up()
            if interception.automatic is not None and spec.role != "episode":
                parent = interception.automatic.parent_for_step(spec, name, arguments)
        if parent is not None and interception.session is not None and interception.automatic is not None:
            interception.automatic.prepare_to_serve(parent, spec, name, arguments)
        frame = spec.open(parent, name, arguments)
    except Exception as error:
        # In a replay, going on untraced would mean going on live.
        if interception.session is not None:
            raise
        faults.report("record the start of a step", error)
        return None
    if frame is None:
        return None
    try:
        call = OpenStep(spec, frame, arguments)
        if frame.recording.director is not None:
            call.stand_in = frame.recording.director.stand_in(
                StepCall(frame.recording, frame.step, spec.replay, spec.output is not None, is_block)
            )
    except BaseException as error:  # a replay's refusal, or a signal handler's exception
        (call or frame).cut_short(error)
        raise
    return call


class OpenStep:
    def __init__(self, spec: Spec, frame: Frame, arguments: Arguments) -> None:
        self.spec = spec
        self.frame = frame
        self.arguments = arguments
        self.scope = Scope(frame)
        self.stand_in: StandIn | None = None
        self._random_before = randomness.memories()

    @cached_property
    def _yields(self) -> Yields:
        return Yields(self.frame.recording.snapshots)

    def returned(self, result: object) -> None:
        self._end_after(self._record_result, result)

    def raised(self, error: BaseException) -> None:
        self._end_after(self._record_error, error)

    def exhausted(self, result: object = None, *, abandoned: bool = False) -> None:
        """A generator's output is what it returned, else the text that it gave, else the reply it relayed."""
        self.frame.attributes[attr.ABANDONED] = abandoned or None
        self._end_after(self._record_yields, result)

    def _end_after(self, record: Callable[[Any], None], outcome: object) -> None:
        try:
            record(outcome)
            self._end()
        except BaseException as interruption:  # a signal handler's, since our own faults only warn
            self.frame.cut_short(interruption)
            raise

    def _record_result(self, result: object) -> None:
        try:
            frame = self.frame
            if not (self.stand_in and self._take_over(self.stand_in)):
                recorded = frame.recording.snapshots.take(result)
                if type(recorded) is dict:
                    reported.from_return_value(frame, result, recorded)
                self.spec.close(frame, self.arguments, result, recorded)
                if frame.streams and type(recorded) is dict and (body := unread_body(recorded)):
                    self._await_reply(body)
        except Exception as error:
            faults.report("record a step's result", error)

    def _await_reply(self, body: Json) -> None:
        """The output is unknown until the caller has read the response. The ids around it are no output."""
        frame = self.frame

        def on_reply(text: str) -> None:
            self.spec.close(frame, self.arguments, text, frame.recording.snapshots.take(text))
            frame.content["output"] = frame.content.pop("result")
            # Of two records of a step, the store keeps the one that ends later.
            frame.end(final=False, at=(frame.step.end_ns or frames.now()) + 1)

        if self.spec.output is None and self.spec.kind != "memory":
            frame.content["output"] = body
            # A replay compares an episode's output as it is when the episode ends.
            frame.on_reply = None if self.spec.role == "episode" else on_reply

    def _record_error(self, error: BaseException) -> None:
        try:
            if isinstance(error, GeneratorExit):
                self.frame.attributes[attr.ABANDONED] = True
            elif _is_a_pause(error):
                self.frame.attributes[attr.PAUSED] = True
                self.frame.content["raised"] = self.frame.recording.snapshots.take(error)
            elif not (isinstance(error, SystemExit) and error.code in (0, None)):
                self.frame.fail(error)
                self.spec.close_with_error(self.frame, error)
            if "_yields" in vars(self):
                self.frame.content["yielded"] = self._yields.recorded(None)
            if self.stand_in:
                self._take_over(self.stand_in)
        except Exception as fault:
            faults.report("record a step's error", fault)

    def cut_short(self, error: BaseException) -> None:
        """Leave the step and end it with the error, from whatever state it is in. Does nothing once it has ended."""
        if not self.frame.is_end_written:
            self.scope.__exit__()
            self.raised(error)

    def yielded(self, item: object) -> None:
        try:
            self._yields.add(item)
        except Exception as error:
            faults.report("record what a generator gave", error)

    def _record_yields(self, result: object) -> None:
        try:
            self.frame.content["yielded"] = self._yields.recorded(result)
            if result is None:
                result = self._yields.text or (self.reply() if self.spec.role is None else None)
            if result is None and (items := self._yields.readable_items):
                self.frame.content["result"] = items
        except Exception as error:
            faults.report("record what a generator gave", error)
        self._record_result(result)

    def reply(self) -> str | None:
        """Of the latest model request inside, as far as it has been read."""
        self._write_open_streams()
        return self.frame.reply

    def _take_over(self, stand_in: StandIn) -> bool:
        """Whether the step was served from a recording, whose attributes and content it then gets."""
        frame, recorded = self.frame, stand_in.recorded()
        if recorded is not None:
            frame.attributes |= as_replayed(recorded.attributes)
            frame.content |= {
                key: item for key, item in recorded.content.items() if key not in frame.step.content
            }
            frame.note_usage()
        return recorded is not None

    def _write_open_streams(self) -> None:
        for write_so_far in list(self.frame.streams.values()):
            write_so_far()

    def _may_be_served(self) -> bool:
        """Whether a replay may skip it at one go. While a generator is open, its caller draws numbers too."""
        frame, spec = self.frame, self.spec
        if frame.requests and spec.kind not in ("tool", "memory") and spec.replay != "recorded":
            return False
        is_replayable = frame.step.episode_id is not None and frame.recording.settings.content
        return is_replayable and spec.role is None and "yielded" not in frame.content

    def _end(self) -> None:
        try:
            if self.frame.parent is None or self.spec.role == "episode":
                self._write_open_streams()
                unseen.warn_if_any(self.frame)
            if (states := self.frame.random_states) is not None and (
                used := randomness.of_those_used(states)
            ):
                self.frame.content["random"] = used
            elif self._may_be_served() and (after := randomness.after_drawing(self._random_before)):
                self.frame.content["random_after"] = after
            self.frame.end()
            if self.spec.role == "episode" and self.frame.recording.director is not None:
                self.frame.recording.director.call_ended(self.frame.step)
        except Exception as error:
            faults.report("record the end of a step", error)
            self.frame.is_end_written = True  # another try would fail alike


def _is_a_pause(error: BaseException) -> bool:
    """LangGraph raises to wait for a person, and to hand over to another graph. Decorators alone see that too."""
    return any(
        (kind.__module__, kind.__name__) == ("langgraph.errors", "GraphBubbleUp")
        for kind in type(error).__mro__
    )
