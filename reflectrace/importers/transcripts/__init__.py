"""Transcripts: the messages of one conversation, as agents and benchmarks save them."""
