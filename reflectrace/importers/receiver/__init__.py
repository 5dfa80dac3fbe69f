"""An OTLP/HTTP receiver. docs/importing.md has its limits."""
