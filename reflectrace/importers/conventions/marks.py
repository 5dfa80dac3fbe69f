"""What we note on a step that came from another instrumentation. These names are stored, so they never change."""

# The instrumentation's name. Every such step has it, and no other does.
SOURCE = "reflectrace.source"
# What was worked out from the rest of the trace, and is worked out again when more of it comes.
INFERRED = "reflectrace.inferred"
# How often the step was written anew. Its times are that many nanoseconds late.
REVISION = "reflectrace.revision"
SERVICE = "service.name"
