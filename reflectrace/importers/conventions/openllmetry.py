"""Traceloop's OpenLLMetry. It shares `gen_ai.prompt` with the older GenAI, and `llm.prompts` with OpenInference."""

from reflectrace.importers.conventions.convention import Convention, kinds, usage_under

CONVENTION = Convention(
    operations=(
        kinds("llm.request.type", llm="chat completion embedding"),
        kinds("traceloop.span.kind", tool="tool", other="workflow task agent"),
    ),
    workflow_names=("traceloop.workflow.name",),
    tool_names=("traceloop.entity.name",),
    inputs=("traceloop.entity.input",),
    outputs=("traceloop.entity.output",),
    prompts=("gen_ai.prompt", "llm.prompts"),
    replies=("gen_ai.completion", "llm.completions"),
    providers=("llm.vendor",),
    request_models=("llm.request.model",),
    response_models=("llm.response.model",),
    costs=("gen_ai.usage.cost",),
    **usage_under("llm.usage."),
)
