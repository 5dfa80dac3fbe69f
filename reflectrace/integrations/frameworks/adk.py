"""Google's Agent Development Kit: a workflow's run is an episode, and its agents, nodes and tools are steps."""

import importlib
import inspect
from collections import OrderedDict
from functools import partial
from typing import Any

from reflectrace.capture import frames
from reflectrace.capture.frames import Frame
from reflectrace.capture.recording import MOST_SERIES
from reflectrace.capture.specs import Spec
from reflectrace.capture.wrappers import Function
from reflectrace.core import attributes as attr
from reflectrace.integrations.frameworks.agent_steps import (
    NODE,
    RESUMED,
    TOOL,
    Job,
    Turn,
    as_episode,
    replace_overrides,
    run_tool,
    turns,
)
from reflectrace.integrations.frameworks.decorated import is_decorated
from reflectrace.integrations.frameworks.hooks import Described, Hooks

# The fields of a tool's actions that have the id of its call as their key. That id is new in each run.
_BY_CALL = ("requested_auth_configs", "requested_tool_confirmations")

# The latest of each session.
_jobs: OrderedDict[tuple[str, str, str], Job] = OrderedDict()


def attach(hooks: Hooks) -> None:
    runners, agents, workflow, tools = (
        importlib.import_module(f"google.adk.{name}")
        for name in ("runners", "agents", "workflow", "tools.base_tool")
    )
    run, agent = partial(_run, agents.LlmAgent), partial(_agent, agents.LlmAgent)
    hooks.replace(
        runners.Runner, "run_async", turns(hooks, run), takes=("new_message", "session_id", "invocation_id")
    )
    hooks.replace(agents.BaseAgent, "run_async", turns(hooks, agent))
    node = partial(_node, (agents.BaseAgent, workflow.Workflow))
    hooks.replace(workflow.BaseNode, "run", turns(hooks, node), takes=("node_input",))
    replace_overrides(
        hooks, tools.BaseTool, "run_async", partial(_tool, hooks), takes=("args", "tool_context")
    )


def _run(llm_agent: Any, call: dict[str, Any]) -> Turn | None:
    root, message = call["self"].agent, _text_of(call["new_message"])
    given = {"message": message} if message else RESUMED
    if isinstance(root, llm_agent):
        # It may be one turn of a chat, or of a loop of the user's own. Its first request will tell.
        return Turn(root.name, given, read=_answer)
    if frames.current.get() is not None:
        return None
    return as_episode(Turn(root.name, given), _job_of(call, message), root.name)


def _job_of(call: dict[str, Any], message: str | None) -> Job:
    """A run that was paused goes on with an answer to one of its calls, or by its id."""
    session = (call["self"].app_name, call["user_id"], call["session_id"])
    parts = (call["new_message"] and call["new_message"].parts) or ()
    resumes = call["invocation_id"] or any(part.function_response for part in parts)
    earlier = _jobs.pop(session, None)
    job = _jobs[session] = earlier if resumes and earlier else Job.new(message)
    if len(_jobs) > MOST_SERIES:
        _jobs.popitem(last=False)
    return job


def _agent(llm_agent: type, call: dict[str, Any]) -> Turn | None:
    agent = call["self"]
    # One that only runs others would stand across the attempts.
    only_runs_others = agent.sub_agents and not isinstance(agent, llm_agent)
    return None if only_runs_others else Turn(agent.name, {}, read=_answer)


def _node(recorded_elsewhere: tuple[type, ...], call: dict[str, Any]) -> Turn | None:
    node, given = call["self"], call["node_input"]
    if isinstance(node, recorded_elsewhere) or hasattr(node, "tool"):
        return None
    # A function's node has no public name for the function.
    if is_decorated(getattr(node, "_func", None)):
        return None
    given = _text_of(given) if hasattr(given, "parts") else given
    return Turn(node.name, {} if given is None else {"input": given}, read=_node_output, spec=NODE)


def _text_of(content: Any) -> str | None:
    parts = (content and content.parts) or ()
    return "".join(part.text for part in parts if part.text and not part.thought) or None


def _answer(event: Any) -> str | None:
    return None if event.partial else _text_of(event.content)


def _node_output(event: Any) -> object:
    if event.actions.route is not None:
        return {"route": event.actions.route} | ({} if event.output is None else {"output": event.output})
    return _answer(event) if event.output is None else event.output


class _Actions:
    """A tool ends a loop, hands over to another agent and writes to the state through its context."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def read(self, step: Frame) -> dict[str, Any]:
        step.attributes[attr.ENDS_LOOP] = self._context.actions.escalate or None
        # Asking brings changes inside the state's lists and dictionaries into the delta.
        self._context.state.has_delta()
        found = {name: value for name, value in self._context.actions if value not in (None, {})}
        return found | {name: next(iter(found[name].values())) for name in _BY_CALL if name in found}

    def repeat(self, effects: dict[str, Any]) -> None:
        context = self._context
        context.state.update(effects.pop("state_delta", {}))
        for name, value in effects.items():
            setattr(context.actions, name, {context.function_call_id: value} if name in _BY_CALL else value)


def _call(tool: Any, call: dict[str, Any]) -> Described | None:
    function, given = getattr(tool, "func", None), dict(call["args"] or {})
    if function is None or not is_decorated(function):
        return Described(TOOL, tool.name, given)
    # The decorator records the call, but knows nothing of what it does to its context.
    parameters = map(str, inspect.signature(function).parameters.values())
    takes_context = any("context" in parameter.lower() for parameter in parameters)
    return Described(Spec(kind="other"), f"actions of {tool.name}", given) if takes_context else None


def _tool(hooks: Hooks, target: Function) -> Function:
    async def run_async(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        context = kwargs.get("tool_context")
        # Positional arguments come from a subclass that calls its base class.
        describe = (lambda: None) if args else partial(_call, self, kwargs)
        work = partial(target, self, *args, **kwargs)
        return await run_tool(hooks, describe, work, None if context is None else _Actions(context))

    return run_async
