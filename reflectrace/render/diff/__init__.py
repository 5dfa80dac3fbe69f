"""A comparison of two attempts or episodes, as lines of text."""
