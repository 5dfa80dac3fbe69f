"""Show a text in the user's pager."""

import os
import shlex
import shutil
import subprocess

from reflectrace.core.errors import ReflectraceError
from reflectrace.render.text import safe


def page(text: str) -> None:
    named = os.environ.get("PAGER", "").strip() or ("less" if shutil.which("less") else "more")
    # With -F in $LESS, a short text would be gone again before it was seen.
    environment = {**os.environ, "LESS": f"{os.environ.get('LESS', '')} -+F"}
    try:
        program, *arguments = shlex.split(named, posix=os.name != "nt")
        # Made safe, since a pager may pass escapes on to the terminal.
        ended = subprocess.run(
            [shutil.which(program) or program, *arguments], input=safe(text).encode(), env=environment
        )
    except (OSError, ValueError) as error:
        raise ReflectraceError(f'Cannot run the pager "{named}" ({error}): set PAGER to another.') from None
    except KeyboardInterrupt:
        return
    if ended.returncode > 0:
        raise ReflectraceError(f'The pager "{named}" failed with code {ended.returncode}: check PAGER.')
