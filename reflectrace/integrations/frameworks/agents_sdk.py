"""The OpenAI Agents SDK: a step for each run, tool call and guardrail. The SDK's own tracing is left alone."""

import asyncio
import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

from reflectrace.capture import frames, settings
from reflectrace.capture.arguments import Arguments, Signature
from reflectrace.capture.frames import Frame
from reflectrace.capture.proxy import TracedObject
from reflectrace.capture.steps import OpenStep
from reflectrace.capture.wrappers import Function, traced
from reflectrace.core import signals
from reflectrace.core.values import plain, structured, text_of
from reflectrace.integrations.frameworks.agent_steps import (
    ASIDE,
    RESUMED,
    TOOL,
    Turn,
    run_tool,
    start_turn,
    turns,
)
from reflectrace.integrations.frameworks.decorated import is_decorated
from reflectrace.integrations.frameworks.hooks import Described, Hooks, start_step
from reflectrace.integrations.frameworks.validation import ValidatorSpec, always_run
from reflectrace.recorded.snapshot import Snapshots

_RUN = ("starting_agent", "input")
_CHECK = ("agent", "agent_output")


class TripwireError(Exception):
    """A guardrail's rejection, in the form that a validator's has. It never reaches the agent."""


_GUARDRAIL = ValidatorSpec(kind="other", rejects_with=(TripwireError,))


def attach(hooks: Hooks) -> None:
    agents: Any = importlib.import_module("agents")
    for method in ("run", "run_sync"):
        hooks.replace(agents.Runner, method, turns(hooks, _run), takes=_RUN)
    hooks.replace(agents.Runner, "run_streamed", partial(_streamed, hooks), takes=_RUN)
    hooks.replace(agents.OutputGuardrail, "run", partial(_guardrail, hooks, agents), takes=_CHECK)
    hooks.replace(agents.InputGuardrail, "run", turns(hooks, _input_guardrail))
    hooks.replace(agents.Agent, "get_all_tools", partial(_with_executors, hooks, agents))
    # Private names, since no public hook can keep a tool from running. Replacing each tool's `on_invoke_tool`
    # would, but the SDK decides on approvals by the type of that.
    execution = importlib.import_module("agents.run_internal.tool_execution")
    hooks.replace(
        execution,
        "_invoke_function_tool_with_metadata",
        partial(_tool, hooks, agents.tool._FunctionToolInvocationResult),
        takes=("function_tool", "arguments"),
    )


def _run(call: dict[str, Any]) -> Turn:
    # Otherwise it is the state of a run that was paused for an approval.
    given = {"input": call["input"]} if isinstance(call["input"], str | list) else RESUMED
    return Turn(call["starting_agent"].name, given, read=lambda result: result.final_output)


