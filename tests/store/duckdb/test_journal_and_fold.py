import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reflectrace as rt
from reflectrace.journal import writer
from reflectrace.journal.packing import Packer, Unpacker
from reflectrace.store.duckdb import backlog, fold, schema
from tests.support.loops import diagnose, judge, loop, write
from tests.support.model_server import ask

VIEWS = ("episodes", "attempts", "steps", "lineage", "findings", "lessons")


def journal_bytes(store_path):
    return b"".join(path.read_bytes() for path in sorted(store_path.glob("journal/*.jsonl")))


def contents(path):
    with rt.open_store(path) as store:
        views = {view: sorted(map(repr, store.sql(f"FROM {view}"))) for view in VIEWS}
        return views, [store.episode(one.id) for one in store.episodes()]


def test_a_resent_history_costs_nothing_more(client, server, store_path, last):
    server.answer = lambda request: f"reply {len(request['messages'])} " + "r" * 1000
    messages, sizes = [{"role": "system", "content": "s" * 1500}], []
    with rt.episode():
        for round_number in range(60):
            messages.append({"role": "user", "content": f"question {round_number} " + "q" * 400})
            messages.append({"role": "assistant", "content": rt.generate(ask)(client, messages)})
            sizes.append(len(journal_bytes(store_path)))
    growth = [after - before for before, after in itertools.pairwise(sizes)]
    assert growth[-1] < 1.05 * growth[0]
    assert journal_bytes(store_path).count(b"question 7 q") == 1
    requests = [step.input["messages"] for step in last().steps if step.kind == "llm"]
    assert requests == [request["messages"] for request in server.requests]


def test_a_growing_scratchpad_costs_only_its_new_lines(store_path, last):
    pads = list(itertools.accumulate(f"Observation {n}: {'o' * 300}\n" for n in range(80)))
    with rt.episode():
        for pad in pads:
            rt.plan(len)(pad)
    assert len(journal_bytes(store_path)) < 5 * len(pads[-1])
    assert [step.input["obj"] for step in last().steps[1:]] == pads


_TEXTS = st.lists(st.sampled_from(["a" * 300 + "\n", "b" * 60, "é\n", "c"]), max_size=4).map("".join)
_VALUES = st.recursive(
    st.one_of(_TEXTS, st.sampled_from([1, True, 1.0, None])),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from("xy"), inner),
)


@given(st.lists(_VALUES, max_size=8))
def test_packed_values_come_back_as_they_were(values):
    packer, lines = Packer("0" * 32), []
    values += [[*value, value] for value in values if isinstance(value, list)] + [
        value[:-1] for value in values if isinstance(value, list)
    ]
    packed = [packer.pack({"input": value}, lines) for value in values]
    unpacker = Unpacker({line["key"]: line for line in map(json.loads, lines)})
    assert json.dumps([unpacker.unpack(one)["input"] for one in packed]) == json.dumps(values)


def test_references_that_multiply_or_go_round_are_not_built():
    texts = {"0": {"text": "x" * 100}, "loop": {"items": [{"$rt": "loop"}]}}
    texts |= {str(n): {"items": [{"$rt": str(n - 1)}] * 10} for n in range(1, 30)}
    found = Unpacker(texts).unpack(
        {"huge": {"$rt": "7"}, "loop": {"$rt": "loop"}, "lost": {"$rt": "nowhere"}}
    )
    assert found["huge"] == "[cut: too large or too deep to rebuild]"
    assert found["loop"] == [found["lost"]] == ["[cut: this text is not in the store]"]


def test_lines_in_any_order_doubled_or_cut_short_fold_to_the_same_store(store_path, tmp_path):
    for task in "xy":
        with rt.episode(task=task):
            for draft in "aba":
                write(draft * 60), judge(rt.Review(False, feedback="more " * 20)), diagnose([draft * 50] * 3)
    header, *lines = journal_bytes(store_path).splitlines(keepends=True)
    expected, numbers = contents(store_path), itertools.count()

    @settings(max_examples=8)
    @given(
        st.permutations([*lines, *lines[::3]]),
        st.lists(st.integers(0, len(lines)), max_size=2),
        st.integers(0, 60),
    )
    def check(shuffled, splits, cut):
        path = tmp_path / f"store{next(numbers)}"
        (path / "journal").mkdir(parents=True)
        for start, end in itertools.pairwise([0, *sorted(splits), None]):
            (path / "journal" / "writer.000001.jsonl").with_stem(f"w{next(numbers)}.000001").write_bytes(
                b"".join([header, *shuffled[start:end], lines[0][:cut]])
            )
            rt.open_store(path).close()
        assert contents(path) == expected

    check()


