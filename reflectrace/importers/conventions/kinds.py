"""The kind of step that a span says it is, in its own convention."""

from typing import get_args

from reflectrace.core import attributes as attr
from reflectrace.importers.conventions.conversation import ADK_REQUEST, Attributes, has_messages
from reflectrace.importers.conventions.requests import has_tokens, names_model
from reflectrace.model import Kind, MemoryOperation
from reflectrace.spans.span import Event

MEMORY_OPERATIONS: dict[str, MemoryOperation] = {
    "search_memory": "read",
    "create_memory": "write",
    "upsert_memory": "write",
    "update_memory": "update",
    "delete_memory": "delete",
}


def _words(**words: str) -> dict[str, Kind]:
    return {word: kind for kind in get_args(Kind) for word in words.get(kind, "").split()}


# Retrieved documents are no lessons, so retrieval is a tool and not memory.
_BY_ATTRIBUTE: dict[str, dict[str, Kind]] = {
    attr.KIND: {kind: kind for kind in get_args(Kind)},
    attr.OPENINFERENCE_KIND: _words(
        llm="llm embedding",
        tool="tool retriever",
        critique="evaluator",
        other="chain agent reranker guardrail prompt",
    ),
    attr.OPERATION: _words(
        llm="chat text_completion generate_content embeddings call_llm",
        tool="execute_tool retrieval",
        plan="plan",
        memory=" ".join(MEMORY_OPERATIONS),
        other="invoke_agent create_agent invoke_workflow",
    ),
    "llm.request.type": _words(llm="chat completion embedding"),
    "traceloop.span.kind": _words(tool="tool", other="workflow task agent"),
}
_AGENT_NAMES = (attr.AGENT, "agent_name", "agent.name")


def stated_kind(attributes: Attributes, events: tuple[Event, ...]) -> Kind:
    for key, kinds in _BY_ATTRIBUTE.items():
        if kind := kinds.get(str(attributes.get(key)).lower()):
            return kind
    # The Vercel AI SDK repeats the tokens of its `do...` spans on the span around them.
    if operation := str(attributes.get("ai.operationId", "")):
        return "llm" if ".do" in operation else "tool" if operation == "ai.toolCall" else "other"
    if attr.TOOL_NAME in attributes or "gcp.vertex.agent.tool_call_args" in attributes:
        return "tool"
    # A framework's own operations, such as a turn of its loop, repeat the messages of the requests in them.
    converses = has_messages(attributes, events) and attr.OPERATION not in attributes
    if converses or names_model(attributes) or ADK_REQUEST in attributes:
        return "llm"
    return "llm" if has_tokens(attributes) and not any(key in attributes for key in _AGENT_NAMES) else "other"
