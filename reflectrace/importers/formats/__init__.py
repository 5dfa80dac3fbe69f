"""The formats that carry spans: OTLP as JSON or protobuf, and the JSON of Jaeger and Tempo."""
