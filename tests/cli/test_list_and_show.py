import pytest
from rich.cells import cell_len

import reflectrace as rt
from tests.support.loops import call, diagnose, judge, loop, write
from tests.support.model_server import ask

NASTY = "[bold]x[/] [/] Search[y] :smile: \x1b[31m \x1b]52;c;eA==\x07 \x9b \r \u202e"


def test_an_ordinary_script_with_no_configuration(script, server, cli, tmp_path, monkeypatch):
    monkeypatch.delenv("REFLECTRACE_STORE")
    server.will_say("The sky is green.", "NOT APPROVED: wrong colour", "The sky is blue.", "APPROVED")
    script("""
        import openai
        import reflectrace as rt
        client = openai.OpenAI()

        def ask(prompt):
            messages = [{"role": "user", "content": prompt}]
            return client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content

        @rt.generate
        def write(task, feedback=""):
            return ask(task + feedback)

        @rt.critique
        def judge(draft):
            return ask(draft)

        @rt.episode
        def solve(task):
            draft = write(task)
            while (feedback := judge(draft)) != "APPROVED":
                draft = write(task, " " + feedback)
            return draft

        solve("Describe the sky")
    """)
    monkeypatch.chdir(tmp_path)
    [row] = cli("list", "--json").json
    expected = {
        "agent": "solve",
        "variant": None,
        "task": "Describe the sky",
        "status": "ok",
        "verdict": "converged",
        "finding_kinds": [],
        "attempt_count": 2,
        "span_count": 9,
        "input_tokens": 400,
        "output_tokens": 80,
        "cost_usd": pytest.approx((400 * 0.15 + 80 * 0.6) / 1e6),
    }
    assert {key: row[key] for key in expected} == expected
    assert all(word in cli("list").out for word in (row["id"][:8], "converged", "✗✓", "480", "$0.00011"))

    shown = cli("show", "last", "--json").json
    assert shown.items() >= row.items()
    assert (
        shown["attempts"][0].items()
        >= {
            "index": 1,
            "output": "The sky is green.",
            "passed": False,
            "score": None,
            "feedback": "NOT APPROVED: wrong colour",
            "reflection": None,
            "correct": None,
        }.items()
    )
    root, draft, request = shown["steps"][:3]
    assert (
        draft.items()
        >= {
            "parent": root["id"],
            "kind": "generate",
            "name": "write",
            "attempt": 1,
            "status": "ok",
            "input": {"task": "Describe the sky"},
            "output": "The sky is green.",
        }.items()
    )
    assert sorted(edge["relation"] for edge in shown["lineage"]) == ["informs", "judges", "judges", "revises"]
    assert all(
        word in cli("show", row["id"][:4].upper()).out
        for word in ("attempt 2", "├ generate write", "100 in, 20 out")
    )
    assert "Describe the sky" in cli("show", "last", "--step", request["id"][:6]).out
    assert all(word in cli("diff", "last").out for word in ("[-green", "{+blue", "wrong colour"))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "t10 t1 other"),
        (["--limit", "1"], "t10"),
        (["--agent", "a", "--limit", "0"], "t1 other"),
        (["--variant", "v2"], "t1"),
        (["--task", "t1"], "t1"),
        (["--task", "THE"], "other"),
        (["--label", "tenant=x"], "t1"),
        (["--label", "tenant"], "t10 t1"),
        (["--verdict", "stuck"], "t10 t1"),
        (["--verdict", "first_try", "--verdict", "churning"], "t10 other"),
        (["--finding", "repeated_output"], "t1"),
        (["--since", "1h"], "t10 t1 other"),
        (["--since", "2999-01-01"], ""),
        (["--search", "NEEDLE"], "t10 other"),
        (["--search", "%' OR 1=1 --"], ""),
    ],
    ids=str,
)
def test_filters(arguments, expected, cli):
    for drafts, passed, options in [
        (["hay " * 30 + "needle"], True, {"agent": "a", "task": "other"}),
        ("aa", False, {"agent": "a", "variant": "v2", "task": "t1", "labels": {"tenant": "x"}}),
        (["needle", "b"], False, {"agent": "b", "task": "t10", "labels": {"tenant": "y"}}),
    ]:
        with rt.episode(**options):
            for draft in drafts:
                write(draft), judge(passed)
    assert [one["task"] for one in cli("list", "--json", *arguments).json] == expected.split()


def test_diff_of_two_attempts_or_two_episodes(cli):
    first, _ = loop(["one cat", "one dog", "one bird"], [False] * 3), loop(["one fish"])
    assert len(cli("diff", first.id, "--json").json) == 2
    assert "[-bird-]" in cli("diff", first.id, 3, 1).out
    assert "{+fish+}" in cli("diff", first.id, "last").out
    assert "nothing to compare" in cli("diff", "last").err


def test_show_says_how_to_read_an_ambiguous_critique(cli):
    loop("a", ["Hm, interesting."])
    assert "parse=" in cli("show", "last").out
    loop("a", ["APPROVED"])
    shown = cli("show", "last").out
    assert "first_try" in shown
    assert "parse=" not in shown


@pytest.mark.parametrize(
    "command",
    [
        "list",
        "show last",
        "diff last",
        "diff last --view prompt",
        "sql FROM\tsteps",
        "show last --json",
        "show last --step",
    ],
)
def test_trace_text_is_shown_and_never_obeyed(command, cli, client, last):
    with pytest.raises(ValueError, match="bold"), rt.episode(agent=NASTY, task=NASTY, labels={NASTY: NASTY}):  # noqa: PT012
        for number in range(2):
            call(NASTY, NASTY), rt.generate(ask, name=NASTY)(client, NASTY, NASTY), write(f"{NASTY} {number}")
            judge(rt.Review(False, scores={NASTY: number}, feedback=NASTY)), diagnose(NASTY)
        raise ValueError(NASTY)
    steps = [[step.id] for step in last().steps[:4]] if command.endswith("--step") else [[]]
    for step in steps:
        out = cli(*command.split(" "), *step).out
        assert "[bold]x[/]" in out
        assert not set(out) & set("\x1b\x07\x9b\r\u202e😄")


def test_wide_characters_keep_the_columns_straight(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for task in ("plain", "日本語のタスク" * 9, "🙂 emoji"):
        loop("a", task=task)
    lines = cli("list").out.splitlines()
    assert len(lines) == 4
    assert len({cell_len(line) for line in lines}) == 1
    assert cell_len(lines[0]) <= 80


def test_an_ambiguous_id_names_the_candidates(cli):
    for _ in range(17):
        rt.episode(lambda: None)()
    starts = [one.id[0] for one in rt.open_store().episodes()]
    refused = cli("show", max(starts, key=starts.count))
    assert (refused.code, "ambiguous" in refused.err) == (2, True)
