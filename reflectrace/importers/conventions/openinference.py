"""Arize's OpenInference, which Phoenix reads."""

from reflectrace.core import attributes as attr
from reflectrace.importers.conventions.convention import Convention, kinds

# It has no names for the service tier or the cache's lifetime. They are in the provider's response, or LangChain's.
_RESPONSES = (attr.OUTPUT_VALUE, f"{attr.OUTPUT_VALUE}/llm_output")

CONVENTION = Convention(
    span_kinds=(
        kinds(
            attr.OPENINFERENCE_KIND,
            llm="llm embedding",
            tool="tool retriever",
            critique="evaluator",
            other="chain agent reranker guardrail prompt",
        ),
    ),
    template_markers=("llm.prompt_template.template", "llm.prompt_template.variables"),
    agent_names=("agent.name",),
    tool_names=("tool.name",),
    inputs=(attr.INPUT_VALUE,),
    outputs=(attr.OUTPUT_VALUE,),
    prompts=("llm.input_messages",),
    replies=("llm.output_messages", "llm.choices"),
    request_bodies=(attr.INPUT_VALUE,),
    response_bodies=(attr.OUTPUT_VALUE,),
    providers=("llm.provider", "llm.system"),
    request_models=(
        "embedding.model_name",
        "llm.invocation_parameters/model",
        "llm.invocation_parameters/model_name",
    ),
    response_models=("llm.model_name",),
    input_tokens=("llm.token_count.prompt",),
    output_tokens=("llm.token_count.completion",),
    cache_read_tokens=("llm.token_count.prompt_details.cache_read",),
    cache_write_tokens=("llm.token_count.prompt_details.cache_write",),
    reasoning_tokens=("llm.token_count.completion_details.reasoning",),
    one_hour_cache_tokens=tuple(
        f"{body}/usage/cache_creation/ephemeral_1h_input_tokens" for body in _RESPONSES
    ),
    service_tiers=tuple(
        f"{body}/{key}" for body in _RESPONSES for key in ("service_tier", "usage/service_tier")
    ),
    speeds=tuple(f"{body}/usage/speed" for body in _RESPONSES),
    requested_tiers=("llm.invocation_parameters/service_tier", f"{attr.INPUT_VALUE}/service_tier"),
    costs=(attr.OPENINFERENCE_COST,),
)
