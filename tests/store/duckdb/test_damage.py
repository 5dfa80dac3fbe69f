"""Damaged journals and databases."""

import random
import shutil
from pathlib import Path

import duckdb
import pytest

import reflectrace as rt
from reflectrace.capture import sinks
from tests.support.loops import judge, write

BLOCK, HEADERS = 65536, 3 * 4096


def record(task, reviews=(False, False, True)):
    with rt.episode(task=task):
        for number, review in enumerate(reviews):
            write(random.Random(f"{task}{number}").randbytes(2000).hex()), judge(review)


def test_episodes_with_damaged_or_missing_lines_are_marked_and_not_called_stuck(
    store_path, cli, warnings, tmp_path
):
    def without(lines, unwanted):
        return [line for line in lines if not unwanted(line)]

    def garbled(lines):
        return [*lines[:3], lines[3].replace(b'"status":', b'"status"?'), *lines[4:]]

    harms = {
        "sound": list,
        "no texts": lambda lines: without(lines, lambda line: line.startswith(b'{"in"')),
        "no end": lambda lines: [*lines[:-2], lines[-1]],
        "garbled": garbled,
        "zeroed": lambda lines: [*lines[:4], b"\0" * 500 + b"\n", *lines[9:]],
        "torn at its start": lambda lines: [b'{"span":"12\n', *lines[4:]],
        "sound too": list,
    }
    for task in harms:
        record(task, [False] * 4)
    [journal] = store_path.glob("journal/*.jsonl")
    header, *lines = journal.read_bytes().splitlines(keepends=True)
    size = len(lines) // len(harms)
    harmed = [harm(lines[n * size : (n + 1) * size]) for n, harm in enumerate(harms.values())]
    journal.write_bytes(header + b"".join(line for episode in harmed for line in episode))
    listed = {row["task"]: (row["damaged"], row["stuck"]) for row in cli("list", "--json").json}
    assert listed == {task: ("sound" not in task, "sound" in task) for task in harms}
    assert cli("list").out.count("damaged") == 5
    [garbled_one] = rt.open_store().episodes(task="garbled")
    assert "damaged: lines of its journal" in cli("show", garbled_one.id).out
    cli("export", "--format", "reflectrace", "-o", tmp_path / "all.jsonl")
    cli("import", tmp_path / "all.jsonl", "--store", tmp_path / "other")
    assert sum(episode.damaged for episode in rt.open_store(tmp_path / "other").episodes()) == 5


def test_steps_that_were_left_without_an_end_are_no_damage(store_path):
    @rt.generate
    def stream():
        yield "the same"

    def stuck_loop():
        for _ in range(4):
            write("the same"), judge(False)

    with rt.episode(task="left open"):
        next(left_open := stream())
        judge(False), stuck_loop()
    with rt.episode(task="killed", series="trials"):
        stuck_loop()
        next(killed_in := stream())
    with rt.episode(task="killed", series="trials"):
        pass
    sinks.journal_for(str(store_path)).close()
    episodes = rt.open_store().episodes()
    assert [(episode.status, episode.damaged, episode.stuck) for episode in episodes] == [
        ("ok", False, True)
    ] * 2
    assert rt.open_store().sql("SELECT count(*) FROM steps WHERE status = 'interrupted'") == [(2,)]
    left_open.close(), killed_in.close()


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A database, and where the last block of its texts begins."""
    store = tmp_path_factory.mktemp("sound")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REFLECTRACE_STORE", str(store))
        for number in range(30):
            record(f"t{number}")
        rt.open_store().close()
    with duckdb.connect(store / "traces.duckdb", read_only=True) as db:
        [(block,)] = db.execute(
            """SELECT max(additional_block_ids[-1])
            FROM pragma_storage_info('internal.texts') WHERE column_name = 'text'"""
        ).fetchall()
        [(catalogue,)] = db.execute("SELECT min(block_id) FROM pragma_metadata_info()").fetchall()
    return store / "traces.duckdb", HEADERS + block * BLOCK, HEADERS + catalogue * BLOCK


def overwrite(file, place, data):
    with file.open("r+b") as opened:
        opened.seek(place)
        opened.write(data)


@pytest.fixture
def file(sound, store_path):
    store_path.mkdir()
    return Path(shutil.copy(sound[0], store_path))


def test_salvage_leaves_a_sound_database_alone(file, cli):
    before = file.read_bytes()
    assert cli("salvage").out == "The database is sound, with 30 episodes. Nothing was changed.\n"
    assert file.read_bytes() == before


def test_salvage_saves_all_behind_damaged_headers_and_a_damaged_catalogue(file, sound, cli):
    for place in (8, 8000, 12000, sound[2] + BLOCK - 1):
        overwrite(file, place, b"?")
    refused, before = cli("list"), file.read_bytes()
    assert (refused.code, "is damaged: it does not start" in refused.err) == (2, True)
    saved = cli("salvage", "--json").json
    assert (saved["episodes"], saved["damaged_episodes"], saved["lost_episodes"]) == (30, 0, 0)
    assert Path(saved["original"]).read_bytes() == before


def test_salvage_saves_the_texts_before_a_bad_block_and_marks_the_other_episodes(file, sound, cli):
    overwrite(file, sound[1] + 100, bytes(4096))
    for command in (["export", "--format", "reflectrace", "-o", "-"], ["sql", "FROM attempts"]):
        assert "no longer matches its checksum. Restore it" in cli(*command).err
    saved = cli("salvage", "--json").json
    assert saved["episodes"] == 30
    assert 0 < saved["damaged_episodes"] < 30
    assert set(rt.open_store().sql("SELECT damaged, verdict FROM episodes")) == {
        (False, "converged"),
        (True, "unknown"),
    }


def test_salvage_of_a_file_that_is_cut_short_keeps_what_the_journals_hold(file, cli):
    file.write_bytes(file.read_bytes()[: HEADERS + 10])
    record("new")
    assert "it is cut short" in cli("list").err
    assert cli("salvage").out == "Saved 1 episode. The file no longer tells how many were lost.\n"
