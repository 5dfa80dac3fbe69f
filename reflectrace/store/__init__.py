"""Journals, and the DuckDB file that they are folded into.

An agent's process imports only `journal`, `location`, `packing` and `records`, none of which loads DuckDB.
"""
