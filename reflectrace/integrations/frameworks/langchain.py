"""LangChain's tools and retrievers. A chain needs nothing, since its requests show its loop."""

import importlib
import inspect
from typing import Any

from reflectrace.capture import interception
from reflectrace.capture.specs import Spec
from reflectrace.capture.wrappers import Function
from reflectrace.integrations.frameworks.decorated import is_decorated
from reflectrace.integrations.frameworks.hooks import Described, Hooks

_TOOL = Spec(kind="tool")


def attach(hooks: Hooks) -> None:
    tool = importlib.import_module("langchain_core.tools.base").BaseTool
    retriever = importlib.import_module("langchain_core.retrievers").BaseRetriever

    def recorded(run: Function) -> Function:
        return _answering_its_call(hooks.as_step(run, _tool_call))

    for name in ("run", "arun"):
        hooks.replace(tool, name, recorded, takes=("tool_input", "tool_call_id"))
    for name in ("invoke", "ainvoke"):
        hooks.step(retriever, name, _search, takes=("input",))


def _tool_call(call: dict[str, Any]) -> Described | None:
    tool, given = call["self"], call["tool_input"]
    # `_run` and `_arun` are what LangChain has the authors of a tool class write.
    if any(is_decorated(getattr(tool, name, None)) for name in ("func", "coroutine", "_run", "_arun")):
        return None
    if not isinstance(given, dict):
        return Described(_TOOL, tool.name, {"input": given})
    return Described(
        _TOOL, tool.name, {key: given[key] for key in given if not _is_injected(tool, key, given)}
    )


def _is_injected(tool: Any, key: str, given: dict[str, Any]) -> bool:
    """Such as the graph's state or store, which the model neither sees nor gives."""
    if type(given[key]).__name__ == "ToolRuntime":
        return True
    return key in getattr(tool.args_schema, "model_fields", ()) and key not in tool.args


def _search(call: dict[str, Any]) -> Described:
    return Described(_TOOL, call["self"].get_name(), {"query": call["input"]})


def _answering_its_call(run: Function) -> Function:
    """Of two calls with the same arguments, a replay may serve either's message. Each must bear its own call's id."""

    def addressed(result: Any, kwargs: dict[str, Any]) -> Any:
        call_id = kwargs.get("tool_call_id")
        if interception.session is not None and call_id and hasattr(result, "tool_call_id"):
            result.tool_call_id = call_id
        return result

    def plain(*args: Any, **kwargs: Any) -> Any:
        return addressed(run(*args, **kwargs), kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return addressed(await run(*args, **kwargs), kwargs)

    return awaited if inspect.iscoroutinefunction(run) else plain
