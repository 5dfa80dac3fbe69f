"""Decide on what is about to leave the process by a route that no hook can answer: a socket or a gRPC call."""

import functools
import re
import socket
import threading
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from reflectrace.capture import frames, interception, unseen
from reflectrace.capture.frames import Frame
from reflectrace.capture.posts import Posts
from reflectrace.core import signals
from reflectrace.core.errors import DivergenceError
from reflectrace.rerun import guard
from reflectrace.rerun.checked import Checked
from reflectrace.rerun.replayer import Replayer

# An event loop wakes itself with this byte, on Windows through an ordinary connection.
_WAKE_UP = b"\0"
# Encrypted records, whose text was looked at before it was encrypted, and TLS's closing alert.
_TLS_RECORDS = (b"\x17\x03\x03", b"\x15\x03\x03")
# A WebSocket's close, ping and pong, and the length that such a frame cannot exceed.
_WEBSOCKET_CONTROL, _LONGEST_CONTROL = (b"\x88", b"\x89", b"\x8a"), 131
_HEAD_BYTES = 256
_HTTP_REQUEST = re.compile(rb"(?:GET|POST|PUT|PATCH|DELETE|HEAD) ")


class Traffic:
    """A step that is being replayed may send nothing. Other code may send anything but a request to a model."""

    def __init__(self, target: Replayer, live: Checked) -> None:
        self._target = target
        self._live = live
        self._started_in: WeakKeyDictionary[threading.Thread, Frame] = WeakKeyDictionary()
        self._posts: WeakKeyDictionary[object, Posts] = WeakKeyDictionary()
        self._http: WeakSet[object] = WeakSet()
        self._counted: WeakSet[object] = WeakSet()
        self._called: set[str] = set()
        self._start_thread = threading.Thread.start

    def start(self) -> None:
        """A plain thread does not inherit the current step, so the step in which each is started is noted."""

        @functools.wraps(self._start_thread)
        def start(thread: threading.Thread) -> None:
            if (frame := self.frame()) is not None:
                self._started_in[thread] = frame
            self._start_thread(thread)

        threading.Thread.start = start  # type: ignore[method-assign, assignment]

    def stop(self) -> None:
        threading.Thread.start = self._start_thread  # type: ignore[method-assign]

    def writing(self, connection: Any, data: bytes | bytearray | memoryview) -> None:
        head = bytes(data[:_HEAD_BYTES])
        if head.startswith(b"HTTP/1."):
            interception.accepted.add(connection)  # before we were watching
        if _is_housekeeping(head) or not self._is_to_a_server(connection):
            return
        frame, automatic = frames.current.get(), interception.automatic
        if any(map(_spends, frame.streams if frame else automatic.sending() if automatic else ())):
            return  # a fork's request, which a hook has counted
        is_for_a_model = self._posts.setdefault(connection, Posts()).is_for_a_model(data)
        if _HTTP_REQUEST.match(head):
            self._http.add(connection)
        # Telemetry often starts its daemon thread inside the first step, and HTTP shows whether it asks a model.
        is_background = frame is None and threading.current_thread().daemon and connection in self._http
        step = None if is_background else self.frame()
        sent = self._judge(
            step, "wrote to an open connection", is_for_a_model, unseen.is_websocket_frame(head)
        )
        if sent and connection not in self._counted:
            self._counted.add(connection)
            self._live.live_connections += 1

    def calling(self, method: str | None) -> None:
        """`method` is None for a message on a stream that is open already."""
        if method is None:
            self._judge(self.frame(), "wrote to an open gRPC stream", False, True)
        elif "opentelemetry" not in method:
            sent = self._judge(self.frame(), "made a gRPC call", unseen.is_model_method(method), False)
            if sent and method not in self._called:
                self._called.add(method)
                self._live.live_connections += 1

    def _judge(self, frame: Frame | None, deed: str, is_for_a_model: bool, is_stream: bool) -> bool:
        """Raises for what must not be sent. Otherwise, whether it is the agent's own traffic, to be counted."""
        if guard.is_infrastructure():
            return False
        target = self._target
        if frame is not None:
            guard.refuse(Replayer.may_connect, deed, frame, is_for_a_model=is_for_a_model)
            return True
        # No step is known: this is a thread that was there before, or code outside the episode.
        running = target.calls_begun > target.calls_ended
        if target.spends or target.is_in_a_live_step():
            return running or is_for_a_model
        # What a stream carries cannot be read, and it is how live model APIs work.
        if is_for_a_model or (is_stream and running and not guard.allows_network):
            sentence = f"The code {deed} outside every step, with what may be a request to a model."
            raise target.diverge(sentence) if running else DivergenceError(sentence)
        return running

    def frame(self) -> Frame | None:
        """The replayed step that is current, or else the running one that started this thread."""
        frame = frames.current.get()
        if frame is not None and frame.recording.director is not None:
            return frame
        frame = self._started_in.get(threading.current_thread())
        # A thread that outlives its step may now be working for another one, which may be live.
        if frame is not None and not frame.running and self._target.is_in_a_live_step():
            return None
        return frame and next((around for around in frame.outwards() if around.running), None)

    def _is_to_a_server(self, connection: Any) -> bool:
        """Not so for an answer of a server in this process, a datagram, or one of a pair of sockets."""
        if getattr(connection, "server_side", False) or connection in interception.accepted:
            return False
        if not isinstance(connection, socket.socket):
            return True
        try:
            return connection.type == socket.SOCK_STREAM and bool(connection.getpeername())
        except OSError as error:
            signals.let_through(error)
            return False  # it is not connected, and the write will say so


def _spends(frame: Frame) -> bool:
    return frame.recording.director is not None and frame.recording.director.spends


def _is_housekeeping(head: bytes) -> bool:
    is_control = head.startswith(_WEBSOCKET_CONTROL) and 6 <= len(head) <= _LONGEST_CONTROL
    return (
        head in (b"", _WAKE_UP)
        or head.startswith(_TLS_RECORDS)
        or (is_control and len(head) == (head[1] ^ 0x80) + 6)
    )
