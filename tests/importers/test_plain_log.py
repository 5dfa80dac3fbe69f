import gzip
import json

import pytest

import reflectrace as rt
from reflectrace.importers import json_file
from tests.support.loops import edges, loop
from tests.support.paths import SHARED

CORPUS = SHARED / "corpus"
LESSON = "Search for the café, not its owner."
EPISODES = [
    {
        "agent": "react", "variant": "v1", "task": "t1", "input": "Where is it?", "max_attempts": 5,
        "attempts": [
            {
                "steps": [
                    {"kind": "thought", "text": "I will look."},
                    {"kind": "action", "text": "Search[owner]"},
                    {"kind": "observation", "text": "Nothing."},
                ],
                "output": "Lyon", "passed": False, "score": 0.5, "feedback": "Wrong", "reflection": LESSON,
            },
            {"lessons": [LESSON], "output": "Paris", "passed": True, "correct": False},
        ],
    },
    {"attempts": [{}, {}]},
]  # fmt: skip
CLEAN = "".join(json.dumps(episode, ensure_ascii=False) + "\n" for episode in EPISODES)


@pytest.fixture
def load(cli, tmp_path):
    def run(data, name="log.jsonl"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return cli("import", tmp_path / name)

    return run


def test_an_episode_is_read_whole(load):
    assert load(CLEAN).out.startswith("Imported 2 episodes")
    store = rt.open_store()
    bare, full = (store.episode(one.id) for one in store.episodes())
    assert (bare.agent, bare.verdict, bare.attempt_count, bare.cost_usd, bare.duration_s) == (
        None,
        "unknown",
        2,
        None,
        None,
    )
    assert (full.agent, full.variant, full.task, full.max_attempts) == ("react", "v1", "t1", 5)
    assert (full.verdict, full.finding_kinds) == ("converged", ("false_approval",))
    first = full.attempts[0]
    assert (first.output, first.score, first.feedback, first.reflection) == ("Lyon", 0.5, "Wrong", LESSON)
    assert [(step.name, step.input, step.output) for step in first.actions] == [
        ("Search", "Search[owner]", "Nothing.")
    ]
    assert edges(full, "recalls") == [("lessons2", "reflection1")]
    assert edges(full, "informs") == [("lessons2", "output2")]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.rstrip(),
        gzip.compress(CLEAN.encode(), mtime=0),
        json.dumps(EPISODES),
        json.dumps(EPISODES, indent=2, sort_keys=True),
        "\n".join(json.dumps(episode, indent=1) for episode in EPISODES),
        "[\n" + ",\n".join(map(json.dumps, EPISODES)) + "\n]",
    ],
    ids=range(13),
)
def test_the_same_file_however_it_was_saved_adds_nothing(saved, load):
    load(CLEAN)
    again = load(saved, "copy")
    assert (again.code, again.err) == (0, "")
    assert again.out.startswith("Imported 0 episodes")
    assert again.out.endswith("2 already there.\n")


def test_a_file_that_is_not_utf_8_is_read_as_windows_1252_with_one_warning(load):
    load(CLEAN)
    ran = load(("\n\n" + CLEAN * 2).encode("cp1252"))
    assert (ran.code, ran.err.count("\n"), ran.out.endswith("2 already there.\n")) == (0, 1, True)
    assert "log.jsonl, line 3: this is not UTF-8" in ran.err


@pytest.mark.parametrize(
    ("saved", "named"),
    [("cp1251", "cp1251"), ("shift_jis", "Shift-JIS"), ("utf-8-sig", "cp1251"), ("utf-16", "cp1251")],
)
def test_the_encoding_can_be_named_and_a_byte_order_mark_wins(saved, named, bring, last):
    ran = bring('{"task": "Привет мир", "attempts": []}'.encode(saved), "--encoding", named)
    assert (ran.code, ran.err, last().task) == (0, "", "Привет мир")


@pytest.mark.parametrize("name", ["klingon", "hex", ""])
def test_an_unknown_encoding_is_refused(name, bring, store_path):
    ran = bring(CLEAN, "--encoding", name)
    assert (ran.code, f'not "{name}"' in ran.err, store_path.exists()) == (2, True, False)


def test_an_integer_past_64_bits_keeps_its_digits(load, last):
    assert load(json.dumps({"task": 2**70 + 1, "attempts": [{"output": 2**70 + 1}]})).code == 0
    assert str(2**70 + 1) in last().task


