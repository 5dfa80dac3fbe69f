"""The hooks below all HTTP clients: what is written to a socket, and gRPC calls, which use none of Python's."""

import functools
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from reflectrace.capture import interception


def hook_socket(socket: ModuleType) -> None:
    for name in ("send", "sendall"):
        _watch_writes(socket.socket, name)
    # From Python 3.12 on, asyncio writes a list of buffers this way. Windows does not have it.
    if hasattr(socket.socket, "sendmsg"):
        send = socket.socket.sendmsg

        @functools.wraps(send)
        def sendmsg(connection: Any, buffers: Iterable[Any], *args: Any) -> Any:
            for data in (buffers := list(buffers)):
                interception.writing(data)
            return send(connection, buffers, *args)

        socket.socket.sendmsg = sendmsg


def hook_ssl(ssl: ModuleType) -> None:
    """`SSLSocket.sendall` calls `send`. Async clients encrypt through an `SSLObject`."""
    _watch_writes(ssl.SSLSocket, "send")
    _watch_writes(ssl.SSLObject, "write")


def hook_grpc(channels: ModuleType) -> None:
    for name, kind in vars(channels).items():
        for method in ("__call__", "with_call", "future") if name.endswith("MultiCallable") else ():
            if method in vars(kind):
                setattr(kind, method, _watching_calls(vars(kind)[method]))


def _watch_writes(kind: type, name: str) -> None:
    write = getattr(kind, name)

    @functools.wraps(write)
    def watched(connection: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        interception.writing(data)
        return write(connection, data, *args, **kwargs)

    setattr(kind, name, watched)


def _watching_calls(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def watched(stub: Any, *args: Any, **kwargs: Any) -> Any:
        interception.calling(str(getattr(stub, "_method", "")))
        return call(stub, *args, **kwargs)

    return watched
