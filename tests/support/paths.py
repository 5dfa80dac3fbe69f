from pathlib import Path

ROOT = Path(__file__).parents[2]
# Real data that is no part of the project. Tests that need it are skipped where it is missing.
SHARED = ROOT.parent / "shared"
