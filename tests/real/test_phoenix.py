import json
import os
from urllib.error import HTTPError

import pytest

import reflectrace as rt
from tests.exporters.agents import DRAFTS, FEEDBACK, TASK, run_poet, stored
from tests.exporters.backends import wait_until
from tests.real.conftest import fetch


def spans_of(phoenix, project, count):
    """Phoenix answers first, and stores a little later."""

    def arrived():
        try:
            spans = json.loads(fetch(f"{phoenix}/v1/projects/{project}/spans"))["data"]
        except HTTPError:
            return None
        return len(spans) >= count and {span["context"]["span_id"]: span for span in spans}

    return wait_until(arrived)


@pytest.mark.parametrize("road", ["http", "grpc", "live"])
def test_phoenix_reads_the_tree_and_the_tokens(phoenix, cli, client, server, road):
    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = f"openinference.project.name={road}"
    rt.configure(otlp=road == "live" and phoenix)
    episode = stored(run_poet(client, server))
    rt.flush()
    if road != "live":
        assert cli("export", "--otlp", phoenix if road == "http" else "grpc://127.0.0.1:24317").code == 0
    spans = spans_of(phoenix, road, episode.span_count)
    assert {key: span["parent_id"] for key, span in spans.items()} == {s.id: s.parent for s in episode.steps}
    assert {span["span_kind"] for span in spans.values()} == {
        "AGENT",
        "CHAIN",
        "LLM",
        "TOOL",
        "EVALUATOR",
        "RETRIEVER",
    }
    every = [spans[step.id]["attributes"] for step in episode.steps]
    assert sum(one.get("llm.token_count.prompt", 0) for one in every) == episode.input_tokens
    assert sum(one.get("llm.token_count.completion", 0) for one in every) == episode.output_tokens
    assert every[0]["reflectrace.episode.verdict"] == "converged"
    request = next(one for one in every if "llm.token_count.prompt" in one)
    assert request["llm.input_messages.0.message.content"] == TASK
    assert request["llm.output_messages.0.message.content"] == DRAFTS[0]


def test_phoenix_shows_the_loop(phoenix, page, cli, client, server):
    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = "openinference.project.name=shown"
    episode = stored(run_poet(client, server))
    cli("export", "--otlp", phoenix)
    spans_of(phoenix, "shown", episode.span_count)
    page.goto(f"{phoenix}/redirects/traces/{episode.steps[0].trace_id}")
    page.get_by_text("critique judge").first.click()
    page.get_by_text(FEEDBACK).first.wait_for()
    page.get_by_text("chat gpt-4o-mini").last.click()
    page.get_by_text(DRAFTS[1]).first.wait_for()
    assert "create_memory remember" in page.inner_text("body")
