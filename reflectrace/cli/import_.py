import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from reflectrace.cli.console import note, progress_bar, say, show_json
from reflectrace.cli.options import JsonOption, StoreOption
from reflectrace.store import location

if TYPE_CHECKING:
    from reflectrace.importers.loading import Imported

_ENDINGS = (".json", ".jsonl", ".ndjson")


def run(
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Files, folders, or - for standard input.")
    ],
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Load reflectrace's own exports and plain episode logs. Loading a file twice adds nothing."""
    from reflectrace.render.marks import counted

    target = location.locate(store)
    imported = load(paths, target)
    for problem in imported.problems:
        note(problem)
    if as_json:
        show_json(asdict(imported))
    elif imported.added or imported.already_there or not imported.problems:
        known = f"; {imported.already_there:,} already there" * bool(imported.already_there)
        say(f"Imported {counted(imported.added, 'episode')} into {target}{known}.")
    if imported.problems:
        raise typer.Exit(2)


def load(paths: list[Path], store: Path) -> "Imported":
    from reflectrace.importers.loading import Loader

    files = [file for path in paths for file in _files_in(path)]
    total, done = sum(file.stat().st_size for file in files if file.is_file()), 0
    reading: IO[bytes] | None = None
    with progress_bar("Importing") as advance:
        loader = Loader(
            store, lambda: advance(done + (reading.tell() if reading and not reading.closed else 0), total)
        )
        for file in files:
            if str(file) == "-":
                loader.load("standard input", sys.stdin.buffer)
            elif file.is_dir():
                loader.imported.problems.append(
                    f"{file} holds no {', '.join(_ENDINGS)} files: name the files."
                )
            else:
                try:
                    opened = file.open("rb")
                except OSError as error:
                    loader.imported.problems.append(f"Cannot open {file}: {error.strerror}. Check the path.")
                    continue
                with opened:
                    reading = opened if opened.seekable() else None
                    loader.load(str(file), opened)
                done += file.stat().st_size
        return loader.finish()


def _files_in(path: Path) -> Iterator[Path]:
    inside = sorted(path.rglob("*")) if path.is_dir() else []
    found = [
        file
        for file in inside
        if file.name.lower().removesuffix(".gz").endswith(_ENDINGS)
        and not file.name.startswith(".")
        and file.is_file()
    ]
    yield from found or [path]
