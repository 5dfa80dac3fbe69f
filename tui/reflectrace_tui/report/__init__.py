"""Whether reflection pays, for the episodes that the filter chooses."""
