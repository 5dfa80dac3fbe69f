"""From the spans of a trace, which come in any order and at any time, to episodes in the journal."""
