"""`export -o FILE`."""

import csv
import gzip
import io
import json
import os
from dataclasses import replace

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reflectrace as rt
from reflectrace.analysis.episode import analyse
from reflectrace.importers.plain_log import episode_steps
from reflectrace.model import Step
from reflectrace.recorded.digests import without_content
from reflectrace.spans.decoding import step_of
from reflectrace_exporters.files import destination
from reflectrace_exporters.files.episode_log import log_entry
from reflectrace_exporters.formats import FORMATS
from tests.exporters.agents import DRAFTS, WORDS, rhymes, run_loop, stored
from tests.exporters.backends import from_json, spans_in, spans_in_jaeger

VIEWS = ("episodes", "attempts", "steps", "lineage", "findings", "lessons")
texts = st.sampled_from(["one draft", "another draft", "Search[a walrus]", "look", "=1+1"])
logs = st.fixed_dictionaries(
    {
        "attempts": st.lists(
            st.fixed_dictionaries(
                {},
                optional={
                    **dict.fromkeys(("output", "feedback", "reflection", "theirs"), texts),
                    **dict.fromkeys(("passed", "correct"), st.booleans()),
                    "score": st.integers(0, 3),
                    "lessons": st.lists(texts, min_size=1, max_size=2),
                    "steps": st.lists(
                        st.fixed_dictionaries(
                            {"kind": st.sampled_from(["thought", "action", "observation"]), "text": texts}
                        ),
                        min_size=1,
                        max_size=4,
                    ),
                },
            ),
            max_size=4,
        )
    },
    optional={**dict.fromkeys(("agent", "task", "input", "theirs"), texts), "max_attempts": st.just(5)},
)


@pytest.fixture
def printed(cli):
    def run(file_format, *options):
        ran = cli("export", "--format", file_format, "-o", "-", *options)
        assert (ran.code, ran.err) == (0, "")
        return ran.out

    return run


def test_our_own_format_comes_back_whole_and_gzipped(cli, poet, tmp_path):
    rhymes("outside any episode")
    path, other = tmp_path / "all.jsonl.gz", tmp_path / "other"
    assert cli("export", "-o", path).err == f"Wrote 1 episode, and 1 trace outside any episode, to {path}.\n"
    assert gzip.decompress(path.read_bytes()).startswith(b'{"reflectrace":')
    cli("import", path, "--store", other)
    with rt.open_store(other) as store:
        assert store.episode(poet.id) == poet
        assert store.sql("SELECT count(*) FROM steps") == [(13,)]


def test_otlp_json_is_valid_and_whole(printed, poet):
    [line] = printed("otlp-json").splitlines()
    span = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][-1]
    root = poet.steps[0]
    assert (span["spanId"], span["kind"], span["startTimeUnixNano"]) == (root.id, 1, str(root.start_ns))
    assert {"key": "reflectrace.episode.span_count", "value": {"intValue": "12"}} in span["attributes"]
    assert analyse(poet.id, map(step_of, spans_in(from_json(line)))) == poet


def test_a_file_cuts_no_span(printed):
    @rt.tool
    def read(*pages):
        return "done"

    with rt.episode(agent="reader"):
        read(*(f"{digit}漢 " * 300_000 for digit in "123"))
    spans = [span for line in printed("otlp-json").splitlines() for span in spans_in(from_json(line))]
    assert analyse(stored().id, map(step_of, spans)) == stored()


def test_jaeger_json_is_whole_to_the_nanosecond(printed, poet):
    assert analyse(poet.id, map(step_of, spans_in_jaeger(json.loads(printed("jaeger-json"))))) == poet


def test_jaeger_json_lists_a_shared_trace_once(printed):
    with rt.episode(agent="outer"):
        run_loop("a", agent="inner")
    run_loop("b")
    shared, alone = json.loads(printed("jaeger-json"))["data"]
    services = [shared["processes"][span["processID"]]["serviceName"] for span in shared["spans"]]
    assert (sorted(services), len(alone["spans"])) == (["inner", "inner", "inner", "outer"], 3)


@settings(max_examples=60)
@given(logs)
def test_a_plain_log_goes_out_as_it_came_in(log):
    assert log_entry(analyse("e" * 32, episode_steps(log, "e" * 32, 1))) == log


def test_a_recorded_episode_keeps_its_attempts_in_a_plain_log(printed, poet):
    back = analyse(poet.id, episode_steps(json.loads(printed("episode-log")), poet.id, 1))
    for name in ("output", "passed", "score", "scores", "feedback", "reflection"):
        assert [getattr(one, name) for one in back.attempts] == [getattr(one, name) for one in poet.attempts]
    assert (back.verdict, back.labels) == (poet.verdict, poet.labels)
    assert [action.name for action in back.attempts[0].actions] == ["rhymes", "synonyms"]


