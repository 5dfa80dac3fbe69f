import threading

from reflectrace.analysis.episode import analyse
from reflectrace_tui.diff import screen
from reflectrace_tui.diff.grid import Grid, default_pair
from tests.tui.stores import LESSON, draft, episode, review, step, write


def loop(*results):
    steps = (one for text, passed in results for one in (draft(text), review(passed)))
    return analyse("e", episode("loop", *steps))


async def test_any_two_attempts_can_be_picked(ui, filled):
    async with ui() as app:
        await app.press("w", "d", "l", "l")
        assert "attempt 3 ✗ failed  →  attempt 4 ✗ failed" in app.text
        await app.press("a", "g", "enter", "x")
        assert "attempt 4 ✗ failed  →  attempt 1 ✗ failed" in app.text
        await app.click(" same ")
        assert "attempt 1 ✗ failed  →  attempt 3 ✗ failed" in app.text
        assert "Output  identical" in app.text
        await app.press("enter")
        assert "attempt 3" in app.cursor_line


async def test_the_views_and_the_width_decide_the_layout(ui, filled):
    async with ui("Stalker's director") as app:
        await app.press("d")
        assert f"Reflection  {LESSON}" in app.text
        assert any("Moscow" in line and "Zavrazhye" in line for line in app.text.splitlines())
        await app.press("v")
        assert ("Trajectory" in app.text, "Output" in app.text) == (True, False)
        await app.click("prompt")
        assert "Prompt  1 message changed" in app.text
        await app.press("V")
        await app.pilot.resize_terminal(80, 30)
        await app.until("- Moscow")
        assert "+ Zavrazhye" in app.text
        await app.press("y")
        assert "- Moscow\n+ Zavrazhye" in app.app.clipboard


async def test_next_change_scrolls_to_each_and_wraps(ui, store_path):
    before = "\n".join(f"value_{n} = compute({n})" for n in range(300))
    after = before.replace("compute(5)", "early(5)").replace("compute(290)", "late(290)")
    write(store_path, episode("Long", draft(before), review(False), draft(after), review(False)))
    async with ui() as app:
        await app.press("d", "e", "n", "n")
        assert "late(290)" in app.cursor_line
        assert "change 2 of 2" in app.text
        await app.press("n")
        assert "early(5)" in app.cursor_line


async def test_a_changed_line_is_in_view_when_the_diff_opens(ui, store_path):
    """However many attempts there are, and however much comes before the change."""
    critique = "Summary\n\n" + "".join(f"- Row {row} of the table has no unit.\n" for row in range(40))
    steps = []
    for attempt in range(12):
        same = (step("tool", "look", input={"page": page}, result=f"Page {page}.") for page in range(6))
        last = step("tool", "count", input={"rows": f"first {attempt}"}, result="Done.")
        told = review(False, critique), step("reflect", "think", result="I must add the units.\n" * 30)
        steps += [*same, last, draft(f"Table {attempt}"), *told]
    write(store_path, episode("Long", *steps))
    async with ui("Long", size=(80, 24)) as app:
        await app.press("d")
        for size in ((80, 24), (160, 45), (60, 16)):
            await app.pilot.resize_terminal(*size)
            await app.settle()
            assert 'count(rows="first 0")' in app.text
            assert 'count(rows="first 1")' in app.text
            assert "attempt 1 ✗ failed  →  attempt 2 ✗ failed" in app.text
            assert ("how alike" in app.text) == (size == (160, 45))
        await app.press("z")
        assert "how alike" in app.text


async def test_the_points_are_counted_at_the_top_and_have_a_view(ui, store_path):
    went, stayed, came = "The title is dull.", "The claim has no source.", "The ending is abrupt."
    first, second = (review(False, f"- {stayed}\n- {other}") for other in (went, came))
    write(store_path, episode("Essay", draft("One.\n" * 40), first, draft("Two.\n" * 40), second))
    async with ui("Essay", size=(80, 24)) as app:
        await app.press("d")
        assert "points 1 went, 1 stayed, 1 came" in app.text
        await app.press("p")
        for line in (f"went        {went}", f"stayed      {stayed}", f"came        {came}"):
            assert line in app.text


async def test_two_marked_episodes_are_compared(ui, filled):
    async with ui() as app:
        await app.press("d")
        assert "mark it with m" in app.notices[0]
        await app.press("m", "G", "d")
        assert "Diff  Solaris's director" in app.text
        assert "with  Stalker's director" in app.text
        assert "Trajectory" in app.text
        assert "next pair" not in app.text


async def test_a_slow_diff_leaves_the_keys_working_and_a_failed_one_is_shown(ui, filled, monkeypatch):
    released = threading.Event()

    def stuck(*arguments):
        released.wait(60)
        raise MemoryError("too [large]")

    monkeypatch.setattr(screen, "diff_attempts", stuck)
    async with ui() as app:
        app.send("w", "d")
        await app.until("Comparing…")
        app.send("t")
        await app.pilot.pause()
        assert app.app.theme == "light"
        released.set()
        await app.until("Could not compare them: MemoryError: too [large]")


def test_the_first_pair_is_the_one_that_decided_the_verdict():
    stalled = loop(("a", False), ("b", False), ("b", False), ("b", False))
    assert default_pair(stalled) == (2, 3)
    assert default_pair(loop(("a", False), ("b", True), ("c", True))) == (1, 2)
    assert [default_pair(stalled, attempt) for attempt in (1, 4)] == [(1, 2), (3, 4)]


def test_the_grid_of_a_long_loop_keeps_both_sides_in_view():
    grid = Grid.of(loop(*((f"draft {n}", False) for n in range(30))))
    heading, *rows = grid.lines((2, 29), 120, 6)
    assert heading.plain.split() == ["1", "2", "3", "28", "29", "30"]
    assert [row.plain[:4] for row in rows if row.plain[0] != " "] == ["a  2", "b 29"]
