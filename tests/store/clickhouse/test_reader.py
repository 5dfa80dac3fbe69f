"""What is ClickHouse's own: the window, the indexes, live export, and copying episodes out."""

import json
import time
from contextlib import closing

import pytest

import reflectrace as rt
from reflectrace.journal.packing import Packer
from reflectrace.journal.writer import Journal
from reflectrace.model import Step
from reflectrace.spans import summary
from reflectrace.store.clickhouse.reader import LOOK_EVERY_S, ClickHouseReader
from reflectrace.store.selection import Selection
from tests.analysis.reporting.recorded import attempts, paid, taught
from tests.store.clickhouse import collector
from tests.store.clickhouse.agents import ODD


def test_of_several_live_statements_the_fullest_counts(live, engine, database):
    for pattern in "FFP":
        with rt.episode(agent="nightly", task="t", series="s"):
            attempts(pattern)
        live()
    graded = paid("FP")
    live()
    rt.outcome(False, episode=graded)
    rows = live()
    assert sum("reflectrace.episode.about" in row["SpanAttributes"] for row in rows) == 5
    for part in (rows[::-1], rows[: len(rows) // 3]):
        collector.insert(engine, database, part)
    with rt.open_store() as local, rt.open_store(engine.url(database)) as remote:
        assert remote.episodes() == local.episodes()
        assert remote.episodes(finding="false_approval", agent="coder")[0].id == graded
        assert remote.episodes(verdict="unknown") == []
        assert remote.report().summary == local.report().summary


def test_no_text_goes_with_no_content(deliver, engine, database):
    taught(False, writes="Mind the zebra crossing.", task="A zebra task")
    taught(True, reads=["Mind the zebra crossing."], task="A zebra task")
    assert "zebra" not in json.dumps(deliver("--no-content"))
    with rt.open_store(engine.url(database)) as store:
        [lesson] = store.lessons(task="A zebra task").lessons
        assert (lesson.writes, lesson.recalls, lesson.fork) == (1, 1, None)
        assert store.episode(lesson.source.episode).lessons[0].lesson_id == lesson.id


def test_lessons_do_not_swamp_the_span(deliver, monkeypatch):
    monkeypatch.setattr(summary, "MOST_LESSON_ROWS", 10)
    taught(True, reads=[f"{at} " * 5000 for at in range(20)], writes="Kept, though it came last.")
    [stated] = filter(None, (row["SpanAttributes"].get("reflectrace.episode.lessons") for row in deliver()))
    assert len(stated) < summary.MOST_LESSON_CHARACTERS * 1.1
    assert "Kept, though it came last." in stated


def test_the_window_is_told_and_can_be_widened(cli, deliver, engine, database, store_path):
    old, start = "ab" * 16, time.time_ns() - 3 * 86400 * 10**9
    with closing(Journal(store_path)) as journal:
        step = Step("1" * 16, "2" * 32, None, old, "other", "solve", start, start + 9, "ok", "episode")
        journal.write([step], Packer(old))
    new = paid("P")
    deliver()
    store = "--store", engine.url(database)
    listed = cli("list", "--json", *store)
    assert [one["id"] for one in listed.json] == [new]
    assert "the last 24h" in listed.err
    widened = cli("list", "--json", "--since", "4d", *store)
    assert (len(widened.json), widened.err) == (2, "")
    assert "since 20" in cli("report", "--format", "markdown", *store).out
    assert cli("show", old[:8], "--json", *store).json["id"] == old
    assert "8 digits or more" in cli("show", old[:7], *store).err
    assert old in cli("export", old, "-o", "-", *store).out


def test_a_spoilt_span_is_left_out(deliver, engine, database, warnings):
    paid("P")
    row = next(one for one in deliver() if "gen_ai.usage.input_tokens" in one["SpanAttributes"])
    attributes = row["SpanAttributes"] | {"gen_ai.usage.input_tokens": "many"}
    collector.insert(engine, database, [row | {"SpanId": "f" * 16, "SpanAttributes": attributes}])
    with rt.open_store() as local, rt.open_store(engine.url(database)) as remote:
        assert remote.episode("last") == local.episode("last")
    assert "leaves out a span" in warnings()[0]


def test_an_episode_that_lacks_spans_says_so(deliver, engine, database, warnings):
    paid("FP")
    rows = deliver()
    collector.create_table(engine, "partial")
    collector.insert(engine, "partial", rows[2:])
    for name, count in ((database, 0), ("partial", 1)):
        with rt.open_store(engine.url(name)) as remote:
            remote.episode("last")
        assert len(warnings()) == count
    assert f"has {len(rows) - 2} of the {len(rows)}" in warnings()[0]


def test_many_small_episodes_are_fetched_in_pages_that_a_server_takes(deliver, engine, database):
    rt.episode(lambda: None)()
    deliver()
    engine.run(
        f"""INSERT INTO {database}.otel_traces SELECT * EXCEPT number REPLACE (
            mapUpdate(SpanAttributes, map('reflectrace.episode.id', lower(hex(MD5(toString(number))))))
            AS SpanAttributes) FROM {database}.otel_traces, numbers(4000) copies"""
    )
    with closing(ClickHouseReader(engine.url(database))) as reader:
        assert next(reader.episodes(Selection())).span_count == 1


@pytest.mark.parametrize("indexes", collector.INDEXES)
def test_opening_an_episode_reads_little_more_than_its_spans(engine, fleet, indexes):
    collector.create_table(engine, indexes, indexes, granule=2)
    collector.insert(engine, indexes, fleet.rows)
    with rt.open_store(fleet.local) as local, rt.open_store(engine.url(indexes)) as remote:
        [wanted] = local.episodes(task="graded later")
        engine.asked.clear()
        assert remote.episode(wanted.id[:8]) == local.episode(wanted.id)
    assert 0 < sum(one.rows_read for one in engine.asked) <= 5 * wanted.span_count < len(fleet.rows) / 10


def test_the_users_text_is_only_ever_a_parameter(engine, fleet):
    engine.asked.clear()
    with rt.open_store(fleet.url) as store:
        assert (
            store.report(by=f"label:{ODD}", agent=ODD, task=ODD, search=ODD, labels={ODD: ODD}).episodes == 1
        )
    assert engine.asked
    assert not any("naïve" in one.query for one in engine.asked)


def test_polling_seldom_reaches_the_server(engine, database, deliver):
    now = 0.0
    with closing(ClickHouseReader(engine.url(database), lambda: now)) as reader:
        before = reader.refresh()
        paid("P")
        deliver()
        engine.asked.clear()
        assert {reader.refresh() for _ in range(20)} == {before}
        assert not engine.asked
        now += LOOK_EVERY_S
        assert reader.refresh() != before
        assert len(engine.asked) == 1


def test_an_imported_episode_replays(cli, deliver, engine, database, tmp_path):
    made = []
    draft = rt.tool(lambda task: made.append(task) or "a draft")
    solve = rt.episode(agent="solver")(lambda task: rt.review(passed=bool(draft(task))))
    solve("wanted")
    solve("other")
    deliver()
    copy = "import", "--from", engine.url(database), "--json", "--store", tmp_path / "copy"
    assert cli(*copy, "--task", "wanted").json["added"] == 1
    with rt.replay("last", store=tmp_path / "copy"):
        solve("wanted")
    assert made == ["wanted", "other"]
    assert cli(*copy, "last").json["added"] == 1
    assert cli(*copy).json["already_there"] == 2
    assert "nothing was imported" in cli(*copy, "--agent", "nobody").err
    assert "Filters go with --from" in cli("import", "log.jsonl", "--agent", "solver").err
