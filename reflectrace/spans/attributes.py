"""What a backend shows of a step: its name, the standard attributes, and its text in readable form."""

import json
from typing import Any

from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, known, plain, text_of
from reflectrace.model import Kind, Step
from reflectrace.providers.messages import Message
from reflectrace.providers.registry import prompt_messages, reply_messages

_MEMORY_OPERATIONS = {
    "read": "search_memory",
    "write": "create_memory",
    "update": "update_memory",
    "delete": "delete_memory",
}
_OPENINFERENCE_KINDS: dict[Kind, str] = {"llm": "LLM", "tool": "TOOL", "critique": "EVALUATOR"}


def operation_name(step: Step) -> str | None:
    """The GenAI operation. The conventions have none for generating, critique or reflection."""
    if step.role == "episode":
        return "invoke_agent"
    if step.kind == "memory":
        return _MEMORY_OPERATIONS.get(step.memory_operation or "")
    if step.kind == "llm":
        return str(step.attributes.get(attr.OPERATION, "chat"))
    return {"tool": "execute_tool", "plan": "plan"}.get(step.kind)


def span_name(step: Step) -> str:
    if step.kind == "llm":
        return step.name
    if step.role == "attempt" and step.name == "attempt" and step.attempt is not None:
        return f"attempt {step.attempt}"
    prefix = operation_name(step) or step.kind
    return step.name if prefix in ("other", step.name) else f"{prefix} {step.name}"


def _openinference_kind(step: Step) -> str:
    if step.role in ("episode", "outcome"):
        return "AGENT" if step.role == "episode" else "EVALUATOR"
    if step.memory_operation == "read":
        return "RETRIEVER"
    if operation_name(step) == "embeddings":
        return "EMBEDDING"
    return _OPENINFERENCE_KINDS.get(step.kind, "CHAIN")


def standard_attributes(step: Step) -> dict[str, Any]:
    """What follows from the step's fields. None stands for an attribute that it does not have."""
    return {
        attr.OPERATION: step.attributes.get(attr.OPERATION, operation_name(step)),
        attr.OPENINFERENCE_KIND: step.attributes.get(attr.OPENINFERENCE_KIND, _openinference_kind(step)),
        attr.OPENINFERENCE_COST: step.attributes.get(attr.COST),
        attr.TOOL_NAME: step.name if step.kind == "tool" else None,
        attr.KIND: step.kind,
        attr.ROLE: step.role,
        attr.NAME: step.name,
        attr.EPISODE_ID: step.episode_id,
        attr.ATTEMPT: step.attempt,
    }


def span_attributes(step: Step, *, content: bool) -> dict[str, Any]:
    """For the application's own provider. Without `content` they hold none of the agent's text, and so no task."""
    found = {**step.attributes, **standard_attributes(step)}
    if content:
        found |= zip(text_keys(step.kind, (attr.INPUT, attr.OUTPUT)), readable_texts(step), strict=True)
        found[attr.FEEDBACK] = text_of(step.content.get("feedback"))
    else:
        found[attr.TASK] = None
    return known(found)


def text_keys(kind: Kind, otherwise: tuple[str, str]) -> tuple[str, str]:
    """The attributes for a step's input and output. The conventions have them for requests and tools only."""
    if kind == "llm":
        return attr.INPUT_MESSAGES, attr.OUTPUT_MESSAGES
    return (attr.TOOL_ARGUMENTS, attr.TOOL_RESULT) if kind == "tool" else otherwise


def readable_texts(step: Step) -> tuple[str | None, str | None]:
    """The input and the output as text. For a model request they are JSON lists of GenAI messages."""
    if step.kind != "llm":
        return _one_line(step.input), _one_line(step.output)
    prompt = [_message(message) for message in prompt_messages(step.content.get("input"))]
    replies = [_message(message) for message in reply_messages(plain(step.content.get("result")))]
    reasons = step.attributes.get(attr.FINISH_REASONS)
    for reply, reason in zip(replies, reasons if isinstance(reasons, list) else (), strict=False):
        reply["finish_reason"] = reason
    return _one_line(prompt or None), _one_line(replies or None)


def _one_line(value: Json) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _message(message: Message) -> dict[str, Json]:
    if message.role == "tool":
        answer = {"type": "tool_call_response", "id": message.answers, "response": message.text}
        return {"role": message.role, "parts": [answer]}
    text = [{"type": "text", "content": message.text}] if message.text else []
    calls = [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.tool_calls
    ]
    return {"role": message.role, "parts": [*text, *calls]}