def test_two_equal_lines_are_two_runs(load):
    load(CLEAN * 2), load(CLEAN * 2)
    assert len(rt.open_store().episodes()) == 4


def test_what_python_writes_and_strict_json_forbids(load, last):
    load(
        json.dumps(
            {"task": 7, "attempts": [{"score": float("nan"), "output": "\ud800", "passed": 1, "own": 1}]}
        )
    )
    [attempt] = last().attempts
    assert (last().task, attempt.score, attempt.output, attempt.passed) == ("7", None, "\\ud800", True)
    assert attempt.steps[0].content["extra"] == {"own": 1}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('{"attempts": [', "not valid JSON"),
        ('{"task": "t"}', '"attempts"'),
        ('{"attempts": 3}', "must be a list"),
        ('{"attempts": [{}, {"score": "high"}]}', 'attempt 2: "score" must be a number'),
        ('{"attempts": [{"passed": "maybe"}]}', "true or false"),
        ('{"attempts": [{"steps": ["text"]}]}', '"kind"'),
        ('{"span": "0123456789abcdef"}', '"trace"'),
        ('{"attempts": ' + "[" * 200 + "]" * 200 + "}", "nested deeper"),
        ("[" * 100_000, "nested deeper"),
        ('{"attempts": [], "input": "' + "x" * 300_000 + '"}', "larger than the limit"),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("position", [0, 1])
def test_a_bad_line_is_named_and_the_good_ones_are_kept(line, said, position, load, monkeypatch):
    monkeypatch.setattr(json_file, "MOST_CHARACTERS", 200_000)
    lines = CLEAN.splitlines()
    lines.insert(position, line)
    ran = load("\n".join(lines))
    assert (ran.code, ran.err.count("\n")) == (2, 1)
    assert f"log.jsonl, line {position + 1}: " in ran.err
    assert said in ran.err
    assert len(rt.open_store().episodes()) == 2


@pytest.mark.parametrize(
    "data",
    [
        "",
        "a,b\n1,2\n" * 500,
        '{"name": "a package"}',
        bytes(range(256)) * 99,
        b"\x1f\x8bnot gzip",
        '{"reflectrace": 99}',
    ],
    ids=range(6),
)
def test_a_file_that_is_no_trace_gets_one_sentence_and_makes_no_store(data, load, store_path):
    ran = load(data)
    assert (ran.code, ran.out, ran.err.count("\n"), "log.jsonl" in ran.err) == (2, "", 1, True)
    assert not store_path.exists()


@pytest.mark.parametrize(("name", "value"), [("REFLECTRACE_REDACT", "email"), ("REFLECTRACE_CONTENT", "0")])
def test_the_privacy_settings_apply(name, value, load, last, monkeypatch):
    monkeypatch.setenv(name, value)
    load(
        json.dumps({"task": "Mail a@example.org", "attempts": [{"output": "a@example.org", "passed": True}]})
    )
    assert (last().verdict, "example.org" in repr((last(), last().steps))) == ("first_try", False)


def test_a_missing_file_does_not_keep_the_others_out(cli, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "a.jsonl").write_text(CLEAN, encoding="utf-8")
    ran = cli("import", tmp_path / "missing.jsonl", tmp_path / "logs")
    assert (ran.code, "missing.jsonl" in ran.err, len(rt.open_store().episodes())) == (2, True, 2)


def test_our_own_export_comes_back_the_same_and_only_once(cli, tmp_path):
    original = loop([("a tuple", "long " * 30), {"$rt": "b"}], [0.5, False], task="t")
    cli("export", "--format", "reflectrace", "-o", tmp_path / "out.jsonl")
    added = [
        cli("import", tmp_path / "out.jsonl", "--store", tmp_path / "other", "--json").json["added"]
        for _ in "12"
    ]
    assert (added, rt.open_store(tmp_path / "other").episode("last")) == ([1, 0], original)


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not part of the repository")
def test_every_episode_of_the_corpus_is_loaded_with_its_results(cli):
    files = sorted(CORPUS.glob("*.jsonl"))
    assert cli("import", *files).code == 0
    logs = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    expected = [
        (log["variant"], log["task"], at, one.get("output"), one.get("passed"))
        for log in logs
        for at, one in enumerate(log["attempts"], 1)
    ]
    found = rt.open_store().sql(
        "SELECT variant, task, attempt, output, passed FROM attempts JOIN episodes ON id = episode_id"
    )
    assert sorted(found, key=repr) == sorted(expected, key=repr)
