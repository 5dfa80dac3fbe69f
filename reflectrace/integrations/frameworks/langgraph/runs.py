"""One call of a graph: an episode, the next call of a paused one, or a step inside something larger."""

import asyncio
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from reflectrace.capture import frames, steps
from reflectrace.capture.arguments import NO_ARGUMENTS, Arguments
from reflectrace.capture.episodes import EpisodeSpec
from reflectrace.capture.frames import Frame
from reflectrace.capture.recording import forget_series, new_id
from reflectrace.capture.specs import Spec
from reflectrace.capture.steps import OpenStep
from reflectrace.core import attributes as attr
from reflectrace.core.values import TYPE, VALUE, Json, first
from reflectrace.integrations.frameworks.agent_steps import TurnSpec, agent_name
from reflectrace.integrations.frameworks.hooks import Hooks
from reflectrace.integrations.frameworks.langgraph.graphs import UNNAMED, shape_of
from reflectrace.integrations.frameworks.langgraph.threads import Thread, Turn
from reflectrace.providers.replies import last_message, reply_in
from reflectrace.recorded.snapshot import Snapshots


@dataclass(frozen=True, kw_only=True, eq=False)
class _PartSpec(TurnSpec):
    def close(self, frame: Frame, arguments: Arguments, result: object, recorded: Json) -> None:
        is_one_command = isinstance(recorded, list) and len(recorded) == 1 and first(recorded[0], "update")
        super().close(frame, arguments, result, recorded[0] if is_one_command else recorded)


PART: Spec = _PartSpec(kind="other")


@dataclass(frozen=True, kw_only=True, eq=False)
class _GraphSpec(EpisodeSpec):
    def _own_task(self, task: str | None, arguments: Arguments) -> object:
        """Each series of ours has one task, which a process that resumes it does not know."""
        return None


class Run:
    """Stands in for the `OpenStep` of the graph's stream. Its result is the last state, and not what it yields."""

    stand_in = None

    def __init__(self, hooks: Hooks, graph: Any, given: Any, config: Any, handlers: list[Any]) -> None:
        self.graph = graph
        self.result: object = None
        # The checkpoint at which it has stopped to wait.
        self.paused_at: str | None = None
        self._hooks, self._name = hooks, shape_of(graph).name
        self._given = by_name(given)
        self._thread = _thread_of(graph, config)
        self._resumes = self._thread is not None and (given is None or type(given).__name__ == "Command")
        self._is_one_agent = shape_of(graph).is_one_agent
        # `astream_events` runs the graph in a task, which it cancels when its reader leaves.
        self._is_read_as_events = any(hasattr(handler, "tap_output_aiter") for handler in handlers)
        self._around: Frame | None = None
        self._step: OpenStep | None = None
        self._turn: Turn | None = None
        self._is_open = self._opens_late = False

    @property
    def frame(self) -> Frame | None:
        return self._step.frame if self._step else None

    @property
    def scope(self) -> AbstractContextManager[None]:
        return self._step.scope if self._step and not self._opens_late else nullcontext()

    def start(self) -> None:
        """Which episode a resumed thread belongs to is known only when its checkpoint has been loaded."""
        self._around = frames.current.get()
        self._opens_late = self._resumes and self._around is None
        if not self._opens_late:
            self.open()

    def open(self, checkpoint: str | None = None) -> None:
        if self._is_open:
            return
        self._is_open, spec = True, PART
        if self._around is None and (self._thread or not self._is_one_agent):
            with self._hooks.guarded():
                spec = self._episode(checkpoint)
        arguments = Arguments(NO_ARGUMENTS.signature, (), self._given)
        self._step = steps.start(spec, self._name, arguments, self._around, is_block=True)
        if self._step and spec is not PART:
            self._step.frame.attributes[attr.STATE] = True

    def _episode(self, checkpoint: str | None) -> Spec:
        turn = self._thread.resumed(checkpoint) if self._thread and self._resumes else None
        if turn is not None and turn.task is None:
            self._given = {}  # or the episode would be named after the answer that resumes it
        turn = turn or Turn(new_id(8), _task_in(Snapshots(mask=str).arguments(self._given)))
        if self._thread:
            self._thread.begin(turn)
            self._turn = turn
        return _GraphSpec(
            kind="other",
            role="episode",
            agent=agent_name(None if self.graph.name == UNNAMED else self.graph.name),
            task=lambda: turn.task,
            series=turn.series if self._thread else None,
        )

    def as_meant(self, error: BaseException) -> BaseException:
        is_left = self._is_read_as_events and isinstance(error, asyncio.CancelledError)
        return GeneratorExit() if is_left else error

    def yielded(self, item: object) -> None:
        """The nodes have recorded all that is in it."""

    def cut_short(self, error: BaseException) -> None:
        if step := self._close(is_finished=False):
            step.cut_short(self.as_meant(error))

    def exhausted(self, result: object = None, *, abandoned: bool = False) -> None:
        if step := self._close(is_finished=not abandoned and self.paused_at is None):
            flags = {attr.ABANDONED: abandoned, attr.PAUSED: self.paused_at}
            step.frame.attributes |= {key: True for key, is_so in flags.items() if is_so}
            step.returned(self.result)

    def _close(self, *, is_finished: bool) -> OpenStep | None:
        if self._thread and self._turn and self._step:
            if is_finished:
                self._thread.finish()
                forget_series(str(self._step.frame.recording.episode_id))
            elif self.paused_at:
                self._thread.pause(self._turn, self.paused_at)
        return self._step


def by_name(state: object) -> dict[str, Any]:
    """A state, as a step's arguments."""
    if isinstance(state, dict) and all(isinstance(key, str) for key in state):
        return dict(state)
    return {"input": state}


def _thread_of(graph: Any, config: Any) -> Thread | None:
    options = {**(graph.config or {}).get("configurable", {}), **config, **(config.get("configurable") or {})}
    # LangGraph's own server passes its checkpointer in this way.
    checkpointer = options.get("__pregel_checkpointer") or graph.checkpointer
    has_one = hasattr(checkpointer, "get_tuple") and options.get("thread_id") is not None
    return Thread(checkpointer, options["thread_id"]) if has_one else None


def _task_in(given: Json) -> list[str] | None:
    """The texts of the input, and of a history only the last. Counters and flags would only clutter it."""
    lone = first(given, "input") if len(given) == 1 else None
    is_state_object = isinstance(lone, dict) and VALUE not in lone and not reply_in(lone)
    state: Json = lone if is_state_object else given
    texts = [_text_in(value) for key, value in state.items() if key != TYPE]
    return list(dict.fromkeys(text for text in texts if text)) or None


def _text_in(value: Json) -> str | None:
    message = last_message(value) if isinstance(value, dict | list) else None
    return message.text if message else value if isinstance(value, str) else None
