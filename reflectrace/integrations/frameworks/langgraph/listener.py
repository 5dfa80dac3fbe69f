"""Hears the callbacks of one run of a graph, and of the graphs inside it, and makes a step of each node and task.

These steps are blocks, so a replay runs them: a node may change the state in place, or write to a stream.
"""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from reflectrace.capture import frames
from reflectrace.capture.frames import Frame, Scope
from reflectrace.capture.steps import OpenStep
from reflectrace.core import attributes as attr
from reflectrace.integrations.frameworks.hooks import Described, Hooks, start_step
from reflectrace.integrations.frameworks.langgraph.graphs import shape_of
from reflectrace.integrations.frameworks.langgraph.runs import PART, Run, by_name

_HIDDEN = "langsmith:hidden"


@dataclass(frozen=True, slots=True)
class _Runnable:
    # The node or task that it is a part of. Each call of one has a namespace of its own.
    namespace: str | None
    # The nearest step at or above it, if there is one below the graph's.
    frame: Frame | None
    scope: Scope | None
    step: OpenStep | None


class Listener:
    # In the node's own context, so that its step is the current one there.
    run_inline = True
    # A replay stops the agent by raising.
    raise_error = True
    ignore_llm = ignore_chat_model = ignore_retry = ignore_custom_event = True

    def __init__(self, hooks: Hooks, run: Run) -> None:
        self._hooks, self._run = hooks, run
        self._root: UUID | None = None
        self._running: dict[UUID | None, _Runnable] = {}
        self._left_out: set[str] = set()
        self._routing: set[str] = set()
        self.meet(run.graph)

    def meet(self, graph: Any) -> None:
        self._left_out |= shape_of(graph).left_out
        self._routing |= shape_of(graph).routing

    def on_chain_start(self, serialized: object, inputs: object, *, run_id: UUID, **about: Any) -> None:
        metadata, around = about.get("metadata") or {}, self._running.get(about.get("parent_run_id"))
        namespace, name = metadata.get("langgraph_checkpoint_ns"), metadata.get("langgraph_node")
        self._root = self._root or run_id
        frame, scope, step = around.frame if around else None, None, None
        is_node = around is not None and namespace != around.namespace and name is not None
        if is_node:
            self._run.open()
            frame = _innermost(frame or self._run.frame)
            if frame and name not in self._left_out and _HIDDEN not in (about.get("tags") or ()):
                step = start_step(Described(PART, str(name), by_name(inputs)), frame, is_block=True)
            if step is not None:
                frame = step.frame
                frame.attributes[attr.NODE] = attr.ROUTES if name in self._routing else attr.PLAIN
            if frame is not None:
                scope = Scope(frame)
                scope.__enter__()
        self._running[run_id] = _Runnable(namespace, frame, scope, step)

    def on_chain_end(self, outputs: object, *, run_id: UUID, **_: object) -> None:
        if run_id == self._root:
            self._run.result = outputs
        if step := self._leave(run_id):
            if type(outputs).__name__ == "Command":
                step.frame.attributes[attr.NODE] = attr.ROUTES
            step.returned(outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: object) -> None:
        if step := self._leave(run_id):
            step.raised(self._run.as_meant(error))

    def _leave(self, run_id: UUID) -> OpenStep | None:
        ended = self._running.pop(run_id, None)
        if ended and ended.scope:
            ended.scope.__exit__()
        return ended.step if ended else None

    def on_interrupt(self, event: Any) -> None:
        with self._hooks.guarded():
            if event.run_id == self._root:
                self._run.paused_at = event.checkpoint_id

    def on_resume(self, event: Any) -> None:
        checkpoint = None
        with self._hooks.guarded():
            checkpoint = event.checkpoint_id
        self._run.open(checkpoint)


def _innermost(around: Frame | None) -> Frame | None:
    """The current step, such as a tool that runs a graph, if it is inside `around`.

    It may also be a node that has ended, since an async callback cannot undo what it made current.
    """
    found, frame = None, frames.current.get()
    while frame is not None and frame is not around:
        found = (found or frame) if frame.running else None
        frame = frame.parent
    return found if found and frame else around
