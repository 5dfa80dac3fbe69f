"""Whether reflection pays: statistics and sentences from sums over many episodes. docs/reports.md has the rules."""
