"""The local store: the DuckDB file that journals are folded into."""
