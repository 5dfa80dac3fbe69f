import sys
from typing import Annotated

import typer

from reflectrace.cli.console import note, say
from reflectrace.cli.import_ import KindOption, PassAtOption, PassOption
from reflectrace.cli.options import StoreOption
from reflectrace.journal import location


def run(
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="Any but a loopback address needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="0 takes a free one.")
    ] = 4318,
    token: Annotated[
        str | None,
        typer.Option(
            "--token",
            envvar="REFLECTRACE_TOKEN",
            metavar="TOKEN",
            help="What senders must give as a bearer token. Prefer the variable: other users can see a flag.",
        ),
    ] = None,
    max_body: Annotated[
        int,
        typer.Option(
            "--max-body",
            min=1,
            max=1024,
            metavar="MIB",
            help="The largest request, compressed or not, in MiB.",
        ),
    ] = 64,
    kinds: KindOption = None,
    passes: PassOption = None,
    pass_at: PassAtOption = None,
    store: StoreOption = None,
) -> None:
    """Receive spans over OTLP/HTTP, as protobuf or JSON, until Ctrl+C."""
    from reflectrace.importers.receiver.server import serve
    from reflectrace.integrations.mapping import read_mapping
    from reflectrace.text.phrases import counted

    target = location.locate(store)

    def announce(url: str) -> None:
        say(f"Listening on {url} for OTLP/HTTP, and recording into {target}. Ctrl+C stops it.")
        sys.stdout.flush()

    mapping = read_mapping(kinds or (), passes, pass_at)
    served = serve(target, host, port, token or None, mapping, announce, max_body * 2**20)
    for rule in served.unmatched if served.spans else ():
        note(f"No span had a name that fits --kind {rule}.")
    waiting = f" The next `serve` takes up the {served.waiting:,} that wait for a parent."
    say(f"Received {counted(served.spans, 'span')}.{waiting if served.waiting else ''}")
