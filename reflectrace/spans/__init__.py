"""How a step looks as an OpenTelemetry span, and how to read it back. docs/formats.md has the table."""
