"""AutoGen's AgentChat: a team's run is an episode, and its agents' turns and their tools are steps."""

import importlib
import re
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from reflectrace.capture import frames
from reflectrace.capture.arguments import Arguments, Signature
from reflectrace.capture.frames import Frame
from reflectrace.capture.wrappers import Function
from reflectrace.integrations.frameworks.agent_steps import (
    ASIDE,
    NODE,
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

# AutoGen gives the reason for a stop only as text.
_LIMIT = re.compile(r"Maximum number of|Token usage limit|Timeout of|External termination")
# By the id of an agent or an inner team, the step in which its team runs. A runtime that the user has started
# calls the agents from tasks that are older than that step, and so have not inherited it.
_teams: WeakValueDictionary[int, Frame] = WeakValueDictionary()
# The latest of each team, which a run with no task resumes.
_jobs: WeakKeyDictionary[Any, Job] = WeakKeyDictionary()


def attach(hooks: Hooks) -> None:
    agents, base, teams = (
        importlib.import_module(f"autogen_agentchat.{name}") for name in ("agents", "base", "teams")
    )
    tools, code = (importlib.import_module(f"autogen_core.{name}") for name in ("tools", "code_executor"))
    team, turn = partial(_team, base.TaskResult), partial(_turn, base.Response)
    hooks.replace(teams.BaseGroupChat, "run_stream", turns(hooks, team), takes=("task",))
    hooks.replace(teams.BaseGroupChat, "reset", turns(hooks, _reset))
    # The model that picks the next speaker is shown each draft, like a critic. Its class has no public name.
    selector = importlib.import_module(teams.SelectorGroupChat.__module__).SelectorGroupChatManager
    hooks.replace(selector, "select_speaker", turns(hooks, _selection))
    for method in ("on_messages", "on_messages_stream"):
        replace_overrides(hooks, agents.BaseChatAgent, method, turns(hooks, turn), takes=("messages",))
    hooks.step(tools.BaseStreamTool, "run_json_stream", _stream_tool, takes=("args",))
    for owner, method, describe, takes in (
        (tools.BaseTool, "run_json", _tool, ("args",)),
        (tools.Workbench, "call_tool", partial(_workbench, tools.StaticWorkbench), ("name", "arguments")),
        (code.CodeExecutor, "execute_code_blocks", _code, ("code_blocks",)),
    ):
        replace_overrides(hooks, owner, method, partial(_as_tool, hooks, describe), takes=takes)


def _parent_of(participant: object) -> Frame | None:
    current, team = frames.current.get(), _teams.get(id(participant))
    return team if team and team.running and not (current and current.running) else current


def _team(task_result: Any, call: dict[str, Any]) -> Turn | None:
    team, task = call["self"], call["task"]
    # A team has no public list of its agents.
    participants = [*map(id, team._participants)]

    def on_start(frame: Frame) -> None:
        _teams.update(dict.fromkeys(participants, frame))

    messages = task if isinstance(task, list) else [] if task is None else [task]
    texts = [said if isinstance(said, str) else said.to_text() for said in messages if _is_message(said)]
    text = "\n".join(texts) or None
    given = {"task": text} if text else {}
    turn = Turn(
        team.name,
        given,
        is_last=lambda item: isinstance(item, task_result),
        parent=_parent_of(team),
        on_start=on_start,
        is_cut_off=lambda item: isinstance(item, task_result) and bool(_LIMIT.match(item.stop_reason or "")),
    )
    if turn.parent is not None:
        return turn
    job = _jobs[team] = _jobs[team] if task is None and team in _jobs else Job.new(text)
    return as_episode(turn, job, None if team.name == type(team).__name__ else team.name)


def _reset(call: dict[str, Any]) -> None:
    _jobs.pop(call["self"], None)


def _selection(_: dict[str, Any]) -> Turn | None:
    # With a runtime that the user has started, nothing here shows which run it belongs to.
    return Turn("select_speaker", {}, read=lambda names: names, spec=ASIDE) if frames.current.get() else None


def _is_message(value: object) -> bool:
    """Anything else is for AutoGen to refuse."""
    return isinstance(value, str) or hasattr(value, "to_text")


def _turn(response: Any, call: dict[str, Any]) -> Turn:
    # A subclass may have given the parameter another name.
    agent, messages = call["self"], call.get("messages", ())
    given = [said.to_text() for said in messages if hasattr(said, "to_text")]
    return Turn(
        agent.name,
        {"messages": given},
        read=lambda item: item.chat_message.to_text() if isinstance(item, response) else None,
        is_last=lambda item: isinstance(item, response),
        spec=NODE,
        parent=_parent_of(agent),
    )


def _as_tool(hooks: Hooks, describe: Any, target: Function) -> Function:
    signature = Signature(target)

    async def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        arguments = Arguments(signature, args, kwargs)
        return await run_tool(
            hooks, lambda: describe(args[0], *arguments.given().values()), partial(target, *args, **kwargs)
        )

    return call


def _tool(tool: Any, given: Any, *_: object) -> Described | None:
    # A function's tool has no public name for the function.
    return None if is_decorated(getattr(tool, "_func", None)) else Described(TOOL, tool.name, _by_name(given))


def _stream_tool(call: dict[str, Any]) -> Described:
    return Described(TOOL, call["self"].name, _by_name(call["args"]))


def _workbench(static: type, workbench: object, name: str, given: Any = None, *_: object) -> Described | None:
    """A static one holds tools, which are recorded themselves. Others, such as MCP's, have none."""
    return None if isinstance(workbench, static) else Described(TOOL, name, _by_name(given or {}))


def _code(executor: object, blocks: Any, *_: object) -> Described:
    return Described(TOOL, "execute_code_blocks", {"code": [block.code for block in blocks]})


def _by_name(given: Any) -> dict[str, Any]:
    """A model may have written any JSON in place of the arguments."""
    return dict(given) if hasattr(given, "keys") else {"arguments": given}
