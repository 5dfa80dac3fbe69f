"""What Logfire and Pydantic AI add to the GenAI conventions."""

from reflectrace.importers.conventions.convention import Convention

CONVENTION = Convention(agent_names=("agent_name",), event_lists=("events",), costs=("operation.cost",))
