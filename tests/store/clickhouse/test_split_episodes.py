"""Episodes of which each process saw only a part, through live export."""

import pytest

import reflectrace as rt
from reflectrace.store.clickhouse import split_episodes, summaries
from tests.analysis.reporting.recorded import attempts, paid, taught
from tests.store.clickhouse import collector
from tests.store.clickhouse.agents import ODD
from tests.store.clickhouse.test_matches_local_store import rounded

_GRADER = """
    import sys
    import reflectrace as rt
    for episode in sys.argv[1:]:
        rt.outcome(False, episode=episode)
    rt.flush()
    """


@pytest.fixture
def same(cli, live, engine, database):
    """Delivers what has been sent, twice. Gives a function that puts a command to both stores."""

    def run(*command):
        collector.insert(engine, database, live()[::-1] * 2)
        local, remote = (cli(*command, "--json", *store) for store in ((), ("--store", engine.url(database))))
        assert (remote.code, rounded(remote.json)) == (local.code, rounded(local.json))
        return local.json

    return run


def test_a_grade_from_another_process_counts(same, script, monkeypatch):
    monkeypatch.setattr(summaries, "_PARAMETER_CHARACTERS", 500)
    paid("FP")
    graded = paid("FP", task=ODD), paid("F?"), taught(None, reads=["Mind the units."])
    script(_GRADER, *graded, "0" * 32)
    assert [one["id"] for one in same("list", "--finding", "false_approval")] == [graded[0]]
    assert [one["id"] for one in same("list", "--verdict", "churning", "--agent", "coder")] == [graded[1]]
    assert not same("check", "--forbid", "false_approval")["passed"]
    assert same("report")["episodes"] == 4
    assert same("lessons")["recalls"] == 1


def test_a_series_counts_the_calls_of_every_process(same, script):
    """The first call and the last are ours, so only their count shows that one is missing."""
    series = {"agent": "nightly", "task": "t", "series": "s"}
    with rt.episode(**series):
        attempts("F")
    script(
        f"""
        import reflectrace as rt
        with rt.episode(**{series}):
            rt.generate(lambda: "another draft")()
            rt.review(passed=False)
        rt.flush()
        """
    )
    with rt.episode(**series):
        attempts("P")
    assert [one["attempt_count"] for one in same("list")] == [3]


def test_what_one_process_saw_whole_is_not_fetched(same, engine):
    for pattern in "FP":
        with rt.episode(task="t", series="s") as episode:
            attempts(pattern)
    rt.outcome(True, episode=episode.id)
    with rt.episode(task="graded at once") as episode:
        attempts("P")
        rt.outcome(False, episode=episode.id)
    engine.asked.clear()
    assert len(same("list")) == 2
    assert not any("TraceId" in one.query for one in engine.asked)


def test_too_many_to_put_together_are_not_passed_over_in_silence(
    live, script, engine, database, warnings, monkeypatch
):
    monkeypatch.setattr(split_episodes, "MAX_SPLIT_EPISODES", 2)
    script(_GRADER, *(paid("P", agent=agent) for agent in "abb"))
    collector.insert(engine, database, live())
    with rt.open_store(engine.url(database)) as remote:
        assert len(remote.episodes(finding="false_approval", agent="b")) == 2
        assert not warnings()
        assert [one.agent for one in remote.episodes(finding="false_approval")] == ["b", "b"]
    assert "only the newest 2" in warnings()[0]
