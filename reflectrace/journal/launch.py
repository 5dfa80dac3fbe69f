"""The command that started an agent, so that `replay` and `fork` can start it again.

It goes in a journal's header, which no export or import passes on, and is stamped with the store's identity on this
disk. So a trace from elsewhere, or a whole store from elsewhere, never chooses what is executed.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from reflectrace.core.values import Json, digest
from reflectrace.journal import location
from reflectrace.recorded.snapshot import encodable

_RUN = os.urandom(8).hex()
_started_in = None
with suppress(OSError):
    _started_in = str(Path.cwd())


@dataclass(frozen=True, slots=True)
class Launch:
    command: list[str]
    folder: str
    # Tells one run of the command from another.
    run: str


def of_this_process(mask: Callable[[str], str]) -> Launch | None:
    """None where running it again would not do the same: a notebook, a prompt, or arguments with a secret."""
    arguments = sys.argv if "--multiprocessing-fork" in sys.orig_argv else sys.orig_argv[1:]
    interactive = sys.argv[:1] in ([], [""], ["-"]) or "ipykernel" in sys.modules or hasattr(sys, "ps1")
    line = " ".join(arguments)
    # As `--api-key VALUE` would be written in a file, where masking knows it.
    secret = any(mask(text) != text for text in (line, *map("=".join, pairwise(arguments))))
    if (
        interactive
        or secret
        or not _started_in
        or not sys.executable
        or encodable(line + _started_in) != line + _started_in
    ):
        return None
    return Launch([sys.executable, *arguments], _started_in, _RUN)


def stamped(launch: Launch, store: Path) -> dict[str, Json]:
    return {"command": launch.command, "folder": launch.folder, "run": launch.run, "stamp": _stamp(store)}


def trusted(recorded: Json, store: Path) -> Launch | None:
    if not isinstance(recorded, dict) or recorded.get("stamp") != _stamp(store):
        return None
    return Launch(list(map(str, recorded["command"])), str(recorded["folder"]), str(recorded.get("run")))


def _stamp(store: Path) -> str:
    inodes = [
        path.stat().st_ino for path in (store.parent, store, store / location.JOURNALS) if path.exists()
    ]
    return digest(f"{os.path.realpath(store)} {inodes}", 16)
