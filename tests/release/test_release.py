"""What each release stored still opens, and what programs could call still exists. See `record.py`."""

import gzip
from pathlib import Path

import pytest

import reflectrace as rt
from reflectrace.journal.records import FORMAT_VERSION
from tests.release import agent
from tests.release.record import point_clients_at
from tests.release.surface import whole_surface
from tests.support.loops import judge, write
from tests.support.paths import ROOT

LESSON = "Say which time of the year it is."


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def files(request):
    return Path(__file__).parent / f"format_{request.param}"


@pytest.fixture
def released_store(files, store_path):
    (store_path / "journal").mkdir(parents=True)
    (store_path / "traces.duckdb").write_bytes(gzip.decompress((files / "traces.duckdb.gz").read_bytes()))
    return store_path


def episode_of(task, variant):
    with rt.open_store() as store:
        [summary] = store.episodes(task=task, variant=variant)
        return store.episode(summary.id)


def check_fog(variant):
    fog = episode_of("fog", variant)
    assert (fog.agent, fog.labels, fog.verdict, fog.stuck_at) == ("poet", {"tenant": "a"}, "stalled", 2)
    assert (fog.span_count, fog.input_tokens, fog.output_tokens) == (28, 900, 180)
    assert fog.cost_usd == pytest.approx(6 * 27e-6 + 3 * 200e-6)
    assert [(one.output, one.passed, one.score, one.reflection) for one in fog.attempts] == [
        ("Fog lies on the river.", False, 2.5, LESSON)
    ] * 3
    assert fog.attempts[0].feedback == "Name the season in the line.\n\nIt is judged by its season."
    assert fog.steps[1].output == [{"title": "fog", "number": 7}, ["wet", "grey"]]
    assert {use.text for use in fog.lessons} == {"A poem about fog needs a season in it.", LESSON}
    last_prompt = [step for step in fog.steps if step.kind == "llm"][-3].input["messages"][0]["content"]
    assert last_prompt.endswith(f"{LESSON} {LESSON}")


def check_both(variant):
    check_fog(variant)
    rain = episode_of("rain", variant)
    assert (rain.verdict, rain.results, rain.scores) == ("converged", (False, True), (2.5, 5))
    assert (rain.output, rain.attempts[-1].correct) == ("Rain drums on autumn leaves.", True)


def test_a_store_opens_whole(released_store):
    check_both("v1")
    check_both("v2")
    assert rt.open_store().sql("SELECT count(*), sum(span_count) FROM episodes") == [(14, 180)]


def test_a_store_says_the_same_when_it_is_analysed_again(released_store, cli):
    assert cli("status", "--reanalyse").code == 0
    check_both("v1")


def test_a_journal_that_was_never_read(files, released_store):
    (released_store / "journal" / "old.000001.jsonl").write_bytes((files / "journal.jsonl").read_bytes())
    check_fog("unread")


@pytest.mark.parametrize("name", ["export.jsonl", "export.otlp.jsonl"])
def test_an_export_imports_whole(files, cli, name):
    assert cli("import", files / name).code == 0
    check_both("v1")
    check_both("v2")


def test_a_policy_gives_the_same_advice(files, warnings):
    advice = []
    with rt.episode(agent="drill"):
        for _ in range(2):
            write("the same"), judge(False)
            advice.append(bool(rt.should_stop(policy=files / "policy.json")))
        assert (advice, bool(rt.should_stop()), warnings()) == ([False, True], False, [])


def test_a_recording_replays(files, server):
    with rt.replay(files / "recording.jsonl"):
        assert agent.solve("rain") == "Rain drums on autumn leaves."
    assert server.requests == []


def test_no_name_argument_flag_key_or_column_is_gone(files, released_store, server, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    point_clients_at(server)
    released = (files / "surface.txt").read_text(encoding="utf-8").splitlines()
    assert sorted(set(released) - set(whole_surface(files / "recording.jsonl", tmp_path))) == []
