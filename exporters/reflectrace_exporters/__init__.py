"""Episodes out to OTLP backends and to files. Nothing in it is public API."""
