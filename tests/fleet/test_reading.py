"""What is ClickHouse's own: the window, the indexes, live export, the UI, and copying episodes out."""

import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import reflectrace as rt
from reflectrace.conventions import summary
from reflectrace.model import Step
from reflectrace.store.clickhouse.reader import LOOK_EVERY_S, ClickHouseReader
from reflectrace.store.journal import Journal
from reflectrace.store.packing import Packer
from reflectrace_tui.app import ReflectraceApp
from tests.fleet import collector
from tests.fleet.agents import ODD
from tests.reports.recorded import attempts, paid, taught
from tests.tui.conftest import Driver


@pytest.fixture
def deliver(cli, engine, database):
    """Gives a function that exports the local store into the database, and returns the rows."""

    def run(*options):
        lines = cli("export", "--format", "otlp-json", "-o", "-", *options).out.splitlines()
        collector.insert(engine, database, rows := collector.rows_of(map(json.loads, lines)))
        return rows

    return run


@pytest.fixture
def live(monkeypatch):
    """Turns live export on. Gives a function that returns the rows of what has been sent."""
    requests = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{}")

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
        rt.configure(otlp=f"http://127.0.0.1:{server.server_port}")
        yield lambda: (rt.flush(), collector.rows_of(requests))[1]
        server.shutdown()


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


def test_a_series_across_processes_is_whole_once_it_is_opened(live, script, engine, database, cli, tmp_path):
    for passed in (False, True):
        script(
            f"""
            import reflectrace as rt
            with rt.episode(agent="nightly", task="t", series="s"):
                rt.generate(lambda: "draft {passed}")()
                rt.review(passed={passed})
            rt.flush()
            """
        )
    collector.insert(engine, database, live())
    with rt.open_store(engine.url(database)) as remote:
        assert [one.results for one in remote.episodes()] == [(True,)]
        assert remote.episode("last").results == (False, True)
    cli("import", "--from", engine.url(database), "--store", tmp_path / "copy")
    assert cli("list", "--json", "--store", tmp_path / "copy").json[0]["attempt_count"] == 2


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


async def test_the_ui_lists_and_opens_episodes(fleet):
    async with ReflectraceApp(fleet.url).run_test(size=(120, 40)) as pilot:
        ui = Driver(pilot)
        await ui.until("in a series")
        await ui.type('task:"graded later"')
        await ui.until("graded later", gone="in a series")
        await ui.press("enter")
        await ui.until("The critic passed attempt 2")
        assert not ui.app.store_problem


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
