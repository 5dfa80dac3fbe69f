"""The steps of a framework that is made of agents: a team's run, an agent's turn and a tool's call."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from reflectrace.capture import frames, interception, wrappers
from reflectrace.capture.arguments import Arguments, Signature
from reflectrace.capture.episodes import EpisodeSpec
from reflectrace.capture.frames import Frame
from reflectrace.capture.recording import new_id
from reflectrace.capture.specs import Spec
from reflectrace.capture.steps import OpenStep
from reflectrace.capture.wrappers import Function
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json
from reflectrace.integrations import process
from reflectrace.integrations.automatic import AutomaticEpisodes
from reflectrace.integrations.frameworks.hooks import Described, Hooks, start_step
from reflectrace.recorded.rebuild import rebuild

TOOL = Spec(kind="tool")
_EFFECTS = "effects"
_MARK = "__reflectrace_wraps_overrides__"


@dataclass(frozen=True, kw_only=True, eq=False)
class TurnSpec(Spec):
    attributes: dict[str, Any] = field(default_factory=dict)

    def _attributes(self) -> dict[str, Any]:
        return self.attributes

    def close(self, frame: Frame, arguments: Arguments, result: object, recorded: Json) -> None:
        """With no output of its own, the step can be given a role by inference."""
        if recorded is not None:
            frame.content["result"] = recorded


# One that may be plain code or a person, and a critic all the same.
NODE = TurnSpec(kind="other", attributes={attr.NODE: attr.PLAIN})
ASIDE = TurnSpec(kind="other", attributes={attr.ASIDE: True})
# A replay finds a step that begins with a tool by what it was given.
RESUMED = {"resumed": True}


class Turn(NamedTuple):
    """Work whose result only the framework can make. A replay runs it, and serves what it asks for inside."""

    name: str
    given: dict[str, Any]
    # From what the call returns, or from each item that it yields, to the result. None where that has none.
    read: Callable[[Any], object] = lambda _: None
    # Whether a yielded item is the last. Callers often stop at that one, and leave the generator open.
    is_last: Callable[[Any], bool] = lambda _: False
    spec: Spec = TurnSpec(kind="other")
    # In place of the step that is current.
    parent: Frame | None = None
    on_start: Callable[[Frame], None] = lambda _: None
    # Whether an item says that a limit, and no critic, has ended the work.
    is_cut_off: Callable[[Any], bool] = lambda _: False


class Job(NamedTuple):
    """A team's task. A later run that resumes it goes on in the same episode."""

    task: str | None
    series: str

    @classmethod
    def new(cls, task: str | None) -> "Job":
        return cls(task, new_id(8))


def agent_name(own: str | None = None) -> str:
    """`--agent`, else the name that a team or graph has of its own, else the name of the script."""
    automatic = interception.automatic
    chosen = automatic.options.agent if isinstance(automatic, AutomaticEpisodes) else None
    return chosen or own or process.name()


def as_episode(turn: Turn, job: Job, team_name: str | None) -> Turn:
    spec = EpisodeSpec(
        kind="other",
        role="episode",
        agent=agent_name(team_name),
        task=lambda: job.task and [job.task],  # in a list, which gets shortened
        series=job.series,
    )
    return turn._replace(spec=spec)


class _OpenTurn(OpenStep):
    def __init__(self, hooks: Hooks, turn: Turn, started: OpenStep) -> None:
        super().__init__(started.spec, started.frame, started.arguments)
        self._hooks, self._turn = hooks, turn
        self._result: object = None
        self._reader = process.worker()

    def yielded(self, item: object) -> None:
        is_last = False
        with self._hooks.guarded():
            if (result := self._turn.read(item)) is not None:
                self._result = result
            is_last = self._turn.is_last(item)
            if self._turn.is_cut_off(item):
                # The episode may be one of the user's own, around this run.
                for frame in self.frame.outwards():
                    frame.attributes[attr.CUT_OFF] = True
        if is_last:
            self.exhausted()

    def exhausted(self, result: object = None, *, abandoned: bool = False) -> None:
        if self.frame.running:
            self.frame.attributes[attr.ABANDONED] = (abandoned and self.spec.role == "episode") or None
            super().returned(self._result)

    def returned(self, result: object) -> None:
        self.yielded(result)
        self.exhausted()

    def raised(self, error: BaseException) -> None:
        # A generator that its reader has left is closed in a task of asyncio's, which the program's end cancels.
        if isinstance(error, asyncio.CancelledError) and process.worker() is not self._reader:
            self.exhausted(abandoned=True)
        elif self.frame.running:
            super().raised(error)


