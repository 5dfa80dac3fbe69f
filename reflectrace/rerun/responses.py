"""A recorded response, as the HTTP client would have received it. The SDK above does all the rest for real."""

import json
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from types import ModuleType
from typing import Any

from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, text_of
from reflectrace.model import Step
from reflectrace.providers.chunks import unpacked
from reflectrace.recorded.rebuild import NotRebuiltError, rebuild
from reflectrace.rerun.explain import named
from reflectrace.rerun.serving import Diverge, require_finished, wait_to_be_cancelled


class Answer:
    def __init__(self, httpx: ModuleType, request: Any, step: Step, diverge: Diverge) -> None:
        self._httpx = httpx
        self._request = request
        self._step = step
        self._diverge = diverge

    async def coroutine(self) -> Any:
        if "chunks" not in self._step.content:
            await wait_to_be_cancelled(self._step, self._diverge)
        return self.plain()

    def plain(self) -> Any:
        step = self._step
        require_finished(step, self._diverge)
        status = step.attributes.get(attr.HTTP_STATUS)
        if status is None:
            raise self._broken() or self._diverge(f"The recording has no response to {named(step)}.")
        try:
            streamed = "chunks" in step.content and status < 300
            parts = [*map(_event, unpacked(rebuild(step.content["chunks"])))] if streamed else [self._body()]
        except NotRebuiltError as error:
            raise self._diverge(f"Cannot answer {named(step)}: its response {error}.") from None
        # A retry that was recorded need not be waited for again.
        headers = {
            "content-type": "text/event-stream" if streamed else "application/json",
            "retry-after-ms": "1",
        }
        response = self._httpx.Response(
            status, headers=headers, stream=self._stream(parts), request=self._request
        )
        response.elapsed = timedelta(0)
        return response

    def _body(self) -> bytes:
        content = self._step.content
        # An error's message often quotes the key that was refused, and may stay masked.
        body = self._step.output if self._step.status == "error" else rebuild(content.get("result"))
        if "vectors" in content:
            body["data"] = json.loads(rebuild(content["vectors"]))
        return (body if isinstance(body, str) else json.dumps(body)).encode()

    def _broken(self) -> Exception | None:
        """The failure of the connection, if that is how it ended."""
        kind = vars(self._httpx).get(self._step.attributes.get(attr.ERROR_TYPE, ""))
        if isinstance(kind, type) and issubclass(kind, self._httpx.TransportError):
            error: Exception = kind(text_of(self._step.content.get("error")) or "", request=self._request)
            return error
        return None

    def _after_the_last_part(self) -> None:
        if error := self._broken():
            raise error
        if attr.ABANDONED in self._step.attributes:
            raise self._diverge(
                f"The code reads further from {named(self._step)} than it did in the recording."
            )

    def _stream(self, parts: list[bytes]) -> object:
        answer = self

        class Recorded(self._httpx.SyncByteStream, self._httpx.AsyncByteStream):  # type: ignore[name-defined,misc]
            def __iter__(self) -> Iterator[bytes]:
                yield from parts
                answer._after_the_last_part()

            async def __aiter__(self) -> AsyncIterator[bytes]:
                for part in self:
                    yield part
                await wait_to_be_cancelled(answer._step, answer._diverge)

        return Recorded()


def _event(event: Json) -> bytes:
    name = (
        f"event: {event['type']}\n" if isinstance(event, dict) and isinstance(event.get("type"), str) else ""
    )
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
