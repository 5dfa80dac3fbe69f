"""Run an agent's own code again, against a recording: wholly (replay) or up to a point (fork)."""
