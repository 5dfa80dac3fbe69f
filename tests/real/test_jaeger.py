import json
import os
import time
from urllib.request import ProxyHandler, Request, build_opener

import grpc
import pytest
from google.protobuf.timestamp_pb2 import Timestamp
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import reflectrace as rt
from tests.exporters.agents import FEEDBACK, run_poet, stored
from tests.exporters.backends import spans_in_jaeger
from tests.importers.traces import LOOP, encoded, episodes, loop
from tests.real.conftest import fetch

HTTP, GRPC = "http://127.0.0.1:24418", "grpc://127.0.0.1:24417"
QUERY = "127.0.0.1:26785"


def answer_for(jaeger, episode, api="api"):
    return fetch(f"{jaeger}/{api}/traces/{episode.steps[0].trace_id}")


def without_times(episode):
    """Jaeger's older API counts microseconds."""
    steps = {step.id: (step.parent, step.status, step.attributes, step.content) for step in episode.steps}
    return episode.id, episode.verdict, episode.usage, episode.lineage, steps


@pytest.mark.parametrize("live", [True, False], ids=["live", "export"])
@pytest.mark.parametrize(("url", "protocol"), [(HTTP, "http/protobuf"), (HTTP, "http/json"), (GRPC, "grpc")])
def test_an_episode_comes_back_from_jaeger(jaeger, cli, client, server, tmp_path, live, url, protocol):
    os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"] = protocol
    rt.configure(otlp=live and url)
    episode = stored(run_poet(client, server))
    rt.flush()
    report = cli("export", "--otlp", url, "--json").json
    assert (report["sent_before"], report["accepted"]) == ((12, 0) if live else (0, 12))

    [trace] = json.loads(answer_for(jaeger, episode))["data"]
    assert [process["serviceName"] for process in trace["processes"].values()] == ["poet"]
    assert [span["warnings"] for span in trace["spans"]] == [None] * 12
    parents = {span.id: span.parent for span in spans_in_jaeger({"data": [trace]})}
    assert parents == {step.id: step.parent for step in episode.steps}

    for api, store in (("api", tmp_path / "v1"), ("api/v3", tmp_path / "v3")):
        (tmp_path / "answer").write_bytes(answer_for(jaeger, episode, api))
        assert cli("import", tmp_path / "answer", "--store", store).err == ""
    assert list(map(without_times, episodes(tmp_path / "v1"))) == [without_times(episode)]
    assert episodes(tmp_path / "v3") == [episode]


@pytest.mark.parametrize("api", ["api", "api/v3"])
def test_another_instrumentations_trace_is_imported_from_jaeger(jaeger, cli, tmp_path, api):
    spans = loop()
    request = Request(f"{HTTP}/v1/traces", encoded(spans), {"content-type": "application/json"})
    build_opener(ProxyHandler({})).open(request, timeout=30).close()
    (tmp_path / "answer").write_bytes(fetch(f"{jaeger}/{api}/traces/{spans[0].trace_id}"))
    assert cli("import", tmp_path / "answer", *LOOP).err == ""
    [episode] = episodes()
    assert (episode.verdict, episode.span_count, episode.input_tokens) == ("converged", 9, 400)


def field(number, value):
    """A protobuf field that holds a text or a message of under 128 bytes."""
    value = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2, len(value)]) + value


def search(address, service, tag, value):
    """The ids of the last hour's traces with that tag. It asks over gRPC, since this build's `/api/v3` ignores tags."""
    now = int(time.time())
    start, end = (Timestamp(seconds=at).SerializeToString() for at in (now - 3600, now + 60))
    query = field(1, service) + field(3, field(1, tag) + field(2, value)) + field(4, start) + field(5, end)
    at_most_20 = bytes([8 << 3, 20])
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        find = channel.unary_stream("/jaeger.api_v3.QueryService/FindTraces", None, TracesData.FromString)
        return {
            span.trace_id.hex()
            for answer in find(field(1, query + at_most_20), timeout=30)
            for resource in answer.resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        }


def test_jaeger_finds_episodes_by_verdict(jaeger, cli, client, server):
    episode = stored(run_poet(client, server, agent="sought"))
    cli("export", "--otlp", HTTP)
    for verdict, expected in (("converged", {episode.steps[0].trace_id}), ("stalled", set())):
        assert search(QUERY, "sought", "reflectrace.episode.verdict", verdict) == expected


@pytest.mark.parametrize("source", ["file", "otlp"])
def test_the_ui_shows_the_loop(request, jaeger_ui, page, cli, client, server, tmp_path, source):
    episode, path = stored(run_poet(client, server)), tmp_path / "poet.json"
    if source == "file":
        assert cli("export", "--format", "jaeger-json", "-o", path).code == 0
    else:
        jaeger = request.getfixturevalue("jaeger")
        assert cli("export", "--otlp", HTTP).code == 0
        path.write_bytes(answer_for(jaeger, episode))
    page.goto(f"{jaeger_ui}/search")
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
    rows.first.click()
    page.get_by_text("Logs").first.click()
    assert "converged" in page.locator(".AccordianLogs").first.inner_text()
