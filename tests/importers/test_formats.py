import gzip
import io
import json
import sys
import tracemalloc

import pytest
from google.protobuf.json_format import MessageToDict

from reflectrace.importers import json_file, source
from reflectrace.importers.formats import large_json
from reflectrace.importers.loading import Loader
from reflectrace_exporters.files import jaeger
from tests.exporters.backends import from_json, protobuf_request
from tests.importers.traces import TRACE, document, encoded, episodes, loop, span
from tests.support.paths import SHARED

TRACES = SHARED / "traces"
SPANS = [*loop(), span(40, "café", 10, attributes={"n": 3, "x": 2.0, "on": True}, error="broke", client=True)]
OTLP = document(SPANS)
TEXT = json.dumps(OTLP, ensure_ascii=False)
GROUP = OTLP["resourceSpans"][0]
JAEGER = {
    "spans": [jaeger._span(one, "p1") for one in SPANS],
    "traceID": TRACE,
    "processes": {"p1": {"serviceName": "writer"}},
}
for one in JAEGER["spans"]:
    one["tags"].append({"key": "otel.scope.name", "type": "string", "value": "reflectrace"})
PROTOBUF = [encoded(part, protobuf_request) for part in (SPANS[:3], SPANS[3:])]
FORMS = {
    "pretty": json.dumps(OTLP, indent=2, sort_keys=True),
    "resource last": {"resourceSpans": [dict(reversed(GROUP.items()))]},
    "reversed lines": b"\r\n\r\n".join(encoded([one]) for one in reversed(SPANS)),
    "with logs": '{"resourceLogs": []}\n' + TEXT,
    "twice": [OTLP, OTLP],
    "joined on one line": b"".join(encoded([one]) for one in SPANS),
    "a line, then pretty": encoded(SPANS[:3]).decode() + "\n" + json.dumps(document(SPANS[3:]), indent=2),
    "an array, an item a line": b"[" + b",\n".join(encoded([one]) for one in SPANS) + b"]",
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": ("\n" + TEXT).encode("utf-16-le"),
    "utf-32": TEXT.encode("utf-32"),
    "blank lines": "\n\n\n" + TEXT,
    "gzip": gzip.compress(TEXT.encode()),
    "upper case": TEXT.replace(TRACE, TRACE.upper()).replace("00a", "00A"),
    "base64 and enum names": MessageToDict(from_json(TEXT)),
    "snake case": MessageToDict(from_json(TEXT), preserving_proto_field_name=True),
    "numbers with a point": TEXT.replace('"code": 2', '"code": 2.0').replace(
        '"intValue": "3"', '"intValue": 3.0'
    ),
    "bare resource": GROUP,
    "tempo": TEXT.replace("resourceSpans", "batches")
    .replace("scopeSpans", "instrumentationLibrarySpans")
    .replace('"scope"', '"instrumentationLibrary"'),
    "tempo v2": {"trace": OTLP, "metrics": {}},
    "jaeger": {"data": [JAEGER], "errors": None},
    "jaeger, a trace a line": '{"data":[\n' + json.dumps(JAEGER) + "\n]}",
    "jaeger without zeros": json.dumps(JAEGER).replace('"' + "0" * 14, '"').replace(TRACE, TRACE[1:]),
    "jaeger v3": {"result": OTLP},
    "protobuf": b"".join(PROTOBUF),
    "protobuf gzipped": gzip.compress(b"".join(PROTOBUF)),
    "protobuf with lengths": b"".join(len(part).to_bytes(4) + part for part in PROTOBUF),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    loader = Loader(store := tmp_path_factory.mktemp("clean"))
    loader.load("clean", io.BytesIO(TEXT.encode()))
    loader.finish()
    return episodes(store)


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 600)


def test_a_trace_is_one_episode_with_its_own_spans(clean):
    [episode] = clean
    assert (episode.id, episode.agent, episode.task, episode.span_count) == (
        TRACE,
        "writer",
        "A line, please",
        10,
    )
    failed = next(step for step in episode.steps if step.name == "café")
    assert (failed.status, failed.error) == ("error", "broke")
    assert json.dumps([failed.attributes[key] for key in ("n", "x", "on")]) == "[3, 2.0, true]"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_episode(form, bring, clean):
    ran = bring(FORMS[form])
    assert (ran.code, ran.err, episodes()) == (0, "", clean)


@pytest.mark.parametrize("form", ["pretty", "resource last", "twice", "utf-16", "jaeger", "tempo v2"])
def test_so_does_a_document_that_is_streamed(form, bring, clean, streamed, monkeypatch):
    monkeypatch.setattr(json_file, "_lines", None)  # so that reading it whole fails
    assert (bring(FORMS[form]).err, episodes()) == ("", clean)


