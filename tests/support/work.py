"""Count work, which unlike time is the same on every machine."""

import sys


def calls_made(function):
    """How many Python calls `function()` makes. Each turn of a generator counts as one."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event == "call"

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(before)
    return count
