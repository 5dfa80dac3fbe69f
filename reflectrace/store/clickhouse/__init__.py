"""A fleet's episodes, read from the table that the OpenTelemetry Collector fills. See docs/clickhouse.md."""
