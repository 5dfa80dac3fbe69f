"""The UI over ClickHouse."""

import threading
from contextlib import asynccontextmanager

from reflectrace_tui import live_screen
from reflectrace_tui.app import ReflectraceApp
from tests.analysis.reporting.recorded import paid
from tests.store.clickhouse import collector
from tests.tui.conftest import Driver


@asynccontextmanager
async def opened(url):
    async with ReflectraceApp(url).run_test(size=(120, 40)) as pilot:
        yield Driver(pilot)


async def test_it_lists_opens_and_exports_episodes(fleet, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with opened(fleet.url) as ui:
        await ui.until("in a series")
        await ui.type('task:"graded later"')
        await ui.until("graded later", gone="in a series")
        await ui.press("enter")
        await ui.until("The critic passed attempt 2")
        await ui.press("E", "enter")
        assert not ui.app.store_problem
    [file] = tmp_path.glob("episode-*.jsonl")
    cli("import", file)
    assert [one["finding_kinds"] for one in cli("list", "--json").json] == [["false_approval"]]


async def test_an_empty_list_tells_of_the_window(engine, database):
    async with opened(engine.url(database)) as ui:
        await ui.until("No episodes in the last 24h")
        await ui.type("before:2020-01-01")
        await ui.until("Only the last 24h were searched")
        await ui.type(" since:7d")
        await ui.until("No episode matches", gone="24h")


async def test_a_long_report_holds_up_no_episode(engine, fleet, monkeypatch):
    released, answer = threading.Event(), engine.answer

    def slowly(query, options):
        if query.startswith("WITH facts"):
            released.wait()
        return answer(query, options)

    monkeypatch.setattr(engine, "answer", slowly)
    async with opened(fleet.url) as ui:
        try:
            await ui.until("in a series")
            ui.send("2")
            await ui.until("loading…", gone="in a series")
            ui.send("1")
            await ui.until("in a series")
            ui.send("enter")
            await ui.until("◇ episode")
        finally:
            released.set()
        await ui.settle()


async def test_a_failed_load_rests_before_it_is_tried_again(engine, database, monkeypatch):
    monkeypatch.setattr(live_screen, "_BACK_OFF_FACTOR", 10**9)
    async with opened(engine.url(database)) as ui:
        await ui.until("No episodes")
        engine.run(f"DROP TABLE {database}.otel_traces")
        await ui.press("w")
        await ui.until("has no table")
        ui.screen.refresh_if_stale()
        assert not ui.screen.loading_job.busy


async def test_a_warning_is_a_notice(deliver, engine, warnings):
    paid("FP")
    collector.create_table(engine, "lacking")
    collector.insert(engine, "lacking", deliver()[1:])
    async with opened(engine.url("lacking")) as ui:
        await ui.until("converged")
        await ui.press("enter")
        assert ["without some of its spans" in one for one in ui.notices] == [True]
    assert not warnings()


async def test_the_why_tab_says_where_causes_can_be_had(engine, database):
    async with opened(engine.url(database)) as ui:
        await ui.until("No episodes")
        await ui.press("4")
        await ui.until("Causes need a local store")
