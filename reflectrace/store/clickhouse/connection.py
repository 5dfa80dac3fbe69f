"""Queries over HTTP. They only read, and need no setting that a read-only user may not change."""

import os
import re
import threading
import time
from collections.abc import Callable, Collection, Sequence
from itertools import count
from pathlib import Path
from shutil import copyfileobj
from typing import IO, TYPE_CHECKING, Any, TypeVar, cast

from reflectrace.core.errors import ReflectraceError
from reflectrace.recorded.snapshot import encodable
from reflectrace.store.clickhouse import failures
from reflectrace.store.clickhouse.address import PASSWORD, Address

if TYPE_CHECKING:
    from clickhouse_connect.driver.client import Client

T = TypeVar("T")

TABLE = "{table:Identifier}"

_CONNECT_S = 10
# Our timeout is this much longer than the server's, so that the server stops its own work first.
_GRACE_S = 1
# A failed query is not sent again for this long, since the UI retries several times a second.
_FAILURE_KEPT_S = 10
_TYPES = {
    str: "String",
    int: "Int64",
    float: "Float64",
    list: "Array(String)",
    type(None): "Nullable(Float64)",
}
# What we read of the collector's table, and a part of each one's type.
_COLUMNS = {
    "Timestamp": "DateTime64",
    "Duration": "Int64",
    **dict.fromkeys(("TraceId", "SpanId", "ParentSpanId", "SpanName"), "String"),
    **dict.fromkeys(("StatusCode", "StatusMessage", "Events.Name", "Links.SpanId"), "String"),
    **dict.fromkeys(("SpanAttributes", "Events.Attributes", "Links.Attributes"), "Map("),
}


class Connection:
    """It connects at the first query. A query has `TABLE` for the table, and a `?` for each value."""

    def __init__(self, address: Address) -> None:
        self.address = address
        # The seconds spent waiting for the server, and the queries that are under way.
        self.busy_s = 0.0
        self.waiting = 0
        self._lock = threading.Lock()
        self._client: Client | None = None
        self._columns: set[str] = set()
        self._failed: dict[str, tuple[float, str]] = {}
        try:
            import clickhouse_connect
        except ImportError:
            raise ReflectraceError(
                "Reading ClickHouse needs its driver. Install it with: pip install 'clickhouse-connect>=1.3'"
            ) from None
        self._driver = clickhouse_connect

    def check_table(self) -> Collection[str]:
        """The table's columns, if it is the collector's."""
        if self._columns:
            return self._columns
        found = {name: kind for name, kind, *_ in self.rows(f"DESCRIBE TABLE {TABLE}")}
        for name, wanted in _COLUMNS.items():
            if wanted not in found.get(name, ""):
                fault = f"its {name} is {found[name]}" if name in found else f"it has no column {name}"
                raise ReflectraceError(
                    f"{self.address.database}.{self.address.table} is not the collector's standard table of"
                    f" traces, since {fault}: name that one with ?table=NAME."
                )
        self._columns = set(found)
        return self._columns

    def rows(self, query: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        bound = self._bind(query, values)
        return self._run(repr(bound), lambda client: list(map(tuple, client.query(*bound).result_rows)))

    def save(self, query: str, values: Sequence[object], path: Path) -> None:
        """Streams the rows into a file, as JSON Lines."""
        bound = self._bind(query, values)

        def download(client: "Client") -> None:
            with path.open("wb") as file, client.raw_stream(*bound, fmt="JSONEachRow") as stream:
                copyfileobj(cast(IO[bytes], stream), file)

        self._run(repr(bound), download)

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    def _bind(self, query: str, values: Sequence[object]) -> tuple[str, dict[str, object]]:
        places = count()
        typed = re.sub(r"\?", lambda _: f"{{p{(at := next(places))}:{_TYPES[type(values[at])]}}}", query)
        named = {f"p{index}": _sendable(value) for index, value in enumerate(values)}
        return typed, {"table": self.address.table, **named}

    def _run(self, query_key: str, run: Callable[["Client"], T]) -> T:
        from clickhouse_connect.driver.exceptions import ClickHouseError, StreamFailureError
        from urllib3.exceptions import HTTPError

        start = time.monotonic()
        with self._lock:
            self._failed = {key: failure for key, failure in self._failed.items() if failure[0] > start}
            if query_key in self._failed:
                raise ReflectraceError(self._failed[query_key][1])
            self.waiting += 1
        try:
            client = self._client = self._client or self._connect()
            return run(client)
        except (ClickHouseError, StreamFailureError, HTTPError) as error:
            sentence = failures.explained(error, self.address, connected=self._client is not None)
            with self._lock:
                self._failed[query_key] = time.monotonic() + _FAILURE_KEPT_S, sentence
            raise ReflectraceError(sentence) from None
        finally:
            with self._lock:
                self.busy_s += time.monotonic() - start
                self.waiting -= 1

    def _connect(self) -> "Client":
        address = self.address
        try:
            client = self._driver.get_client(
                interface="https" if address.secure else "http",
                host=address.host,
                port=address.port,
                username=address.user,
                password=os.environ.get(PASSWORD, ""),
                database=address.database,
                client_name="reflectrace",
                connect_timeout=min(_CONNECT_S, address.timeout_s),
                send_receive_timeout=address.timeout_s + _GRACE_S,
                autogenerate_session_id=False,
            )
        except (ValueError, TypeError, LookupError) as error:  # the driver trips over another server's answer
            raise ReflectraceError(failures.explained(error, address, connected=False)) from None
        limit = client.server_settings.get("max_execution_time")
        # A limit of the server's own that is stricter stays.
        if limit and not limit.readonly and not 0 < float(limit.value) < address.timeout_s:
            client.set_client_setting("max_execution_time", address.timeout_s)
        return client


def _sendable(value: object) -> object:
    if isinstance(value, list):
        return list(map(_sendable, value))
    return encodable(value) if isinstance(value, str) else value
