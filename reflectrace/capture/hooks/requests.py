"""The hook into requests, with which many agents call a model's API without an SDK.

`HTTPAdapter.send` runs once for each request and redirect, also for sessions that were made before the hook.
"""

import functools
import sys
from types import ModuleType
from typing import Any

from reflectrace.capture import interception
from reflectrace.capture.hooks.bodies import Copied, Served
from reflectrace.capture.hooks.errors import recorded_error
from reflectrace.capture.interception import Route
from reflectrace.providers.http import Request


def hook(adapters: ModuleType) -> None:
    send = adapters.HTTPAdapter.send

    @functools.wraps(send)
    def watched(adapter: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if (route := interception.route(lambda: _as_ours(request))) is None:
            return send(adapter, request, *args, **kwargs)
        try:
            if route.answer:
                ours = route.answer.respond(_error)
                raw: Any = Served(ours.body)
                raw.status, raw.headers, raw.reason = ours.status, ours.headers, ""
                response = adapter.build_response(request, raw)
            else:
                response = send(adapter, _to_send(route, request), *args, **kwargs)
            route.exchange.answered(response.status_code, response.headers)
            response.raw = Copied(response.raw, route.exchange)
        except BaseException as error:
            route.exchange.finish(error)
            raise
        return response

    adapters.HTTPAdapter.send = watched


def _as_ours(request: Any) -> Request:
    headers = {
        name.lower(): value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for name, value in request.headers.items()
    }
    body = request.body.encode(errors="replace") if isinstance(request.body, str) else request.body
    return Request(request.method, request.url, headers, body if isinstance(body, bytes) else b"")


def _to_send(route: Route, request: Any) -> Any:
    """The client's own request, unless a fork has changed it."""
    ours = route.request
    if ours == _as_ours(request):
        return request
    changed = request.copy()
    changed.url, changed.body = ours.url, ours.body
    changed.headers.update({**ours.headers, "content-length": str(len(ours.body))})
    return changed


def _error(name: str, message: str) -> Exception | None:
    # While a body is being read, the errors are still those of urllib3.
    modules = ("requests.exceptions", "urllib3.exceptions")
    return recorded_error([vars(sys.modules[module]).get(name) for module in modules], message)
