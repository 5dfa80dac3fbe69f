import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from reflectrace.cli.console import note, progress_bar, say, show_json
from reflectrace.cli.copying import copy_from
from reflectrace.cli.options import (
    JsonOption,
    KindOption,
    PassAtOption,
    PassOption,
    StoreOption,
    with_filters,
)
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location

if TYPE_CHECKING:
    from reflectrace.importers.loading import Imported
    from reflectrace.integrations.mapping import KindMapping
    from reflectrace.store.selection import Selection

_ENDINGS = (".json", ".jsonl", ".ndjson", ".pb", ".binpb", ".otlp", ".traj")


@with_filters
def run(
    selection: "Selection",
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE...", help="Files, folders, or - for standard input. With --from, episode ids."
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="URL",
            help="Copy episodes from this clickhouse:// URL, by id or by the filters below.",
        ),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            "--encoding", metavar="NAME", help="The encoding of files that are not Unicode, such as cp1251."
        ),
    ] = None,
    kinds: KindOption = None,
    passes: PassOption = None,
    pass_at: PassAtOption = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Load traces, transcripts or logs from files.

    It reads OTLP, Jaeger and Tempo files, chat transcripts, episode logs and
    reflectrace's exports. Importing a file again adds nothing twice.

    Example:
      reflectrace import traces.json more_traces/
    """
    from reflectrace.integrations.mapping import read_mapping
    from reflectrace.store.selection import Selection
    from reflectrace.text.phrases import counted

    target = location.locate(store)
    if source is not None:
        if kinds or any(option is not None for option in (passes, pass_at, encoding)):
            raise ReflectraceError("--kind, --pass, --pass-at and --encoding go with files, not with --from.")
        imported = copy_from(source, [str(path) for path in paths or ()], selection, target)
    elif not paths or any(map(location.url_of, paths)):
        raise ReflectraceError("Name the files to import, or copy from ClickHouse with --from URL.")
    elif selection != Selection():
        raise ReflectraceError("Filters go with --from: a file is imported whole.")
    else:
        imported = load(paths, target, read_mapping(kinds or (), passes, pass_at), encoding)
    for sentence in (*imported.problems, *imported.warnings):
        note(sentence)
    if as_json:
        show_json(asdict(imported))
    else:
        others = {
            f"{counted(imported.loose_spans, 'span')} outside any episode": imported.loose_spans,
            f"{imported.updated:,} updated": imported.updated,
            f"{imported.already_there:,} already there": imported.already_there,
        }
        more = "".join(f"; {words}" for words, amount in others.items() if amount)
        if imported.added or more or not imported.problems:
            say(f"Imported {counted(imported.added, 'episode')} into {target}{more}.")
    if imported.problems:
        raise typer.Exit(2)


def load(
    paths: list[Path], store: Path, mapping: "KindMapping | None" = None, encoding: str | None = None
) -> "Imported":
    from reflectrace.importers.loading import Loader
    from reflectrace.importers.source import check_encoding

    if encoding is not None:
        check_encoding(encoding)
    files = [file for path in paths for file in _files_in(path)]
    total, done = sum(file.stat().st_size for file in files if file.is_file()), 0
    reading: IO[bytes] | None = None
    with progress_bar("Importing") as advance:
        loader = Loader(
            store,
            lambda: advance(done + (reading.tell() if reading and not reading.closed else 0), total),
            mapping,
        )
        for file in files:
            if str(file) == "-":
                loader.load("standard input", sys.stdin.buffer, encoding)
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
                    loader.load(str(file), opened, encoding)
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
