"""The terminal UI, with a package for each screen. docs/ui.md is its manual.

To add a tab, subclass `TabScreen` or `SummaryTab`, and list it in `TABS` and `ReflectraceApp.MODES`. To add an action
on an episode or a step, see `CURSOR_KEYS` in screen.py: the help and the palette pick it up. Run slow work as a `Job`,
which keeps the latest result and reports a failure.
"""

import gc
import sys
from pathlib import Path

__all__ = ["run_ui"]

# While a worker computes a diff, the UI's thread waits this long for the GIL at each write to the terminal. Python's
# default of 5 ms adds up to a noticeable lag.
_SWITCH_INTERVAL_S = 0.0005
# A large diff makes millions of objects. At Python's own threshold, collecting them halts the UI again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def run_ui(store: Path | str, episode_id: str | None = None) -> None:
    """Runs until the user quits. The store is a URL, or a folder that need not exist yet."""
    from reflectrace_tui.app import ReflectraceApp

    app = ReflectraceApp(store, episode_id)
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        app.run()
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
    if app.return_code:
        raise SystemExit(app.return_code)
