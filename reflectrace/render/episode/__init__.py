"""Episodes and their steps, for `list`, `show` and the UI."""
