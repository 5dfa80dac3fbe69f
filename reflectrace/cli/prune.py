import re
from dataclasses import asdict, replace
from typing import Annotated

import typer

from reflectrace.cli.console import note, say, show_json
from reflectrace.cli.options import JsonOption, StoreOption, open_local, with_filters
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.store.selection import Selection, parse_time
from reflectrace.text.phrases import counted

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?)\s*([kmgt]?)(i?)b?")
_ONLY_LOCAL = "reflectrace only reads ClickHouse, which deletes by its own TTL: set `ttl` in the collector."


@with_filters
def run(
    selection: Selection,
    older_than: Annotated[
        str | None, typer.Option(metavar="TIME", help="Delete episodes older than an age (30d) or a date.")
    ] = None,
    max_size: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Delete the oldest until the database fits this size (500MB)."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Delete every episode.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be deleted.")] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Delete episodes by age, size or filter, to free disk space.

    Episodes that are still running are kept.

    Example:
      reflectrace prune --older-than 30d --dry-run
    """
    from rich.filesize import decimal

    from reflectrace.store.duckdb import maintenance
    from reflectrace.store.duckdb.reader import Reader
    from reflectrace_exporters.otlp.stored import forget_pruned

    selection = replace(selection, before=None if older_than is None else parse_time(older_than))
    most_bytes = None if max_size is None else _bytes(max_size)
    if "" in selection.search:
        raise ReflectraceError("An empty --search matches every episode: give a text, or --all.")
    if _selects_all(selection) and most_bytes is None and not everything:
        raise ReflectraceError("Say what to delete: --older-than, --max-size, a filter, or --all.")
    if location.url_of(store):
        raise ReflectraceError(_ONLY_LOCAL)
    if _selects_all(selection) and most_bytes is None and not dry_run:
        reader = Reader(location.locate(store))
        pruned = maintenance.prune_all(reader)
    else:
        reader = open_local(store, _ONLY_LOCAL)
        pruned = maintenance.prune(reader, selection, most_bytes, dry_run=dry_run)
    # Spans that `serve` holds for a missing parent have no agent or verdict yet, so only their age can select them.
    by_age = most_bytes is None and _selects_all(replace(selection, before=None))
    if by_age and (file := reader.path / location.WAITING).is_file():
        from reflectrace.importers.traces import waiting as waiting_spans

        pruned = replace(
            pruned, spans=pruned.spans + waiting_spans.prune(file, selection.before, dry_run=dry_run)
        )
    if not dry_run:
        forget_pruned(reader)
        pruned = replace(pruned, bytes_after=maintenance.disk_bytes(reader.path))
    what = f"{counted(pruned.episodes, 'episode')} and {counted(pruned.spans, 'step')}"
    if as_json:
        show_json({**asdict(pruned), "dry_run": dry_run})
    elif pruned.bytes_after is None:
        say(f"Would delete {'' if most_bytes is None else 'about '}{what}.")
    else:
        say(
            f"Deleted {what}. The store went from {decimal(pruned.bytes_before)} to {decimal(pruned.bytes_after)}."
        )
    if not dry_run and any((kept := reader.path / location.DAMAGED).glob("*.duckdb")):
        note(f"The files that `salvage` set aside still hold their text: to be rid of it, delete {kept}.")
    if most_bytes is not None and not dry_run and reader.database.in_use.file.stat().st_size > most_bytes:
        note("The database is still larger than --max-size, and holds nothing else that may be deleted.")


def _selects_all(selection: Selection) -> bool:
    return selection.condition() == Selection().condition()


def _bytes(size: str) -> int:
    if not (match := _SIZE.fullmatch(size.strip().lower())):
        raise ReflectraceError(f'"{size}" is not a size: give one such as 500MB or 2GB.')
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))
