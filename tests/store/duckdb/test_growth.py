"""The fold's work grows with what it is given, and other cores change nothing in its result."""

import os
import shutil
import subprocess

import pytest

import reflectrace as rt
from reflectrace.store.duckdb import backlog, fold, rows, schema, units, workers

write, judge = rt.generate(lambda number: f"draft {number} " * 40), rt.critique(lambda draft: False)
record = rt.episode(lambda attempts: [judge(write(number)) for number in range(attempts)])


def dump(path):
    with rt.open_store(path) as store:
        return {table: sorted(map(str, store.sql(f"FROM internal.{table}"))) for table in schema.DERIVED}


def copy_of(store_path, name):
    rt.flush()
    return shutil.copytree(store_path, store_path.with_name(name))


@pytest.fixture
def long_episode(store_path, monkeypatch):
    """Gives what one batch makes of it. From then on it takes about twenty."""
    record(60)
    whole = dump(copy_of(store_path, "whole"))
    monkeypatch.setattr(backlog, "BATCH_BYTES", 5000)
    return whole


def test_an_episode_that_fills_many_batches_is_read_and_analysed_about_once(
    long_episode, store_path, monkeypatch
):
    analysed, loaded, analyse, load = [], [], rows.analyse, units.load
    monkeypatch.setattr(rows, "analyse", lambda *given: analysed.append(len(given[1])) or analyse(*given))
    monkeypatch.setattr(units, "load", lambda *given: loaded.extend(found := load(*given)) or found)
    assert dump(store_path) == long_episode
    assert 121 <= sum(analysed) < 150
    assert sum(len(unit.spans) for unit in loaded) < 150


def test_a_reader_that_ends_before_the_analysis_leaves_it_to_the_next(long_episode, store_path, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(fold, "_analyse_the_rest", lambda *given: None)
        assert rt.open_store().episodes()[0].attempt_count < 60
    assert dump(store_path) == long_episode


@pytest.mark.parametrize("start", [workers._START, "raise SystemExit"], ids=["working", "broken"])
def test_workers_give_the_same_rows_and_may_fail(start, store_path, monkeypatch):
    for number in range(20):
        record(number % 3 + 1)
    alone = dump(copy_of(store_path, "alone"))
    started, here, popen, analyse = [], [], subprocess.Popen, rows.analyse
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1}, raising=False)
    monkeypatch.setattr(workers, "SPANS_A_WORKER", 10)
    monkeypatch.setattr(workers, "_START", start)
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1])
    monkeypatch.setattr(rows, "analyse", lambda *given: here.append(given) or analyse(*given))
    assert dump(store_path) == alone
    assert len(here) == (20 if "SystemExit" in start else 0)
    assert [process.poll() is not None for process in started] == [True, True]
