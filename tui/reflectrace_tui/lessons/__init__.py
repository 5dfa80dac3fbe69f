"""The lessons in memory: their health, where each came from, and where it was used."""
