"""`configure(otlp=...)`."""

import os
import random
import sys

import pytest

import reflectrace as rt
from reflectrace.spans.decoding import step_of
from reflectrace_exporters.otlp import live, live_sender, pending
from tests.exporters.agents import WORDS, rhymes, run_loop, run_poet, stored, summary_of
from tests.exporters.backends import Backend, Say, dead_port, grpc_backend, wait_until

AGENT = """
import multiprocessing, os, sys
import reflectrace as rt

@rt.generate
def write(text):
    return text

@rt.episode
def solve(text):
    write(text)
    rt.review(passed=True)
"""


@pytest.fixture
def sent(backend):
    """Turns live export on, and gives a function that returns all that has arrived after a flush."""
    rt.configure(otlp=backend.url)
    yield lambda: rt.flush() or backend.spans
    rt.flush()


def test_live_spans_are_those_that_export_would_send(sent, client, server, cli):
    run_poet(client, server)
    with Backend() as later:
        cli("export", "--otlp", later.url)
        assert sent() == later.spans
    assert len(later.spans) == 12


def test_an_episode_goes_when_it_ends_and_export_does_not_repeat_it(sent, backend, cli):
    with rt.episode(agent="a"):
        rt.review(passed=True)
        assert sent() == []
    assert len(backend.wait_for(2)) == len(sent()) == 2
    assert cli("export", "--otlp", backend.url, "--json").json["accepted"] == 0


def test_the_standard_variables_alone_send_nothing(backend):
    os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = backend.url
    run_loop("kept here")
    rt.configure(otlp=True)
    episode = run_loop("sent")
    rt.configure(otlp=False)
    run_loop("kept here too")
    rt.flush()
    assert {span.attributes["reflectrace.episode.id"] for span in backend.spans} == {episode}


@pytest.mark.parametrize(
    ("variables", "spans"),
    [
        ({"SDK_DISABLED": "TRUE"}, 0),
        ({"TRACES_EXPORTER": "none"}, 0),
        ({"TRACES_SAMPLER": "always_off"}, 0),
        ({"TRACES_SAMPLER": "parentbased_always_off"}, 0),
        ({"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": "0"}, 0),
        ({"SDK_DISABLED": "false", "TRACES_EXPORTER": "otlp", "TRACES_SAMPLER": "always_on"}, 3),
    ],
)
def test_the_standard_switches_stop_live_export_but_not_the_record(sent, backend, cli, variables, spans):
    os.environ.update({f"OTEL_{name}": value for name, value in variables.items()})
    assert (stored(run_loop("a")).span_count, len(sent())) == (3, spans)
    assert (cli("export", "--otlp", backend.url).code, len(backend.spans)) == (0, 3)


def test_headers_for_a_url_that_the_variables_did_not_name_cost_one_warning(sent, backend, warnings):
    os.environ["OTEL_EXPORTER_OTLP_HEADERS"] = "x-key=sesame"
    run_loop("a")
    run_loop("b")
    assert (len(sent()), backend.headers[0]["x-key"]) == (6, "sesame")
    [warning] = warnings()
    assert f"OTEL_EXPORTER_OTLP_HEADERS to {backend.url}" in warning


def test_sending_draws_none_of_the_agents_random_numbers(sent, backend):
    backend.answers.append(Say(503, headers={"retry-after": "0"}))
    before = random.getstate()
    run_loop("a")
    assert (len(sent()), random.getstate() == before) == (3, True)


@pytest.mark.parametrize("option", ["content", "share_content"])
def test_text_can_be_kept_back(sent, backend, client, server, option):
    rt.configure(**{option: False})
    run_poet(client, server)
    assert summary_of(sent())["verdict"] == "converged"
    assert [word for word in WORDS if word in repr(backend.spans)] == []


def test_steps_outside_any_episode_go_when_the_outermost_ends(sent):
    with rt.plan(name="outer"):
        rhymes("tusks")
        assert sent() == []
    assert [span.name for span in sent()] == ["execute_tool rhymes", "plan outer"]


def test_a_series_counts_on_and_a_late_grade_restates_the_episode(sent):
    for draft in "ab":
        episode = run_loop(draft, passes=draft == "b", series=str(id(sent)))
        sent()
    assert [span.attributes["reflectrace.attempt"] for span in sent() if span.name == "generate write"] == [
        1,
        2,
    ]
    rt.outcome(False, episode=episode)
    summary = summary_of(sent()[-1:])
    assert (summary["verdict"], summary["finding_kinds"], summary["span_count"]) == (
        "converged",
        ["false_approval"],
        7,
    )


def test_a_grade_of_an_episode_from_elsewhere_goes_alone(sent):
    rt.outcome(True, episode="e" * 32)
    [span] = sent()
    assert [key for key in span.attributes if key.startswith("reflectrace.episode.")] == [
        "reflectrace.episode.id"
    ]
    assert span.events[0].attributes["gen_ai.evaluation.score.label"] == "correct"


def test_a_stream_that_outlives_its_episode_is_waited_for(sent, backend, client):
    @rt.episode
    def answer():
        prompt = [{"role": "user", "content": "hi"}]
        return client.chat.completions.create(
            model="m", messages=prompt, stream=True, stream_options={"include_usage": True}
        )

    stream = answer()
    rhymes("tusks")
    assert len(backend.wait_for(1)) == 1
    list(stream)
    assert (len(sent()), summary_of(sent())["input_tokens"]) == (3, 100)


