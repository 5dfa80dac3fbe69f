"""Reading episodes: the selection, the interface, and the two stores that implement it."""
