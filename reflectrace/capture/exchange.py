"""A model request that a hook has seen, and its response as it is read. It knows no HTTP library."""

import json
import re
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
)
from dataclasses import replace

from reflectrace.capture import frames
from reflectrace.capture.frames import Frame
from reflectrace.capture.requests import RequestStep
from reflectrace.core import attributes as attr
from reflectrace.core import faults, signals
from reflectrace.core.values import Json, first
from reflectrace.providers.chunks import packed
from reflectrace.providers.registry import MISSHAPEN, ModelRequest, read_response
from reflectrace.providers.streams import DONE, error_in
from reflectrace.recorded.masking import remember_secret

# A stream is kept as it came until it ends. Of a longer one, the first and the last part are kept: usage is last.
_MOST_BYTES = 64 * 1024 * 1024
# The response headers that clients act on, which a replay gives back. Others may hold cookies or name an account.
_KEPT_HEADERS = re.compile(r"^retry-after|^x-should-retry$|poll-after|request-?id$", re.IGNORECASE)
_KEPT_OF_AN_ERROR = re.compile(f"{_KEPT_HEADERS.pattern}|ratelimit", re.IGNORECASE)


class Exchange:
    """A hook calls `answered`, `received` for each piece of the body, and `finish`. Our faults only warn."""

    def __init__(self, parent: Frame, asked: ModelRequest) -> None:
        for secret in asked.api.secrets(asked.http):
            remember_secret(secret)
        self._api = asked.api
        self._status: int | None = None
        self._headers: dict[str, str] = {}
        self._decompress: Callable[[bytes], bytes] = bytes
        self._chunks: list[bytes] = []
        self._size = 0
        self._first_chunk_s: float | None = None
        self._over = False
        self._step = RequestStep(parent.recording, parent, asked.target, asked)
        self.frame = self._step.frame
        try:
            self.frame.note_usage()
            for around in self.frame.outwards():
                around.streams[self.frame] = self._write_so_far
        except BaseException as interruption:
            self.finish(interruption)
            raise

    def answered(
        self, status: int, headers: Mapping[str, str], decompress: Callable[[bytes], bytes] = bytes
    ) -> None:
        self._status, self._decompress = status, decompress
        kept = _KEPT_OF_AN_ERROR if status >= 400 else _KEPT_HEADERS
        self._headers = {
            name.lower(): value
            for name, value in headers.items()
            if kept.search(name) or name.lower() in self._api.kept_headers
        }

    def received(self, chunk: bytes) -> None:
        if not self._chunks:
            self._first_chunk_s = (frames.now() - self.frame.step.start_ns) / 1e9
        self._chunks.append(chunk)
        self._size += len(chunk)
        if self._size > _MOST_BYTES and len(self._chunks) > 1:
            whole, part = b"".join(self._chunks), _MOST_BYTES // 4
            self._chunks, self._size = [whole[:part], b"\n\n", whole[-part:]], 2 * part

    def copied(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Pass a body through to the client, keeping a copy, and finish at its end."""
        try:
            for chunk in chunks:
                self.received(chunk)
                yield chunk
        except BaseException as error:
            self.finish(error)
            raise
        self.finish()

    async def copied_async(self, body: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        chunks = aiter(body)
        try:
            async for chunk in chunks:
                self.received(chunk)
                yield chunk
        except BaseException as error:
            self.finish(error)
            raise
        finally:
            if isinstance(chunks, AsyncGenerator):
                await chunks.aclose()
        self.finish()

    def finish(self, error: BaseException | None = None) -> None:
        if not self._over:
            self._over = True
            try:
                self._write(None if isinstance(error, GeneratorExit) else error, final=True)
            except BaseException as interruption:
                self.frame.cut_short(interruption)
                raise
            self._chunks = []
            for around in self.frame.outwards():
                around.streams.pop(self.frame, None)
            self.frame.offer_to_usage()

    def _write_so_far(self) -> None:
        """The step around the request is ending, and the caller may never read on."""
        if self._status is not None and not self._over:
            self._write(None, final=False)

    def _write(self, error: BaseException | None, *, final: bool) -> None:
        # The time is taken first: loading the price table is no part of the request.
        frame, ended = self.frame, frames.now()
        with faults.guarded("read a model's response"):
            frame.attributes[attr.HTTP_STATUS] = self._status
            if error is not None:
                frame.fail(error)
            if self._status is not None:
                self._read(self._status, self._decompress(b"".join(self._chunks)), failed=error is not None)
        with faults.guarded("record the end of a model request"):
            frame.end(final=final, at=ended)

    def _read(self, status: int, raw: bytes, *, failed: bool) -> None:
        frame, take = self.frame, self.frame.recording.snapshots.take
        body: Json = None
        with signals.suppress(ValueError, RecursionError):
            body = json.loads(raw)
        if self._headers:
            frame.content["headers"] = take(self._headers)
        if status >= 300:
            frame.attributes[attr.ERROR_TYPE] = str(status)
            frame.content["result"] = take(raw.decode(errors="replace") if body is None else body)
            problem = (
                body.get("error", body) if isinstance(body, dict) else raw[:2000].decode(errors="replace")
            )
        else:
            is_whole = isinstance(body, dict) and self._api.is_whole(body)
            try:
                problem = self._record(body) if is_whole else self._read_stream(raw, failed=failed)
            except MISSHAPEN as error:
                signals.let_through(error)
                problem = None
                self._keep_unread(raw.decode(errors="replace") if body is None else body)
        if problem:
            frame.attributes.setdefault(attr.ERROR_TYPE, "APIError")
            frame.content["error"] = take(first(problem, "message") or problem)

    def _read_stream(self, raw: bytes, *, failed: bool) -> Json:
        frame, events = self.frame, list(self._api.framing.decode(raw))
        if events and isinstance(events[-1], str) and events[-1] != DONE:
            events.pop()  # it was cut short
        if (
            not events
            and raw.strip()
            and not raw.lstrip().startswith((b"data:", b"event:", b":"))
            and not failed
        ):
            raise ValueError("neither a response nor a stream")
        # Both before the events are merged into one another.
        frame.content["chunks"], problem = frame.recording.snapshots.take(packed(events)), error_in(events)
        frame.attributes[attr.TIME_TO_FIRST_CHUNK] = self._first_chunk_s
        # Without one event, the rest may say the opposite of what the model said.
        if any(not isinstance(event, dict) and event != DONE for event in events):
            raise ValueError("an event that is not a JSON object")
        stream = self._api.assemble(events)
        in_body = self._record(stream.body)
        frame.attributes[attr.ABANDONED] = None if stream.complete or problem or in_body or failed else True
        return problem or in_body

    def _keep_unread(self, body: Json) -> None:
        self.frame.content |= {"result": self.frame.recording.snapshots.take(body), "output": None}
        for around in self.frame.outwards():
            around.reply = None
        faults.warn_once(
            "reflectrace cannot read a model's reply", "it is kept as it came, and its tokens are unknown"
        )

    def _record(self, body: dict[str, Json]) -> Json:
        """Returns the error that the body reports, if any."""
        self.frame.attributes[attr.ABANDONED] = None
        # By its shape first, as it will be read when it is stored: a proxy may answer in another API's words.
        reply = read_response(body) or self._api.read(body)
        if reply.tokens.input is None and (stated := self._api.tokens_in(self._headers)).input is not None:
            reply = replace(reply, tokens=stated)
        self._step.record_response(body, reply)
        return reply.error
