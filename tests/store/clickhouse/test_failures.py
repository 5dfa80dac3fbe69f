"""Each failure is one sentence, and none of them shows the password."""

import os
import socket
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler

import pytest

import reflectrace as rt
from reflectrace.store.clickhouse import failures
from reflectrace.store.clickhouse.address import parse
from reflectrace.store.opening import open_reader
from reflectrace.store.selection import Selection
from tests.support.loopback import LoopbackServer

SECRET = "hunter2"


@pytest.fixture
def refusal(cli):
    def run(url, *command):
        ran = cli(*(command or ["list"]), "--store", url, *(() if command else ("--since", "1h")))
        assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1), ran.err
        assert SECRET not in ran.err
        return ran.err

    return run


@pytest.fixture
def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as opened:
        return opened.getsockname()[1]


def test_the_defaults():
    address = parse("clickhouse://db.example")
    assert (str(address), address.table, address.window) == (
        "clickhouse://default@db.example:8123/default",
        "otel_traces",
        "24h",
    )
    assert parse("clickhouse://me%40work@[::1]/otel?secure=true").server == "[::1]:8443"


@pytest.mark.parametrize(
    ("url", "said"),
    [
        *((f"me:{SECRET}{odd}@HOST/otel", "CLICKHOUSE_PASSWORD") for odd in ("", "/", "?", "#", "@")),
        (f"me%3A{SECRET}@HOST/otel", "must not hold a password"),
        (f"me@HOST/otel?Password={SECRET}", "CLICKHOUSE_PASSWORD"),
        (f"me@HOST/otel?{SECRET}", "unknown option"),
        (f"me:{SECRET}", "must have the form"),
        ("/otel", "must have the form"),
        ("HOST/otel/traces", "must have the form"),
        ("HOST/otel?table=a;b", "a table's name"),
        ("HOST/otel?timeout=0", "whole number"),
        ("HOST/otel?window=soon", "an age"),
    ],
)
def test_a_bad_url_is_not_echoed(refusal, closed_port, url, said):
    assert said in refusal("clickhouse://" + url.replace("HOST", f"127.0.0.1:{closed_port}"))


def test_an_unreachable_server(script, closed_port):
    """In a process of its own, where the driver's logging would show."""
    os.environ["CLICKHOUSE_PASSWORD"] = SECRET
    url = f"clickhouse://127.0.0.1:{closed_port}/otel"
    ran = script("from reflectrace.cli.main import main; main()", "list", "--store", url, code=2)
    assert ran.err.startswith(f"Cannot reach ClickHouse at 127.0.0.1:{closed_port}: ")
    assert "?secure=true" in ran.err
    assert ran.err.count("\n") == 1


def test_the_native_port_is_recognised():
    sentence = failures.explained(OSError(), parse("clickhouse://db.example:9000/otel"), connected=False)
    assert "give its HTTP port" in sentence


