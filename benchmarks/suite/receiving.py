"""What `reflectrace serve` takes, and how quickly: small batches, many senders, large batches and hostile ones."""

import gzip
import os
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from processes import bytes_in, cli

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_SENDERS, _BATCHES_EACH, _SPANS_A_TRACE = 24, 10, 10
_EMPTY = 5_000_000


def serve(scratch):
    yield from _small_batches(scratch)
    yield from _exporters_batch(scratch / "large")
    yield from _empty_entries(scratch)
    yield from _shared_resource(scratch / "resource")


def _small_batches(scratch):
    (scratch / "traces.pb").write_bytes(_request([_span(10**6 + trace, 1) for trace in range(2000)]))
    cli("import", scratch / "traces.pb", "--store", scratch / "filled")
    for title, name, options, length in (
        ("an empty store", "empty", (), _SPANS_A_TRACE),
        ("2,000 episodes in the store", "filled", (), _SPANS_A_TRACE),
        ("waiting for their episode", "waiting", ("--kind", "episode=solve"), _SPANS_A_TRACE),
        ("all of one trace", "one", (), 300),
    ):
        with _serving(scratch / name, *options) as port, _connected(port) as connection:
            bodies = [_request([_span(1 + n // length, 1 + n % length)]) for n in range(300)]
            # A request that is refused from its headers is the cost of HTTP alone.
            pairs = [
                (_post(connection, body)[1], _post(connection, body, "text/plain")[1]) for body in bodies
            ]
            taken, bare = (statistics.median(column) for column in zip(*pairs, strict=True))
        yield "A batch of one span, against a refusal", title, f"{taken / bare:.1f}x ({taken * 1e3:.1f} ms)"

    def send(trace):
        with _connected(port) as connection:
            return [_post(connection, _request([_span(trace, n + 1)]))[0] for n in range(_BATCHES_EACH)]

    with _serving(scratch / "senders") as port, ThreadPoolExecutor(_SENDERS) as pool:
        statuses = [status for answers in pool.map(send, range(1, _SENDERS + 1)) for status in answers]
    refused = len(statuses) - statuses.count(200)
    yield "Batches refused", f"{_SENDERS} senders at once", f"{refused} of {len(statuses)}"


def _exporters_batch(store):
    with _serving(store) as port, _connected(port) as connection:
        seconds = {}
        for first, spans in ((1000, 1), (100, 64), (1, 512)):
            body = _request([_span(first + n // 8, 1 + n % 8, _words(34_000)) for n in range(spans)])
            status, seconds[spans] = _post(connection, body)
    figure = f"{seconds[512] / seconds[64]:.1f}x ({seconds[512]:.1f} s), answer {status}"
    yield "A batch of spans of 34 KB", "512, against 64", figure


def _empty_entries(scratch):
    attributes = _field(2, _span(1, 1).SerializeToString() + b"\x4a\0" * _EMPTY)
    for title, body, media_type in (
        ("protobuf, resources", b"\n\0" * _EMPTY + b"\x12\0", _PROTOBUF),
        ("protobuf, attributes", _field(1, _field(2, attributes)), _PROTOBUF),
        ("JSON", b'{"resourceSpans":[%s{}]}' % (b"{}," * _EMPTY), _JSON),
    ):
        with _serving(scratch / "hostile") as port, _connected(port) as connection:
            status, seconds = _post(connection, gzip.compress(body), media_type, "gzip")
        yield "5 million empty entries", title, f"answer {status} in {seconds:.2f} s"


def _shared_resource(store):
    resource = _words(1_000_000)
    with _serving(store) as port, _connected(port) as connection:
        _post(connection, _request([_span(trace, 1) for trace in range(1, 201)], resource))
        written = bytes_in(store / "journal")
    cli("status", "--store", store)
    figure = f"{written / len(resource):.1f}x in the journal, {bytes_in(store) / len(resource):.1f}x folded"
    yield "A resource of 1 MB, against its size", "200 traces", figure


def _words(size):
    return random.randbytes(size * 3 // 7).hex(" ", 3)


def _span(trace, number, text="What is the capital of France?"):
    from opentelemetry.proto.trace.v1.trace_pb2 import Span

    start = 1_750_000_000 * 10**9 + number * 10**9
    return Span(
        trace_id=trace.to_bytes(16),
        span_id=number.to_bytes(8),
        parent_span_id=(10**6).to_bytes(8),
        name="look up",
        start_time_unix_nano=start,
        end_time_unix_nano=start + 10**8,
        attributes=[{"key": "input.value", "value": {"string_value": text}}],
    )


def _request(spans, described="a service"):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    resource = {"attributes": [{"key": "description", "value": {"string_value": described}}]}
    group = {"resource": resource, "scope_spans": [{"spans": spans}]}
    return ExportTraceServiceRequest(resource_spans=[group]).SerializeToString()


def _field(number, body):
    """A protobuf field, with its length in four bytes."""
    length = [len(body) >> shift & 0x7F | (0x80 if shift < 21 else 0) for shift in (0, 7, 14, 21)]
    return bytes([number << 3 | 2, *length]) + body


@contextmanager
def _serving(store, *options):
    command = [sys.executable, "-m", "reflectrace", "serve", "--port", "0", "--store", store, *options]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("REFLECTRACE_")}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=environment
    ) as process:
        try:
            yield int(process.stdout.readline().split()[2].rpartition(":")[2])
        finally:
            process.kill()


def _connected(port):
    return closing(HTTPConnection("127.0.0.1", port, timeout=120))


def _post(connection, body, media_type=_PROTOBUF, encoding="identity"):
    start = time.perf_counter()
    connection.request("POST", "/v1/traces", body, {"content-type": media_type, "content-encoding": encoding})
    response = connection.getresponse()
    response.read()
    return response.status, time.perf_counter() - start
