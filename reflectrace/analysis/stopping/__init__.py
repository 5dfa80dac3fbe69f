"""When to stop a loop: advice for a running episode, and policies learned from finished ones."""