def _streamed(hooks: Hooks, target: Function) -> Function:
    """The run goes on in a task of the SDK's, whether or not its events are read."""
    signature = Signature(target)

    def run_streamed(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        step = start_turn(hooks, lambda: _run(Arguments(signature, args, kwargs).everything()))
        if step is None:
            return target(*args, **kwargs)
        try:
            with step.scope:
                result = target(*args, **kwargs)
        except BaseException as error:
            step.raised(error)
            raise
        with hooks.guarded():
            result.run_loop_task.add_done_callback(partial(_end_streamed, step, result))
        if not hooks.is_active:
            step.exhausted()
        return result

    return run_streamed


def _end_streamed(step: OpenStep, result: Any, task: "asyncio.Task[Any]") -> None:
    if task.cancelled():
        step.exhausted()  # its reader has seen enough
    elif error := task.exception():
        step.raised(error)
    else:
        step.returned(result)


def _input_guardrail(call: dict[str, Any]) -> Turn | None:
    if is_decorated(call["self"].guardrail_function):
        return None
    return Turn(call["self"].get_name(), {}, read=lambda result: result.output, spec=ASIDE)


def _guardrail(hooks: Hooks, agents: Any, target: Function) -> Function:
    signature = Signature(target)

    async def run(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        call, result = Arguments(signature, args, kwargs).everything(), None
        if (described := hooks.described(_check, call)) is None:
            return await target(*args, **kwargs)
        try:
            with always_run(described):
                result, objection = await target(*args, **kwargs), None
                with hooks.guarded():
                    objection = _objection(result.output)
                if objection is not None:
                    raise TripwireError(objection)
        except TripwireError as tripwire:
            if result is None:  # a fork has given it other feedback
                output = agents.GuardrailFunctionOutput(output_info=str(tripwire), tripwire_triggered=True)
                checked = {name: call[name] for name in _CHECK}
                return agents.OutputGuardrailResult(guardrail=call["self"], output=output, **checked)
        return result

    return run


def _check(call: dict[str, Any]) -> Described | None:
    if is_decorated(call["self"].guardrail_function):
        return None
    return Described(_GUARDRAIL, call["self"].get_name(), {"output": call["agent_output"]})


def _objection(output: Any) -> str | None:
    if not output.tripwire_triggered:
        return None
    return text_of(plain(Snapshots(settings.current().mask).take(output.output_info))) or ""


def _with_executors(hooks: Hooks, agents: Any, target: Function) -> Function:
    """The tools that are no function tools, but run here all the same, are traced as a run comes across them."""

    async def get_all_tools(*args: Any, **kwargs: Any) -> Any:
        tools = await target(*args, **kwargs)
        if hooks.is_active:
            with hooks.guarded():
                for tool in tools:
                    _trace_executors(hooks, agents, tool)
        return tools

    return get_all_tools


def _trace_executors(hooks: Hooks, agents: Any, tool: Any) -> None:
    def trace(owner: Any, method: str, name: str, given: Callable[..., dict[str, Any]]) -> None:
        def start(args: tuple[Any, ...], _: dict[str, Any]) -> OpenStep | None:
            # The SDK passes the arguments by position, and only during a run.
            is_the_sdks = args and frames.current.get()
            described = hooks.described(lambda: Described(TOOL, name, given(*args))) if is_the_sdks else None
            return start_step(described) if described else None

        if (executor := getattr(owner, method, None)) and not is_decorated(executor):
            with signals.suppress(AttributeError):  # an editor that takes no attributes
                setattr(owner, method, TracedObject(executor, traced(executor, start), _untraced))

    if isinstance(tool, agents.ShellTool | agents.LocalShellTool):
        trace(tool, "executor", tool.name, lambda request: {"action": request.data.action})
    elif isinstance(tool, agents.CustomTool):
        trace(tool, "on_invoke_tool", tool.name, lambda _, text: {"input": text})
    elif isinstance(tool, agents.ApplyPatchTool):
        for edit in ("create_file", "update_file", "delete_file"):
            trace(tool.editor, edit, edit, lambda change: {"path": change.path, "diff": change.diff})


def _untraced(copy: object) -> object:
    """A copy of an executor is traced again by the run that uses it."""
    return copy


class _Invocation:
    """The SDK's record of a tool call, as a result and the one flag that comes with it."""

    def __init__(self) -> None:
        self.record: Any = None
        self.flags: dict[str, Any] = {}

    def read(self, step: Frame) -> dict[str, Any]:
        return {"is_sdk_generated_error": True} if self.record.is_sdk_generated_error else {}

    def repeat(self, effects: dict[str, Any]) -> None:
        self.flags = effects


def _tool(hooks: Hooks, build: Any, target: Function) -> Function:
    async def invoke(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        invocation = _Invocation()

        def describe() -> Described | None:
            tool, given = kwargs["function_tool"], structured(kwargs["arguments"] or "{}")
            if is_decorated(getattr(tool, "__wrapped__", None)):
                return None
            return Described(TOOL, tool.name, given if isinstance(given, dict) else {"arguments": given})

        async def work() -> Any:
            invocation.record = await target(*args, **kwargs)
            return getattr(invocation.record, "output", None)

        output = await run_tool(hooks, describe, work, invocation)
        return invocation.record or build(output, **invocation.flags)

    return invoke
