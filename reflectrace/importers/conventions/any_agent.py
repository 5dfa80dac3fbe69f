"""What Mozilla's any-agent adds to the GenAI conventions."""

from reflectrace.importers.conventions.convention import Convention

CONVENTION = Convention(
    tool_arguments=("gen_ai.tool.args",),
    tool_results=("gen_ai.output",),
    response_bodies=("gen_ai.output",),
    cost_parts=("gen_ai.usage.input_cost", "gen_ai.usage.output_cost"),
)
