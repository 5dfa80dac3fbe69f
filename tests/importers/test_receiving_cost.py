"""The work that a batch takes does not grow with the store, with what its spans share, or with empty entries."""

import gzip
import json
from contextlib import closing
from dataclasses import replace

import pytest

import reflectrace as rt
from reflectrace.importers import entries
from reflectrace.importers.formats import large_json, otlp_protobuf
from reflectrace.importers.receiver import protocol
from reflectrace.importers.receiver.access import RefusalError
from reflectrace.importers.receiver.batches import BatchWriter
from reflectrace.importers.traces import waiting
from reflectrace.integrations.mapping import read_mapping
from reflectrace.store.duckdb import traces
from reflectrace.store.duckdb.database import Database
from tests.exporters.backends import json_request, protobuf_request
from tests.importers.traces import LOOP, TRACE, encoded, episodes, loop, loose_names, span


@pytest.fixture
def writer(store_path):
    with closing(BatchWriter(store_path, read_mapping(LOOP[1::2]))) as opened:
        yield opened


def calls_of(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or method(*given))
    return calls


def journal_bytes(store):
    return sum(path.stat().st_size for path in store.glob("journal/*.jsonl"))


def test_small_batches_never_open_the_database(writer, monkeypatch):
    opened = calls_of(monkeypatch, Database, "reading")
    for one in loop():
        for number in (1, 2, 3):
            writer.take([replace(one, trace_id=f"{number:032x}")])
    assert not opened
    assert [(one.verdict, one.span_count) for one in episodes()] == [("converged", 9)] * 3


def test_a_trace_that_a_reader_has_folded_is_fetched_once(writer, monkeypatch):
    spans = loop()
    writer.take(spans[:3])
    assert len(episodes()) == 1
    writer.take(spans[3:4])
    opened = calls_of(monkeypatch, Database, "reading")
    for one in spans[4:]:
        writer.take([one])
    assert not opened
    assert [(one.verdict, one.span_count) for one in episodes()] == [("converged", 9)]


def test_memory_is_bounded_by_folding(writer, monkeypatch):
    monkeypatch.setattr(traces, "_MOST_HELD", 3000)
    folds = calls_of(monkeypatch, traces.StoredTraces, "fold")
    writer.take(loop()[:-1])
    writer.take(loop()[-1:])
    assert len(folds) == 1
    assert [(one.verdict, one.span_count) for one in episodes()] == [("converged", 9)]


@pytest.mark.parametrize("is_folded", [False, True])
def test_a_span_joins_an_episode_that_an_agent_has_recorded_meanwhile(is_folded, writer, store_path):
    writer.take([span(1, "earlier")])
    rt.episode(lambda: "done", task="t")()
    rt.flush()
    lines = (line for path in store_path.glob("journal/*.jsonl") for line in path.read_text().splitlines())
    root = next(line for line in map(json.loads, lines) if line.get("trace", TRACE) != TRACE)
    if is_folded:
        episodes()
    writer.take([replace(span(2, "query", trace_id=root["trace"]), parent=root["span"])])
    with rt.open_store(store_path) as store:
        assert "query" in [step.name for step in store.episode(root["episode"]).steps]


def test_what_was_pruned_can_be_sent_again(writer, cli):
    writer.take(loop())
    assert cli("prune", "--all").code == 0
    writer.take(loop())
    assert [one.span_count for one in episodes()] == [9]


def test_pruned_spans_leave_no_text_in_the_log_of_a_running_receiver(store_path, cli, monkeypatch):
    monkeypatch.setattr(waiting, "QUIET_S", 0)
    with closing(BatchWriter(store_path, read_mapping(["episode=solve"]))) as receiver:
        receiver.take(loop()[:-1])
        assert any(b"walrus" in path.read_bytes() for path in store_path.glob("waiting.*"))
        assert cli("prune", "--all").code == 0
        assert not any(b"walrus" in path.read_bytes() for path in store_path.glob("waiting.*"))
    assert [path.name for path in store_path.glob("waiting.*")] == ["waiting.sqlite"]


