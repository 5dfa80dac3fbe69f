"""The formats that carry spans: OTLP as JSON or protobuf, and the JSON of Jaeger, Tempo and the Python SDK."""
