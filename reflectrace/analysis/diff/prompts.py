"""Compare what the model was sent, message by message."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reflectrace.analysis.diff.alignment import Change, align, change_of, resemblance
from reflectrace.analysis.diff.content import ContentDiff, diff_content
from reflectrace.analysis.diff.steps import work_steps
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, is_hidden
from reflectrace.model import Attempt, Step
from reflectrace.providers.messages import Message
from reflectrace.providers.registry import CONVERSATION_KEYS, PROMPT_KEYS, SYSTEM_KEYS, prompt_messages


@dataclass(frozen=True, slots=True)
class MessageDiff:
    change: Change
    role: str
    text: ContentDiff


@dataclass(frozen=True, slots=True)
class PromptDiff:
    """Two requests. `name` is that of the step that made them, and `settings` all that is not a message."""

    change: Change
    name: str
    left: Step | None
    right: Step | None
    settings: ContentDiff
    messages: tuple[MessageDiff, ...]


class _Prompt(NamedTuple):
    name: str
    request: Step
    settings: Json
    messages: tuple[Message, ...]


def diff_prompts(left: Sequence[Attempt], right: Sequence[Attempt]) -> tuple[PromptDiff, ...]:
    keys = (lambda prompt: (prompt.name, prompt.messages),)
    return tuple(_prompt_diff(*pair) for pair in align(_prompts(left), _prompts(right), keys, _prompt_score))


def _prompts(attempts: Sequence[Attempt]) -> list[_Prompt]:
    """The requests that produced the attempts' outputs, without those that a later request resends in full."""
    work = [step for attempt in attempts for step in work_steps(attempt)]
    names = {step.id: step.name for step in work}
    later: dict[str, Json] = {}
    prompts = []
    for step in reversed(work):
        body = step.content.get("input")
        if step.kind != "llm" or not body or step.attributes.get(attr.OPERATION) == "embeddings":
            continue
        name = names.get(step.parent or "", "request")
        if name not in later or not _resent(body, later[name]):
            prompts.append(_prompt(name, step))
        later[name] = body
    return prompts[::-1]


def _resent(body: Json, later: Json) -> bool:
    if not isinstance(body, dict) or not isinstance(later, dict):
        return False
    old, new = (next((side[key] for key in PROMPT_KEYS if key in side), None) for side in (body, later))
    if any(body.get(key) != later.get(key) for key in SYSTEM_KEYS) or not old or type(old) is not type(new):
        return False
    if not isinstance(old, list) or not isinstance(new, list):
        return str(new).startswith(str(old))
    if len(old) != len(new):
        return old == new[: len(old)]
    # A scratchpad grows inside the last message.
    ours, theirs = (
        "\n".join(m.full_text for m in prompt_messages({"input": side[-1:]})) for side in (old, new)
    )
    return old[:-1] == new[:-1] and theirs.startswith(ours)


def _prompt(name: str, request: Step) -> _Prompt:
    body = request.input
    if not isinstance(body, dict):
        messages = [Message("request", body)] if is_hidden(body) else prompt_messages({"input": body})
        return _Prompt(name, request, None, tuple(messages))
    settings = {key: value for key, value in body.items() if key not in CONVERSATION_KEYS}
    # The ids of tool calls are new in every run.
    messages = [Message(message.role, message.full_text) for message in prompt_messages(body)]
    return _Prompt(name, request, settings or None, tuple(messages))


def _prompt_score(old: _Prompt, new: _Prompt) -> float:
    ours, theirs = ("".join(message.text for message in prompt.messages[-1:]) for prompt in (old, new))
    return 0.1 + 2 * (old.name == new.name) + resemblance(ours, theirs)


def _message_score(old: Message, new: Message) -> float:
    return (old.role == new.role) * (0.1 + resemblance(old.text, new.text))


def _prompt_diff(old: _Prompt | None, new: _Prompt | None) -> PromptDiff:
    ours, theirs = old.messages if old else (), new.messages if new else ()
    messages = tuple(
        MessageDiff(
            change_of(a, b, same=a == b),
            next(message.role for message in (b, a) if message),
            diff_content(a.text if a else None, b.text if b else None),
        )
        for a, b in align(ours, theirs, (lambda message: message,), _message_score)
    )
    settings = diff_content(old.settings if old else None, new.settings if new else None)
    return PromptDiff(
        change_of(old, new, same=ours == theirs and settings.left == settings.right),
        next(prompt.name for prompt in (new, old) if prompt),
        old.request if old else None,
        new.request if new else None,
        settings,
        messages,
    )
