"""What a backend sees of a loop."""

import json

import pytest

import reflectrace as rt
from tests.exporters.agents import DRAFTS, FEEDBACK, TASK, WORDS, recall, run_loop, stored, summary_of
from tests.exporters.backends import attributes_of


@pytest.fixture
def export(cli, backend):
    def run(*options):
        ran = cli("export", "--otlp", backend.url, *options)
        assert ran.code == 0, ran.err
        return backend.spans

    return run


def test_spans_keep_their_ids_and_times(poet, export):
    assert {(s.id, s.trace_id, s.parent, s.start_ns, s.end_ns) for s in export()} == {
        (s.id, s.trace_id, s.parent, s.start_ns, s.end_ns) for s in poet.steps
    }


def test_spans_are_named_by_the_conventions_and_carry_their_attempt(poet, export):
    spans = sorted(export(), key=lambda span: span.start_ns)
    assert [
        (s.name, s.attributes["openinference.span.kind"], s.attributes.get("reflectrace.attempt"))
        for s in spans
    ] == [
        ("invoke_agent poet", "AGENT", None),
        ("execute_tool rhymes", "TOOL", 1),
        ("execute_tool synonyms", "TOOL", 1),
        ("generate write", "CHAIN", 1),
        ("chat gpt-4o-mini", "LLM", 1),
        ("critique judge", "EVALUATOR", 1),
        ("reflect diagnose", "CHAIN", 1),
        ("create_memory remember", "CHAIN", 1),
        ("search_memory recall", "RETRIEVER", 2),
        ("generate write", "CHAIN", 2),
        ("chat gpt-4o-mini", "LLM", 2),
        ("critique judge", "EVALUATOR", 2),
    ]
    assert spans[2].error == "LookupError: the thesaurus is closed"
    assert "raise LookupError" in spans[2].events[0].attributes["exception.stacktrace"]
    assert json.loads(spans[4].attributes["gen_ai.output.messages"])[0]["parts"][0]["content"] == DRAFTS[0]


def test_the_episode_span_has_the_verdict_and_totals_that_nobody_adds_up_again(poet, export):
    spans = export()
    summary = summary_of(spans)
    assert (summary["verdict"], summary["attempt_count"], summary["span_count"]) == ("converged", 2, 12)
    assert [(one["passed"], one["score"]) for one in json.loads(summary["attempts"])] == [
        (False, 0.25),
        (True, 0.9),
    ]
    assert (
        sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans)
        == summary["input_tokens"]
        == 200
    )
    assert (
        sum(span.attributes.get("llm.cost.total", 0) for span in spans)
        == summary["cost_usd"]
        == poet.cost_usd
    )


def test_findings_name_their_steps(export):
    run_loop("same", "same", "same")
    summary = summary_of(export())
    assert (summary["stuck"], summary["finding_kinds"]) == (True, list(stored().finding_kinds))
    assert json.loads(summary["findings"])[0]["steps"] == list(stored().findings[0].steps)


def test_the_verdict_and_each_finding_are_events_for_people_to_read(export):
    episode = stored(run_loop("same", "same", "same"))
    verdict, finding = export()[-1].events
    assert (verdict.name, list(verdict.attributes.values())) == (
        "reflectrace.verdict",
        ["stalled", episode.evidence],
    )
    assert finding.attributes == {
        "reflectrace.finding": "repeated_output",
        "reflectrace.finding.message": episode.findings[0].message,
    }


def test_reviews_are_evaluation_events(poet, export):
    overall, dimension = next(span for span in export() if span.name == "critique judge").events
    assert overall.name == "gen_ai.evaluation.result"
    assert overall.attributes == {
        "gen_ai.evaluation.name": "judge",
        "gen_ai.evaluation.score.value": 0.25,
        "gen_ai.evaluation.score.label": "fail",
        "gen_ai.evaluation.explanation": FEEDBACK,
    }
    assert dimension.attributes["gen_ai.evaluation.name"] == "judge.metre"


def test_each_edge_is_a_link_back_in_time(poet, export):
    spans = {span.id: span for span in export()}
    links = [
        (one.id, link.attributes["reflectrace.relation"], link.span_id)
        for one in spans.values()
        for link in one.links
    ]
    assert {relation for _, relation, _ in links} == {
        "judges",
        "revises",
        "informed_by",
        "derives_from",
        "recalls",
    }
    assert all(spans[earlier].start_ns < spans[later].start_ns for later, _, earlier in links)
    edges = {(b, "informs", a) if relation == "informed_by" else (a, relation, b) for a, relation, b in links}
    assert edges == {(edge.source, edge.relation, edge.target) for edge in poet.lineage}


def test_a_link_reaches_into_an_episode_that_is_not_exported(poet, export):
    with rt.episode(agent="heir"):
        recall()
    [link] = [link for span in export("--agent", "heir") for link in span.links]
    write = next(step for step in poet.steps if step.memory_operation == "write")
    assert (link.trace_id, link.span_id, link.attributes["reflectrace.episode.id"]) == (
        write.trace_id,
        write.id,
        poet.id,
    )


def test_no_content_leaves_no_word_and_keeps_the_verdict(poet, export, backend):
    with rt.episode(agent="nag", task=TASK):
        for _ in range(3):
            with rt.generate(name="write") as step:
                step.output = DRAFTS[0]
            rt.review(passed=False, feedback=FEEDBACK)
    summary = summary_of(export("--no-content"))
    sent = b"".join(request.SerializeToString() for request in backend.requests)
    assert [word for word in WORDS if word.encode() in sent] == []
    assert (summary["verdict"], "repeated_critique" in summary["finding_kinds"]) == ("stalled", True)
    assert not any("input.value" in span.attributes for span in backend.spans)


def test_each_agent_is_a_service_unless_one_is_named(export, backend, monkeypatch):
    run_loop("a")
    export()
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=loses,team=a%2Cb")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    export("--resend")
    assert [attributes_of(request.resource_spans[0].resource) for request in backend.requests] == [
        {"service.name": "looper"},
        {"service.name": "shop", "team": "a,b"},
    ]
