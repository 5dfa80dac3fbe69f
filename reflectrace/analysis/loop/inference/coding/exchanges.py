"""What an agent asked its tools to do, each with the answer that the next request shows."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reflectrace.analysis.loop.inference.calls import Call, last_turn
from reflectrace.analysis.tree import Tree
from reflectrace.core.values import Json, structured, text_of
from reflectrace.model import Step
from reflectrace.providers.messages import Message, ToolCall

# The name that a command in a reply's text gets, as if it were a tool call.
SHELL = "bash"
_SHELL_LABEL = r"(?:\w*bash\w*|sh|shell|zsh|console|powershell|cmd)"
# A command may write a file that has fences of its own, so the block ends at the last fence that can close it.
_OPENS_COMMAND = re.compile(rf"```{_SHELL_LABEL}[ \t\r]*\n")
_CLOSES = re.compile(r"\n[ \t]*```[ \t\r]*$", re.MULTILINE)
_TAGGED = re.compile(r"<(\w*bash\w*|execute_command|command)>")
_NO_LABEL = re.compile(r"^```[ \t\r]*$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Exchange:
    request: Step
    # The last step of this turn: the tool's own, where tools are recorded, or else the request.
    last_step: Step
    tool: str
    arguments: Json
    # None where the conversation ends before the answer.
    result: str | None


def command_in(reply: str) -> str | None:
    """The shell command that a reply gives in its text, for agents that have no tool calls."""
    if opening := _OPENS_COMMAND.search(reply):
        closings = list(_CLOSES.finditer(reply, opening.end() - 1))
        if not closings:
            return None
        has_heredoc = "<<" in reply[opening.end() : closings[0].start()]
        return reply[opening.end() : closings[-1 if has_heredoc else 0].start()].strip() or None
    if (tag := _TAGGED.search(reply)) and (end := reply.find(f"</{tag[1]}>", tag.end())) > 0:
        return reply[tag.end() : end].strip() or None
    # A block without a label is a command only if the reply ends with it.
    blocks = _NO_LABEL.split(reply.rstrip())
    return blocks[-2].strip() or None if len(blocks) > 2 and not blocks[-1] else None


def answers_to(calls: Sequence[ToolCall], later: Sequence[Message]) -> list[str | None]:
    """The result of each call: by its id or, where results have no ids, by its place."""
    results = [message for message in later if message.role == "tool"]
    by_id = {message.answers: message.text for message in results if message.answers}
    if by_id and any(call.id for call in calls):
        return [by_id.get(call.id or "") for call in calls]
    return [results[place].text if place < len(results) else None for place in range(len(calls))]


def exchanges(tree: Tree, requests: Sequence[tuple[Step, Call]]) -> Iterator[Exchange]:
    tools = [step for step in tree.by_time if step.kind == "tool" and step.end_ns is not None]
    starts = [step.start_ns for step in tools]
    for position, (step, call) in enumerate(requests):
        reply = call.reply or Message("assistant", "")
        command = None if reply.tool_calls else command_in(call.answer)
        if not reply.tool_calls and command is None:
            continue
        # A request on the side, as for a title or a summary, may come before the conversation goes on.
        following = [later for later, _ in requests[position + 1 : position + 4]]
        end = bisect_left(starts, following[0].start_ns) if following else len(tools)
        ran = tools[bisect_left(starts, step.end_ns or step.start_ns) : end]
        if following:
            ran = [tool for tool in ran if (tool.end_ns or 0) <= following[0].start_ns]
        last_step = max(ran, key=lambda tool: tool.end_ns or 0, default=step)
        asked = reply.tool_calls or (ToolCall(None, SHELL, command or ""),)
        results = _results(asked, command, following)
        if results is None:
            recorded = [text_of(tool.content.get("result")) or tool.text for tool in ran]
            results = recorded if len(ran) == len(asked) else [None] * len(asked)
        for tool_call, result in zip(asked, results, strict=True):
            arguments = command or structured(tool_call.arguments)
            yield Exchange(step, last_step, tool_call.name, arguments, result)


def _results(
    asked: Sequence[ToolCall], command: str | None, following: list[Step]
) -> list[str | None] | None:
    for request in following:
        reply, added = last_turn(request.content["input"])
        if command is None:
            if any(answer is not None for answer in answers_to(asked, added)):
                return answers_to(asked, added)
        elif reply is not None and command in reply.text and added:
            return ["\n".join(message.text for message in added)]
    return None
