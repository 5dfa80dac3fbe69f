"""Read a span of another instrumentation as a step, by the names in `conventions`."""
