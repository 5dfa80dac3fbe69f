"""The libraries through which a request can leave. Each is hooked when the program imports it, never earlier."""

from collections.abc import Callable
from functools import cache, partial
from types import ModuleType

from reflectrace.capture.hooks import aiohttp, botocore, httpx, lm15, requests, sockets
from reflectrace.core import faults

_HOOKS: dict[str, Callable[[ModuleType], None]] = {
    "httpx": httpx.hook,
    "httpx2": httpx.hook,
    "aiohttp": aiohttp.hook,
    "requests.adapters": requests.hook,
    "botocore.httpsession": botocore.hook,
    "botocore.auth": botocore.hook_signers,
    "dspy._vendor.lm15.transports": lm15.hook,
    "socket": sockets.hook_socket,
    "ssl": sockets.hook_ssl,
    "grpc._common": sockets.hook_grpc_streams,
    "grpc._channel": sockets.hook_grpc,
    "grpc.aio._channel": sockets.hook_grpc,
}


@cache
def install() -> None:
    import wrapt

    for name, hook in _HOOKS.items():
        wrapt.register_post_import_hook(partial(_attach, hook), name)


def _attach(hook: Callable[[ModuleType], None], library: ModuleType) -> None:
    with faults.guarded(f"watch {library.__name__}, so only responses that steps return are counted"):
        hook(library)
