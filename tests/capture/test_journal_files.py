"""What an agent does about the files of its journal: warning of a backlog, and flushing."""

import os
import sys
import types

import pytest

import reflectrace as rt
from reflectrace.journal import writer

echo = rt.episode(lambda text: text)


@pytest.fixture(autouse=True)
def _small_segments(monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 1000)


def record(count):
    for number in range(count):
        echo(f"task {number} " * 100)


@pytest.mark.parametrize(("limit", "value"), [("BACKLOG_BYTES", 30_000), ("BACKLOG_FILES", 20)])
def test_a_backlog_warns_once_and_a_store_that_is_read_never(
    limit, value, monkeypatch, warnings, cli, store_path
):
    monkeypatch.setattr(writer, limit, value)
    for _ in range(6):
        record(4)
        assert cli("status").code == 0
    assert warnings() == []
    record(50)
    [warning] = warnings()
    assert f"reflectrace status --store {store_path}" in warning


def test_flush_covers_the_segments_that_were_left(monkeypatch, store_path):
    record(3)
    synced = set()
    monkeypatch.setattr(sys, "platform", "linux" if os.name == "posix" else sys.platform)
    monkeypatch.setattr(os, "fsync", lambda number: synced.add(os.fstat(number).st_ino))
    rt.flush()
    segments = {path.stat().st_ino for path in (store_path / "journal").glob("*.jsonl")}
    assert len(segments) > 2
    assert segments <= synced


@pytest.mark.skipif(os.name != "posix", reason="opens a folder")
@pytest.mark.parametrize(("is_supported", "expected"), [(True, {"full"}), (False, {"plain"})])
def test_flush_empties_the_drives_cache_on_macos(is_supported, expected, monkeypatch):
    def control(number, command):
        if not is_supported:
            raise OSError
        calls.add(command)

    record(1)
    calls = set()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setitem(sys.modules, "fcntl", types.SimpleNamespace(fcntl=control, F_FULLFSYNC="full"))
        patch.setattr(os, "fsync", lambda number: calls.add("plain"))
        rt.flush()
    assert calls == expected
