"""OTLP servers on the loopback address that answer as they are told, and readers for what they were sent."""

import base64
import gzip
import json
import socket
import threading
import time
import zlib
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from google.protobuf import json_format
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from reflectrace.spans.span import Event, Link, Span
from reflectrace_exporters.otlp import json_encoding
from reflectrace_exporters.otlp.batches import OutgoingSpan
from reflectrace_exporters.otlp.transport import sdk_spans
from tests.support.loopback import LoopbackServer


def json_request(spans, resource=()):
    return json_encoding.encode_request({resource: list(map(json_encoding.encode_span, spans))})


def protobuf_request(spans, resource=()):
    return encode_spans(sdk_spans(OutgoingSpan(span, "", resource) for span in spans)).SerializeToString()


@dataclass
class Say:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    hang_up: bool = False
    after_s: float = 0


def partly(rejected, message):
    said = ExportTraceServiceResponse(partial_success={"rejected_spans": rejected, "error_message": message})
    return said.SerializeToString()


class Received:
    def __init__(self):
        self.answers = deque()
        # The requests that were taken; and the headers and size of each one, taken or not.
        self.requests, self.headers, self.sizes = [], [], []

    @property
    def spans(self):
        return [span for request in self.requests for span in spans_in(request)]

    def wait_for(self, count):
        wait_until(lambda: len(self.spans) >= count)
        return self.spans


class Backend(Received, LoopbackServer):
    def __init__(self, tls=None):
        Received.__init__(self)
        LoopbackServer.__init__(self, _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.paths, self.most_bytes = [], 4 * 2**20
        # While this is clear, requests get no answer.
        self.awake = threading.Event()
        self.awake.set()

    def __exit__(self, *error):
        self.awake.set()
        super().__exit__(*error)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        """Quiet."""

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        body = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}[
            self.headers["content-encoding"]
        ](body)
        server.headers.append(self.headers)
        server.paths.append(self.path)
        server.sizes.append(len(body))
        server.awake.wait()
        say = (
            server.answers.popleft() if server.answers else Say(413 if len(body) > server.most_bytes else 200)
        )
        time.sleep(say.after_s)
        if say.hang_up:
            return
        if say.status == 200:
            is_json = self.headers["content-type"] == "application/json"
            server.requests.append(from_json(body) if is_json else ExportTraceServiceRequest.FromString(body))
        self.send_response(say.status)
        for name, value in {"content-length": len(say.body), **say.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(say.body)


@contextmanager
def grpc_backend(most_bytes=4 * 2**20, credentials=None):
    """An answer is the bytes of a response, or a function of the call's context that aborts it."""
    import grpc

    received = Received()

    def export(body, context):
        received.headers.append(dict(context.invocation_metadata()))
        answer = received.answers.popleft() if received.answers else b""
        if callable(answer):
            answer(context)
        received.requests.append(ExportTraceServiceRequest.FromString(body))
        return answer

    handler = grpc.method_handlers_generic_handler(
        "opentelemetry.proto.collector.trace.v1.TraceService",
        {"Export": grpc.unary_unary_rpc_method_handler(export)},
    )
    server = grpc.server(
        ThreadPoolExecutor(2), [handler], options=[("grpc.max_receive_message_length", most_bytes)]
    )
    any_port = "127.0.0.1:0"
    port = (
        server.add_secure_port(any_port, credentials) if credentials else server.add_insecure_port(any_port)
    )
    received.url = f"grpc{'s' * bool(credentials)}://127.0.0.1:{port}"
    server.start()
    try:
        yield received
    finally:
        server.stop(None).wait()


@contextmanager
def dead_port():
    """Ours, and never listened on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def from_json(text):
    """By protobuf's own parser, which refuses unknown keys and wrong types."""

    def with_binary_ids(record):
        ids = record.keys() & {"traceId", "spanId", "parentSpanId"}
        return record | {key: base64.b64encode(bytes.fromhex(record[key])).decode() for key in ids}

    return json_format.ParseDict(json.loads(text, object_hook=with_binary_ids), ExportTraceServiceRequest())


def attributes_of(holder):
    def value_of(value):
        held = getattr(value, value.WhichOneof("value"))
        return [value_of(item) for item in held.values] if value.HasField("array_value") else held

    return {pair.key: value_of(pair.value) for pair in holder.attributes}


def spans_in(request):
    return [
        Span(
            id=span.span_id.hex(),
            trace_id=span.trace_id.hex(),
            parent=span.parent_span_id.hex() or None,
            name=span.name,
            start_ns=span.start_time_unix_nano,
            end_ns=span.end_time_unix_nano,
            client=span.kind == span.SPAN_KIND_CLIENT,
            error=span.status.message if span.status.code == span.status.STATUS_CODE_ERROR else None,
            attributes=attributes_of(span),
            events=tuple(Event(event.name, attributes_of(event)) for event in span.events),
            links=tuple(
                Link(one.trace_id.hex(), one.span_id.hex(), attributes_of(one)) for one in span.links
            ),
        )
        for group in request.resource_spans
        for scoped in group.scope_spans
        for span in scoped.spans
    ]


def spans_in_jaeger(document):
    def pairs(tags):
        return {tag["key"]: tag["value"] for tag in tags}

    for span in (span for trace in document["data"] for span in trace["spans"]):
        tags = pairs(span["tags"])
        logs = [pairs(log["fields"]) for log in span["logs"]]
        own = {
            key: tags.pop(key, None)
            for key in ("span.kind", "error", "otel.status_code", "otel.status_description")
        }
        yield Span(
            id=span["spanID"],
            trace_id=span["traceID"],
            parent=next((ref["spanID"] for ref in span["references"] if ref["refType"] == "CHILD_OF"), None),
            name=span["operationName"],
            start_ns=span["startTime"] * 1000,
            end_ns=(span["startTime"] + span["duration"]) * 1000,
            error=own["otel.status_description"],
            attributes=tags,
            events=tuple(Event(log.pop("event"), log) for log in logs),
        )
