"""The SQL that the DuckDB and ClickHouse stores share."""
