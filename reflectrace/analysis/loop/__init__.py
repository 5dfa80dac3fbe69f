"""One episode's loop: its attempts, reviews, verdict, findings and lineage."""
