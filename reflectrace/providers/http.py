"""An HTTP request and response of our own, so that nothing but a hook has to know an HTTP library."""

import json
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol
from urllib.parse import quote, unquote, urlsplit

from reflectrace.core import signals
from reflectrace.core.values import Json


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    # Looked up by names in lower case.
    headers: Mapping[str, str]
    # Empty when the client streams it, since reading it would use it up.
    body: bytes

    @cached_property
    def path(self) -> str:
        return unquote(urlsplit(self.url).path).rstrip("/")

    @cached_property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def address(self) -> str:
        """The URL without its credentials, port and query."""
        return f"{urlsplit(self.url).scheme}://{self.host}{self.path}"

    @property
    def is_signed(self) -> bool:
        """Whether it has AWS's signature, which any change makes invalid."""
        return self.headers.get("authorization", "").startswith("AWS4-") or "X-Amz-Signature=" in self.url

    @cached_property
    def json(self) -> dict[str, Json]:
        """The body, or an empty dictionary if it is not a JSON object."""
        try:
            body = json.loads(self.body)
        except (ValueError, RecursionError) as error:
            signals.let_through(error)
            return {}
        return body if isinstance(body, dict) else {}

    def with_json(self, body: dict[str, Json]) -> "Request":
        return replace(self, body=json.dumps(body).encode())

    def with_path_part(self, pattern: str, text: str, safe: str = "") -> "Request":
        """With `text` for what `pattern` matches in the path as it is sent. It is escaped, apart from `safe`."""
        url = urlsplit(self.url)
        path = re.sub(pattern, quote(text, safe=safe), url.path, count=1)
        return replace(self, url=url._replace(path=path).geturl())


class Body(Protocol):
    """A response's bytes, for a plain or an async client. Reading them may raise."""

    def __iter__(self) -> Iterator[bytes]: ...
    def __aiter__(self) -> AsyncIterator[bytes]: ...


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: Body
