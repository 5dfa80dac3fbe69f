"""Replays, forks and trials that are run from the UI."""
