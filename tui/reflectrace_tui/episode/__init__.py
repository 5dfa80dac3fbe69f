"""One episode, step by step."""
