import json
import os
import random
import subprocess
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from tests.fleet import collector

_ROOT = Path(__file__).parents[2]
_numbers = count()


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    pytest.importorskip("chdb", reason="`make test` installs chdb where there is a build of it")
    from tests.fleet.engine import Engine

    running = Engine(tmp_path_factory.mktemp("clickhouse"))
    yield running
    running.close()


@pytest.fixture
def database(engine):
    """The name of a new one, with the collector's table."""
    name = f"own_{next(_numbers)}"
    collector.create_table(engine, name)
    return name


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
    subprocess.run([sys.executable, "-m", "tests.fleet.agents", folder], cwd=_ROOT, env=clean, check=True)
    rows = collector.rows_of(map(json.loads, (folder / "spans.jsonl").read_bytes().splitlines()))
    chance = random.Random(1)
    delivered = [*rows, *chance.sample(rows, len(rows) // 3)]
    chance.shuffle(delivered)
    collector.create_table(engine, "fleet")
    for part in range(3):
        collector.insert(engine, "fleet", delivered[part::3])
    return Fleet(str(folder / "store"), engine.url("fleet", "?window=999w"), rows)
