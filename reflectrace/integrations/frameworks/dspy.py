"""DSPy: its modules and tools, and the drafts, rewards and advice of `Refine` and `BestOfN`."""

import functools
import importlib
import inspect
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any
from weakref import WeakSet

from reflectrace.capture import frames, interception, wrappers
from reflectrace.capture.episodes import EpisodeSpec
from reflectrace.capture.recording import Recording
from reflectrace.capture.specs import CritiqueSpec, Spec
from reflectrace.capture.steps import OpenStep
from reflectrace.capture.wrappers import Function
from reflectrace.core import attributes as attr
from reflectrace.integrations.automatic import AutomaticEpisodes
from reflectrace.integrations.episode import Undecided
from reflectrace.integrations.frameworks import dspy_cache
from reflectrace.integrations.frameworks.agent_steps import NODE, Turn, agent_name, start_turn
from reflectrace.integrations.frameworks.decorated import is_decorated
from reflectrace.integrations.frameworks.hooks import Described, Hooks, start_step
from reflectrace.model import Review
from reflectrace.recorded.tasks import task_digest

_TOOL, _TRACEBACK = Spec(kind="tool"), Spec(kind="other")
_DRAFT = Spec(kind="generate", output=lambda result: _draft(result))
_OUR_CODE = str(Path(__file__).parents[2])
# The episodes that have had a `Refine` or `BestOfN`. The attempts of a second one are not more of the first's.
_with_a_loop: WeakSet[Recording] = WeakSet()


def attach(hooks: Hooks) -> None:
    dspy: Any = importlib.import_module("dspy")
    modules = _Modules(hooks, dspy)
    # Not through callbacks, with which a replay could skip no tool. They do not hear of the reward either.
    for method in ("__call__", "acall"):
        hooks.replace(dspy.Module, method, lambda call: wrappers.traced(call, modules.start))
        hooks.step(dspy.Tool, method, _tool)
    for loop in modules.loops:
        hooks.require(loop, "__init__", takes=["reward_fn", "threshold", "N"])
        hooks.add(loop, "reward_fn", _reward_property(hooks))
    hooks.replace(
        importlib.import_module("dspy.predict.react"), "format_error_for_lm", partial(_as_without_us, hooks)
    )
    dspy_cache.attach(hooks)


class _Modules:
    def __init__(self, hooks: Hooks, dspy: Any) -> None:
        self._hooks, self._dspy = hooks, dspy
        self.loops = (dspy.Refine, dspy.BestOfN)
        self._adviser = importlib.import_module("dspy.predict.refine").OfferFeedback

    def start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> OpenStep | None:
        module, given = args[0], {**({"args": list(args[1:])} if args[1:] else {}), **kwargs}
        if part := self._hooks.described(self._part_of_a_loop, module, given):
            return start_step(part)
        step = start_turn(self._hooks, lambda: self._turn(module, given))
        if step is None:
            return None
        recording = step.frame.recording
        if isinstance(module, self.loops):
            _with_a_loop.add(recording)
        if isinstance(recording, Undecided) and recording.task is None:
            # In the prompt, the inputs are lost among the instructions for the reply's format.
            recording.task = task_digest(recording.snapshots.arguments(given))
        return step

    def _caller(self) -> Any:
        return next(reversed(self._dspy.settings.caller_modules or ()), None)

    def _part_of_a_loop(self, module: Any, given: dict[str, Any]) -> Described | None:
        around = frames.current.get()
        # A reward function may call modules too.
        if not isinstance(self._caller(), self.loops) or around is None or around.step.kind != "other":
            return None
        if getattr(module, "signature", None) is self._adviser:
            spec = Spec(kind="reflect", output=_advice)
            return Described(spec, "OfferFeedback", {"reward_value": given.get("reward_value")})
        return None if _is_marked(module) else Described(_DRAFT, type(module).__name__, given)

    def _turn(self, module: Any, given: dict[str, Any]) -> Turn | None:
        caller, around = self._caller(), frames.current.get()
        is_loop = isinstance(module, self.loops)
        # Such as the `Predict` inside a `ChainOfThought`.
        is_inner_part = _is_built_in(caller) and around is not None and around.step.kind != "tool"
        if not is_loop and (_is_marked(module) or (is_inner_part and not isinstance(caller, self.loops))):
            return None
        held = vars(caller).items() if caller is not None else ()
        name = next((name for name, value in held if value is module), type(module).__name__)
        turn = Turn(name, given, read=lambda result: result)
        if isinstance(module, self._dspy.Predict | self._dspy.ChainOfThought):
            turn = turn._replace(spec=replace(NODE, attributes={attr.FIELDS: True}))
        if is_loop and not _has_room_for_a_loop():
            return _as_episode(turn, module.N)
        # Its samples never meet, so nothing in the requests would show that they are one task.
        if around is None and any(isinstance(inner, self.loops) for _, inner in module.named_sub_modules()):
            return _as_episode(turn)
        if around is None and isinstance(automatic := interception.automatic, AutomaticEpisodes):
            return turn._replace(parent=automatic.parent_if_continued(given))
        return turn


