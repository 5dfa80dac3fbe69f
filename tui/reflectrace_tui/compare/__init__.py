"""Two variants, task by task."""
