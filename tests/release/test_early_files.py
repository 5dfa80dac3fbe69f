"""Files of format 1 from before the release, which lack some of the attributes that it writes."""

import gzip
from pathlib import Path

import pytest

import reflectrace as rt
from tests.support.loops import judge, write

HERE = Path(__file__).parent / "early"
DRAFT = "A first draft, long enough to be stored apart from its span."


def check_whole(task):
    store = rt.open_store()
    [summary] = store.episodes(task=task)
    episode = store.episode(summary.id)
    assert (summary.agent, summary.variant, summary.labels, summary.verdict) == (
        "writer",
        "v1",
        {"tenant": "a"},
        "stalled",
    )
    assert (summary.span_count, summary.input_tokens, summary.cost_usd) == (9, 200, pytest.approx(280e-6))
    assert [(one.output, one.score) for one in episode.attempts] == [(DRAFT, 0.5)] * 2
    assert [step.output for step in episode.steps if step.kind == "tool"] == [["page", 0], ["page", 1]]
    assert [len(step.input["messages"]) for step in episode.steps if step.kind == "llm"] == [1, 3]
    assert store.sql("SELECT output FROM attempts WHERE episode_id = ?", [summary.id]) == [(DRAFT,)] * 2


def test_a_store_with_a_journal_that_was_never_folded(store_path):
    (store_path / "journal").mkdir(parents=True)
    (store_path / "traces.duckdb").write_bytes(gzip.decompress((HERE / "1.traces.duckdb.gz").read_bytes()))
    (store_path / "journal" / "old.000001.jsonl").write_bytes((HERE / "1.journal.jsonl").read_bytes())
    check_whole("folded")
    check_whole("in a journal")


def test_an_export(cli):
    assert cli("import", HERE / "1.export.jsonl").code == 0
    check_whole("folded")


def test_a_policy():
    with rt.episode(agent="writer"):
        advice = []
        for _ in range(2):
            write("same"), judge(False)
            advice.append(bool(rt.should_stop(policy=HERE / "1.policy.json")))
        assert (advice, bool(rt.should_stop())) == ([False, True], False)