def _as_episode(turn: Turn, max_attempts: int | None = None) -> Turn:
    return turn._replace(
        spec=EpisodeSpec(kind="other", role="episode", agent=agent_name(), max_attempts=max_attempts)
    )


def _has_room_for_a_loop() -> bool:
    around = frames.current.get()
    if around is None or isinstance(around.recording, Undecided) or around.recording in _with_a_loop:
        return False
    return all(frame.step.kind == "other" and frame.step.role != "attempt" for frame in around.outwards())


def _is_built_in(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("dspy.predict")


def _is_marked(module: Any) -> bool:
    return any(is_decorated(getattr(type(module), method, None)) for method in ("forward", "aforward"))


def _draft(result: Any) -> object:
    """Without the fields that `ChainOfThought` and `ReAct` add to those that the user asked for."""
    if not hasattr(result, "items"):
        return result
    added = {"reasoning", *(("history", "termination_reason") if "termination_reason" in result else ())}
    fields = {name: value for name, value in result.items() if name not in added}
    return next(iter(fields.values())) if len(fields) == 1 else fields or result


def _advice(prediction: Any) -> str:
    return "\n".join(text for text in dict.fromkeys(prediction.advice.values()) if text.strip() != "N/A")


def _tool(call: dict[str, Any]) -> Described | None:
    tool = call.pop("self")
    # `ReAct` hands in its answer through a tool of its own.
    return None if _is_built_in(tool.func) or is_decorated(tool.func) else Described(_TOOL, tool.name, call)


def _reward_property(hooks: Hooks) -> property:
    """The object keeps its own function: DSPy puts the source of that in a prompt, and saves it with a program."""

    def get(loop: Any) -> Any:
        kept = vars(loop)["reward_fn"]
        if hooks.is_active:
            with hooks.guarded():
                return _traced_reward(kept, loop.threshold)
        return kept

    return property(get, lambda loop, reward: vars(loop).update(reward_fn=reward))


def _traced_reward(kept: Function, threshold: float | None) -> Function:
    # DSPy hides the user's function in a lambda.
    reward: Any = (
        inspect.getclosurevars(kept).nonlocals.get("reward_fn", kept) if inspect.isfunction(kept) else kept
    )
    name = getattr(reward, "__name__", type(reward).__name__)
    # A decorator of ours would record the call again, and does not know the threshold.
    if getattr(getattr(reward, "__code__", None), "co_filename", None) == wrappers.__file__:
        kept = reward.__wrapped__
    spec = CritiqueSpec(kind="critique", parse=lambda result: Review(score=float(result)), pass_at=threshold)

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> OpenStep | None:
        return start_step(Described(spec, name, dict(zip(("inputs", "prediction"), args, strict=False))))

    return functools.update_wrapper(wrappers.traced(kept, start), kept)


def _as_without_us(hooks: Hooks, format_error: Function) -> Function:
    """`ReAct` shows the model a tool's traceback. Our frames are no part of that, and a replay has none of its own."""

    def formatted(error: BaseException, *args: Any, **kwargs: Any) -> Any:
        error.__traceback__ = _without_our_frames(error.__traceback__)
        return format_error(error, *args, **kwargs)

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> OpenStep | None:
        described = hooks.described(lambda: Described(_TRACEBACK, "traceback", {"error": str(args[0])}))
        return start_step(described) if described else None

    return wrappers.traced(formatted, start)


def _without_our_frames(entry: TracebackType | None) -> TracebackType | None:
    kept = []
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(_OUR_CODE):
            kept.append(entry)
        entry = entry.tb_next
    for old in reversed(kept):
        entry = TracebackType(entry, old.tb_frame, old.tb_lasti, old.tb_lineno)
    return entry
