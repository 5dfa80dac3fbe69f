"""The terminal UI. docs/ui.md is its manual."""

import sys
from pathlib import Path

__all__ = ["run_ui"]

# While a worker computes a diff, the UI's thread waits this long for the interpreter at each write to the
# terminal. Python's own 5 ms add up to a lag that can be felt.
_SWITCH_INTERVAL_S = 0.0005


def run_ui(store: Path, episode_id: str | None = None) -> None:
    """Runs until the user quits. The store need not exist yet."""
    from reflectrace_tui.app import ReflectraceApp

    app, usual = ReflectraceApp(store, episode_id), sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        app.run()
    finally:
        sys.setswitchinterval(usual)
    if app.return_code:
        raise SystemExit(app.return_code)
