import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from reflectrace.cli.console import note, progress_bar, say, show_json
from reflectrace.cli.options import JsonOption, StoreOption, open_reader, with_filters, within_window
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace_exporters.formats import FORMATS, Format, format_for

if TYPE_CHECKING:
    from reflectrace.store.duckdb.reader import Reader
    from reflectrace.store.interface import EpisodeReader
    from reflectrace.store.selection import Selection
    from reflectrace_exporters.otlp.endpoint import Endpoint
    from reflectrace_exporters.otlp.stored import Sent
    from reflectrace_exporters.outgoing import OutgoingEpisodes

    FormatName = str
else:
    FormatName = Literal[*FORMATS]  # Typer takes the choices from it

View = Literal["episodes", "attempts", "steps", "lineage", "findings", "lessons"]


def _to_file(*names: str, **options: Any) -> Any:
    return typer.Option(*names, rich_help_panel="To a file", **options)


def _to_backend(*names: str, **options: Any) -> Any:
    return typer.Option(*names, rich_help_panel="To a backend", **options)


@with_filters
def run(
    selection: "Selection",
    episodes: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="EPISODE...", help="The start of an id, or 'last'. Default: all that match the filters."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        _to_file(
            "--output",
            "-o",
            metavar="FILE",
            help="The file to write, or - for standard output. A .gz ending compresses it.",
        ),
    ] = None,
    file_format: Annotated[
        FormatName | None,
        _to_file("--format", help="Default: csv or parquet by FILE's ending, else reflectrace."),
    ] = None,
    view: Annotated[
        View | None, _to_file("--view", help="What a row of csv or parquet is. Default: episodes.")
    ] = None,
    otlp: Annotated[
        str | None,
        _to_backend(
            "--otlp", metavar="URL", help="An OTLP endpoint, or 'env' for OTEL_EXPORTER_OTLP_ENDPOINT."
        ),
    ] = None,
    protocol: Annotated[
        Literal["http", "grpc", "json"] | None,
        _to_backend("--protocol", help="Default: grpc for port 4317 and grpc://, else http."),
    ] = None,
    resend: Annotated[
        bool, _to_backend("--resend", help="Also send what was sent to this URL before.")
    ] = False,
    no_content: Annotated[
        bool, typer.Option("--no-content", help="Leave out prompts, drafts and the agent's other text.")
    ] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Send episodes to an OTLP backend, or write them to a file.

    A backend gets only what it has not had from this store before.

    Examples:
      reflectrace export --otlp http://localhost:4318
      reflectrace export --verdict stuck -o stuck.jsonl
      reflectrace export --view attempts -o attempts.csv
    """
    from reflectrace_exporters.otlp.endpoint import resolve
    from reflectrace_exporters.outgoing import OutgoingEpisodes

    if (otlp is None) == (output is None):
        raise ReflectraceError("Give either --otlp URL or -o FILE (- for standard output).")
    if output is not None and (protocol or resend):
        raise ReflectraceError("--protocol and --resend go with --otlp, not with -o.")
    if otlp is not None and (file_format or view):
        raise ReflectraceError("--format and --view go with -o, not with --otlp.")
    endpoint = None if otlp is None else resolve(None if otlp == "env" else otlp, protocol)
    reader = open_reader(store)
    selection = replace(selection, ids=[reader.resolve(name) for name in episodes or ()])
    with _in_local_store(reader, within_window(reader, selection)) as (local, chosen):
        outgoing = OutgoingEpisodes(local, chosen, content=not no_content)
        if output is not None:
            _write(
                outgoing, output, FORMATS[file_format] if file_format else format_for(output), view, as_json
            )
        elif endpoint is not None:
            if local is not reader:
                note("No record is kept of what is sent from ClickHouse, so the next export sends it again.")
            _send(outgoing, endpoint, resend, as_json)


@contextmanager
def _in_local_store(
    reader: "EpisodeReader", selection: "Selection"
) -> Iterator[tuple["Reader", "Selection"]]:
    """Every format is written from a local store, so episodes in ClickHouse are copied into one first."""
    from reflectrace.store.copying import as_local

    with ExitStack() as stack:
        with progress_bar("Fetching") as advance:
            local = stack.enter_context(as_local(reader, selection, advance))
        yield local


def _write(
    outgoing: "OutgoingEpisodes", path: Path, file_format: Format, view: View | None, as_json: bool
) -> None:
    from reflectrace.text.phrases import counted
    from reflectrace_exporters.files import destination

    piped = path == destination.STDOUT
    if view and not file_format.is_table:
        raise ReflectraceError("--view goes with --format csv or parquet.")
    if piped and (as_json or (file_format.is_binary and sys.stdout.isatty())):
        raise ReflectraceError(f"{'With --json' if as_json else 'For Parquet'}, name a file with -o.")
    if path.absolute().parent.resolve() == outgoing.reader.path.resolve() and path.name == location.DATABASE:
        raise ReflectraceError(f"{path} is the store itself: name another file.")
    loose = outgoing.loose_count if file_format.has_loose_steps else 0
    if not outgoing.episode_count and not loose:
        raise ReflectraceError(
            "No episode matches, so nothing was written: `reflectrace list` shows what there is."
        )
    with progress_bar("Exporting") as advance:
        if not piped:  # the bar would be drawn over the output
            outgoing.on_progress = advance
        destination.write(path, file_format.chunks(outgoing, view or "episodes"))
    if as_json:
        show_json({"file": str(path), "format": file_format.name, "episodes": outgoing.episode_count})
    elif not piped:
        more = f", and {counted(loose, 'trace')} outside any episode," if loose else ""
        note(f"Wrote {counted(outgoing.episode_count, 'episode')}{more} to {path}.")


def _send(outgoing: "OutgoingEpisodes", endpoint: "Endpoint", resend: bool, as_json: bool) -> None:
    from reflectrace_exporters.otlp.stored import send_stored

    if endpoint.borrows_headers:
        note(
            f"Sending OTEL_EXPORTER_OTLP_HEADERS to {endpoint}, which OTEL_EXPORTER_OTLP_ENDPOINT does not name."
        )
    with progress_bar("Sending") as advance:
        outgoing.on_progress = advance
        sent = send_stored(outgoing, endpoint, resend=resend, warn=note)
    delivery = sent.delivery
    if as_json:
        waiting = {"sent_before": sent.spans_sent_before, "episodes_running": sent.episodes_running}
        show_json({"endpoint": str(endpoint), **asdict(delivery), **waiting})
    else:
        _report(sent, endpoint, resend)
    if delivery.rejected or delivery.failed:
        raise typer.Exit(1)


def _report(sent: "Sent", endpoint: "Endpoint", resent: bool) -> None:
    from reflectrace.text.phrases import counted

    delivery, said = sent.delivery, "; ".join(sent.delivery.messages)
    before = f"; {sent.spans_sent_before:,} sent before (--resend sends them again)"
    say(f"Sent {counted(delivery.accepted, 'span')} to {endpoint}{before if sent.spans_sent_before else ''}.")
    if delivery.cut:
        note(
            f"Cut the text of {counted(delivery.cut, 'span')} to fit a request or the limit on an attribute's length."
        )
    if sent.episodes_running:
        note(f"Held back {counted(sent.episodes_running, 'episode')} still running: export again later.")
    if delivery.rejected:
        note(f"The backend rejected {counted(delivery.rejected, 'span')}: {said or 'it gave no reason'}.")
    if delivery.failed:
        what = (
            "The export stopped"
            if delivery.stopped
            else f"{counted(delivery.failed, 'span')} did not get through"
        )
        note(
            f"{what}: {said}. Check the backend, then export again{' without --resend' if resent else ''} to go on."
        )
    elif said and not delivery.rejected:
        note(f"The backend warns: {said}.")
