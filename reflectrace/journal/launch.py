"""The command that started an agent and where its episodes are defined, so that `replay` and `fork` can run them.

Both go in a journal's header, which no export or import passes on, and are stamped with the store's identity on this
disk. So a trace from elsewhere, or a whole store from elsewhere, never chooses what is executed or imported.
"""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from reflectrace.core.values import Json, digest
from reflectrace.journal import location
from reflectrace.recorded.snapshot import encodable

MAIN = "__main__"
# The name under which multiprocessing imports a script without running its main block. We use it too.
IMPORTED_MAIN = "__mp_main__"

_RUN = os.urandom(8).hex()
_started_in = None
with suppress(OSError):
    _started_in = str(Path.cwd())


@dataclass(frozen=True, slots=True)
class Module:
    file: str
    # The name that imports it. A script has none.
    name: str | None
    # Whether the command ran it as `__main__`.
    is_main: bool


@dataclass(frozen=True, slots=True)
class Launch:
    command: list[str]
    folder: str
    # Tells one run of the command from another.
    run: str
    # `sys.argv`, the part of `sys.path` that is not Python's own, and the script.
    argv: list[str] = field(default_factory=list, compare=False)
    path: list[str] = field(default_factory=list, compare=False)
    main: Module | None = field(default=None, compare=False)
    # The module that defines each episode function, by `attr.FUNCTION`. None from a release that did not list them.
    functions: Mapping[str, Module] | None = field(default=None, compare=False)


# The episode functions that this process has defined so far.
functions: dict[str, Module] = {}
# Set in a process that runs one episode alone, whose own command would be of no use later.
inherited: Launch | None = None


def module_of(namespace: Mapping[str, Any]) -> Module | None:
    """From a module's globals. None where it has no source file."""
    file, name = namespace.get("__file__"), namespace.get("__name__")
    if not isinstance(file, str) or not Path(file).is_file():
        return None
    file, is_main = str(Path(file).absolute()), name in (MAIN, IMPORTED_MAIN)
    if is_main:
        name = getattr(namespace.get("__spec__"), "name", MAIN)
    return Module(file, None if name == MAIN else name, is_main) if encodable(file) == file else None


def of_this_process(mask: Callable[[str], str]) -> Launch | None:
    """None where running it again would not do the same: a notebook, a prompt, or arguments with a secret."""
    if inherited is not None:
        return replace(inherited, run=_RUN)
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
    # Taken from the command, which has been checked for secrets, since the program may have changed `sys.argv`.
    argv = [encodable(str(sys.argv[0])), *arguments[max(1, len(arguments) - len(sys.argv) + 1) :]]
    own = tuple(str(Path(prefix, "lib")).lower() for prefix in (sys.prefix, sys.base_prefix))
    path = [encodable(entry) for entry in map(str, sys.path) if not entry.lower().startswith(own)]
    main = module_of(getattr(sys.modules.get(MAIN), "__dict__", {}))
    return Launch([sys.executable, *arguments], _started_in, _RUN, argv, path, main)


def stamped(launch: Launch, store: Path) -> dict[str, Json]:
    return asdict(replace(launch, functions=functions.copy())) | {"stamp": _stamp(store)}


def trusted(recorded: Json, store: Path) -> Launch | None:
    if not isinstance(recorded, dict) or recorded.get("stamp") != _stamp(store):
        return None
    main, listed = recorded.get("main"), recorded.get("functions")
    return Launch(
        list(map(str, recorded["command"])),
        str(recorded["folder"]),
        str(recorded.get("run")),
        recorded.get("argv", []),
        recorded.get("path", []),
        main and Module(**main),
        listed and {name: Module(**module) for name, module in listed.items()},
    )


def _stamp(store: Path) -> str:
    inodes = [
        path.stat().st_ino for path in (store.parent, store, store / location.JOURNALS) if path.exists()
    ]
    return digest(f"{os.path.realpath(store)} {inodes}", 16)
