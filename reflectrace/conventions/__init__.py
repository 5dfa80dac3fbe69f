"""How a step looks as an OpenTelemetry span, and how to read it back. docs/exporting.md has the table."""

from reflectrace.conventions.shown import span_attributes, span_name

__all__ = ["span_attributes", "span_name"]
