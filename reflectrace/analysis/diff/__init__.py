"""What changed between two attempts, or two episodes. docs/diffs.md describes the rules."""

from reflectrace.analysis.diff.as_json import comparison_json
from reflectrace.analysis.diff.comparison import Comparison, diff_attempts, diff_episodes
from reflectrace.analysis.diff.grid import similarity_grid

__all__ = ["Comparison", "comparison_json", "diff_attempts", "diff_episodes", "similarity_grid"]
