"""Comparing texts, and the phrases from which sentences are built."""