def test_an_episode_can_be_read_while_it_runs(last):
    with rt.episode():
        write("a"), judge(False)
        with rt.generate() as block:
            running = last()
            block.output = "a"
    assert (running.status, running.attempt_count, running.steps[-1].status) == ("running", 2, "running")
    assert (last().status, last().verdict, last().span_count) == ("ok", "stalled", 4)


def test_journals_rotate_and_go_once_folded(store_path, monkeypatch, last):
    monkeypatch.setattr(writer, "SEGMENT_BYTES", 2000)
    monkeypatch.setattr(backlog, "BATCH_BYTES", 3000)
    text = "one text that is written once and referred to from later segments"
    with rt.episode():
        for _ in range(40):
            write(text)
    assert len(list(store_path.glob("journal/*.jsonl"))) > 10
    assert [step.output for step in last().steps[1:]] == [text] * 40
    assert len(list(store_path.glob("journal/*.jsonl"))) == 1


def test_a_finished_process_leaves_no_journal(script, store_path, last):
    script("import reflectrace as rt; rt.episode(lambda: 1)(); rt.flush()")
    assert (last().output, list(store_path.glob("journal/*"))) == ("1", [])


def test_a_damaged_line_is_set_aside_and_the_rest_is_read(store_path, warnings, cli):
    loop("a")
    [path] = store_path.glob("journal/*.jsonl")
    with path.open("ab") as file:
        file.write(b'{"span": 7}\nnot JSON\n')
    loop("b")
    assert (store_path / "rejected" / path.name).read_bytes() == b'{"span": 7}\nnot JSON\n'
    status = cli("status", "--json").json
    assert (status["episodes"], status["rejected_lines"], len(warnings())) == (2, 2, 1)


def test_a_newer_analysis_is_run_over_stored_episodes(store_path, monkeypatch):
    for drafts in ("aa", "ab", "aba"):
        loop(drafts, [False] * 3)
    before = contents(store_path)
    with rt.open_store()._reader.database.writing() as writing:
        writing.db.execute(
            "UPDATE internal.summaries SET verdict = 'unknown'; DROP TABLE internal.finding_rows"
        )
        schema.set_meta(writing.db, schema.ANALYSIS, 0)
    monkeypatch.setattr(fold, "_SPANS_AT_ONCE", 6)
    assert contents(store_path) == before


def test_an_episode_that_trips_the_analysis_is_still_listed(warnings, monkeypatch):
    monkeypatch.setattr("reflectrace.store.duckdb.rows.analyse", lambda *given: 1 / 0)
    episode = loop("aa", task="t")
    assert (episode.task, episode.verdict, episode.span_count, len(warnings())) == ("t", "unknown", 3, 1)


@pytest.mark.parametrize("name", ["it's [a] store*", "ストア", "why?/a=1?"])
def test_any_path_will_do(name, tmp_path):
    if not name.isalpha() and not tmp_path.as_posix().startswith("/"):
        pytest.skip("Windows has no such names")
    rt.configure(store=tmp_path / name)
    assert loop("a").attempt_count == 1
    assert [path.name for path in tmp_path.iterdir()] == [name.partition("/")[0]]


def test_the_store_is_found_upwards_with_no_configuration(script, tmp_path, monkeypatch, cli):
    monkeypatch.delenv("REFLECTRACE_STORE")
    script("""
        import os, reflectrace as rt
        rt.episode(lambda: 1)()
        os.makedirs("deep/down"), os.chdir("/")
        rt.episode(lambda: 2)()
    """)
    monkeypatch.chdir(tmp_path / "deep" / "down")
    assert cli("status", "--json").json["path"] == str(tmp_path / ".reflectrace")
    assert len(cli("list", "--json").json) == 2