@pytest.mark.parametrize("encoding", [json_request, protobuf_request])
@pytest.mark.parametrize(
    "large", [{"notes": "many words " * 10_000}, {f"k{n}": f"value {n}" for n in range(3000)}], ids=len
)
def test_a_large_resource_is_stored_once(large, encoding, writer, store_path):
    resource = {"service.name": "writer", "service.version": "v2", **large}
    body = encoding([span(1, "solve", trace_id=f"{n + 1:032x}") for n in range(10)], tuple(resource.items()))
    media_type = protocol.JSON if encoding is json_request else protocol.PROTOBUF
    assert writer.take(protocol.spans_of(body, media_type, "", len(body))).accepted == 10
    assert journal_bytes(store_path) < 1.5 * len(json.dumps(resource))
    with rt.open_store(store_path) as store:
        listed = store.episodes()
        assert [(one.agent, one.variant) for one in listed] == [("writer", "v2")] * 10
        pointer = store.episode(listed[0].id).steps[0].content["extra"]["resource"]["reflectrace.resource"]
        assert store.episode(pointer).steps[0].input == resource
    assert loose_names() == ["resource"]


def field(number, body):
    return bytes([number << 3 | 2, len(body) & 127 | 128, len(body) >> 7 & 127 | 128, len(body) >> 14]) + body


def in_a_span(body):
    return field(1, field(2, field(2, body)))


MANY = 50_000
EMPTY = {
    "resources": b"\n\x02\x12\0" + b"\n\0" * MANY,
    "scopes": field(1, b"\x12\0" * MANY),
    "spans": field(1, field(2, b"\x12\0" * MANY)),
    "attributes": in_a_span(b"\x4a\0" * MANY),
    "events": in_a_span(b"\x5a\0" * MANY),
    "values": in_a_span(field(9, field(2, field(5, b"\n\0" * MANY)))),
    "a resource's attributes": field(1, b"\x12\0" + field(1, b"\n\0" * MANY)),
    "JSON resources": json.dumps({"resourceSpans": [{}] * MANY}).encode(),
    "JSON attributes": json.dumps(
        {"resourceSpans": [{"scopeSpans": [{"spans": [{"attributes": [{}] * MANY}]}]}]}
    ).encode(),
    "JSON on many lines": json.dumps({"resourceSpans": [{}] * MANY}, indent=0).encode(),
}


@pytest.fixture
def few_entries(monkeypatch):
    monkeypatch.setattr(entries, "SPARE_ENTRIES", 100)


@pytest.mark.parametrize("case", EMPTY)
def test_empty_entries_are_refused_early(case, few_entries, monkeypatch, bring):
    media_type = protocol.JSON if "JSON" in case else protocol.PROTOBUF
    read = calls_of(monkeypatch, otlp_protobuf._RequestReader, "_varint")
    with pytest.raises(RefusalError, match="entries are empty"):
        list(protocol.spans_of(gzip.compress(EMPTY[case]), media_type, "gzip", 2**20))
    assert len(read) < 300
    ran = bring(gzip.compress(EMPTY[case]))
    # These two open with so many bad spans or lines that the file is given up before that.
    reason = "holds no trace" if case in ("spans", "JSON on many lines") else "entries are empty"
    assert (ran.code, reason in ran.err) == (2, True)


@pytest.mark.parametrize("entry", [{}, 0])
def test_so_are_those_of_a_document_that_is_streamed(entry, few_entries, monkeypatch, bring):
    counted = calls_of(monkeypatch, large_json._Parser, "_count_entry")
    ran = bring(json.dumps({"resourceSpans": [entry] * MANY}) + " " * 2**22)
    assert (ran.code, "entries are empty" in ran.err, len(counted) < MANY / 5) == (2, True, True)


@pytest.mark.parametrize("encoding", [json_request, protobuf_request])
def test_real_spans_are_within_the_limit_however_many(encoding, few_entries):
    attributes = {"vector": [0.0] * 200, "empty": [], "text": "{}" * 5000 + "\0" * 500}
    body = encoded([span(n + 1, "a", attributes=attributes if n < 5 else {}) for n in range(300)], encoding)
    media_type = protocol.JSON if encoding is json_request else protocol.PROTOBUF
    assert [one.name for one in protocol.spans_of(body, media_type, "", len(body))] == ["a"] * 300


def test_reading_stops_after_many_faults_in_a_row(bring):
    with pytest.raises(RefusalError, match="10,000 bad spans in a row"):
        list(protocol.spans_of(json.dumps({"resourceSpans": [0] * MANY}).encode(), protocol.JSON, "", 2**20))
    ran = bring(encoded(loop()) + b"\n{}" * MANY)
    assert ("10,000 faults in a row" in ran.err, len(episodes())) == (True, 1)
