"""Vercel's AI SDK."""

from reflectrace.importers.conventions.convention import Convention, usage_under
from reflectrace.model import Kind

_METADATA = "ai.response.providerMetadata"


def _kind(operation: str) -> Kind:
    """Only the `do...` spans are requests. The span around them repeats their tokens."""
    return "llm" if ".do" in operation else "tool" if operation == "ai.toolcall" else "other"


CONVENTION = Convention(
    operations=(("ai.operationId", _kind),),
    tool_names=("ai.toolCall.name",),
    tool_arguments=("ai.toolCall.args",),
    tool_results=("ai.toolCall.result",),
    fallback_inputs=("ai.prompt",),
    fallback_outputs=("ai.response.text",),
    prompts=("ai.prompt.messages",),
    reply_texts=("ai.response.text",),
    reply_tool_calls=("ai.response.toolCalls",),
    providers=("ai.model.provider",),
    request_models=("ai.model.id",),
    service_tiers=(f"{_METADATA}/openai/serviceTier", f"{_METADATA}/anthropic/usage/service_tier"),
    **usage_under(
        "ai.usage.",
        cache_write_tokens=f"{_METADATA}/anthropic/cacheCreationInputTokens",
        one_hour_cache_tokens=f"{_METADATA}/anthropic/usage/cache_creation/ephemeral_1h_input_tokens",
    ),
)
