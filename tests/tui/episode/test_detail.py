"""What the detail pane and `show --step` say, without a running app."""

from hypothesis import given
from hypothesis import strategies as st

from reflectrace.analysis.episode import analyse
from reflectrace.render.episode.blocks import Block, lay_out
from reflectrace.render.episode.step import step_blocks
from reflectrace.render.highlight import highlighted
from reflectrace.render.text import safe
from reflectrace_tui.episode.timeline import Timeline
from tests.tui.stores import draft, episode, id_of, memory, ordinary, request, review, step

PIECES = ["```", "python", "json", "\n", " ", "\t", "x = 1", '{"a": 1}', "日本", "\x1b", "\r", "[/]", "- "]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def last_request(*steps, fold=True):
    whole = analyse("e", episode("task", *steps))
    last = [one for one in whole.steps if one.kind == "llm"][-1]
    return [line.plain for line in lay_out(step_blocks(whole, last), 60, fold=fold)]


def marked(lines):
    return [line[2:] for line in lines if line.startswith("┃ ") and "new since" not in line]


def test_only_appended_messages_are_new_even_if_they_were_said_before():
    history = [("system", "Be brief."), ("user", "Go."), ("assistant", "A"), ("user", "Again.")]
    steps = draft("A", *history), review(False), draft("A", *history, *history[2:])
    assert marked(last_request(*steps)) == ["A", "Again."]
    assert "⋯ 2 more messages as before" in last_request(*steps)
    assert last_request(*steps, fold=False).count("  Again.") == 1


def test_a_rebuilt_prompt_is_compared_by_line_with_the_same_callers_last():
    critic = step("critique", "judge", request(("user", "Task.\nToo long."), reply="no"))
    lines = last_request(draft("A", ("user", "Task.")), critic, draft("B", ("user", "Task.\nToo long.")))
    assert marked(lines) == ["Too long."]
    assert marked(last_request(draft("A", ("user", "Task.")))) == []


def test_code_and_json_are_coloured_and_prose_is_not():
    assert ("def", "magenta") in highlighted("def f():\n    return 1")
    assert ('"a"', "blue") in highlighted('{"a": 1}')
    fenced = highlighted("If so, return this:\n```python\nreturn 1\n```")
    assert fenced[0] == ("If so, return this:\n", "")
    assert ("return", "magenta") in fenced


@given(texts, st.integers(8, 40))
def test_highlighting_and_wrapping_lose_no_text(text, width):
    assert "".join(part for part, _ in highlighted(text)) == safe(text).replace("\t", "    ")
    lines = lay_out([Block("t", text)], width)
    assert all(line.cell_len <= width for line in lines)
    assert "".join("".join(line.plain.split()) for line in lines[1:]) == "".join(safe(text).split())


def test_memory_holds_what_was_read_or_written_and_not_deleted():
    steps = memory("read", "old"), draft("a"), memory("write", "new"), memory("delete", "old")
    timeline = Timeline(analyse("e", episode("task", *steps)))
    held = [[use.text for use in timeline.memory(at)] for at in timeline.steps]
    assert held == [["old"], ["old"], ["old", "new"], ["new"]]


def test_the_spending_at_the_last_row_is_the_episodes_own():
    unpriced = step("llm", "chat", input={"messages": ["hi"]}, result="ho")
    for steps in (*ordinary()[:3], episode("task", draft("a", ("user", "hi")), unpriced)):
        timeline = Timeline(analyse("e", steps))
        spent, whole = timeline.spent(len(timeline.rows)), timeline.episode.usage
        assert (spent.tokens, spent.cost_usd) == (whole.tokens, whole.cost_usd)
        assert (spent.tokens_partial, spent.cost_partial) == (whole.tokens_partial, whole.cost_partial)
        assert timeline.spent(0) is None


def test_the_overview_gives_the_verdict_then_the_cause_then_the_points():
    titles = [block.title for block in Timeline(analyse("e", ordinary()[1])).blocks(0)]
    assert titles[:3] == ["", "Likeliest cause", "points"]


def test_show_step_prints_the_scores_and_the_lineage(cli, filled):
    episode_id = id_of("Release note")
    critique = [one for one in cli("show", episode_id, "--json").json["steps"] if one["kind"] == "critique"][
        -1
    ]
    shown = cli("show", episode_id, "--step", critique["id"]).out
    assert "✗ failed · 4.5 (-4)\nclarity ━━━━━━──── 6 (-2)\n" in shown
    assert "this judges" in shown
