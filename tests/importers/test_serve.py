import gzip
import json
import os
import signal
import socket
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

import reflectrace as rt
from reflectrace.importers.receiver.access import is_loopback
from tests.exporters.agents import run_loop, stored
from tests.exporters.backends import json_request, protobuf_request
from tests.importers.traces import LOOP, encoded, episodes, loop, serving, span
from tests.support.loops import edges

PROTOBUF = {"content-type": "application/x-protobuf"}
TOKEN = "a-token-for-this-test"
LANGGRAPH = Path(sys.prefix, "langgraph")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    store = tmp_path_factory.mktemp("served")
    with serving(store, *LOOP, "--max-body", "2") as running:
        yield running, store


def in_trace(number):
    return [replace(one, trace_id=f"{number:032x}") for one in loop()]


def held(store, number):
    with rt.open_store(store) as opened:
        return opened.sql("SELECT verdict, span_count FROM episodes WHERE id = ?", [f"{number:032x}"])


def deep_request():
    request = ExportTraceServiceRequest.FromString(encoded([span(1, "deep")], protobuf_request))
    value = request.resource_spans[0].scope_spans[0].spans[0].attributes.add(key="k").value
    for _ in range(70):
        value = value.array_value.values.add()
    return request.SerializeToString()


@pytest.mark.parametrize(
    ("number", "encoding", "compression"),
    [
        (1, json_request, "identity"),
        (2, json_request, "gzip"),
        (3, protobuf_request, "gzip"),
        (4, protobuf_request, "deflate"),
    ],
)
def test_a_batch_is_taken_once(number, encoding, compression, shared):
    running, store = shared
    body = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress}[compression](
        encoded(in_trace(number), encoding)
    )
    media_type = "application/json" if encoding is json_request else "application/x-protobuf"
    headers = {"content-type": media_type, "content-encoding": compression}
    answer = (200, b"{}" if encoding is json_request else b"")
    assert [running.post(body, headers) for _ in "12"] == [answer, answer]
    assert held(store, number) == [("converged", 9)]


def test_json_that_is_not_utf_8_is_decoded_as_a_file_is(shared):
    running, store = shared
    assert running.post(encoded([span(1, "café", trace_id=f"{9:032x}")]).decode().encode("cp1252"))[0] == 200
    with rt.open_store(store) as opened:
        assert opened.episode(f"{9:032x}").steps[0].name == "café"


def test_senders_at_once_make_one_episode(shared):
    running, store = shared
    with ThreadPoolExecutor(9) as pool:
        assert set(pool.map(running.post, [encoded([one]) for one in in_trace(5)])) == {(200, b"{}")}
    assert held(store, 5) == [("converged", 9)]


def test_many_senders_are_not_refused(shared):
    running, store = shared
    bodies = [encoded([span(1, "solve", trace_id=f"{100 + number:032x}")]) for number in range(48)]
    with ThreadPoolExecutor(48) as pool:
        assert set(pool.map(running.post, bodies)) == {(200, b"{}")}
    assert held(store, 147)[0][1] == 1


def test_bad_spans_are_a_partial_success(shared):
    running, store = shared
    spans = [*in_trace(6), replace(span(1, "nameless"), id="0" * 16)]
    status, body = running.post(encoded(spans))
    reason = 'span "nameless": "spanId" is missing, or all zeros'
    assert (status, json.loads(body)) == (
        200,
        {"partialSuccess": {"rejectedSpans": "1", "errorMessage": reason}},
    )
    _, body = running.post(encoded(spans, protobuf_request), PROTOBUF)
    assert ExportTraceServiceResponse.FromString(body).partial_success.rejected_spans == 1
    assert held(store, 6) == [("converged", 9)]


