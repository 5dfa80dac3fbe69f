"""Where spans go and how: a URL, and the standard `OTEL_*` variables. Nothing heavy is imported here."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from reflectrace.core.errors import ReflectraceError
from reflectrace.core.numbers import number
from reflectrace.recorded.snapshot import encodable

Protocol = Literal["http", "grpc", "json"]
Pairs = tuple[tuple[str, str], ...]

_PROTOCOLS: dict[str, Protocol] = {"http/protobuf": "http", "grpc": "grpc", "http/json": "json"}
_GRPC_PORT, _HTTP_PORT = 4317, 4318
_PATH = "/v1/traces"
_DEFAULT_TIMEOUT_S = 10
_HEADER_NAME = re.compile(r"[a-z0-9_.-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    protocol: Protocol
    secure: bool
    # The host and the port.
    address: str
    path: str
    # A query and headers may hold secrets. They are never shown or stored.
    query: str = field(repr=False)
    headers: Pairs = field(repr=False)
    gzip: bool
    timeout_s: float
    certificate: str | None
    client_certificate: str | None
    client_key: str | None

    def __str__(self) -> str:
        return (
            f"{'grpc' if self.protocol == 'grpc' else 'http'}{'s' * self.secure}://{self.address}{self.path}"
        )


def resolve(url: str | None, protocol: Protocol | None = None) -> Endpoint:
    """With no `url`, the variables name the endpoint too.

    Raises:
        ReflectraceError: The URL or a variable is not valid. The message quotes neither.
    """
    named = _variable("ENDPOINT")
    # Variables that were set for another backend, with its keys, are not for this one.
    inherits = url is None or not named or _host_of(named) == _host_of(url)

    def setting(name: str) -> str:
        return _variable(name) if inherits else ""

    parts = _split(url if url is not None else named or "http://localhost")
    protocol = protocol or _protocol(parts, setting("PROTOCOL"))
    secure = parts.scheme in ("https", "grpcs")
    if not parts.scheme:
        if protocol != "grpc":
            raise ReflectraceError(
                "The OTLP endpoint must start with http://, https://, grpc:// or grpcs://."
            )
        secure = setting("INSECURE").lower() != "true"
    port = 443 if secure else 80
    if parts.scheme == "grpc" or (url is None and not named):
        port = _GRPC_PORT if protocol == "grpc" else _HTTP_PORT
    host = f"[{parts.hostname}]" if ":" in str(parts.hostname) else parts.hostname
    path = parts.path.rstrip("/").removesuffix(_PATH) + _PATH
    if url is None and os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip():
        path = parts.path or "/"
    if (compression := setting("COMPRESSION").lower()) not in ("", "none", "gzip"):
        raise ReflectraceError("Set OTEL_EXPORTER_OTLP_COMPRESSION to gzip or none.")
    milliseconds = number(setting("TIMEOUT")) or 0
    return Endpoint(
        protocol=protocol,
        secure=secure,
        address=f"{host}:{parts.port or port}",
        path="" if protocol == "grpc" else path,
        query=parts.query,
        headers=_headers(setting("HEADERS"), parts),
        gzip=compression == "gzip",
        timeout_s=min(milliseconds / 1000, 3600) if milliseconds > 0 else _DEFAULT_TIMEOUT_S,
        certificate=_file("CERTIFICATE", setting("CERTIFICATE")),
        client_certificate=_file("CLIENT_CERTIFICATE", setting("CLIENT_CERTIFICATE")),
        client_key=_file("CLIENT_KEY", setting("CLIENT_KEY")),
    )


def resource_of(agent: str | None) -> Pairs:
    """Where the variables name no service, each agent is one."""
    stated = dict(_pairs(encodable(os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))))
    if service := os.environ.get("OTEL_SERVICE_NAME", "").strip():
        stated["service.name"] = encodable(service)
    return tuple({"service.name": (agent or "reflectrace")[:255], **stated}.items())


def _variable(name: str) -> str:
    general, specific = (os.environ.get(f"OTEL_EXPORTER_OTLP_{for_}{name}", "") for for_ in ("", "TRACES_"))
    return specific.strip() or general.strip()


def _split(url: str) -> SplitResult:
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        fits = parts.scheme in ("", "http", "https", "grpc", "grpcs") and url.isprintable() and " " not in url
        if fits and parts.hostname and parts.hostname.encode("idna") and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise ReflectraceError("The OTLP endpoint is not a URL such as http://localhost:4318.")


def _host_of(url: str) -> str | None:
    try:
        return _split(url).hostname
    except ReflectraceError:
        return None


def _protocol(parts: SplitResult, stated: str) -> Protocol:
    if parts.scheme.startswith("grpc"):
        return "grpc"
    if stated and stated.lower() not in _PROTOCOLS:
        raise ReflectraceError("Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, http/json or grpc.")
    return _PROTOCOLS.get(stated.lower(), "grpc" if parts.port == _GRPC_PORT else "http")


def _pairs(spelled: str) -> list[tuple[str, str]]:
    pairs = (pair.partition("=") for pair in spelled.split(","))
    return [(unquote(name.strip()), unquote(value.strip())) for name, equals, value in pairs if equals]


def _headers(spelled: str, parts: SplitResult) -> Pairs:
    pairs = [(name.lower(), value.strip()) for name, value in _pairs(spelled)]
    given = sum(bool(pair.strip()) for pair in spelled.split(","))
    if len(pairs) < given or not all(
        _HEADER_NAME.fullmatch(n) and _HEADER_VALUE.fullmatch(v) for n, v in pairs
    ):
        raise ReflectraceError("Write OTEL_EXPORTER_OTLP_HEADERS as name=value,name=value, in ASCII.")
    if parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        pairs.append(("authorization", f"Basic {b64encode(login.encode()).decode()}"))
    return tuple(dict(pairs).items())


def _file(name: str, path: str) -> str | None:
    if path and not (Path(path).is_file() and os.access(path, os.R_OK)):
        raise ReflectraceError(f"OTEL_EXPORTER_OTLP_{name} names no readable file: check the path.")
    return str(Path(path).absolute()) if path else None
