"""Which episode a span is in, however its trace was cut up and shuffled."""

import io
import random
from contextlib import closing
from dataclasses import replace

import pytest

from reflectrace.importers.loading import Loader
from reflectrace.importers.receiver.batches import BatchWriter
from reflectrace.importers.traces import waiting
from reflectrace.integrations.mapping import read_mapping
from reflectrace.spans.encoding import episode_spans
from reflectrace.store.duckdb.reader import Reader
from tests.exporters.agents import run_loop, stored
from tests.importers.traces import LOOP, TRACE, chat, encoded, episodes, gist, loop, loose_names, span
from tests.support.loops import edges

RULES = LOOP[1::2]
SHAPES = {
    "whole": (loop(), RULES),
    "remote parent": (loop(parent=99), RULES),
    "no root": (loop()[:-1], RULES),
    "two episodes": (
        [*loop(10, 1), *loop(30, 1, 5), span(2, "sql", 1), span(1, "GET /", at=(0, 9))],
        (*RULES, "episode=solve"),
    ),
}


def receive(store, batches, rules=()):
    """A receiver of its own for each batch, so that nothing can depend on what one remembers."""
    for batch in batches:
        with closing(BatchWriter(store, read_mapping(rules))) as receiver:
            assert (
                receiver.take(replace(one, resource={"service.name": "writer"}) for one in batch).rejected
                == 0
            )


def imported(store, spans, rules=()):
    loader = Loader(store, mapping=read_mapping(rules))
    loader.load("spans", io.BytesIO(encoded(spans)))
    return loader.finish()


def test_a_mapping_gives_attempts_a_verdict_and_lineage(bring, cli):
    bring(encoded(loop()), *LOOP)
    [episode] = episodes()
    assert (episode.verdict, episode.span_count, episode.input_tokens) == ("converged", 9, 400)
    assert [(one.output, one.passed) for one in episode.attempts] == [
        ("A dull line", False),
        ("A salty walrus", True),
    ]
    assert edges(episode, "informs") == [("review draft1", "write2")]
    assert "salty" in cli("diff", "last").out


@pytest.mark.parametrize("order", ["as they end", "shuffled"])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_batches_give_what_one_file_gives(shape, order, tmp_path):
    spans, rules = SHAPES[shape]
    imported(tmp_path / "file", spans, rules)
    sent = spans if order == "as they end" else random.Random(shape).sample(spans, len(spans))
    receive(tmp_path / "live", [sent[:1], sent[1:4], sent[4:7], sent[:2], sent[7:]], rules)
    expected = episodes(tmp_path / "file")
    assert {one.verdict for one in expected} == {"converged"}
    assert list(map(gist, episodes(tmp_path / "live"))) == list(map(gist, expected))
    outside = ["GET /", "sql"] if shape == "two episodes" else []
    assert (loose_names(tmp_path / "live"), loose_names(tmp_path / "file")) == (outside, outside)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 0, 1)])
def test_an_applications_own_spans_make_no_phantom_episode(order, tmp_path):
    ours = stored(run_loop("a", "b"))
    spans = [replace(one, trace_id=TRACE, parent=one.parent or f"{1:016x}") for one in episode_spans(ours)]
    batches = [
        [span(2, "sql", 1), span(3, "moderate", 1, attributes=chat("a", "b"))],
        spans,
        [span(1, "GET /")],
    ]
    receive(tmp_path / "live", [batches[position] for position in order])
    assert [(one.id, one.span_count) for one in episodes(tmp_path / "live")] == [(ours.id, 5)]
    assert loose_names(tmp_path / "live") == ["GET /", "moderate", "sql"]


def test_a_foreign_span_inside_our_step_joins_the_episode(store_path):
    ours = stored(run_loop("a"))
    request = span(2, "call", attributes=chat("a", "b"), trace_id=ours.steps[0].trace_id)
    inner = replace(request, id="f" * 16, name="POST", parent=request.id, attributes={})
    receive(store_path, [[inner], [replace(request, parent=ours.attempts[0].draft.id)]])
    assert [(one.id, one.span_count, one.input_tokens) for one in episodes()] == [(ours.id, 5, 100)]


