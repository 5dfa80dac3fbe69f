"""Where spans go and how: a URL, and the standard `OTEL_*` variables.

The exporter can read these variables itself, but it would apply them to any URL, and we must not send one
backend's key to another. This module is light, since `configure` checks an endpoint in the agent's thread.
"""

import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from reflectrace.core.errors import ReflectraceError
from reflectrace.core.numbers import count, number
from reflectrace.recorded.snapshot import encodable

Protocol = Literal["http", "grpc", "json"]
Pairs = tuple[tuple[str, str], ...]

_PROTOCOLS: dict[str, Protocol] = {"http/protobuf": "http", "grpc": "grpc", "http/json": "json"}
_GRPC_PORT, _HTTP_PORT = 4317, 4318
_PATH = "/v1/traces"
_DEFAULT_TIMEOUT_S, _LONGEST_TIMEOUT_S = 10, 3600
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
    # Whether headers from the variables go along, although the variables do not name this URL.
    borrows_headers: bool
    compression: str
    # For one batch, including its retries.
    timeout_s: float
    value_length_limit: int | None
    certificate: str | None
    client_certificate: str | None
    client_key: str | None

    def __str__(self) -> str:
        scheme = "grpc" if self.protocol == "grpc" else "http"
        return f"{scheme}{'s' if self.secure else ''}://{self.address}{self.path}"


def resolve(url: str | None, protocol: Protocol | None = None) -> Endpoint:
    """With no `url`, the variables name the endpoint too.

    Raises:
        ReflectraceError: The URL or a variable is not valid. The message quotes neither.
    """
    named = _variable("ENDPOINT")
    parts = _split(url if url is not None else named or "http://localhost")
    named_parts = _split_if_valid(named)
    # Variables that were set for another host, with its keys, are not for this one.
    inherits = not named or (named_parts is not None and named_parts.hostname == parts.hostname)

    def setting(name: str) -> str:
        return _variable(name) if inherits else ""

    # With no endpoint among the variables, their protocol is for any port but the usual one of HTTP.
    same_port = _port(parts) == _port(named_parts) if named_parts else parts.port != _HTTP_PORT
    protocol = protocol or _protocol(parts, setting("PROTOCOL"), same_port=same_port)
    secure = parts.scheme in ("https", "grpcs")
    if not parts.scheme:
        if protocol != "grpc":
            raise ReflectraceError(
                "The OTLP endpoint must start with http://, https://, grpc:// or grpcs://."
            )
        secure = setting("INSECURE").lower() != "true"
    port = parts.port or (443 if secure else 80)
    if not parts.port and (parts.scheme == "grpc" or (url is None and not named)):
        port = _GRPC_PORT if protocol == "grpc" else _HTTP_PORT
    host = f"[{parts.hostname}]" if ":" in str(parts.hostname) else parts.hostname
    path = _base_path(parts) + _PATH
    if url is None and os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip():
        path = parts.path or "/"
    if (compression := setting("COMPRESSION").lower() or "none") not in ("none", "gzip", "deflate"):
        raise ReflectraceError("Set OTEL_EXPORTER_OTLP_COMPRESSION to gzip, deflate or none.")
    # Seconds, as OpenTelemetry's Python exporters read it, although the specification says milliseconds.
    timeout_s = number(setting("TIMEOUT")) or 0
    is_named = url is None or (named_parts is not None and _location(named_parts) == _location(parts))
    lengths = (count(os.environ.get(f"OTEL_{of}ATTRIBUTE_VALUE_LENGTH_LIMIT")) for of in ("SPAN_", ""))
    return Endpoint(
        protocol=protocol,
        secure=secure,
        address=f"{host}:{port}",
        path="" if protocol == "grpc" else path,
        query=parts.query,
        headers=_headers(setting("HEADERS"), parts),
        borrows_headers=bool(setting("HEADERS")) and not is_named,
        compression=compression,
        timeout_s=min(timeout_s, _LONGEST_TIMEOUT_S) if timeout_s > 0 else _DEFAULT_TIMEOUT_S,
        value_length_limit=next((length for length in lengths if length is not None), None),
        certificate=_file("CERTIFICATE", setting("CERTIFICATE")),
        client_certificate=_file("CLIENT_CERTIFICATE", setting("CLIENT_CERTIFICATE")),
        client_key=_file("CLIENT_KEY", setting("CLIENT_KEY")),
    )


def tracing_is_off() -> bool:
    """Whether the standard variables tell this process to export no traces."""
    disabled, exporter, sampler, ratio = (
        os.environ.get(f"OTEL_{name}", "").strip().lower()
        for name in ("SDK_DISABLED", "TRACES_EXPORTER", "TRACES_SAMPLER", "TRACES_SAMPLER_ARG")
    )
    samples_nothing = sampler.endswith("always_off") or (
        sampler.endswith("traceidratio") and number(ratio) == 0
    )
    return disabled == "true" or exporter == "none" or samples_nothing


def resource_of(agent: str | None) -> Pairs:
    """The attributes of the resource. Unless the variables name a service, it is named after the agent."""
    stated = dict(_pairs(encodable(os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))))
    if service := os.environ.get("OTEL_SERVICE_NAME", "").strip():
        stated["service.name"] = encodable(service)
    return tuple({"service.name": (agent or "reflectrace")[:255], **stated}.items())


def _variable(name: str) -> str:
    general, specific = (
        os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}{name}", "") for signal in ("", "TRACES_")
    )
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


def _split_if_valid(url: str) -> SplitResult | None:
    try:
        return _split(url)
    except ReflectraceError:
        return None


def _port(parts: SplitResult) -> int:
    return parts.port or {"http": 80, "grpc": _GRPC_PORT}.get(parts.scheme, 443)


def _base_path(parts: SplitResult) -> str:
    return parts.path.rstrip("/").removesuffix(_PATH)


def _location(parts: SplitResult) -> tuple[str | None, int, str]:
    return parts.hostname, _port(parts), _base_path(parts)


def _protocol(parts: SplitResult, stated: str, *, same_port: bool) -> Protocol:
    """`same_port` tells whether the URL has the port that the `stated` protocol was meant for."""
    if parts.scheme.startswith("grpc"):
        return "grpc"
    if stated and stated.lower() not in _PROTOCOLS:
        raise ReflectraceError("Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, http/json or grpc.")
    usual: Protocol = "grpc" if parts.port == _GRPC_PORT else "http"
    protocol = _PROTOCOLS.get(stated.lower(), usual)
    # A backend takes gRPC and HTTP on different ports, so that choice does not carry over to another port.
    carries_over = same_port or not parts.scheme or "grpc" not in (protocol, usual)
    return protocol if carries_over else usual


def _pairs(spelled: str) -> list[tuple[str, str]]:
    pairs = (pair.partition("=") for pair in spelled.split(","))
    return [(unquote(name.strip()), unquote(value.strip())) for name, equals, value in pairs if equals]


def _headers(spelled: str, parts: SplitResult) -> Pairs:
    pairs = [(name.lower(), value.strip()) for name, value in _pairs(spelled)]
    given = sum(bool(pair.strip()) for pair in spelled.split(","))
    if len(pairs) < given or not all(
        _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value) for name, value in pairs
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
