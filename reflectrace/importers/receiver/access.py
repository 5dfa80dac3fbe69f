"""Who may send: anyone with the token or, where there is none, programs on this machine and no web page."""

import hmac
import ipaddress
import re
from collections.abc import Mapping
from http import HTTPStatus

from reflectrace.core.errors import ReflectraceError

_MAKE_ONE = 'python -c "import secrets; print(secrets.token_urlsafe())"'
_HOST = re.compile(r"(?:\[([^]]*)\]|([^:]*))(?::\d+)?")


class RefusalError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_loopback(host: str) -> bool:
    """Names are not resolved, since DNS can point any name at this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


def check_settings(host: str, token: str | None) -> None:
    if token is None and not is_loopback(host):
        raise ReflectraceError(
            f'Other machines could reach "{host}", so it needs a token: set REFLECTRACE_TOKEN, say from {_MAKE_ONE}.'
        )
    if token is not None and not re.fullmatch("[!-~]+", token):
        raise ReflectraceError(
            f"The token goes in a header, so it must be ASCII without spaces: make one with {_MAKE_ONE}."
        )


def check_request(headers: Mapping[str, str], token: str | None) -> None:
    if token is not None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if not (hmac.compare_digest(given.strip().encode(), token.encode()) and scheme.lower() == "bearer"):
            raise RefusalError(
                HTTPStatus.UNAUTHORIZED, "Send the token as the header Authorization: Bearer TOKEN."
            )
        return
    # A web page can post here by DNS rebinding, which shows in Host, or across sites, which shows in Origin.
    host = _HOST.fullmatch(headers.get("host", ""))
    if host is None or not is_loopback(host[1] or host[2] or ""):
        raise RefusalError(
            HTTPStatus.FORBIDDEN, "Without a token, the host must be localhost or a loopback address."
        )
    if "origin" in headers:
        raise RefusalError(HTTPStatus.FORBIDDEN, "Requests from web pages are not taken.")
