"""Why the episodes that the filter chooses get stuck."""
