"""How a step looks as an OpenTelemetry span, for the application's own exporters and for ours."""

import json
from typing import Any

from reflectrace import attributes as attr
from reflectrace.messages import Message, prompt_messages, reply_messages
from reflectrace.model import Step
from reflectrace.values import Json, plain, text_of

_MEMORY_OPERATIONS = {
    "read": "search_memory",
    "write": "create_memory",
    "update": "update_memory",
    "delete": "delete_memory",
}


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
    prefix = operation_name(step) or step.kind
    return step.name if prefix in ("other", step.name) else f"{prefix} {step.name}"


def span_attributes(step: Step, *, content: bool) -> dict[str, Any]:
    """The span's attributes. Without `content` they hold none of the agent's text, and so no task."""
    found = {
        **step.attributes,
        attr.OPERATION: operation_name(step),
        attr.KIND: step.kind,
        attr.ROLE: step.role,
        attr.NAME: step.name,
        attr.EPISODE_ID: step.episode_id,
        attr.ATTEMPT: step.attempt,
        attr.TOOL_NAME: step.name if step.kind == "tool" else None,
        **(_content_attributes(step) if content else {attr.TASK: None}),
    }
    return {key: value for key, value in found.items() if value is not None}


def _content_attributes(step: Step) -> dict[str, str | None]:
    given = step.content.get("input")
    if step.kind == "llm":
        return {
            attr.INPUT_MESSAGES: _messages_json(prompt_messages(given)),
            attr.OUTPUT_MESSAGES: _messages_json(reply_messages(plain(step.content.get("result")))),
        }
    input_key, output_key = (
        (attr.TOOL_ARGUMENTS, attr.TOOL_RESULT) if step.kind == "tool" else (attr.INPUT, attr.OUTPUT)
    )
    return {
        input_key: _one_line(given),
        output_key: _one_line(step.tagged_output),
        attr.FEEDBACK: text_of(step.content.get("feedback")),
    }


def _one_line(value: Json) -> str | None:
    value = plain(value)
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _messages_json(messages: list[Message]) -> str | None:
    return _one_line([{"role": message.role, "parts": _parts(message)} for message in messages] or None)


def _parts(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "tool_call_response", "id": message.answers, "response": message.text}]
    text = [{"type": "text", "content": message.text}] if message.text else []
    return text + [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.tool_calls
    ]