@pytest.mark.parametrize("head_bytes", [600, source.HEAD_BYTES], ids=["streamed", "whole"])
def test_a_document_that_is_not_utf_8_gets_a_warning_with_the_line(head_bytes, bring, clean, monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", head_bytes)
    pretty = json.dumps(OTLP, indent=2, ensure_ascii=False)
    line = pretty[: pretty.index("é")].count("\n") + 1
    ran = bring(pretty.encode("cp1252"))
    assert (ran.code, ran.err.count("\n"), episodes()) == (0, 1, clean)
    assert f"line {line}: this is not UTF-8" in ran.err


def test_a_protobuf_request_that_is_cut_off_keeps_its_whole_spans(bring):
    ran = bring(encoded(SPANS, protobuf_request)[:-9])
    assert (ran.code, episodes()[0].span_count) == (2, 9)


def test_a_large_document_is_never_held_whole(streamed):
    many = document([span(number, "s", attributes={"text": "word " * 2000}) for number in range(1, 600)])
    data = io.BytesIO(json.dumps(many).encode())
    tracemalloc.start()
    count = sum(1 for _ in large_json.spans_of_large(source.Source(data)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 599
    assert peak < data.tell() / 5


@pytest.mark.parametrize("form", ["pretty", "protobuf"])
def test_the_size_limit_of_a_streamed_file_is_that_of_one_span(form, bring, streamed, monkeypatch):
    def saved(spans):
        return (
            encoded(spans, protobuf_request) if form == "protobuf" else json.dumps(document(spans), indent=2)
        )

    monkeypatch.setattr(json_file, "MOST_CHARACTERS", 200_000)
    many = [span(number, "s", attributes={"text": "word " * 4000}) for number in range(1, 21)]
    assert (bring(saved(many)).code, episodes()[0].span_count) == (0, 20)
    ran = bring(saved([span(99, "s", attributes={"text": "word " * 80_000})]))
    assert (ran.code, "larger than the limit" in ran.err) == (2, True)


def test_standard_input_and_a_second_import(cli, bring, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS["protobuf gzipped"])))
    assert cli("import", "-").out.startswith("Imported 1 episode")
    assert bring(FORMS["jaeger"]).out.endswith("; 1 already there.\n")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"spanId": "not an id"}, '"spanId" must be 16 hex digits'),
        ({"traceId": "0" * 32}, '"traceId" is missing, or all zeros'),
        ({"startTimeUnixNano": "noon"}, '"startTimeUnixNano" must be a time'),
        ({"endTimeUnixNano": 2**64}, '"endTimeUnixNano" must be a time'),
    ],
)
def test_a_bad_span_is_named_and_the_others_are_kept(change, said, bring):
    damaged = document(SPANS)
    damaged["resourceSpans"][0]["scopeSpans"][0]["spans"][-1] |= change
    ran = bring(damaged)
    assert (ran.code, ran.err.count("\n"), episodes()[0].span_count) == (2, 1, 9)
    assert f'span "caf\\u00e9": {said}' in ran.err


def test_a_span_without_a_start_is_not_dated_1970(bring):
    otlp = document(SPANS)
    del otlp["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["startTimeUnixNano"]
    assert (bring(otlp).code, episodes()[0].duration_s) == (0, 4)
    ran = bring({**JAEGER, "spans": [JAEGER["spans"][0] | {"startTime": None}]})
    assert (ran.code, '"startTime" is missing' in ran.err) == (2, True)


def test_a_span_that_is_lost_to_another_with_its_id_is_told_of(bring):
    ran = bring(encoded([span(1, "client"), span(1, "server"), span(1, "server")]))
    assert (ran.code, "share an id, so 1 had" in ran.err, episodes()[0].span_count) == (0, True, 1)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (TEXT[:-50], "not valid JSON"),
        (
            TEXT[:900] + TEXT[900:].replace('"kind"', '"x": ' + "[" * 200 + "]" * 200 + ', "kind"'),
            "nested deeper",
        ),
        (PROTOBUF[0][:-9], "ends in the middle"),
        (gzip.compress(TEXT.encode())[:-20], "cannot be read to its end"),
    ],
    ids=range(4),
)
def test_a_damaged_file_gets_one_sentence(data, said, bring, streamed):
    ran = bring(data)
    assert (ran.code, ran.err.count("\n"), said in ran.err) == (2, 1, True)


@pytest.mark.skipif(not TRACES.is_dir(), reason="these files are not part of the repository")
def test_files_that_other_tools_wrote(cli):
    assert cli("import", TRACES).code == 0
    found = {one.span_count: one for one in episodes()}
    tokens = {count: (one.input_tokens, one.output_tokens) for count, one in found.items() if one.cost_usd}
    assert (len(episodes()), tokens) == (7, {6: (1020, 76), 72: (1822, 43), 86: (4648, 129), 18: (629, 19)})
    assert found[72].task == "get me all the Helm releases"
