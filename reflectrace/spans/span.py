"""A span, whatever the wire or file format that carries it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Event:
    """It happened at the end of its span."""

    name: str
    attributes: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Link:
    trace_id: str
    span_id: str
    attributes: Mapping[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    """Ids are lower-case hex. In those that we make, a value is a scalar or a list of strings."""

    id: str
    trace_id: str
    parent: str | None = None
    name: str
    start_ns: int
    end_ns: int
    # Of the kind CLIENT; otherwise INTERNAL.
    client: bool = False
    # The status message when the status is ERROR, which may be empty; otherwise None.
    error: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    # On spans that were read: the attributes of the process, and the name of the instrumentation.
    resource: Mapping[str, Any] = field(default_factory=dict)
    scope: str | None = None