def test_a_long_episode_goes_in_parts_and_keeps_its_verdict(sent, backend, monkeypatch):
    monkeypatch.setattr(pending, "EARLY_BYTES", 50_000)
    monkeypatch.setattr(live_sender, "MOST_REMEMBERED_BYTES", 50_000)

    @rt.generate
    def write(history):
        return "the same"

    with rt.episode(agent="long"):
        for _ in range(4):
            write("word " * 12_000)
            rt.review(passed=False)
            assert sent()
    assert sorted(map(step_of, sent()), key=lambda step: step.start_ns) == list(stored().steps)
    assert summary_of(sent())["verdict"] == "stalled"


def test_a_series_that_was_forgotten_is_left_to_export(sent, backend, monkeypatch, warnings, cli):
    monkeypatch.setattr(live_sender, "MOST_REMEMBERED_BYTES", 100)
    for draft in "ab":
        run_loop(draft, passes=draft == "b", series="forgotten")
        assert len(sent()) == 3
    assert "export --otlp" in warnings()[0]
    cli("export", "--otlp", backend.url)
    assert (len(backend.spans), summary_of(backend.spans)["verdict"]) == (6, "converged")


def test_a_stuck_backend_costs_bounded_memory_and_no_record(sent, backend, monkeypatch, warnings, cli):
    monkeypatch.setattr(pending, "MOST_BYTES", 30_000)
    monkeypatch.setattr(live, "FLUSH_S", 0.05)
    backend.awake.clear()
    for number in range(50):
        run_loop(f"draft {number}")
    assert sent() == []
    backend.awake.set()
    monkeypatch.setattr(live, "FLUSH_S", 60)
    assert 0 < len(sent()) < 30
    assert len(warnings()) == 1
    cli("export", "--otlp", backend.url)
    assert len({span.id for span in backend.spans}) == len(backend.spans) == 150


def test_a_refusal_warns_once_and_later_episodes_still_go(sent, backend, warnings, caplog):
    backend.answers += [Say(401), Say(401)]
    for draft in "abc":
        run_loop(draft)
        sent()
    assert (len(backend.spans), ["HTTP 401" in warning for warning in warnings()]) == (3, [True])
    assert not [record for record in caplog.records if record.name.startswith("opentelemetry")]


def test_a_bad_variable_costs_no_record(warnings):
    os.environ["REFLECTRACE_OTLP"] = "nonsense"
    assert stored(run_loop("a")).span_count == 3
    assert "ignores REFLECTRACE_OTLP" in warnings()[0]


def test_our_own_requests_are_not_recorded(sent, client):
    with rt.episode(agent="outer"):
        run_loop("inner")
        assert len(sent()) == 3
        outer = rt.episode_id()
    assert stored(outer).span_count == 1


def test_import_loads_no_protobuf_and_the_agent_no_database(script, backend):
    check = """
assert not {"google.protobuf", "grpc", "requests"} & set(sys.modules)
solve("a")
rt.flush()
assert "google.protobuf" in sys.modules and not {"grpc", "duckdb", "rich"} & set(sys.modules)
"""
    os.environ["REFLECTRACE_OTLP"] = backend.url
    assert script(AGENT + check).err == ""
    assert len(backend.spans) == 3


def test_exit_sends_what_is_left(script):
    with grpc_backend() as backend:
        os.environ["REFLECTRACE_OTLP"] = backend.url
        assert script(AGENT + "solve('a'); rt.flush(); solve('b')").err == ""
        assert len(backend.spans) == 6


def test_exit_does_not_wait_for_a_dead_or_silent_backend(script, backend):
    backend.awake.clear()
    os.environ["OTEL_EXPORTER_OTLP_TIMEOUT"] = "3600"
    with dead_port() as port:
        urls = (backend.url, f"http://127.0.0.1:{port}")
        agents = [script(AGENT + f"rt.configure(otlp={url!r}); solve('a')", wait=False) for url in urls]
        for agent in agents:
            assert "did not get every span" in agent.communicate(timeout=60)[1]
            assert agent.returncode == 0
    assert stored().verdict == "first_try"


def test_after_a_crash_export_sends_the_rest(script, backend, cli):
    os.environ["REFLECTRACE_OTLP"] = backend.url
    script(
        AGENT + "solve('a')\nrt.flush()\nwith rt.episode(agent='doomed'):\n write('b')\n os._exit(9)", code=9
    )
    assert len(backend.spans) == 3
    cli("export", "--otlp", backend.url)
    assert (len(backend.spans), summary_of(backend.spans)["status"]) == (5, "interrupted")
    assert backend.spans[-1].error == "The process died during this step."


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_forked_workers_send_their_own_and_nothing_twice(script, backend, cli):
    os.environ["REFLECTRACE_OTLP"] = backend.url
    pool = """
solve("before")
with rt.episode(agent="parent"):
    pool = multiprocessing.get_context("fork").Pool(2)
    pool.map(solve, "ab")
    pool.map(write, "c")
    pool.close()
    pool.join()
rt.flush()
"""
    assert script(AGENT + pool).err == ""
    wait_until(lambda: len(backend.spans) == 11)
    assert len({span.id for span in backend.spans}) == 11
    [in_worker] = [span for span in backend.spans if span.attributes.get("output.value") == "c"]
    assert in_worker.attributes["reflectrace.episode.id"] == summary_of(backend.spans)["id"]
