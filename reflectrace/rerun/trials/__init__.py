"""A trial: many episodes, each forked with a change and without."""
