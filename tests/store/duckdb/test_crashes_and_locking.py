"""Real processes: killed, racing, and holding the file."""

import duckdb
import pytest

import reflectrace as rt
from tests.support.loops import loop

COUNTS = "SELECT count(*), count(DISTINCT id), count(DISTINCT episode_id), count(*) FILTER (status = 'ok') FROM steps"
WRITER = """
    import sys, reflectrace as rt
    from reflectrace.journal import writer as journal
    journal.SEGMENT_BYTES = 20_000
    write, judge = rt.generate(lambda text: text), rt.critique(lambda: False)
    for number in range(int(sys.argv[1])):
        with rt.episode(task=number):
            write("draft " * 20), judge(), write("draft " * 20), judge()
"""
HOLDER = """
    import sys, duckdb
    held = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "read")
    print(held.execute("SELECT count(*) FROM episodes").fetchone()[0], flush=True)
    input()
"""


def test_a_killed_agent_loses_no_finished_step_and_shows_where_it_died(script, last, cli):
    agent = script(
        """
        import reflectrace as rt
        with rt.episode():
            rt.generate(str)("finished")
            with rt.tool(name="fatal"):
                print(flush=True)
                input()
        """,
        wait=False,
    )
    agent.stdout.readline()
    assert last().status == "running"
    agent.kill()
    agent.communicate()
    episode = last()
    assert [(step.status, step.output) for step in episode.steps] == [
        ("interrupted", None),
        ("ok", "finished"),
        ("interrupted", None),
    ]
    assert episode.status == "interrupted"
    assert "died in this step" in next(
        line for line in cli("show", "last").out.splitlines() if "fatal" in line
    )


def test_a_reader_killed_at_any_point_of_a_fold_loses_and_doubles_nothing(script):
    script(WRITER, 60)
    # Each reader dies just after the named call, in its first batch; the next one takes over.
    points = [
        "schema.create_all",
        "units.save",
        "derived.rederive",
        "fold._move_offsets",
        "Database._is_free",
        "backlog.remove_finished",
    ]
    for point, when in [*((point, "after") for point in points), ("backlog.remove_finished", "before")]:
        script(
            f"""
            import os, reflectrace as rt
            from reflectrace.store.duckdb import backlog, derived, fold, schema, units
            from reflectrace.store.duckdb.database import Database
            backlog.BATCH_BYTES, real = 30_000, {point}
            {point} = lambda *given, **named: ({when == "after"} and real(*given, **named), os._exit(9))
            rt.open_store()
            """,
            code=9,
        )
    assert rt.open_store().sql(COUNTS) == [(300, 300, 60, 300)]


def test_eight_writers_and_three_readers_at_once(script, store_path):
    loop("")
    readers = [
        script(
            """
            import os, sys, reflectrace as rt
            store, seen = rt.open_store(), 0
            print(flush=True)
            while seen < 8 * 40 + 1:
                before, seen = seen, len(store.episodes())
                assert seen >= before
                assert store.sql("SELECT count(*) - count(DISTINCT id) FROM steps") == [(0,)]
            """,
            wait=False,
        )
        for _ in range(3)
    ]
    for reader in readers:
        reader.stdout.readline()
    for process in [*(script(WRITER, 40, wait=False) for _ in range(8)), *readers]:
        assert (process.communicate(timeout=120)[1], process.returncode) == ("", 0)
    assert rt.open_store().sql(COUNTS) == [(1601, 1601, 321, 1601)]
    assert len(list(store_path.glob("journal/*.jsonl"))) == 1


def test_a_read_only_client_keeps_nobody_out(script, store_path, cli):
    loop("a")
    holder = script(HOLDER, store_path / "traces.duckdb", "read", wait=False)
    assert holder.stdout.readline() == "1\n"
    for expected in (3, 5):
        script(WRITER, 2)
        assert len(cli("list", "--json").json) == expected
    refused = cli("prune", "--all")
    assert (refused.code, f"PID {holder.pid}" in refused.err) == (2, True)
    holder.communicate("\n")
    assert len(cli("list", "--json").json) == 5
    assert [path.name for path in store_path.glob("*.duckdb")] == ["traces.duckdb"]
    with duckdb.connect(store_path / "traces.duckdb", read_only=True) as own:
        assert own.sql("SELECT count(*) FROM episodes").fetchall() == [(5,)]


def test_what_a_running_agent_wrote_meanwhile_reaches_the_real_file(script, store_path, cli):
    loop("a")
    holder = script(HOLDER, store_path / "traces.duckdb", "read", wait=False)
    holder.stdout.readline()
    loop("b")
    assert len(list(store_path.glob("*.duckdb"))) == 2
    holder.communicate("\n")
    assert len(cli("list", "--json").json) == 2
    assert [path.name for path in store_path.glob("*.duckdb")] == ["traces.duckdb"]


def test_a_read_only_client_in_the_same_process(store_path):
    loop("a")
    with duckdb.connect(store_path / "traces.duckdb", read_only=True):
        assert loop("bb").span_count == 3


def test_a_writing_client_is_named_and_agents_go_on(script, store_path, cli):
    loop("a")
    holder = script(HOLDER, store_path / "traces.duckdb", "write", wait=False)
    holder.stdout.readline()
    assert script(WRITER, 2).err == ""
    refused = cli("list")
    assert (refused.code, f"PID {holder.pid}" in refused.err) == (2, True)
    holder.communicate("\n")
    assert len(cli("list", "--json").json) == 3


@pytest.mark.parametrize("what", ["database", "journal"])
def test_a_newer_format_is_refused_and_left_whole(what, store_path, cli):
    loop("a")
    path = store_path / ("traces.duckdb" if what == "database" else "journal/later.000001.jsonl")
    if what == "database":
        with duckdb.connect(path) as own:
            own.execute("UPDATE internal.meta SET value = 99 WHERE name = 'format'")
    else:
        path.write_text('{"reflectrace": 99}\n{"something": "new"}\n')
    before = path.read_bytes()
    refused = cli("list")
    assert (refused.code, "upgrade reflectrace" in refused.err, path.read_bytes()) == (2, True, before)


def test_a_damaged_database_is_named_and_left_whole(store_path, cli):
    loop("a")
    (store_path / "traces.duckdb").write_text("not a database")
    refused = cli("list")
    assert (refused.code, "traces.duckdb" in refused.err, refused.err.count("\n")) == (2, True, 1)
    assert (store_path / "traces.duckdb").read_text() == "not a database"
