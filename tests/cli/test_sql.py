import re

import pytest

import reflectrace as rt
from tests.support.loops import loop
from tests.support.paths import ROOT


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM internal.spans",
        "DROP VIEW episodes",
        "CREATE TEMP TABLE t AS SELECT 1",
        "COPY episodes TO '{out}'",
        "EXPLAIN ANALYZE COPY episodes TO '{out}'",
        "EXPLAIN ANALYZE DELETE FROM internal.spans",
        "SELECT 1; COPY episodes TO '{out}'",
        "ATTACH '{out}' AS other",
        "SET enable_external_access = true",
        "FROM read_text('{own}')",
        "SELECT size FROM read_blob('{store}/traces.duckdb')",
        "",
    ],
)
def test_sql_only_reads_the_store(query, cli, tmp_path, store_path):
    loop("a")
    (tmp_path / "own").write_text("mine")
    refused = cli("sql", query.format(out=tmp_path / "out", own=tmp_path / "own", store=store_path))
    assert (refused.code, refused.out, refused.err.count("\n")) == (2, "", 1)
    assert not (tmp_path / "out").exists()
    assert rt.open_store().episode("last").span_count == 2


def test_sql_results(cli):
    loop(["a long draft, " * 10, "[bold]b\x1b[31m"], [0.5, True], task="t")
    query = 'SELECT task, "index", output, score, passed FROM attempts JOIN episodes ON id = episode_id ORDER BY 2'
    assert cli("sql", query, "--json").json == [
        {"task": "t", "index": 1, "output": "a long draft, " * 10, "score": 0.5, "passed": None},
        {"task": "t", "index": 2, "output": "[bold]b\x1b[31m", "score": None, "passed": True},
    ]
    assert "[bold]b␛[31m" in cli("sql", query).out
    odd = "SELECT 'nan'::DOUBLE AS a, 1.5 AS a, TIMESTAMPTZ '2026-01-02 03:00:00+01' AS t"
    assert cli("sql", odd, "--json").json == [{"a": None, "a_1": 1.5, "t": "2026-01-02T02:00:00"}]
    assert "attempts" in cli("sql", "SHOW TABLES").out
    assert rt.open_store().sql("SELECT task FROM episodes WHERE task = ?", ["t"]).dicts() == [{"task": "t"}]


def test_every_view_and_column_is_documented():
    loop("a")
    manual = (ROOT / "docs" / "store.md").read_text(encoding="utf-8")
    store = rt.open_store()
    shared = re.search(r"^Usage columns.*?\n\n", manual, re.MULTILINE | re.DOTALL)[0]
    views = {view for (view,) in store.sql("SHOW TABLES")}
    assert views >= {"episodes", "attempts", "steps", "lineage", "findings", "lessons"}
    for view in views:
        row = re.search(rf"^\| `{view}` \|.*$", manual, re.MULTILINE)[0]
        assert [name for name in store.sql(f"FROM {view}").columns if f"`{name}`" not in row + shared] == []
