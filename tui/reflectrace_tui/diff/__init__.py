"""Two attempts, or two episodes, against each other."""
