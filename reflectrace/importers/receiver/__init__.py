"""An OTLP/HTTP receiver. docs/importing.md lists its answers."""
