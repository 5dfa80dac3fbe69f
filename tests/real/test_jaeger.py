import json
from urllib.request import ProxyHandler, Request, build_opener

from reflectrace.spans.encoding import episode_spans
from tests.exporters.agents import FEEDBACK, run_poet, stored
from tests.exporters.backends import wait_until
from tests.importers.traces import LOOP, episodes, loop
from tests.real.conftest import fetch


def test_jaeger_opens_the_file(jaeger, page, cli, client, server, tmp_path):
    episode, path = stored(run_poet(client, server)), tmp_path / "poet.json"
    assert cli("export", "--format", "jaeger-json", "-o", path).code == 0
    page.goto(f"{jaeger}/search")
    page.get_by_text("JSON File").click()
    page.locator("input[type=file]").set_input_files(path)
    page.get_by_text("invoke_agent poet").first.click()
    rows = page.locator(".span-name")
    rows.first.wait_for()
    depths = [
        offset.locator(".SpanTreeOffset--indentGuide").count()
        for offset in page.locator(".span-row .SpanTreeOffset").all()
    ]
    assert rows.count() == episode.span_count
    assert [depth - depths[0] for depth in depths] == [0, 1, 1, 1, 2, 1, 1, 1, 1, 1, 2, 1]
    rows.filter(has_text="critique judge").first.click()
    page.get_by_text("Logs").first.click()
    page.get_by_text("gen_ai.evaluation.result").first.wait_for()
    page.get_by_text("References").first.click()
    assert FEEDBACK in page.inner_text("body")
    assert "generate write" in page.locator(".ReferencesList").inner_text()


def as_zipkin(span):
    """The only way into this Jaeger. Every tag becomes a string, and an event a JSON annotation."""
    tags = {key: one if isinstance(one, str) else json.dumps(one) for key, one in span.attributes.items()}
    if span.error is not None:
        tags["error"] = "true"
    notes = [
        {"event": one.name, **{key: str(value) for key, value in one.attributes.items()}}
        for one in span.events
    ]
    return {
        "traceId": span.trace_id,
        "id": span.id,
        **({"parentId": span.parent} if span.parent else {}),
        "name": span.name,
        "timestamp": span.start_ns // 1000,
        "duration": max(1, span.end_ns // 1000 - span.start_ns // 1000),
        "localEndpoint": {"serviceName": "through-jaeger"},
        "tags": tags,
        "annotations": [{"timestamp": span.end_ns // 1000, "value": json.dumps(note)} for note in notes],
    }


def test_what_jaegers_query_api_returns_is_imported(jaeger, cli, client, server, tmp_path):
    poet = stored(run_poet(client, server))
    spans = [*episode_spans(poet), *loop()]
    body = json.dumps(list(map(as_zipkin, spans))).encode()
    request = Request("http://127.0.0.1:29411/api/v2/spans", body, {"content-type": "application/json"})
    build_opener(ProxyHandler({})).open(request, timeout=30).close()
    traces = {span.trace_id for span in spans}
    query = f"{jaeger}/api/traces?" + "&".join(f"traceID={trace}" for trace in traces)
    wait_until(lambda: sum(len(one["spans"]) for one in json.loads(fetch(query))["data"] or ()) == len(spans))
    answers = {"v1": [query], "v3": [f"{jaeger}/api/v3/traces/{trace}" for trace in traces]}
    for api, urls in answers.items():
        (tmp_path / "answer").write_bytes(b"\n".join(map(fetch, urls)))
        assert cli("import", tmp_path / "answer", "--store", tmp_path / api, *LOOP).err == ""
        theirs, ours = episodes(tmp_path / api)
        assert (theirs.agent, theirs.verdict, theirs.span_count, theirs.input_tokens) == (
            "through-jaeger",
            "converged",
            9,
            400,
        )
        assert (ours.id, ours.verdict, ours.usage, ours.lineage) == (
            poet.id,
            poet.verdict,
            poet.usage,
            poet.lineage,
        )
        assert [(step.input, step.output, step.review) for step in ours.steps] == [
            (step.input, step.output, step.review) for step in poet.steps
        ]
