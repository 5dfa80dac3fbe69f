"""Spans over OTLP. Only `stored` reads the database: the rest also runs inside an agent."""
