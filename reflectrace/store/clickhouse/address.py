"""A `clickhouse://` URL. No message quotes any of one that is refused, since it may hold a password."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

from reflectrace.core.errors import ReflectraceError

PASSWORD = "CLICKHOUSE_PASSWORD"

_FORM = "clickhouse://user@host:port/database"
_HTTP_PORT, _HTTPS_PORT = 8123, 8443
# Each option's default, the values that it may have, and those in words.
_OPTIONS = {
    "table": ("otel_traces", r"[A-Za-z_]\w*", "a table's name"),
    # Every list and report reads each episode's span in the window, and a fleet makes millions a week.
    "window": ("24h", r"[1-9]\d{0,3}[smhdw]", "an age such as 2h or 7d"),
    "timeout": ("60", r"[1-9]\d{0,4}", "a whole number of seconds"),
    "secure": ("false", r"true|false", "true or false"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Address:
    user: str
    host: str
    port: int
    secure: bool
    database: str
    table: str
    window: str
    timeout_s: int

    @property
    def server(self) -> str:
        return f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"clickhouse://{self.user}@{self.server}/{self.database}"


def parse(url: str) -> Address:
    url = url.strip()
    if not url.lower().startswith("clickhouse://"):
        raise ReflectraceError(f"A store is a folder, or a URL of the form {_FORM}.")
    # Before the URL is split, since a password may have any of the characters that it is split at.
    user = unquote(url.partition("://")[2].rpartition("@")[0])
    if ":" in user or re.search(r"[?&]pass\w*=", url, re.IGNORECASE):
        raise ReflectraceError(f"The store's URL must not hold a password: set {PASSWORD} instead.")
    try:
        parts = urlsplit(url)
        port, host = parts.port, parts.hostname or ""
    except ValueError:
        host = ""
    if not re.fullmatch(r"[\w.:-]+", host) or "/" in parts.path.strip("/") or parts.fragment:
        raise ReflectraceError(f"The store's URL must have the form {_FORM}.")
    options = _options(parts.query)
    secure = options["secure"] == "true"
    return Address(
        user=unquote(parts.username or "default"),
        host=f"[{host}]" if ":" in host else host,
        port=port or (_HTTPS_PORT if secure else _HTTP_PORT),
        secure=secure,
        database=unquote(parts.path.strip("/")) or "default",
        table=options["table"],
        window=options["window"],
        timeout_s=int(options["timeout"]),
    )


def _options(query: str) -> dict[str, str]:
    given = dict(parse_qsl(query, keep_blank_values=True))
    if given.keys() - _OPTIONS.keys():
        raise ReflectraceError(f"The store's URL has an unknown option: choose from {', '.join(_OPTIONS)}.")
    for name, (default, pattern, wanted) in _OPTIONS.items():
        if not re.fullmatch(pattern, given.setdefault(name, default), re.ASCII):
            raise ReflectraceError(f"In the store's URL, {name} must be {wanted}.")
    return given
