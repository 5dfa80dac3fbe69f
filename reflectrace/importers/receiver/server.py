"""Run the receiver until it is told to stop, and let the batches in progress finish."""

import asyncio
import signal
import socket
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from reflectrace.core import faults
from reflectrace.core.errors import ReflectraceError
from reflectrace.importers.receiver.access import check_settings
from reflectrace.importers.receiver.app import STORE_ERRORS, Receiver
from reflectrace.importers.receiver.batches import BatchWriter
from reflectrace.integrations.mapping import KindMapping, Rule

_RELEASE_EVERY_S = 60
# Within the ten seconds after which Docker kills a container.
_SHUTDOWN_S = 5


@dataclass(frozen=True, slots=True)
class Served:
    spans: int
    waiting: int
    unmatched: list[Rule]


def serve(
    store: Path,
    host: str,
    port: int,
    token: str | None,
    mapping: KindMapping,
    on_ready: Callable[[str], None],
    most_bytes: int,
) -> Served:
    """`on_ready` is given the URL once it takes connections."""
    check_settings(host, token)
    with _listening(host, port) as listener, closing(_opened(store, mapping)) as writer:
        with ThreadPoolExecutor(1) as worker:
            config = uvicorn.Config(
                Receiver(writer, worker, token, most_bytes),
                interface="asgi3",
                lifespan="off",
                ws="none",
                log_config=None,
                log_level="critical",
                proxy_headers=False,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=_SHUTDOWN_S,
            )
            server = uvicorn.Server(config)
            # uvicorn raises the signal again once it has stopped, and being told to stop is no failure.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: setattr(server, "should_exit", True))
            on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
            asyncio.run(_run(server, listener, writer, worker))
        return Served(writer.received, _release(writer), writer.converter.unmatched)


async def _run(
    server: uvicorn.Server, listener: socket.socket, writer: BatchWriter, worker: Executor
) -> None:
    serving = asyncio.create_task(server.serve([listener]))
    while not serving.done():
        worker.submit(_release, writer)
        worker.submit(_fold, writer)
        await asyncio.wait([serving], timeout=_RELEASE_EVERY_S)
    await serving


def _release(writer: BatchWriter) -> int:
    try:
        return writer.release_quiet()
    except STORE_ERRORS as error:
        faults.warn_once("reflectrace cannot write to the store", str(error))
        return 0


def _fold(writer: BatchWriter) -> None:
    try:
        writer.fold()
    except STORE_ERRORS as error:
        faults.warn_once("reflectrace cannot write to the store", str(error))


def _opened(store: Path, mapping: KindMapping) -> BatchWriter:
    try:
        return BatchWriter(store, mapping)
    except OSError as error:
        raise ReflectraceError(f"Cannot write to the store at {store}: {error.strerror}.") from None


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise ReflectraceError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another with --host or --port."
        ) from None
    # Connections inherit this. Without it, the body of an answer waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
