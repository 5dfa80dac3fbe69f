"""A fault of ours warns once and never reaches the agent."""

import os
import shutil
import sys

import pytest

import reflectrace as rt

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


@rt.generate
def write(text):
    return text


solve = rt.episode(lambda text: write(text))


def test_a_store_that_cannot_be_made(warnings, store_path):
    store_path.write_text("a file is in the way")
    assert [solve("a"), solve("b")] == ["a", "b"]
    [warning] = warnings()
    assert str(store_path) in warning


def test_strict_mode_raises(store_path):
    store_path.write_text("a file is in the way")
    with pytest.raises(OSError, match="store"):
        solve("a")


@posix_only
def test_a_read_only_folder(script, tmp_path):
    ran = script("""
        import os, tempfile
        import reflectrace as rt
        del os.environ["REFLECTRACE_STRICT"]
        solve = rt.episode(lambda n: n)
        solve(0)
        with tempfile.TemporaryDirectory() as folder:
            os.chmod(folder, 0o555)
            rt.configure(store=folder + "/store")
            if root := os.geteuid() == 0:
                os.seteuid(65534)
            print(solve(1), solve(2))
            if root:
                os.seteuid(0)
    """)
    assert ran.out == "1 2\n"
    assert len(ran.err.splitlines()) == 1
    assert "Permission denied" in ran.err


@posix_only
def test_a_full_disk_costs_only_what_did_not_fit(script, warnings, store_path):
    ran = script("""
        import resource, signal
        import reflectrace as rt
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        write = rt.generate(lambda text: text)
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        with rt.episode():
            write("before")
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, most))
            print(len(write("long " * 1000)), write("during"))
            resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
            write("long " * 1000)
    """)
    assert (ran.out, len(ran.err.splitlines())) == ("5000 during\n", 1)
    episode = rt.open_store().episode("last")
    assert [step.output for step in episode.steps[1:]] == ["before", "long " * 1000]
    assert len(list((store_path / "rejected").iterdir())) == 1


@posix_only
def test_a_store_deleted_mid_run_is_made_again(warnings, store_path, last):
    text = "a text that is long enough to be stored only once in an episode"
    with rt.episode(task="survivor"):
        write(text)
        shutil.rmtree(store_path)
        write(text)
    episode = last()
    assert (episode.task, episode.status, [step.output for step in episode.steps[1:]]) == (
        "survivor",
        "ok",
        [text],
    )
    assert episode.damaged
    assert len(warnings()) == 1


@posix_only
def test_a_daemon_that_closes_our_files_does_not_get_our_lines_in_its_own(script, tmp_path):
    script("""
        import os
        import reflectrace as rt
        solve = rt.episode(lambda task: task)
        solve("before")
        os.closerange(3, 100)
        files = [open(f"own_{n}", "w") for n in range(5)]
        solve("after")
        for file in files:
            file.write("mine")
            file.close()
    """)
    assert {path.read_text() for path in tmp_path.glob("own_*")} == {"mine"}
    assert {episode.task for episode in rt.open_store().episodes()} == {"before", "after"}


@pytest.mark.parametrize(
    "decorate",
    [
        lambda bad: rt.critique(parse=bad),
        lambda bad: rt.critique(draft=bad),
        lambda bad: rt.generate(output=bad),
        lambda bad: rt.memory("read", text=bad),
        lambda bad: rt.episode(task=bad),
        lambda bad: rt.episode(labels=bad),
    ],
)
def test_an_option_that_raises_still_leaves_the_step(decorate, warnings):
    step = decorate(lambda *anything: 1 / 0)(lambda value: value)
    assert [step({"a": 1}), step({"a": 1})] == [{"a": 1}] * 2
    [warning] = warnings()
    assert "ZeroDivisionError" in warning
    assert rt.open_store().sql("SELECT status FROM steps") == [("ok",)] * 2


def test_an_exception_that_cannot_be_printed(last):
    class UnprintableError(Exception):
        def __str__(self):
            raise RuntimeError

    with pytest.raises(UnprintableError), rt.episode():
        raise UnprintableError
    assert last().steps[0].error == "UnprintableError"


def test_running_out_of_stack_is_the_agents_own_error(warnings):
    down = rt.tool(lambda: down())
    with pytest.raises(RecursionError), rt.episode():
        down()
    assert rt.episode_id() is None
    assert rt.open_store().episodes()[0].status == "error"


def test_the_traceback_is_kept_where_the_error_was_raised(last):
    with pytest.raises(ZeroDivisionError):
        rt.episode(rt.tool(lambda: 1 / 0))()
    outer, inner = last().steps
    assert outer.error == inner.error == "ZeroDivisionError: division by zero"
    assert "1 / 0" in inner.content["traceback"]
    assert 'File "tests' in inner.content["traceback"]
    assert "traceback" not in outer.content


def test_bad_settings_are_refused_at_once_and_change_nothing(tmp_path):
    before = dict(os.environ)
    for bad in (
        {"redact": "("},
        {"redact": [3]},
        {"prices": {"m": {"input": 1}}},
        {"prices": tmp_path / "none"},
    ):
        with pytest.raises(rt.ReflectraceError):
            rt.configure(store=tmp_path / "other", **bad)
    assert dict(os.environ) == before


def test_a_step_outside_any_episode_is_kept_and_counts_as_none(cli):
    write("alone")
    store = rt.open_store()
    assert store.episodes() == []
    assert store.sql("SELECT episode_id, name, output FROM steps") == [(None, "write", "alone")]
    assert "--loose" in cli("list").err
    [trace] = cli("list", "--loose", "--json").json
    assert "alone" in cli("show", trace["id"][:8]).out
