"""A span of another instrumentation as a step."""
