import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from reflectrace.analysis.diff import comparison_json, diff_attempts, diff_episodes
from reflectrace.core.values import hidden
from reflectrace.render.diff.comparison import render_comparison
from tests.analysis.diff.runs import acting, critique, logged, outputs, recorded, request, shown, step
from tests.support.paths import SHARED

CORPUS = SHARED / "corpus"
VIEWS = (None, "trajectory", "output", "prompt")
PROGRAM = "".join(f"x{number} = {number}\n" for number in range(1, 41))


def film():
    first = acting("Search[Stalker]", ("Lookup[born]", "No results."), output="Moscow", passed=False)
    second = acting("Search[Stalker]", ("Search[Tarkovsky]", "A director."), output="Zavrazhye", passed=True)
    return diff_attempts(logged(first | {"reflection": "Search for the director."}, second), 1, 2)


def twice(*steps):
    """Two attempts of a decorated agent, each with one of these steps before its draft."""
    draft = step("generate", "write", result="text")
    return diff_attempts(recorded(steps[0], draft, critique("No."), steps[1], draft), 1, 2)


def test_the_unified_layout():
    assert shown(film(), 72).splitlines() == [
        "attempt 1 ✗ failed  →  attempt 2 ✓ passed",
        "",
        "Reflection  Search for the director.",
        "",
        "Trajectory  1 of 2 actions kept, 1 changed · paths part at action 2 ────",
        "= 1 Search[Stalker]",
        "    → ok",
        "╌╌╌ paths part here ".ljust(72, "╌"),
        "- 2 [-Lookup[born]-]",
        "+ 2 {+Search[Tarkovsky]+}",
        "-   → No results.",
        "+   → A director.",
        "",
        "Output  replaced ".ljust(72, "─"),
        "- Moscow",
        "+ Zavrazhye",
    ]


def test_side_by_side_puts_a_replacement_opposite_what_it_replaced():
    assert [half.strip() for half in shown(film(), 120).splitlines()[-1].split("│")] == [
        "- Moscow",
        "+ Zavrazhye",
    ]


@pytest.mark.parametrize("width", [72, 120])
def test_each_change_is_one_stop(width):
    rendered = render_comparison(film(), width=width)
    assert [rendered.lines[at].plain[2:].split("│")[0].strip() for at in rendered.changes] == [
        "2 Lookup[born]",
        "Moscow",
    ]


def test_colour_marks_words_with_styles_and_its_absence_with_brackets():
    comparison = outputs("the red door", "the blue door")
    line = render_comparison(comparison, width=80).lines[-1]
    styles = {line.plain[span.start : span.end]: span.style for span in line.spans}
    assert (styles["red"], styles["blue"]) == ("red strike", "bold green underline")
    assert shown(comparison).endswith("~ the [-red-]{+blue+} door")
    assert not any(line.spans for line in render_comparison(comparison, width=80, colour=False).lines)


def test_the_header_has_scores_by_dimension_and_what_was_spent():
    def attempt(tokens, cost, **scores):
        return step("generate", "write", request(tokens=tokens, cost=cost), result="x"), critique(
            "Hm.", **scores
        )

    episode = recorded(*attempt(900, 0.02, facts=0.4, style=0.8), *attempt(1210, None, facts=1, style=0.6))
    assert shown(diff_attempts(episode, 1, 2), 100).splitlines()[1:3] == [
        "score 0.6 → 0.8 (+0.2)  ·  facts 0.4 → 1 (+0.6)  ·  style 0.8 → 0.6 (-0.2)",
        "tokens 900 → 1,210 (+310)  ·  cost $0.020 → –  ·  time 400 ms → 400 ms",
    ]


def test_tool_arguments_are_compared_by_key():
    old = step("tool", "grep", input={"pattern": "week", "limit": 5})
    new = step("tool", "grep", input={"limit": 9, "pattern": "week", "regex": True})
    assert (
        '- 1 grep(pattern="week", limit=[-5-])\n+ 1 grep(pattern="week", limit={+9, regex=true+})'
        in shown(twice(old, new))
    )


def test_long_arguments_are_diffed_below_the_call():
    old, new = (
        step("tool", "save", input={"text": text}) for text in (PROGRAM, PROGRAM.replace("= 20", "= 0"))
    )
    text = shown(twice(old, new))
    assert "x20 = {+0+}" in text
    assert "x30" not in text


def test_a_failed_call_shows_its_error():
    old, new = step("tool", "run", status="error", error="timed out"), step("tool", "run", result="fine")
    assert "→ (error) timed out" in shown(twice(old, new))


def test_unchanged_lines_fold_unless_asked_not_to():
    comparison = outputs(PROGRAM, PROGRAM.replace("= 20", "= 0"))
    assert "⋯ 16 unchanged lines\n  17 x17 = 17" in shown(comparison)
    assert all(f"x{number} =" in shown(comparison, fold=False) for number in range(1, 41))


def test_the_unchanged_part_of_one_long_paragraph_folds():
    filler = "and so on " * 2000
    text = shown(outputs(f"{filler}yes {filler}", f"{filler}no {filler}"))
    assert "[-yes-]{+no+}" in text
    assert len(text.splitlines()) < 12


def test_a_long_run_of_kept_steps_folds():
    calls = [f"Read[{number}]" for number in range(30)]
    comparison = diff_attempts(logged(acting(*calls, "Stop[a]"), acting(*calls, "Stop[b]")), 1, 2)
    assert "⋯ 28 steps kept" in shown(comparison)


