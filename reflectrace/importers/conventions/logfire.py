"""What Logfire and Pydantic AI add to the GenAI conventions."""

from reflectrace.importers.conventions.convention import Convention

CONVENTION = Convention(
    agent_names=("agent_name",),
    event_lists=("events",),
    one_hour_cache_tokens=("response_data/usage/cache_creation/ephemeral_1h_input_tokens",),
    service_tiers=("response_data/usage/service_tier",),
    requested_tiers=("request_data/service_tier",),
    costs=("operation.cost",),
)
