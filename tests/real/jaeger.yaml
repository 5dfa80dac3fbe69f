# Jaeger 2 in memory, on the loopback address only, and with no telemetry of its own.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics: {level: none}
extensions:
  jaeger_storage:
    backends:
      memory: {memory: {max_traces: 1000}}
  jaeger_query:
    storage: {traces: memory}
    http: {endpoint: "127.0.0.1:26786"}
    grpc: {endpoint: "127.0.0.1:26785"}
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "127.0.0.1:24417"}
      http: {endpoint: "127.0.0.1:24418"}
exporters:
  jaeger_storage_exporter: {trace_storage: memory}