@pytest.mark.parametrize("status", [200, 404])
def test_a_server_of_another_kind(refusal, status):
    class Page(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 %d X\r\nContent-Type: text/html\r\n\r\n<html>Welcome</html>" % status)

    with LoopbackServer(Page) as server:
        assert "not as ClickHouse does" in refusal(f"clickhouse://127.0.0.1:{server.server_port}/otel")


def test_the_password_comes_from_the_environment(engine, database, refusal, cli, monkeypatch):
    monkeypatch.setattr(engine, "password", "pässword")
    os.environ["CLICKHOUSE_PASSWORD"] = SECRET
    assert 'refused the user "viewer"' in refusal(engine.url(database))
    os.environ["CLICKHOUSE_PASSWORD"] = "pässword"
    assert "has no episode" in cli("list", "--store", engine.url(database)).err


def test_a_missing_or_different_table(engine, database, refusal):
    assert 'no database "elsewhere"' in refusal(engine.url("elsewhere"))
    assert f"no table {database}.spans" in refusal(engine.url(database, "?table=spans"))
    engine.run(f"CREATE TABLE {database}.logs (Timestamp DateTime64(9)) ENGINE = Memory")
    assert "it has no column Duration" in refusal(engine.url(database, "?table=logs"))
    engine.run(
        f"""CREATE VIEW {database}.as_json AS
        SELECT * REPLACE (CAST('{{}}' AS JSON) AS SpanAttributes) FROM {database}.otel_traces"""
    )
    assert "its SpanAttributes is JSON" in refusal(engine.url(database, "?table=as_json"))


def test_the_server_is_asked_to_end_a_long_query(engine, database, refusal, monkeypatch):
    engine.run(
        f"""CREATE VIEW {database}.endless AS SELECT * REPLACE (toString(number) AS SpanName, now64(9) AS Timestamp)
        FROM system.numbers CROSS JOIN (SELECT * FROM {database}.otel_traces UNION ALL
            SELECT * APPLY any FROM {database}.otel_traces) one"""
    )
    with closing(engine.new_session("readonly = 2")) as may_change_settings:
        monkeypatch.setattr(engine, "session", may_change_settings)
        assert "A query ran too long" in refusal(engine.url(database, "?table=endless&timeout=1"))


def test_a_silent_server_is_given_up_on_and_not_pressed(engine, database, monkeypatch):
    released, asked = threading.Event(), []
    with closing(open_reader(engine.url(database, "?timeout=1"))) as reader:
        reader.refresh()
        monkeypatch.setattr(
            engine, "answer", lambda *request: asked.append(request) or (released.wait() and b"")
        )
        try:
            for _ in range(3):
                with pytest.raises(rt.ReflectraceError, match="A query ran too long"):
                    reader.totals(Selection(ids=["0" * 32]))
        finally:
            released.set()
    assert len(asked) == 1


@pytest.mark.parametrize(
    "ending", [b"Code: 241. DB::Exception: Memory limit", b'{"exception": "Code: 241"}\n']
)
def test_half_an_answer_is_no_answer(engine, fleet, monkeypatch, ending):
    whole = engine.answer
    monkeypatch.setattr(
        engine, "answer", lambda query, options: whole(query, options) + ending * ("JSONEachRow" in query)
    )
    with rt.open_store(fleet.url) as store, pytest.raises(rt.ReflectraceError, match="broke off"):
        store.lessons()


def test_a_missing_driver(refusal, monkeypatch, closed_port):
    monkeypatch.setitem(sys.modules, "clickhouse_connect", None)
    assert "pip install 'clickhouse-connect" in refusal(f"clickhouse://127.0.0.1:{closed_port}/otel")


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["sql", "SELECT 1"], "its own client"),
        (["status"], "use `list`"),
        (["prune", "--all"], "TTL"),
        (["list", "--loose"], "only episodes"),
        (["replay", "last"], "import --from"),
        (["fork", "last", "--at", "1"], "import --from"),
        (["import", "log.jsonl"], "needs a local store"),
    ],
)
def test_a_command_that_cannot_apply_says_why(refusal, closed_port, command, said):
    assert said in refusal(f"clickhouse://me:{SECRET}@127.0.0.1:{closed_port}/otel", *command)


@pytest.mark.parametrize("configured", [False, True])
def test_an_agent_records_locally_and_warns_once(script, tmp_path, closed_port, configured):
    url = f"clickhouse://me:{SECRET}@127.0.0.1:{closed_port}/otel"
    if not configured:
        os.environ["REFLECTRACE_STORE"] = url
    ran = script(
        f"""
        import reflectrace as rt
        rt.configure(store={url if configured else None!r})
        for task in "ab":
            rt.episode(lambda task: None)(task)
        """
    )
    assert ran.err.count("cannot record into a URL") == 1
    assert SECRET not in ran.err
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == [".reflectrace"]
    with rt.open_store(tmp_path) as store:
        assert len(store.episodes()) == 2