def start_turn(hooks: Hooks, describe: Callable[[], Turn | None]) -> OpenStep | None:
    turn = hooks.described(describe)
    started = turn and _start(turn.spec, turn.name, turn.given, turn.parent, is_block=True)
    if turn is None or started is None:
        return None
    turn.on_start(started.frame)
    return _OpenTurn(hooks, turn, started)


def turns(hooks: Hooks, describe: Callable[[dict[str, Any]], Turn | None]) -> Callable[[Function], Function]:
    """A wrapper for `Hooks.replace`. `describe` gets the call's arguments by name."""

    def wrap(target: Function) -> Function:
        signature = Signature(target)

        def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> OpenStep | None:
            return start_turn(hooks, lambda: describe(Arguments(signature, args, kwargs).everything()))

        return wrappers.traced(target, start)

    return wrap


def _start(
    spec: Spec, name: str, given: dict[str, Any], parent: Frame | None = None, *, is_block: bool = False
) -> OpenStep | None:
    parent = parent or frames.current.get()
    identity: tuple[Hashable, ...] = (spec.kind, name)
    # One method of an agent or a tool hands the work to another, or to that of its base class.
    if parent is not None and parent.identity == identity and parent.running:
        return None
    started = start_step(Described(spec, name, given), parent, is_block=is_block)
    if started is not None and spec.role is None:
        started.frame.identity = identity
    return started


class Effects(Protocol):
    """What a tool does to the framework's run, apart from returning a result."""

    def read(self, step: Frame) -> dict[str, Any]: ...

    def repeat(self, effects: dict[str, Any]) -> None: ...


async def run_tool(
    hooks: Hooks,
    describe: Callable[[], Described | None],
    work: Callable[[], Awaitable[Any]],
    effects: Effects | None = None,
) -> Any:
    """In a replay, the effects are repeated and the work is not."""
    __tracebackhide__ = True
    described = hooks.described(describe)
    call = described and _start(*described)
    if not call:
        return await work()
    try:
        with call.scope:
            result = await (call.stand_in.coroutine() if call.stand_in else work())
    except BaseException as error:
        call.raised(error)
        raise
    with hooks.guarded():
        if effects and not call.stand_in and (found := effects.read(call.frame)):
            call.frame.content[_EFFECTS] = call.frame.recording.snapshots.take(found)
    call.returned(result)
    if effects and call.stand_in and (recorded := call.frame.step.content.get(_EFFECTS)):
        effects.repeat(rebuild(recorded))
    return result


def replace_overrides(
    hooks: Hooks, base: Any, name: str, wrap: Callable[[Function], Function], *, takes: tuple[str, ...] = ()
) -> None:
    """As `Hooks.replace`, for a method that subclasses override, those that are defined later too."""

    def marked(target: Function) -> Function:
        wrapper = wrap(target)
        setattr(wrapper, _MARK, True)
        return wrapper

    def replace_in(subclass: type) -> None:
        found = inspect.getattr_static(subclass, name)
        is_inherited = name not in vars(subclass)
        if inspect.isfunction(found) and not (is_inherited and hasattr(found, _MARK)):
            setattr(subclass, name, functools.update_wrapper(marked(found), found))

    def replace_below(parent: Any) -> None:
        subclasses: list[type] = type.__subclasses__(parent)
        for subclass in subclasses:
            if name in vars(subclass):
                hooks.replace(subclass, name, marked)
            replace_below(subclass)

    earlier = vars(base).get("__init_subclass__")

    def on_subclass(subclass: Any, /, **options: Any) -> None:
        (earlier.__get__(None, subclass) if earlier else super(base, subclass).__init_subclass__)(**options)
        if hooks.is_active:
            with hooks.guarded():
                replace_in(subclass)

    hooks.replace(base, name, marked, takes=takes)
    replace_below(base)
    base.__init_subclass__ = classmethod(on_subclass)
