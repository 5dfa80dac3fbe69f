import io
import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from reflectrace.importers import json_file, source
from tests.importers.traces import START, chat, episodes


@pytest.fixture(scope="module")
def printed():
    out = io.StringIO()
    provider = TracerProvider(resource=Resource({"service.name": "writer"}), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    tracer = provider.get_tracer("test")
    root = tracer.start_span("solve", start_time=START)
    links = [trace.Link(root.get_span_context())]
    call = tracer.start_span(
        "call",
        trace.set_span_in_context(root),
        attributes=chat("Where?", "Paris"),
        links=links,
        start_time=START,
    )
    call.record_exception(KeyError("at"))
    call.set_status(trace.StatusCode.ERROR, "broke")
    call.end(START + 10**9)
    root.end(START + 2 * 10**9)
    return out.getvalue()


def parsed(printed):
    return json.loads("[" + printed.replace("}\n{", "},{") + "]")


def with_integers(span):
    context = {key: int(span["context"][key], 16) for key in ("trace_id", "span_id")}
    parent = span.pop("parent_id")
    return span | {
        "context": context,
        "parent": parent and {**context, "span_id": int(parent, 16)},
        "status": {"status_code": span["status"]["status_code"].lower()},
        "start_time": START,
        "end_time": START + (1 if parent else 2) * 10**9,
    }


FORMS = {
    "as printed": str,
    "one a line": lambda printed: "\n".join(map(json.dumps, parsed(printed))),
    "integers": lambda printed: {"spans": list(map(with_integers, parsed(printed)))},
}


@pytest.mark.parametrize(
    ("form", "streamed"), [*((form, False) for form in FORMS), ("as printed", True), ("integers", True)]
)
def test_the_sdks_spans_are_read(form, streamed, printed, bring, monkeypatch):
    if streamed:
        monkeypatch.setattr(source, "HEAD_BYTES", 600)
        monkeypatch.setattr(json_file, "_lines", None)  # so that reading it whole fails
    ran = bring(FORMS[form](printed))
    [episode] = episodes()
    root, call = episode.steps
    assert (ran.code, ran.err, f"0x{episode.id}") == (0, "", parsed(printed)[0]["context"]["trace_id"])
    assert (episode.agent, episode.duration_s, episode.input_tokens, root.start_ns) == (
        "writer",
        2,
        100,
        START,
    )
    assert (call.parent, call.text, call.status, "KeyError" in call.error) == (
        root.id,
        "Paris",
        "error",
        True,
    )
    assert call.content["extra"]["links"][0]["span_id"] == root.id


@pytest.mark.parametrize(("start", "said"), [("noon", "must be a time"), (None, "is missing")])
def test_a_bad_span_is_named_and_the_other_is_kept(start, said, printed, bring):
    call, root = parsed(printed)
    ran = bring([call | {"start_time": start}, root])
    assert (ran.code, f'span "call": "start_time" {said}' in ran.err, episodes()[0].span_count) == (
        2,
        True,
        1,
    )
