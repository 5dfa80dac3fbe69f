"""The hooks below all HTTP clients: what is written to a socket, and gRPC calls, which use none of Python's."""

import functools
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from reflectrace.capture import interception
from reflectrace.core import signals


def hook_socket(socket: ModuleType) -> None:
    for name in ("send", "sendall", "sendto"):
        _watch_writes(socket.socket, name)
    accept_next, send_file = socket.socket.accept, socket.socket.sendfile

    @functools.wraps(accept_next)
    def accept(listener: Any) -> Any:
        connection, address = accept_next(listener)
        interception.accepted.add(connection)
        return connection, address

    @functools.wraps(send_file)
    def sendfile(connection: Any, *args: Any, **kwargs: Any) -> Any:
        interception.writing(connection, b"a file, which the kernel copies")
        return send_file(connection, *args, **kwargs)

    socket.socket.accept, socket.socket.sendfile = accept, sendfile
    # From Python 3.12 on, asyncio writes a list of buffers this way. Windows does not have it.
    if hasattr(socket.socket, "sendmsg"):
        send = socket.socket.sendmsg

        @functools.wraps(send)
        def sendmsg(connection: Any, buffers: Iterable[Any], *args: Any) -> Any:
            for data in (buffers := list(buffers)):
                interception.writing(connection, data)
            return send(connection, buffers, *args)

        socket.socket.sendmsg = sendmsg


def hook_ssl(ssl: ModuleType) -> None:
    """`SSLSocket.sendall` calls `send`. Async clients encrypt through an `SSLObject`."""
    _watch_writes(ssl.SSLSocket, "send")
    _watch_writes(ssl.SSLSocket, "write")
    _watch_writes(ssl.SSLObject, "write")


def hook_grpc(channels: ModuleType) -> None:
    for name, kind in vars(channels).items():
        for method in ("__call__", "with_call", "future") if name.endswith("MultiCallable") else ():
            if method in vars(kind):
                setattr(kind, method, _watching_calls(vars(kind)[method]))


def hook_grpc_streams(common: ModuleType) -> None:
    """Both kinds of channel serialize each message of a stream through this module, as servers do their answers."""
    serialize = common.serialize

    @functools.wraps(serialize)
    def watched(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_code.co_name if interception.session is not None else None
        if caller == "_write":
            interception.streaming()
        elif caller == "consume_request_iterator":
            try:
                interception.streaming()
            except BaseException as error:
                signals.let_through(error)
                return (
                    None  # this makes gRPC end the call, where an error in its thread would leave it waiting
                )
        return serialize(*args, **kwargs)

    vars(common)["serialize"] = watched


def _watch_writes(kind: type, name: str) -> None:
    write = getattr(kind, name)

    @functools.wraps(write)
    def watched(connection: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        interception.writing(connection, data)
        return write(connection, data, *args, **kwargs)

    setattr(kind, name, watched)


def _watching_calls(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def watched(stub: Any, *args: Any, **kwargs: Any) -> Any:
        interception.calling(str(getattr(stub, "_method", "")))
        return call(stub, *args, **kwargs)

    return watched
