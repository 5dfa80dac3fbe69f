"""A recorded response, as the HTTP client would have received it. The SDK above does all the rest for real."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from reflectrace.capture.interception import MakeError
from reflectrace.core import attributes as attr
from reflectrace.core.numbers import number
from reflectrace.core.values import text_of
from reflectrace.model import Step
from reflectrace.providers.api import Api
from reflectrace.providers.chunks import unpacked
from reflectrace.providers.http import Response
from reflectrace.recorded.rebuild import NotRebuiltError, rebuild
from reflectrace.rerun.explain import named
from reflectrace.rerun.serving import Diverge, require_finished, wait_to_be_cancelled

# Told to wait longer than this, clients give up or choose a wait of their own.
_LONGEST_OBEYED_WAIT_S = 60


@dataclass(frozen=True, slots=True)
class Refusal:
    """The answer to a request that the recording does not have."""

    error: BaseException

    def respond(self, make_error: MakeError) -> NoReturn:
        raise self.error

    async def respond_async(self, make_error: MakeError) -> NoReturn:
        raise self.error


@dataclass(frozen=True, slots=True)
class RecordedAnswer:
    api: Api
    step: Step
    diverge: Diverge
    # The episode drew from a global random generator.
    uses_random: bool

    async def respond_async(self, make_error: MakeError) -> Response:
        if "chunks" not in self.step.content:
            await wait_to_be_cancelled(self.step, self.diverge)
        return self.respond(make_error)

    def respond(self, make_error: MakeError) -> Response:
        step, framing = self.step, self.api.framing
        require_finished(step, self.diverge)
        status = step.attributes.get(attr.HTTP_STATUS)
        lost = make_error(step.attributes.get(attr.ERROR_TYPE, ""), text_of(step.content.get("error")) or "")
        if status is None:
            raise lost or self.diverge(f"The recording has no response to {named(step)}.")
        streamed = "chunks" in step.content and status < 300
        try:
            parts = (
                [*map(framing.encode, unpacked(rebuild(step.content["chunks"])))]
                if streamed
                else [self._body()]
            )
        except NotRebuiltError as error:
            raise self.diverge(f"Cannot answer {named(step)}: its response {error}.") from None
        headers = {
            "content-type": framing.content_type if streamed else "application/json",
            **step.content.get("headers", {}),
        }
        if status >= 400 and self._may_skip_the_wait(headers.get("retry-after")):
            headers.setdefault("retry-after-ms", "1")
        return Response(status, headers, _Body(parts, lost, step, self.diverge))

    def _may_skip_the_wait(self, retry_after: str | None) -> bool:
        """A recorded retry need not be waited for again, as long as the client does all else as it did."""
        if retry_after is None:
            # Told nothing, a client draws its wait from `random`, and the agent's later numbers depend on that.
            return not self.uses_random
        return (number(retry_after) or 0) <= _LONGEST_OBEYED_WAIT_S

    def _body(self) -> bytes:
        content = self.step.content
        # An error's message often quotes the key that was refused, and may stay masked.
        if self.step.status == "error":
            body = self.step.output
            with suppress(NotRebuiltError):
                body = rebuild(content.get("result")) or body
        else:
            body = rebuild(content.get("result"))
        if "vectors" in content:
            body[self.api.read(body).vectors_key] = json.loads(rebuild(content["vectors"]))
        return (body if isinstance(body, str) else json.dumps(body)).encode()


@dataclass(frozen=True, slots=True)
class _Body:
    parts: list[bytes]
    # The failure of the connection, if that is how the response ended.
    lost: Exception | None
    step: Step
    diverge: Diverge

    def __iter__(self) -> Iterator[bytes]:
        yield from self.parts
        if self.lost:
            raise self.lost
        if attr.ABANDONED in self.step.attributes:
            raise self.diverge(
                f"The code reads further from {named(self.step)} than it did in the recording."
            )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for part in self:
            yield part
        await wait_to_be_cancelled(self.step, self.diverge)
