import json
import os
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import reflectrace as rt
from tests.exporters.agents import FEEDBACK, run_poet, stored
from tests.exporters.backends import spans_in_jaeger
from tests.importers.traces import LOOP, encoded, episodes, loop
from tests.real.conftest import fetch

HTTP, GRPC = "http://127.0.0.1:24418", "grpc://127.0.0.1:24417"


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


def test_jaeger_finds_episodes_by_verdict(jaeger, cli, client, server):
    episode = stored(run_poet(client, server, agent="sought"))
    cli("export", "--otlp", HTTP)
    for verdict, expected in (("converged", [episode.steps[0].trace_id]), ("stalled", [])):
        found = json.loads(
            fetch(f"{jaeger}/api/traces?service=sought&tag=reflectrace.episode.verdict:{verdict}")
        )
        assert [trace["traceID"] for trace in found["data"]] == expected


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
