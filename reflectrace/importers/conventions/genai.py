"""OpenTelemetry's GenAI conventions, current and older."""

from reflectrace.core import attributes as attr
from reflectrace.importers.conventions.convention import Convention, kinds, usage_under
from reflectrace.model import MemoryOperation

MEMORY_OPERATIONS: dict[str, MemoryOperation] = {
    "search_memory": "read",
    "create_memory": "write",
    "upsert_memory": "write",
    "update_memory": "update",
    "delete_memory": "delete",
}
SYSTEM_PROMPT = "gen_ai.system_instructions"
# Events whose attributes are read as the span's own, and events that are one message each.
ATTRIBUTE_EVENTS = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)
PROMPT_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
REPLY_EVENTS = {"gen_ai.choice": "assistant"}
EVENT_BODIES = ("gen_ai.event.content", "body", "event.body")

CONVENTION = Convention(
    operations=(
        kinds(
            attr.OPERATION,
            llm="chat text_completion generate_content embeddings call_llm",
            tool="execute_tool retrieval",  # retrieved documents are no lessons, so this is not memory
            plan="plan",
            memory=" ".join(MEMORY_OPERATIONS),
            other="invoke_agent create_agent invoke_workflow",
        ),
    ),
    tool_markers=(attr.TOOL_NAME,),
    agent_names=(attr.AGENT,),
    tool_names=(attr.TOOL_NAME,),
    tool_arguments=(attr.TOOL_ARGUMENTS,),
    tool_results=(attr.TOOL_RESULT,),
    fallback_inputs=(attr.INPUT_MESSAGES,),
    fallback_outputs=(attr.OUTPUT_MESSAGES,),
    prompts=(attr.INPUT_MESSAGES,),
    replies=(attr.OUTPUT_MESSAGES,),
    providers=(attr.PROVIDER, "gen_ai.system"),
    request_models=(attr.REQUEST_MODEL,),
    response_models=(attr.RESPONSE_MODEL,),
    service_tiers=(
        "openai.response.service_tier",
        "gen_ai.openai.response.service_tier",
        "gen_ai.response.service_tier",
        "gen_ai.usage.service_tier",
    ),
    requested_tiers=(
        "openai.request.service_tier",
        "gen_ai.openai.request.service_tier",
        "gen_ai.request.service_tier",
    ),
    extra_input=("anthropic.usage.compaction.input_tokens",),
    extra_output=("anthropic.usage.compaction.output_tokens",),
    **usage_under("gen_ai.usage."),
)
