"""pydantic-ai: each run of an agent, its tools, and the validation of its output."""

import importlib
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from reflectrace.capture import frames, interception
from reflectrace.capture.specs import Spec
from reflectrace.capture.wrappers import Function
from reflectrace.integrations import process
from reflectrace.integrations.automatic import AutomaticEpisodes
from reflectrace.integrations.episode import Undecided
from reflectrace.integrations.frameworks.decorated import is_decorated
from reflectrace.integrations.frameworks.hooks import Described, Hooks
from reflectrace.integrations.frameworks.validation import ValidatorSpec, always_run

_RUN, _TOOL = Spec(kind="other"), Spec(kind="tool")
# The thread that waits in `run_sync`.
_waiting_worker: ContextVar[object] = ContextVar("reflectrace_waiting_worker", default=None)


def attach(hooks: Hooks) -> None:
    ai: Any = importlib.import_module("pydantic_ai")
    invalid = importlib.import_module("pydantic").ValidationError
    validator = ValidatorSpec(
        kind="other", rejects_with=(ai.ModelRetry, ai.exceptions.ToolRetryError, invalid)
    )
    capability = _capability(hooks, validator)

    def with_capability(iterate: Function) -> Function:
        # A plain function, which is off the stack when pydantic-ai looks there for the agent's name.
        def start(*args: Any, **kwargs: Any) -> Any:
            if hooks.is_active:
                kwargs["capabilities"] = [*(kwargs.get("capabilities") or ()), capability(_worker())]
            return iterate(*args, **kwargs)

        return start

    # Every way to run an agent goes through `iter`.
    hooks.replace(ai.Agent, "iter", with_capability, takes=["capabilities"])
    hooks.replace(importlib.import_module("pydantic_ai.agent").AbstractAgent, "run_sync", _noting_the_worker)
    # Inside the capabilities' hooks and the count of tool calls, so that those still run in a replay.
    hooks.step(ai.CombinedToolset, "call_tool", _tool, takes=["name", "tool_args", "tool"])
    # Private, since the public `wrap_output_process` tells neither whether there are validators nor which.
    output = importlib.import_module("pydantic_ai._output")
    hooks.step(
        output.OutputValidator, "validate", partial(_validator, validator), takes=["result", "run_context"]
    )
    hooks.step(
        output,
        "execute_output_function",
        partial(_output_function, validator),
        takes=["function_schema", "run_context", "args"],
    )


def _worker() -> object:
    return _waiting_worker.get() or process.worker()


def _noting_the_worker(run_sync: Function) -> Function:
    # pydantic-ai looks past a frame with this `self` when it searches the stack for the agent's name.
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        noted = _waiting_worker.set(process.worker())
        try:
            return run_sync(self, *args, **kwargs)
        finally:
            _waiting_worker.reset(noted)

    return run


def _place(ctx: Any, worker: object) -> None:
    """A run has an asyncio task of its own, and belongs with the earlier runs of the worker that asked for it."""
    around, automatic = frames.current.get(), interception.automatic
    waiting = around.recording if around else None
    if (
        isinstance(waiting, Undecided)
        and waiting.episode is None
        and isinstance(automatic, AutomaticEpisodes)
    ):
        waiting.worker = worker
        # A history that ends in calls with no result is of a run that waited for approval.
        answered = {
            getattr(part, "tool_call_id", None)
            for last in ctx.messages[-1:]
            for part in last.parts
            if last.kind == "request"
        }
        asked = [call.tool_call_id for last in ctx.messages[-2:] for call in getattr(last, "tool_calls", ())]
        automatic.resume(waiting, [call for call in asked if call not in answered])


def _capability(hooks: Hooks, validator: Spec) -> Callable[[object], object]:
    base: Any = importlib.import_module("pydantic_ai.capabilities").AbstractCapability
    hooks.require(base, "wrap_run", takes=["ctx", "handler"])
    hooks.require(base, "wrap_output_validate", takes=["ctx", "output_context", "output", "handler"])

    def run(ctx: Any) -> Described:
        return Described(_RUN, ctx.agent.name or "agent", {"prompt": ctx.prompt})

    def schema(ctx: Any, about: Any, output: object) -> Described | None:
        if ctx.partial_output:
            return None
        name = getattr(about.output_type, "__name__", None) or "output_type"
        return Described(validator, "output_type" if about.has_function else name, {"output": output})

    class Reflectrace(base):  # type: ignore[misc]
        def __init__(self, worker: object) -> None:
            self._worker = worker

        async def wrap_run(self, ctx: Any, *, handler: Function) -> Any:
            with always_run(hooks.described(run, ctx)) as outcome:
                with hooks.guarded():
                    _place(ctx, self._worker)
                result = await handler()
                outcome.result = getattr(result, "output", None)
            return result

        async def wrap_output_validate(
            self, ctx: Any, *, output_context: Any, output: Any, handler: Function
        ) -> Any:
            with always_run(hooks.described(schema, ctx, output_context, output)):
                return await handler(output)

    return Reflectrace


def _tool(call: dict[str, Any]) -> Described | None:
    # A toolset of the user's own may be a combined one too.
    around = frames.current.get()
    tool = call["tool"]
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    if (around and around.step.kind == "tool") or is_decorated(getattr(schema, "function", None)):
        return None
    return Described(_TOOL, call["name"], dict(call["tool_args"]))


def _validator(spec: Spec, call: dict[str, Any]) -> Described | None:
    if call["run_context"].partial_output or is_decorated(call["self"].function):
        return None
    return Described(spec, _name_of(call["self"].function), {"output": call["result"]})


def _output_function(spec: Spec, call: dict[str, Any]) -> Described | None:
    if call["run_context"].partial_output or is_decorated(call["function_schema"].function):
        return None
    return Described(spec, _name_of(call["function_schema"].function), dict(call["args"]))


def _name_of(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))
