import json
import os
import random
import subprocess
import sys
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from itertools import count

import pytest

import reflectrace as rt
from tests.store.clickhouse import collector
from tests.support.loopback import LoopbackServer
from tests.support.paths import ROOT

_numbers = count()


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    pytest.importorskip("chdb", reason="`make test` installs chdb where there is a build of it")
    from tests.store.clickhouse.engine import Engine

    running = Engine(tmp_path_factory.mktemp("clickhouse"))
    yield running
    running.close()


@pytest.fixture
def database(engine):
    """The name of a new one, with the collector's table."""
    name = f"own_{next(_numbers)}"
    collector.create_table(engine, name)
    return name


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

    with LoopbackServer(Receiver) as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
        rt.configure(otlp=server.url)
        yield lambda: (rt.flush(), collector.rows_of(requests))[1]


@dataclass
class Fleet:
    """The same episodes in a local store and in ClickHouse."""

    local: str
    url: str
    rows: list


@pytest.fixture(scope="session")
def fleet(engine, tmp_path_factory):
    """ClickHouse gets the spans out of order, in several parts, and a third of them twice."""
    folder = tmp_path_factory.mktemp("fleet")
    clean = {
        name: value for name, value in os.environ.items() if not name.startswith(("REFLECTRACE_", "OTEL_"))
    }
    clean |= {"REFLECTRACE_STORE": str(folder / "store"), "REFLECTRACE_STRICT": "1"}
    subprocess.run(
        [sys.executable, "-m", "tests.store.clickhouse.agents", folder], cwd=ROOT, env=clean, check=True
    )
    rows = collector.rows_of(map(json.loads, (folder / "spans.jsonl").read_bytes().splitlines()))
    chance = random.Random(1)
    delivered = [*rows, *chance.sample(rows, len(rows) // 3)]
    chance.shuffle(delivered)
    collector.create_table(engine, "fleet")
    for part in range(3):
        collector.insert(engine, "fleet", delivered[part::3])
    return Fleet(str(folder / "store"), engine.url("fleet", "?window=999w"), rows)
