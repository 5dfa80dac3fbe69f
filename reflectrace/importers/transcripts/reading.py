"""Find the conversation, its task and its totals in a JSON value. docs/coding-agents.md lists the forms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from reflectrace.core.values import Json, first, known, structured
from reflectrace.importers.formats.fields import shown
from reflectrace.importers.json_file import Entry
from reflectrace.importers.plain_log import NotAnEpisodeError, truth
from reflectrace.journal.records import is_record
from reflectrace.providers.messages import is_message

# Agents add roles of their own. Anything else is a damaged "user" or "assistant", which would be misread.
_ROLE = re.compile(r" *[A-Za-z][\w -]*", re.ASCII)
_LIST_KEYS = ("messages", "history")
_TASK_KEYS = ("instance_id", "task_id", "task", "id")
# What a request has besides its messages.
_REQUEST_KEYS = ("system", "instructions", "tools")


@dataclass(frozen=True, slots=True)
class Transcript:
    messages: list[dict[str, Json]]
    request: dict[str, Json] = field(default_factory=dict)
    agent: Json = None
    variant: Json = None
    task: Json = None
    model: Json = None
    labels: dict[str, Json] = field(default_factory=dict)
    result: Json = None
    correct: bool | None = None
    # Of the whole run: a `usage` as a provider states it, and the cost.
    usage: Json = None
    cost: Json = None
    # The agent runs the command in each reply, so the next message is that command's output.
    runs_commands: bool = False


def is_message_list(value: Json) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def is_transcript(value: Json) -> bool:
    if isinstance(value, dict):
        has_messages = "messages" in value or "trajectory" in value or is_message_list(value.get("history"))
        # A plain episode log may keep its messages too.
        return has_messages and not isinstance(value.get("attempts"), list)
    return is_message_list(value)


def gathered(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Messages that come one a line are joined into lists. A system message after a reply starts the next.

    A list with a bad line inside is left out: it would be misread, and be there twice once the line is mended.
    """
    messages: list[Json] = []
    line, has_reply, after_bad_line, has_gap = 0, False, False, False
    for entry in entries:
        # A step in one of our exports has a "role" too.
        if is_record(entry.value) or not (is_message(entry.value) or _is_item(entry.value)):
            after_bad_line = after_bad_line or entry.problem is not None
            yield entry
            continue
        role = entry.value.get("role")
        if role == "system" and has_reply:
            if not has_gap:
                yield Entry(line, messages)
            messages, has_reply, has_gap = [], False, False
        has_gap, after_bad_line = has_gap or (after_bad_line and bool(messages)), False
        line = line if messages else entry.line
        has_reply = has_reply or role == "assistant"
        messages.append(entry.value)
    if messages and not has_gap:
        yield Entry(line, messages)


def _is_item(value: Json) -> bool:
    """Whether it is one of the things that OpenAI's Responses API lists beside messages, or a whole response."""
    is_call = first(value, "call_id") is not None and "type" in value
    return is_call or first(value, "type") == "reasoning" or first(value, "object") == "response"


def read_transcript(value: Json, file_name: str) -> Transcript:
    if isinstance(value, list):
        return Transcript(_checked(value))
    key = next((key for key in _LIST_KEYS if key in value), None)
    if key is None:
        raise NotAnEpisodeError('it has a "trajectory", but no "history" or "messages" with the conversation')
    if not isinstance(messages := structured(value[key]), list):
        raise NotAnEpisodeError(f'"{key}" must be a list of messages, not {shown(value[key])}')
    info = value.get("info")
    totals = first(info, "model_stats")
    labels = value["labels"] if isinstance(value.get("labels"), dict) else {}
    transcript = Transcript(
        _checked(messages),
        known({key: value.get(key) for key in _REQUEST_KEYS}),
        value.get("agent"),
        value.get("variant"),
        first(value, *_TASK_KEYS),
        value.get("model"),
        known({**labels, "exit_status": first(info, "exit_status")}),
        first(info, "submission"),
        truth(value, "correct" if "correct" in value else "resolved"),
        value.get("usage"),
        first(totals, "instance_cost"),
    )
    if str(value.get("trajectory_format")).startswith("mini-swe-agent") or first(info, "mini_version"):
        model = first(first(first(info, "config"), "model"), "model_name")
        return replace(transcript, agent="mini-swe-agent", model=model, runs_commands=True)
    if key == "history" and "trajectory" in value:
        config = structured(value.get("replay_config"))
        # Older versions name the task only in the file's name.
        named = PurePath(file_name).name.partition(".traj")[0] if ".traj" in file_name else None
        return replace(
            transcript,
            agent="swe-agent",
            task=transcript.task or first(first(config, "problem_statement"), "id") or named,
            model=first(first(first(config, "agent"), "model"), "name"),
            usage={
                "input_tokens": first(totals, "tokens_sent"),
                "output_tokens": first(totals, "tokens_received"),
            },
            runs_commands=True,
        )
    return transcript


def _checked(messages: list[Json]) -> list[dict[str, Json]]:
    for number, message in enumerate(messages, 1):
        if not isinstance(message, dict):
            raise NotAnEpisodeError(f"message {number} must be an object, not {shown(message)}")
        if not (is_message(message) or _is_item(message) or isinstance(message.get("role"), str)):
            raise NotAnEpisodeError(f'message {number} has no "role"')
        if "role" in message and not (isinstance(message["role"], str) and _ROLE.fullmatch(message["role"])):
            raise NotAnEpisodeError(f'message {number}: "role" must be a name, not {shown(message["role"])}')
    return messages
