from dataclasses import asdict
from typing import Annotated

import typer

from reflectrace.cli.console import note, say, show_json
from reflectrace.cli.options import JsonOption, StoreOption, open_local
from reflectrace.journal import location


def run(
    reanalyse: Annotated[
        bool, typer.Option("--reanalyse", help="Analyse every episode again. An upgrade does this by itself.")
    ] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Show where the store is, what it holds and how large it is."""
    from rich.filesize import decimal

    from reflectrace.store.duckdb import backlog, maintenance

    reader = open_local(store, "`status` is about the files of a local store: for ClickHouse, use `list`.")
    if reanalyse:
        maintenance.reanalyse(reader)
    found = maintenance.status(reader)
    waiting = 0
    if (file := reader.path / location.WAITING).is_file():
        from reflectrace.importers.traces import waiting as waiting_spans

        waiting = waiting_spans.count(file)
    if as_json:
        show_json({**asdict(found), "waiting_spans": waiting})
        return
    loose = f" ({found.loose_spans:,} outside any episode: `reflectrace list --loose`)"
    say(f"store     {found.path} (format {found.format}, {decimal(found.bytes)})")
    say(f"episodes  {found.episodes:,} ({found.stuck:,} stuck, {found.running:,} running)")
    say(f"steps     {found.spans:,}{loose if found.loose_spans else ''}")
    say(f"writers   {found.writers:,} still writing")
    if waiting:
        say(
            f"waiting   {waiting:,} for a parent span: `reflectrace serve` stores them when it comes, or gives up"
        )
    if found.rejected_lines:
        say(f"damaged   {found.rejected_lines:,} journal lines, kept in {reader.path / backlog.REJECTED}")
    if not found.episodes:
        note(f"There are no episodes yet. {location.HOW_TO_RECORD}")
