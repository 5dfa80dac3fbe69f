"""The decorators. Each works bare, called with options, and called as a `with` block."""

from collections.abc import Callable, Mapping
from typing import Any, get_args, overload

from reflectrace.capture.blocks import Decorated, Marker
from reflectrace.capture.episodes import EpisodeSpec, Label
from reflectrace.capture.recording import Replay
from reflectrace.capture.specs import CritiqueSpec, MemorySpec, Picker, Spec
from reflectrace.model import Kind, MemoryOperation


def _apply(spec: Spec, target: Callable[..., object] | str | None) -> Any:
    return Marker(spec) if target is None or isinstance(target, str) else Marker(spec)(target)


def _name(target: object, name: str | None) -> str | None:
    """`tool("search")` is short for `tool(name="search")`."""
    return target if isinstance(target, str) else name


class _StepDecorator:
    def __init__(self, kind: Kind, doc: str) -> None:
        self._kind = kind
        self.__name__ = kind
        self.__doc__ = f"""{doc}

        Args:
            name: Defaults to the function's.
            output: Picks the text that matters, given the call's result and then any of its arguments.
            replay: "live" runs it in a replay, and "recorded" serves it from the recording.
        """

    @overload
    def __call__(
        self,
        target: Decorated,
        /,
        *,
        name: str | None = None,
        output: Picker | None = None,
        replay: Replay = None,
    ) -> Decorated: ...
    @overload
    def __call__(
        self,
        target: str | None = None,
        /,
        *,
        name: str | None = None,
        output: Picker | None = None,
        replay: Replay = None,
    ) -> Marker: ...
    def __call__(
        self,
        target: Any = None,
        /,
        *,
        name: str | None = None,
        output: Picker | None = None,
        replay: Replay = None,
    ) -> Any:
        return _apply(Spec(kind=self._kind, name=_name(target, name), output=output, replay=replay), target)


plan = _StepDecorator("plan", "Mark a step that decides what to do.")
generate = _StepDecorator("generate", "Mark a step that writes a draft or an answer.")
reflect = _StepDecorator("reflect", "Mark a step that draws a lesson from a failed attempt.")
tool = _StepDecorator("tool", "Mark a call of a tool.")


@overload
def critique(
    target: Decorated,
    /,
    *,
    name: str | None = None,
    output: Picker | None = None,
    replay: Replay = None,
    parse: Picker | None = None,
    pass_at: float | None = None,
    draft: object = None,
) -> Decorated: ...
@overload
def critique(
    target: str | None = None,
    /,
    *,
    name: str | None = None,
    output: Picker | None = None,
    replay: Replay = None,
    parse: Picker | None = None,
    pass_at: float | None = None,
    draft: object = None,
) -> Marker: ...
def critique(
    target: Any = None,
    /,
    *,
    name: str | None = None,
    output: Picker | None = None,
    replay: Replay = None,
    parse: Picker | None = None,
    pass_at: float | None = None,
    draft: object = None,
) -> Any:
    """Mark a step that judges a draft. Its review is read from what it returns.

    Args:
        name: Defaults to the function's.
        output: Picks the text that matters, given the call's result and then any of its arguments.
        replay: "live" runs it in a replay, and "recorded" serves it from the recording.
        parse: Turns the result into a `Review`, or into anything that can be read as one.
        pass_at: The least score that passes.
        draft: The name of the argument being judged, for loops with no generate step. In a block, the draft.
    """
    spec = CritiqueSpec(
        kind="critique",
        name=_name(target, name),
        output=output,
        replay=replay,
        parse=parse,
        pass_at=pass_at,
        draft=draft,
    )
    return _apply(spec, target)


@overload
def episode(
    target: Decorated,
    /,
    *,
    agent: Label = None,
    variant: Label = None,
    task: Label = None,
    series: Label = None,
    max_attempts: int | Picker | None = None,
    labels: Mapping[str, object] | Picker | None = None,
    output: Picker | None = None,
) -> Decorated: ...
@overload
def episode(
    target: str | None = None,
    /,
    *,
    agent: Label = None,
    variant: Label = None,
    task: Label = None,
    series: Label = None,
    max_attempts: int | Picker | None = None,
    labels: Mapping[str, object] | Picker | None = None,
    output: Picker | None = None,
) -> Marker: ...
def episode(
    target: Any = None,
    /,
    *,
    agent: Label = None,
    variant: Label = None,
    task: Label = None,
    series: Label = None,
    max_attempts: int | Picker | None = None,
    labels: Mapping[str, object] | Picker | None = None,
    output: Picker | None = None,
) -> Any:
    """Mark one run of an agent on one task. Each option is a value, or a function of the call's arguments.

    Args:
        agent: Which agent. Defaults to the function's name.
        variant: Which version of it: a prompt, a model, a deployment.
        task: Which problem. Defaults to a readable digest of the arguments.
        series: Calls with the same series, agent, variant and task are one episode.
        max_attempts: The loop's own cap. It is recorded, not enforced.
        labels: Anything else to filter by, such as a tenant.
        output: Picks the text that matters, given the call's result and then any of its arguments.
    """
    spec = EpisodeSpec(
        kind="other",
        role="episode",
        name=_name(target, None),
        output=output,
        agent=agent,
        variant=variant,
        task=task,
        series=series,
        max_attempts=max_attempts,
        labels=labels,
    )
    return _apply(spec, target)


def memory(
    operation: MemoryOperation, *, name: str | None = None, text: Picker | None = None, replay: Replay = None
) -> Marker:
    """Mark a use of the agent's memory. What a read returns, and what the others are given, are the lessons.

    Args:
        operation: "read", "write", "update" or "delete".
        name: Defaults to the function's.
        text: Picks a lesson's text out of one structured record.
        replay: "live" runs it in a replay, rather than serving it from the recording.
    """
    if operation not in get_args(MemoryOperation):
        raise ValueError('memory takes "read", "write", "update" or "delete", as in @rt.memory("read")')
    return Marker(MemorySpec(kind="memory", name=name, operation=operation, text=text, replay=replay))


@overload
def attempt(target: Decorated, /) -> Decorated: ...
@overload
def attempt() -> Marker: ...
def attempt(target: Any = None, /) -> Any:
    """Mark one attempt, for loops whose attempts cannot be inferred. Inside it, nothing is inferred."""
    return _apply(Spec(kind="other", role="attempt"), target)
