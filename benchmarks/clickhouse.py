"""`list`, one episode and `report` over the collector's table: python -m benchmarks.clickhouse [DAYS...]

A day is a million spans: the sample traces as we export them, copied inside ClickHouse under new ids and times.
The table is measured when it has grown to each number of days, by default 1 and 10. It needs what `make test`
installs.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from reflectrace.cli.demo import sample_files
from reflectrace.core import attributes as attr
from reflectrace.store import reports
from reflectrace.store.clickhouse.split_episodes import MAX_SPLIT_EPISODES
from reflectrace.store.opening import open_reader
from reflectrace.store.selection import Selection
from tests.store.clickhouse import collector
from tests.store.clickhouse.engine import Engine

SPANS_A_DAY = 1_000_000
DAY_S = 86_400
MIDNIGHT = int(time.time()) // DAY_S * DAY_S
ID, SHORT_ID, ABOUT, START = (
    f"reflectrace.episode.{name}" for name in ("id", "short_id", "about", "start_ns")
)


def exported_samples(folder: Path) -> list[dict]:
    command = [sys.executable, "-m", "reflectrace", "--store", str(folder / "store")]
    subprocess.run([*command, "import", *sample_files()], check=True, capture_output=True)
    lines = subprocess.run(
        [*command, "export", "--format", "otlp-json", "-o", "-"], check=True, capture_output=True
    )
    return collector.rows_of(map(json.loads, lines.stdout.splitlines()))


def add_day(engine: Engine, day: int, copies: int) -> None:
    """Each copy of each episode begins at a time of its own."""
    engine.run(
        f"""INSERT INTO fleet.otel_traces
        WITH SpanAttributes['{ID}'] AS old, lower(hex(sipHash128(old, copy))) AS new,
            toInt64({MIDNIGHT - day * DAY_S} + sipHash64(new) % {DAY_S - 600}) * 1000000000 AS began
        SELECT * EXCEPT (first, copy) REPLACE (
            fromUnixTimestamp64Nano(began + toUnixTimestamp64Nano(seed.Timestamp) - first) AS Timestamp,
            lower(hex(sipHash128(seed.TraceId, copy, 0))) AS TraceId,
            lower(hex(toFixedString(substring(sipHash128(seed.SpanId, copy), 1, 8), 8))) AS SpanId,
            if(seed.ParentSpanId = '', '',
                lower(hex(toFixedString(substring(sipHash128(seed.ParentSpanId, copy), 1, 8), 8)))) AS ParentSpanId,
            mapFromArrays(mapKeys(seed.SpanAttributes), arrayMap((key, value) -> multiIf(
                key = '{ID}', new, key = '{SHORT_ID}', left(new, 8), key = '{START}', toString(began),
                key = '{ABOUT}', replaceOne(value, toString(first), toString(began)), value
            ), mapKeys(seed.SpanAttributes), mapValues(seed.SpanAttributes))) AS SpanAttributes)
        FROM (SELECT number AS copy FROM numbers({day * copies}, {copies}) SETTINGS max_block_size = 16) copies
        CROSS JOIN (
            SELECT *, min(toUnixTimestamp64Nano(Timestamp)) OVER (PARTITION BY SpanAttributes['{ID}']) AS first
            FROM seed.otel_traces) seed
        SETTINGS max_threads = 1, max_block_size = 8192, prefer_column_name_to_alias = 1"""
    )
    engine.run("OPTIMIZE TABLE fleet.otel_traces FINAL SETTINGS optimize_skip_merged_partitions = 1")


def add_grades(engine: Engine) -> None:
    """As from another process, for as many of the newest episodes as a reader puts together."""
    engine.run(
        f"""INSERT INTO fleet.otel_traces (Timestamp, TraceId, SpanId, SpanName, ServiceName, SpanAttributes)
        SELECT toDateTime({MIDNIGHT}), lower(hex(MD5(id))) AS trace, left(trace, 16), 'outcome', 'grader', map(
            '{ID}', id, '{attr.KIND}', 'other', '{attr.ROLE}', 'outcome', '{attr.NAME}', 'outcome',
            '{attr.OF_RESULT}', 'true', '{attr.CORRECT}', 'false')
        FROM (SELECT SpanAttributes['{ID}'] AS id FROM fleet.otel_traces
            WHERE startsWith(SpanName, 'invoke_agent') ORDER BY Timestamp DESC LIMIT {MAX_SPLIT_EPISODES})"""
    )


def sizes(engine: Engine, database: str) -> str:
    rows, disk, plain = engine.run(
        f"""SELECT sum(rows), sum(bytes_on_disk), sum(data_uncompressed_bytes) FROM system.parts
        WHERE active AND database = '{database}'"""
    ).split()
    return f"{int(rows):,} spans, each {int(disk) / int(rows):,.0f} B on disk and {int(plain) / int(rows):,.0f} B plain"


def list_anew(engine: Engine, selection: Selection) -> None:
    """As a command does it, with nothing at hand from earlier queries."""
    with closing(open_reader(engine.url("fleet", "?timeout=3600"))) as reader:
        reader.summaries(selection, limit=50)
        reader.totals(selection)


def measure(engine: Engine, days: int) -> None:
    everything = Selection(since=datetime.fromtimestamp(MIDNIGHT - days * DAY_S, UTC))
    one_day = Selection(since=datetime.fromtimestamp(MIDNIGHT - DAY_S, UTC))
    with closing(open_reader(engine.url("fleet", "?timeout=3600"))) as reader:
        reader.refresh()
        print(f"\n{sizes(engine, 'fleet')}; {reader.totals(everything).episodes:,} episodes")
        short_id = reader.summaries(everything, "oldest", 1, 500)[0].id[:8]
        scan = "SELECT sum(length(arrayStringConcat(mapValues(SpanAttributes)))) FROM fleet.otel_traces"
        work: dict[str, Callable[[], object]] = {
            "a scan of all attributes": lambda: engine.answer(scan, {}),
            "one episode": lambda: reader.episode(short_id),
            "the UI's look for news": lambda: open_reader(engine.url("fleet", "?window=2d")).refresh(),
            "list, one day": lambda: list_anew(engine, one_day),
            "report, one day": lambda: reports.report(reader, one_day),
            "lessons, one day": lambda: reports.lessons(reader, one_day, 20),
        }
        if days > 1:
            work["list, all"] = lambda: list_anew(engine, everything)
            work["report, all"] = lambda: reports.report(reader, everything)
        baseline = None
        for name, job in work.items():
            engine.asked.clear()
            start, cpu = time.perf_counter(), time.process_time()
            job()
            took, cpu = time.perf_counter() - start, time.process_time() - cpu
            baseline = baseline or cpu
            asked = [one for one in engine.asked if "otel_traces" in f"{one.query}{one.parameters}"]
            rows, read = sum(one.rows_read for one in asked), sum(one.bytes_read for one in asked)
            print(
                f"{name:26}{took:7.2f} s {cpu:7.2f} s of CPU {cpu / baseline:6.2f}x {len(asked):3} queries"
                f" {rows:12,} rows {read / 1e6:9,.0f} MB",
                flush=True,
            )


def main() -> None:
    stops = sorted(map(int, sys.argv[1:])) or [1, 10]
    with tempfile.TemporaryDirectory() as name, closing(Engine(Path(name) / "data")) as engine:
        rows = exported_samples(Path(name))
        for database in ("seed", "fleet"):
            collector.create_table(engine, database)
        collector.insert(engine, "seed", rows)
        print(f"ClickHouse {engine.run('SELECT version()')}. The samples, once: {sizes(engine, 'seed')}")
        for day in range(1, stops[-1] + 1):
            add_day(engine, day, -(-SPANS_A_DAY // len(rows)))
            if day in stops:
                measure(engine, day)
        add_grades(engine)
        print(
            f"\nWith {MAX_SPLIT_EPISODES:,} grades from another process. Only `list` counts fetching their episodes."
        )
        measure(engine, 1)


if __name__ == "__main__":
    main()
