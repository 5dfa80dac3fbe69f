"""A store that cannot be written, and pruning. A limit on the size of files stands in for a full disk."""

import os
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

import reflectrace as rt
from reflectrace.importers.receiver.batches import BatchWriter
from reflectrace.integrations.mapping import read_mapping
from reflectrace.store.duckdb import erasing, files, schema, spare
from reflectrace.store.duckdb.database import Database
from tests.importers import traces
from tests.support.loops import judge, loop, write

resource = pytest.importorskip("resource")


@pytest.fixture(autouse=True)
def _own_temporary_folder(tmp_path, store_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(spare, "_IN_MEMORY", tmp_path / "none")
    yield
    spare.drop(store_path)


def set_limit(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


@contextmanager
def full_disk(room=20_000):
    before, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    set_limit(room)
    try:
        yield lambda: set_limit(before)
    finally:
        set_limit(before)


def unread(task):
    with rt.episode(task=task, agent=task):
        write(f"the draft of {task}")


def tasks(cli):
    return sorted(episode["task"] for episode in cli("list", "--json").json)


def holders(store, text):
    return [path.name for path in store.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_an_episode_that_lost_whole_steps_is_marked_and_no_other(warnings):
    loop("aaaa", [False] * 4, task="before")
    with ExitStack() as outage:
        with rt.episode(task="lost its pass"):
            for _ in range(3):
                write("the same"), judge(False)
            outage.enter_context(full_disk(room=0))
            write("a better one"), judge(True)
        unread("wholly lost")
    loop("aaaa", [False] * 4, task="after")
    found = {episode.task: (episode.damaged, episode.stuck) for episode in rt.open_store().episodes()}
    assert found == {"before": (False, True), "lost its pass": (True, False), "after": (False, True)}
    assert len(warnings()) == 1


def test_a_received_batch_that_is_torn_and_sent_again_is_whole(store_path):
    with closing(BatchWriter(store_path, read_mapping(traces.LOOP[1::2]))) as writer:
        spans = traces.loop()
        writer.take(spans[:3])
        [journal] = store_path.glob("journal/*.jsonl")
        with pytest.raises(OSError, match="too large"), full_disk(room=journal.stat().st_size + 150):
            writer.take(spans[3:])
        writer.take(spans[3:])
    assert [(one.damaged, one.verdict, one.span_count) for one in traces.episodes()] == [
        (False, "converged", 9)
    ]


def test_with_no_room_anywhere_the_store_is_read_as_it_stands(cli, warnings):
    loop("a", task="old"), unread("new")
    with full_disk():
        assert tasks(cli) == ["old"]
    assert ["could not be read in yet" in warning for warning in warnings()] == [True]
    assert tasks(cli) == ["new", "old"]


def test_with_room_elsewhere_all_is_read_and_pruned(cli, warnings, monkeypatch, store_path, tmp_path):
    loop("a", task="old"), unread("gone"), unread("new")
    with full_disk() as make_room, monkeypatch.context() as patch:
        make = spare.make
        patch.setattr(spare, "make", lambda *given: (make_room(), make(*given)))
        assert tasks(cli) == ["gone", "new", "old"]
    assert "temporary copy" in warnings()[0]
    assert cli("prune", "--agent", "gone", "--json").json["episodes"] == 1
    assert (holders(tmp_path, "of gone"), tasks(cli)) == ([], ["new", "old"])


def test_a_read_only_store_of_an_older_release_is_read_whole_and_left_alone(cli, store_path, monkeypatch):
    loop("a", task="old"), unread("new")
    with Database(store_path).writing() as writing:
        writing.db.execute("DROP TABLE internal.unanalysed")
        schema.set_meta(writing.db, schema.ANALYSIS, 0)
    with full_disk():
        refused = cli("list")
    assert (refused.code, "no room" in refused.err) == (2, True)
    before = {path: path.read_bytes() for path in store_path.rglob("*") if path.is_file()}
    # Permissions do not hold root back.
    access = os.access
    denied = lambda path, mode: mode == os.W_OK and Path(path).is_relative_to(store_path)  # noqa: E731
    monkeypatch.setattr(os, "access", lambda path, mode: not denied(path, mode) and access(path, mode))
    assert tasks(cli) == ["new", "old"]
    assert "read-only" in cli("prune", "--all").err
    assert {path: path.read_bytes() for path in store_path.rglob("*") if path.is_file()} == before


def test_prune_without_room_deletes_nothing_and_the_retry_does_it_all(cli, store_path):
    unread("gone"), loop("a", task="kept")
    with full_disk():
        refused = cli("prune", "--agent", "gone")
    assert (refused.code, "nothing was deleted" in refused.err, tasks(cli)) == (2, True, ["gone", "kept"])
    assert len(holders(store_path, "of gone")) >= 1
    assert cli("prune", "--agent", "gone", "--json").json["episodes"] == 1
    assert (holders(store_path, "of gone"), tasks(cli)) == ([], ["kept"])


def test_prune_all_needs_no_room_and_keeps_what_is_running(cli, store_path, last):
    unread("gone")
    with rt.episode(task="running"):
        write("first"), last(), write("second"), unread("gone too")
        with full_disk():
            pruned = cli("prune", "--all", "--json").json
        write("third")
    assert (pruned["episodes"], pruned["spans"], holders(store_path, "of gone")) == (2, 4, [])
    assert tasks(cli) == ["running"]
    assert [step.output for step in last().steps[1:]] == ["first", "second", "third"]


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("module", "name", "arguments", "left"),
    [
        (schema, "note_change", ["--agent", "gone"], ["gone", "later"]),
        (erasing, "_blank", ["--agent", "gone"], ["later"]),
        (files, "remove", ["--all"], ["later"]),
        (erasing, "_blank", ["--all"], ["later"]),
    ],
)
def test_an_interrupted_prune_is_finished_or_has_not_begun(
    module, name, arguments, left, cli, store_path, monkeypatch, last
):
    def die(*given):
        raise Killed

    unread("gone"), last()
    [journal] = store_path.glob("journal/*.jsonl")
    (store_path / "rejected").mkdir()
    (store_path / "rejected" / journal.name).write_bytes(journal.read_bytes()[:-9] + b"\nthe draft of gone\n")
    with monkeypatch.context() as patch:
        patch.setattr(module, name, die)
        with pytest.raises(Killed):
            cli("prune", *arguments)
    unread("later")
    assert tasks(cli) == left
    assert bool(holders(store_path, "of gone")) == ("gone" in left)


def test_every_file_is_private_in_the_middle_of_a_write(store_path, monkeypatch):
    modes, umask = {}, os.umask(0)
    note_change = schema.note_change

    def look(db):
        note_change(db)
        modes.update({path.name: path.stat().st_mode & 0o077 for path in store_path.rglob("*")})

    monkeypatch.setattr(schema, "note_change", look)
    try:
        loop("a")
    finally:
        os.umask(umask)
    assert {"traces.duckdb", "traces.duckdb.wal", ".gitignore"} <= modes.keys()
    assert set(modes.values()) == {0}