REFUSED = {
    "not json": ({"body": b"{"}, 400, "not valid JSON"),
    "not a request": ({"body": b"[]"}, 400, "resourceSpans"),
    "deep": ({"body": b"[" * 100_000}, 400, "120 levels"),
    "not protobuf": ({"body": b"\n\xff", "headers": PROTOBUF}, 400, "protobuf"),
    "deep protobuf": ({"body": deep_request(), "headers": PROTOBUF}, 400, "nested too deep"),
    "not gzip": ({"headers": {"content-encoding": "gzip"}}, 400, "not valid gzip"),
    "said to be large": ({"body": None, "headers": {"content-length": str(2**40)}}, 413, "2 MiB"),
    "large in chunks": ({"body": [b" " * 2**20] * 3}, 413, "2 MiB"),
    "large when opened": (
        {"body": gzip.compress(bytes(2**21)) * 500, "headers": {"content-encoding": "gzip"}},
        413,
        "2 MiB",
    ),
    "a form": ({"headers": {"content-type": "text/plain"}}, 415, "content type"),
    "zstd": ({"headers": {"content-encoding": "zstd"}}, 415, "content encoding"),
    "metrics": ({"path": "/v1/metrics"}, 404, "/v1/traces"),
    "get": ({"method": "GET"}, 405, "POST"),
    "rebound name": ({"headers": {"host": "localhost.example:4318"}}, 403, "loopback"),
    "web page": ({"headers": {"origin": "null"}}, 403, "web pages"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_says_why(case, shared):
    running, store = shared
    request, expected, words = REFUSED[case]
    status, body = running.post(**{"body": encoded(in_trace(7)), **request})
    message = (
        Status.FromString(body).message if request.get("headers") == PROTOBUF else json.loads(body)["message"]
    )
    assert (status, words in message, held(store, 7)) == (expected, True, [])


def test_our_own_export_arrives_whole(shared, cli):
    running, store = shared
    episode = stored(run_loop("a", "b", passes=True))
    assert cli("export", "--otlp", running.url).code == 0
    assert episode in episodes(store)


def test_what_was_answered_outlives_a_kill(store_path):
    with serving(store_path, "--kind", "episode=solve") as running:
        assert running.post(encoded(in_trace(1) + loop()[:-1]))[0] == 200
    with serving(store_path, "--kind", "episode=solve") as running:
        assert running.post(encoded(loop()[-1:]))[0] == 200
    assert [one.span_count for one in episodes()] == [9, 9]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signal")
def test_a_token_is_demanded_and_never_shown_and_a_stop_is_clean(store_path):
    os.environ["REFLECTRACE_TOKEN"] = TOKEN
    with serving(store_path) as running:
        given = ("", "Bearer wrong", "Bearer é", f"Basic {TOKEN}", f"Bearer {TOKEN}")
        assert [running.post(encoded(loop()), {"authorization": one})[0] for one in given] == [401] * 4 + [
            200
        ]
        running.process.send_signal(signal.SIGTERM)
        out, err = running.process.communicate()
    assert (running.process.returncode, out) == (0, "Received 9 spans.\n")
    assert TOKEN not in err
    assert "Traceback" not in err


def test_a_store_that_cannot_be_written_to_is_a_reason_to_try_again(shared):
    running, store = shared
    (journal := store / "journal").rename(store / "aside")
    journal.touch()
    refused = running.post(encoded(in_trace(8)))[0]
    journal.unlink()
    (store / "aside").rename(journal)
    assert (refused, running.post(encoded(in_trace(8)))[0], held(store, 8)) == (503, 200, [("converged", 9)])


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_any_other_address_needs_a_token(host, cli, monkeypatch, store_path):
    monkeypatch.setattr(socket, "create_server", lambda *given, **named: pytest.fail("it went on to bind"))
    ran = cli("serve", "--host", host, "--token", "")
    assert (ran.code, "needs a token" in ran.err, store_path.exists()) == (2, True, False)


def test_loopback_addresses():
    assert all(map(is_loopback, ["127.0.0.1", "127.8.0.1", "::1", "LocalHost"]))
    assert not any(map(is_loopback, ["127.0.0.1.example", "128.0.0.1", ""]))


def test_a_port_in_use_gets_one_sentence(shared, cli):
    ran = cli("serve", "--port", shared[0].port)
    assert (ran.code, ran.err.count("\n"), "--port" in ran.err) == (2, 1, True)


@pytest.mark.skipif(not LANGGRAPH.is_dir(), reason="`make test` installs it")
def test_langgraph_with_openinference_through_the_sdks_exporter(store_path, server, script):
    notes = "The line is flat, and wants a picture of the waves"
    server.will_say(
        "The sea is big", notes, "Waves comb the shore", "SHIP IT", *["Hills are high", notes] * 3
    )
    with serving(store_path, *LOOP, "--pass", "SHIP IT") as running:
        os.environ.update(
            PYTHONPATH=str(LANGGRAPH), OTEL_EXPORTER_OTLP_ENDPOINT=running.url, LANGSMITH_TRACING="false"
        )
        os.environ.update(OTEL_SERVICE_NAME="poet", OTEL_EXPORTER_OTLP_COMPRESSION="gzip")
        script((Path(__file__).parent / "langgraph_agent" / "agent.py").read_text())
    sea, hills = episodes()
    assert (sea.agent, sea.verdict, sea.input_tokens, sea.output) == (
        "poet",
        "converged",
        400,
        "Waves comb the shore",
    )
    assert [(one.output, one.passed, one.feedback) for one in sea.attempts] == [
        ("The sea is big", False, notes),
        ("Waves comb the shore", True, "SHIP IT"),
    ]
    assert edges(sea, "informs") == [("review_draft1", "write2")]
    assert (hills.task, hills.verdict, hills.attempt_count) == ("Write a line about the hills.", "stalled", 3)
    assert [one.feedback for one in hills.attempts] == [notes] * 3