@pytest.mark.parametrize("view", VIEWS)
def test_tables_hold_the_selected_rows_of_a_view(cli, printed, poet, tmp_path, view):
    run_loop("same", "same", "same")
    path = tmp_path / "it's [a].parquet"
    assert cli("export", "-o", path, "--view", view).code == 0
    with rt.open_store() as store:
        rows = store.sql(f"FROM {view}")
    path = path.rename(tmp_path / "plain.parquet")
    assert sorted(map(repr, duckdb.execute("FROM read_parquet(?)", [str(path)]).fetchall())) == sorted(
        map(repr, rows)
    )
    header, *cells = csv.reader(io.StringIO(printed("csv", "--view", view, poet.id[:8])))
    assert tuple(header) == rows.columns
    assert (
        len(cells)
        == sum(row[0] == poet.id or poet.id in row for row in rows)
        < len(rows) + (view == "lessons")
    )


def test_a_cell_never_becomes_a_formula(printed):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "＝1"]
    with rt.episode(agent="sums"):
        for draft in (*formulas, 'a";=1', "a\x1b[2J"):
            with rt.generate(name="write") as step:
                step.output = draft
            rt.review(score=-1.5)
    text = printed("csv", "--view", "attempts")
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert [row["output"] for row in rows] == [*(f"'{one}" for one in formulas), 'a";=1', "a\\x1b[2J"]
    assert (rows[0]["score"], '"a"";=1"' in text) == ("-1.5", True)


def test_no_format_has_a_word_without_content(printed, poet):
    assert DRAFTS[0] in printed("csv", "--view", "steps")
    tables = [("csv", "--view", view) for view in VIEWS]
    for options in (*([name] for name, listed in FORMATS.items() if not listed.is_table), *tables):
        text = printed(*options, "--no-content")
        assert "poet" in text or poet.id in text or options[-1] == "findings", options
        assert [word for word in WORDS if word in text] == [], options


def test_parquet_has_no_word_without_content(cli, poet, tmp_path):
    for options, expected in (([], True), (["--no-content"], False)):
        cli("export", "-o", tmp_path / "steps.parquet", "--view", "steps", *options)
        rows = duckdb.execute("FROM read_parquet(?)", [str(tmp_path / "steps.parquet")]).fetchall()
        assert (len(rows), any(word in repr(rows) for word in WORDS)) == (12, expected)


def test_without_content_a_review_keeps_the_mean_of_its_dimensions(poet):
    reviews = [step.review for step in without_content(poet).steps if step.kind == "critique"]
    assert [(review.score, review.scores) for review in reviews] == [(0.25, None), (0.9, None)]


def test_without_content_a_repeat_is_still_a_repeat_and_foreign_text_is_gone():
    episode = stored(run_loop("same", "same", "same"))
    theirs = Step(
        "f" * 16, "f" * 32, None, episode.id, "llm", "call", 1, attributes={"prompt": "walrus", "seed": 7}
    )
    bare = without_content(replace(episode, steps=(*episode.steps, theirs)))
    assert analyse(episode.id, bare.steps[:-1]).verdict == "stalled"
    assert bare.steps[-1].attributes == {"seed": 7}
    assert without_content(bare) == bare


def test_an_existing_file_survives_every_failure(cli, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    path = folder / "precious.jsonl"
    path.write_text("precious")
    assert "no store" in cli("export", "-o", path).err
    run_loop("a")
    ran = cli("export", "-o", path, "--agent", "nobody")
    assert (ran.code, "nothing was written" in ran.err) == (2, True)

    def interrupted():
        yield b"half"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        destination.write(path, interrupted())
    assert [one.read_text() for one in folder.iterdir()] == ["precious"]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_a_link_and_a_mode_are_kept(cli, tmp_path):
    run_loop("a")
    real, link = tmp_path / "real", tmp_path / "link"
    cli("export", "-o", real)
    assert real.stat().st_mode & 0o777 == 0o600
    real.chmod(0o644)
    link.symlink_to(real)
    cli("export", "-o", link, "--format", "csv")
    assert (link.is_symlink(), real.stat().st_mode & 0o777, real.read_text()[:4]) == (True, 0o644, '"id"')


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-o x --resend",
        "-o x --view steps",
        "-o - --json",
        "-o no/such/folder/x",
        "-o .",
        "-o x zzzz",
        "-o store/traces.duckdb",
        "--otlp http://a.invalid --format csv",
    ],
)
def test_bad_options_are_one_sentence(cli, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    run_loop("a")
    ran = cli("export", *options.split())
    assert (ran.code, ran.out, ran.err.count("\n"), "failed with" in ran.err) == (2, "", 1, False)
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
