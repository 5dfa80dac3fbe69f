"""The hook into botocore, which is under boto3, and which signs the requests of other clients too.

`URLLib3Session.send` runs once for each try, also for clients that were made before the hook.
"""

import functools
import sys
from dataclasses import replace
from types import ModuleType
from typing import Any

from reflectrace.capture import interception, signatures
from reflectrace.capture.hooks.bodies import Copied, Served
from reflectrace.capture.hooks.errors import recorded_error
from reflectrace.capture.interception import Route
from reflectrace.core import faults
from reflectrace.providers.http import Request, Response
from reflectrace.recorded.masking import remember_secret

_SIGNATURE_HEADERS = ("authorization", "x-amz-date", "x-amz-security-token")


def hook(httpsession: ModuleType) -> None:
    send = httpsession.URLLib3Session.send

    @functools.wraps(send)
    def watched(session: Any, request: Any) -> Any:
        if (route := interception.route(lambda: _as_ours(request))) is None:
            return send(session, request)
        try:
            if route.answer:
                response = _as_theirs(route.answer.respond(_error), request)
            else:
                response = send(session, _to_send(route, request))
        except BaseException as error:
            route.exchange.finish(error)
            raise
        route.exchange.answered(response.status_code, response.headers)
        if request.stream_output:
            response.raw = Copied(response.raw, route.exchange)
        else:
            route.exchange.received(response.content)
            route.exchange.finish()
        return response

    httpsession.URLLib3Session.send = watched


def hook_signers(auth: ModuleType) -> None:
    # The two differ where AWS's native library is installed.
    for signer in {auth.SigV4Auth, auth.AUTH_TYPE_MAPS["v4"]}:
        _hook_signer(signer)


def _hook_signer(kind: Any) -> None:
    add_auth = kind.add_auth

    def sign(signer: Any, request: Request) -> Request:
        stale = (*_SIGNATURE_HEADERS, "content-length")
        headers = {name: value for name, value in request.headers.items() if name not in stale}
        theirs = _awsrequest().AWSRequest(request.method, request.url, headers, request.body)
        add_auth(signer, theirs)
        return replace(request, headers={name.lower(): value for name, value in theirs.headers.items()})

    @functools.wraps(add_auth)
    def watched(signer: Any, request: Any) -> Any:
        result = add_auth(signer, request)
        if interception.is_recording():
            with faults.guarded("note the credentials of a request to AWS"):
                # The secret key is in no request, so this is the one place to learn it.
                remember_secret(str(signer.credentials.secret_key))
                if interception.session is not None and "Authorization" in request.headers:
                    signatures.remember(request.headers["Authorization"], functools.partial(sign, signer))
        return result

    kind.add_auth = watched


def _awsrequest() -> ModuleType:
    return sys.modules["botocore.awsrequest"]


def _as_ours(request: Any) -> Request:
    headers = {
        name.lower(): value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for name, value in request.headers.items()
    }
    body = request.body.encode() if isinstance(request.body, str) else request.body
    return Request(
        request.method, request.url, headers, bytes(body) if isinstance(body, bytes | bytearray) else b""
    )


def _to_send(route: Route, request: Any) -> Any:
    """The client's own request, unless a fork has changed it."""
    ours = route.request
    if ours == _as_ours(request):
        return request
    headers = _awsrequest().HeadersDict({**ours.headers, "content-length": str(len(ours.body))})
    return _awsrequest().AWSPreparedRequest(ours.method, ours.url, headers, ours.body, request.stream_output)


def _as_theirs(ours: Response, request: Any) -> Any:
    response = _awsrequest().AWSResponse(request.url, ours.status, ours.headers, Served(ours.body))
    if not request.stream_output:
        _ = response.content  # reads the body, as `send` does
    return response


def _error(name: str, message: str) -> Exception | None:
    # While a stream is being read, botocore lets the errors of urllib3 through.
    modules = ("botocore.exceptions", "urllib3.exceptions")
    return recorded_error([vars(sys.modules[module]).get(name) for module in modules], message)
