"""Pure functions from recorded steps to attempts, lineage, verdicts, findings and diffs."""