def test_an_agents_total_stops_counting_when_its_requests_come(store_path):
    agent = span(1, "agent", attributes={"openinference.span.kind": "AGENT", "llm.token_count.prompt": 999})
    receive(store_path, [[agent]])
    assert episodes()[0].input_tokens == 999
    receive(store_path, [[span(2, "call", 1, attributes=chat("a", "b"))]])
    assert (episodes()[0].input_tokens, episodes()[0].steps[0].kind) == (100, "other")


def test_spans_whose_episode_never_comes_stop_waiting(store_path, monkeypatch):
    receive(store_path, [loop()[:2]], ["episode=solve"])
    with closing(BatchWriter(store_path, read_mapping(["episode=solve"]))) as receiver:
        assert (receiver.release_quiet(), loose_names()) == (2, [])
        monkeypatch.setattr(waiting, "QUIET_S", 0)
        assert (receiver.release_quiet(), loose_names(), episodes()) == (0, ["openai.chat", "write"], [])


def test_so_do_the_old_spans_of_a_trace_that_never_falls_silent(store_path, cli):
    hours = [[span(10 + hour, f"poll {hour}", 1, (hour * 3600, hour * 3600))] for hour in (0, 5, 7)]
    receive(store_path, hours, ["episode=solve"])
    assert (loose_names(), cli("status", "--json").json["waiting_spans"]) == (["poll 0"], 2)


def test_status_tells_of_spans_that_wait_and_prune_deletes_the_abandoned(store_path, cli, monkeypatch):
    receive(store_path, [loop()[:2]], ["episode=solve"])
    assert b"A dull line" in (store_path / "waiting.sqlite").read_bytes()
    assert "waiting   2 " in cli("status").out
    assert cli("prune", "--all", "--json").json["spans"] == 0
    monkeypatch.setattr(waiting, "QUIET_S", 0)
    for options in (["--older-than", "1h"], ["--agent", "other"], ["--all", "--dry-run"]):
        assert (cli("prune", *options).code, cli("status", "--json").json["waiting_spans"]) == (0, 2)
    assert cli("prune", "--all", "--json").json["spans"] == 2
    assert "waiting " not in cli("status").out
    assert b"A dull line" not in (store_path / "waiting.sqlite").read_bytes()


def test_a_resent_batch_changes_nothing(store_path):
    receive(store_path, [loop()[:4], loop()[4:]], RULES)
    with closing(Reader(store_path)) as reader:
        revision = reader.refresh()
        receive(store_path, [loop()[:4], loop()[4:]], RULES)
        assert reader.refresh() == revision


def test_importing_again_with_a_mapping_applies_it_and_without_one_keeps_it(bring, tmp_path):
    imported(tmp_path / "direct", loop(), RULES)
    said = [bring(encoded(loop()), *options).out.rpartition(";")[2] for options in ((), LOOP, LOOP, ())]
    assert said[1:] == [" 1 updated.\n", " 1 already there.\n", " 1 already there.\n"]
    assert gist(episodes()[0]) == gist(episodes(tmp_path / "direct")[0])


def test_stored_spans_cannot_move_to_a_new_episode_and_the_user_is_told(bring):
    bring(encoded(loop()))
    before = episodes()
    assert "into a new store" in bring(encoded(loop()), "--kind", "episode=solve").err
    assert episodes() == before


def test_a_rule_that_fits_nothing_is_pointed_out(bring):
    ran = bring(encoded(loop()), "--kind", "episode=slove")
    assert (ran.err, episodes()) == ("No span has a name that fits --kind episode=slove.\n", [])
    assert ran.out.endswith("; 9 spans outside any episode.\n")


@pytest.mark.parametrize("options", [("--kind", "critic=x"), ("--kind", "critique"), ("--pass", "(")])
def test_a_bad_mapping_is_refused(options, bring, store_path):
    ran = bring(encoded(loop()), *options)
    assert (ran.code, options[0] in ran.err, store_path.exists()) == (2, True, False)


def test_a_trace_from_elsewhere_brings_no_command(bring, store_path):
    launch = '{"command": ["echo"], "folder": "."}'
    header = b'{"reflectrace": 1, "launch": %s}\n' % launch.encode()
    bring(header + encoded([span(1, "run", attributes={"launch": launch, "process.command": "echo"})]))
    with closing(Reader(store_path)) as reader, reader.database.reading() as db:
        assert db.execute("SELECT count(*) FROM internal.launches").fetchall() == [(0,)]
    assert len(episodes()) == 1
