import subprocess
import sys

import pytest

import reflectrace as rt
from tests.support.loops import loop


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["show", "zzz"], "reflectrace list"),
        (["show", "last", "--step", "zzz"], "No step"),
        (["diff", "last", "1", "9"], "has attempts 1 to 2."),
        (["diff", "last", "1"], "two attempt numbers"),
        (["list", "--verdict", "great"], "stalled"),
        (["list", "--finding", "bug"], "tool_loop"),
        (["list", "--since", "whenever"], "2h"),
        (["sql", "FROM spans"], "episodes, attempts"),
        (["list", "--store", "nowhere"], "no store at"),
        (["--store", "nowhere", "status"], "no store at"),
        (["list", "--store", __file__], "reflectrace import"),
        ([], "reflectrace list"),
    ],
    ids=lambda value: " ".join(value)[:24] if isinstance(value, list) else "",
)
def test_bad_input_gets_one_sentence_and_exit_code_2(arguments, said, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loop("ab", [False])
    refused = cli(*arguments)
    assert (refused.code, refused.out, refused.err.count("\n")) == (2, "", 1)
    assert said in refused.err
    assert not (tmp_path / "nowhere").exists()


def test_an_empty_store_explains_how_to_record(cli, store_path):
    store_path.mkdir()
    for command, code in (("list", 0), ("status", 0), ("show", 2)):
        ran = cli(command)
        assert (ran.code, "reflectrace run" in ran.err, "@rt.episode" in ran.err) == (code, True, True)
    assert cli("list", "--json").json == []


def test_a_reader_that_stops_early_is_no_error():
    loop(["word " * 100_000])
    command = [sys.executable, "-m", "reflectrace", "show", "last", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_file_is_no_store_to_write_to(cli, tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_text('{"attempts": [{"output": "a"}]}\n')
    ran = cli("import", str(log), "--store", str(log))
    assert (ran.code, "a store is a folder" in ran.err) == (2, True)


def test_version_and_help(cli):
    assert cli("--version").out == f"reflectrace {rt.__version__}\n"
    shown = cli("list", "--help").out
    assert "--verdict" in shown
    assert "<bool>" not in shown
