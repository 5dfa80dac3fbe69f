import sys
from typing import Annotated

import typer

from reflectrace.cli.console import note, say
from reflectrace.cli.options import KindOption, PassAtOption, PassOption, StoreOption
from reflectrace.journal import location


def run(
    host: Annotated[
        str,
        typer.Option(
            "--host",
            metavar="ADDRESS",
            help="Where to listen. Unless it is a loopback address, a token is needed.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int,
        typer.Option(
            "--port", min=0, max=65535, metavar="PORT", help="The port to listen on. 0 takes a free one."
        ),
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
            help="The largest request to accept, compressed or not, in MiB.",
        ),
    ] = 64,
    kinds: KindOption = None,
    passes: PassOption = None,
    pass_at: PassAtOption = None,
    store: StoreOption = None,
) -> None:
    """Receive spans from an agent that already uses OpenTelemetry.

    It takes OTLP/HTTP, as protobuf or JSON, until Ctrl+C. Start the agent with
    OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318.
    """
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
    waiting = f" {served.waiting:,} still wait for a parent span, and are kept for the next `serve`."
    say(f"Received {counted(served.spans, 'span')}.{waiting if served.waiting else ''}")