@pytest.mark.parametrize(
    ("left", "right", "mark"),
    [
        ("a b", "a  b", "{+·+}"),
        ("a b", "a b ", "{+·+}"),
        ("a b", "a\xa0b", "{+⍽+}"),
        ("a b", "a\nb", "{+↵+}"),
        ("a b", "a b\n", "+ ↵"),
        ("a\nb", "a\r\nb", "{+␍+}"),
        ("if a:\n    x = 1", "if a:\n\tx = 1", "{+→+}"),
    ],
)
@pytest.mark.parametrize("width", [80, 120])
def test_a_change_of_white_space_can_be_seen(left, right, mark, width):
    text = shown(outputs(left, right), width)
    assert "only white space changed" in text
    assert mark in text


@pytest.mark.parametrize(
    ("left", "right", "summary"),
    [
        (None, None, "unknown: none was recorded ─"),
        (None, "a", "unknown: none was recorded for attempt 1"),
        ("a", "a", "identical ─"),
        ("", "", "identical, and empty"),
        (hidden("a"), hidden("b"), "different; the text was not recorded"),
        ({"a": 1, "b": 2}, {"a": 2, "b": 2}, "1 field changed"),
    ],
)
def test_the_output_is_summed_up(left, right, summary):
    text = shown(outputs(left, right))
    assert f"Output  {summary}" in text
    assert "Trajectory" not in text


def test_against_an_unknown_output_nothing_is_called_unchanged_or_added():
    text = shown(outputs(None, PROGRAM))
    assert text.endswith("\n  40 x40 = 40")
    assert "unchanged" not in text


def test_a_log_of_reflections_alone_compares_those():
    episode = logged({"reflection": "Open the drawer first."}, {"reflection": "Open the fridge first."})
    assert "Open the [-drawer-]{+fridge+} first." in shown(diff_attempts(episode, 1, 2))


def test_the_prompt_view_shows_the_new_messages_and_folds_the_old():
    history = [("user", f"Question {number}") for number in range(5)]
    first = step("generate", "write", request(*history), result="a")
    second = step("generate", "write", request(*history, ("user", "Try again.")), result="b")
    text = shown(diff_attempts(recorded(first, critique("No."), second), 1, 2), view="prompt")
    assert text.endswith("⋯ 4 messages kept\n= user\n    Question 4\n+ user\n+   Try again.")


def test_without_requests_the_prompt_view_falls_back_on_arguments():
    first, second = (
        step("generate", "write", input={"hint": hint}, result="a") for hint in (None, "shorter")
    )
    assert '{+"shorter"+}' in shown(
        diff_attempts(recorded(first, critique("No."), second), 1, 2), view="prompt"
    )
    assert "unknown: no model request was recorded" in shown(film(), view="prompt")


def test_episodes_without_attempts_can_be_compared():
    text = shown(diff_episodes(logged(variant="old"), logged(variant="new", episode_id="other")))
    assert "variant old → new" in text
    assert "Output  unknown" in text


AWKWARD = [
    "word ",
    "天気",
    "👩‍👩‍👧",
    "❤️",
    "e\u0301",
    "\n",
    "\r\n",
    "\t",
    "\x1b[31m",
    "[bold]",
    "[/]",
    "\u202e",
    "x = 1\n",
    "x" * 70,
]
awkward = st.lists(st.sampled_from(AWKWARD), max_size=20).map("".join)
any_view, any_height = st.sampled_from([*VIEWS, "points"]), st.none() | st.integers(1, 50)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(awkward, awkward, st.integers(1, 160), any_view, st.booleans(), st.booleans(), any_height)
def test_any_text_stays_inside_the_width_and_is_never_obeyed(left, right, width, view, fold, colour, height):
    def attempt(text):
        call = step("tool", text, input={text: text}, result=[text])
        return (
            call,
            step("generate", text, request((text, text)), result=text),
            critique(text, **{f"s{text}": 1}),
        )

    episode = recorded(*attempt(left), *attempt(right))
    for comparison in (diff_attempts(episode, 1, 2), diff_episodes(episode, recorded(*attempt(right)))):
        rendered = render_comparison(
            comparison, width=width, view=view, fold=fold, colour=colour, height=height
        )
        assert rendered.lines
        for line in (line.plain for line in rendered.lines):
            assert cell_len(line) <= width
            assert not set(line) & set("\x1b\n\r\t\u202e")
            assert " │" not in line or cell_len(line.partition(" │")[0]) == (width - 3) // 2
        assert rendered.changes == sorted(set(rendered.changes))
        assert all(at < len(rendered.lines) for at in rendered.changes)


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not here")
def test_real_episodes_render_and_their_edits_apply():
    files = sorted(CORPUS.glob("*.jsonl"))
    assert files
    for file in files:
        runs = (json.loads(line)["attempts"] for line in file.read_text(encoding="utf-8").splitlines())
        for attempts in [run for run in runs if len(run) > 1][:3]:
            comparison = diff_attempts(logged(*attempts[:2]), 1, 2)
            assert max(map(cell_len, shown(comparison, 120).splitlines())) <= 120
            text, found = comparison.left.output, comparison_json(comparison)["output"]
            for edit in reversed(found["edits"] or []):
                text = text[: edit["at"]] + edit["added"] + text[edit["at"] + len(edit["removed"]) :]
            assert found["same"] is None or text == comparison.right.output
