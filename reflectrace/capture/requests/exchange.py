"""An HTTP request that asks a model, and its response as it is read."""

import json
import re
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from reflectrace.capture import frames
from reflectrace.capture.frames import Frame
from reflectrace.capture.requests.steps import Target, open_request, record_response
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.numbers import count
from reflectrace.core.values import Json
from reflectrace.providers.streams import assemble
from reflectrace.recorded.masking import remember_secret

# The end of each API's path, with its operation and its maker.
_APIS = {
    "/chat/completions": ("chat", "openai"),
    "/completions": ("text_completion", "openai"),
    "/responses": ("chat", "openai"),
    "/embeddings": ("embeddings", "openai"),
    "/messages": ("chat", "anthropic"),
}
_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)/")
# A stream is kept as it came until it ends. Of a longer one, the first and the last part are kept: usage is last.
_MOST_BYTES = 64 * 1024 * 1024
# How many of a step's latest requests `usage()` is compared with.
_MOST_REQUESTS = 64


class Asked(NamedTuple):
    target: Target
    body: dict[str, Json]
    retry: int | None


def recognise(httpx: ModuleType, request: Any) -> Asked | None:
    """None for any request that is not to a model."""
    if request.method != "POST":
        return None
    path = request.url.path.rstrip("/")
    api = next((api for ending, api in _APIS.items() if path.endswith(ending)), None)
    try:
        body = json.loads(request.content) if api else None
    except (ValueError, RecursionError, httpx.RequestNotRead):
        return None
    deployment = _DEPLOYMENT.search(path)
    if (
        api is None
        or not isinstance(body, dict)
        or not (deployment or "model" in body or _is_from_sdk(request, body))
    ):
        return None
    for header in ("authorization", "x-api-key", "api-key"):
        remember_secret(request.headers.get(header, "").removeprefix("Bearer "))
    url, model = request.url, body.get("model") or (deployment and deployment[1])
    provider = "azure.ai.openai" if deployment or url.host.endswith(".openai.azure.com") else api[1]
    target = Target(
        api[0], str(model) if model else None, provider, url.host, f"{url.scheme}://{url.host}{path}"
    )
    return Asked(target, body, count(request.headers.get("x-stainless-retry-count")))


def _is_from_sdk(request: Any, body: dict[str, Json]) -> bool:
    """A stored prompt names no model."""
    return "prompt" in body and "x-stainless-lang" in request.headers


class Exchange:
    """Every method is a guard: none raises."""

    def __init__(self, httpx: ModuleType, frame: Frame, target: Target) -> None:
        self._httpx = httpx
        self.frame = frame
        self._target = target
        self._status: int | None = None
        self._encoding = ""
        self._chunks: list[bytes] = []
        self._size = 0
        self._first_chunk_s: float | None = None
        self._over = False
        for around in frame.outwards():
            around.streams[frame] = self.settle

    @classmethod
    def open(cls, httpx: ModuleType, parent: Frame, asked: Asked) -> "Exchange":
        return cls(httpx, open_request(parent.recording, parent, *asked), asked.target)

    def answered(self, response: Any) -> bool:
        """Whether the body is still to be read."""
        try:
            self._status = response.status_code
            try:
                self._chunks = [response.content]
            except self._httpx.ResponseNotRead:
                self._encoding = response.headers.get("content-encoding", "")
                return True
        except Exception as error:
            faults.report("read a model's response", error)
        self.finish()
        return False

    def received(self, chunk: bytes) -> None:
        if not self._chunks:
            self._first_chunk_s = (frames.now() - self.frame.step.start_ns) / 1e9
        self._chunks.append(chunk)
        self._size += len(chunk)
        if self._size > _MOST_BYTES:
            whole, part = b"".join(self._chunks), _MOST_BYTES // 4
            self._chunks, self._size = [whole[:part], b"\n\n", whole[-part:]], 2 * part

    def settle(self) -> None:
        """Write what there is so far: the step around is ending, and the caller may never read on."""
        if self._status is not None and not self._over:
            self._write(None, final=False)

    def finish(self, error: BaseException | None = None) -> None:
        if not self._over:
            self._over = True
            self._write(None if isinstance(error, GeneratorExit) else error, final=True)
            self._chunks = []
            for around in self.frame.outwards():
                around.streams.pop(self.frame, None)
                if around is not self.frame:
                    around.requests = [*around.requests[-_MOST_REQUESTS:], self.frame]

    def _write(self, error: BaseException | None, *, final: bool) -> None:
        # The time is taken first: loading the price table is no part of the request.
        frame, ended = self.frame, frames.now()
        try:
            frame.attributes[attr.HTTP_STATUS] = self._status
            if error is not None:
                frame.fail(error)
            if self._status is not None:
                self._read(self._decoded(), failed=error is not None)
        except Exception as fault:
            faults.report("read a model's response", fault)
        try:
            frame.end(final=final, at=ended)
        except Exception as fault:
            faults.report("record the end of a model request", fault)

    def _decoded(self) -> bytes:
        raw = b"".join(self._chunks)
        if self._encoding in ("", "identity"):
            return raw
        headers, parts = {"content-encoding": self._encoding}, []
        with suppress(self._httpx.DecodingError):  # it was cut short
            for part in self._httpx.Response(
                200, headers=headers, stream=self._httpx.ByteStream(raw)
            ).iter_bytes():
                parts.append(part)
        return b"".join(parts)

    def _read(self, raw: bytes, *, failed: bool) -> None:
        frame, body, problem = self.frame, None, None
        with suppress(ValueError):
            body = json.loads(raw)
        if (self._status or 0) >= 300:
            frame.attributes[attr.ERROR_TYPE] = str(self._status)
            frame.content["result"] = frame.recording.snapshots.take(
                raw.decode(errors="replace") if body is None else body
            )
            problem = (
                body.get("error", body) if isinstance(body, dict) else raw[:2000].decode(errors="replace")
            )
        elif isinstance(body, dict):
            frame.attributes[attr.ABANDONED] = None
            record_response(frame, self._target, body)
            problem = body.get("error")
        else:
            stream = assemble(raw)
            frame.content["chunks"] = frame.recording.snapshots.take(stream.chunks)
            frame.attributes[attr.ABANDONED] = None if stream.complete or stream.error or failed else True
            frame.attributes[attr.TIME_TO_FIRST_CHUNK] = self._first_chunk_s
            record_response(frame, self._target, stream.body)
            problem = stream.error
        if problem:
            frame.attributes.setdefault(attr.ERROR_TYPE, "APIError")
            said = problem.get("message", problem) if isinstance(problem, dict) else problem
            frame.content["error"] = frame.recording.snapshots.take(said)
