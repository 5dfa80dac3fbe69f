import pytest

from reflectrace.core import attributes as attr
from reflectrace_tui.diff.screen import DiffScreen
from reflectrace_tui.episode.screen import EpisodeScreen
from reflectrace_tui.episode.tree import waterfall
from tests.tui.stores import LESSON, MEDIAN, draft, episode, id_of, request, review, step, write

AGENT = """
    import sys
    import reflectrace as rt

    @rt.tool
    def wait(name):
        print(flush=True)
        return sys.stdin.readline()

    with rt.episode(task="Live"):
        for name in ("first", "second", "third"):
            wait(name)
"""


async def test_stepping_shows_tokens_and_memory_as_they_stood(ui, filled):
    async with ui("Stalker's director") as app:
        assert "step 0 of 10 · 0 of 200 tokens · $0 of $0.0020" in app.text
        await app.press("l", "l", "l")
        assert "step 3 of 10 · 100 of 200 tokens · $0.0010 of $0.0020" in app.text
        assert "memory · 0 lessons" in app.text
        await app.press("]", "h")
        assert f"+ {LESSON}" in app.text
        await app.press("m")
        assert "lesson 1  written in attempt 1" in app.text


async def test_jumps_by_attempt_finding_and_match(ui, filled):
    async with ui("Write median(xs)") as app:
        await app.press("n")
        assert "generate write" in app.cursor_line
        assert "! repeated_output" in app.text
        await app.press("X", "G")
        assert "▸ attempt 4" in app.cursor_line
        await app.press("[")
        assert "▸ attempt 3  ✗ 0.6  same as 1" in app.cursor_line
        await app.type("EXPECTED 2.5")
        assert "found in 5 steps" in app.text
        assert "step 8 of 12" in app.text
        assert "llm small" in app.cursor_line
        await app.press("N", "N")
        assert "step 3 of 12" in app.text


async def test_lineage_leads_into_another_episode_and_back(ui, filled):
    async with ui() as app:
        await app.press("enter", "l")
        stalker = "Stalker's director"
        assert f"recalls ← episode {id_of(stalker)[:8]} {stalker}" in app.text
        await app.press("enter", "a")
        assert "Episode · 1 jump in  Stalker's director" in app.text
        assert "memory write" in app.cursor_line
        await app.click("comes from")
        assert "reflect diagnose" in app.cursor_line
        await app.press("enter", "enter")
        assert "3 jumps in" in app.text
        await app.press("escape", "escape", "escape")
        assert "Episode  Solaris's director" in app.text
        assert "memory read" in app.cursor_line
        await app.press("escape")
        assert "5 episodes" in app.text


async def test_a_small_screen_shows_the_text_of_steps_and_folds_the_rest(ui, filled):
    async with ui("Stalker's director", size=(80, 24)) as app:
        for text in ("Stalker → A 1979 film.", "Moscow", "✗ That is the wrong city.", LESSON):
            assert text in app.text
        assert (" ms" in app.text, "memory · " in app.text) == (False, False)
        await app.press("b", "l", "l")
        assert "300 ms" in app.cursor_line
        assert "judged by" not in app.text
        await app.press("enter")
        assert "a judged by" in app.text
        await app.press("a")
        assert "critique judge" in app.cursor_line
        assert "judged by" not in app.text


async def test_the_likeliest_cause_leads_to_its_proof_and_the_points_to_their_grid(ui, store_path):
    lasting = "The [bold]second claim\x1b[2J has no source, so no reader of this essay can check it against the record."
    steps = []
    for attempt in range(3):
        others = "".join(f"- Row {attempt}{row} of the table has no unit.\n" for row in range(14))
        steps += [draft(f"Essay {attempt}"), review(False, f"Findings:\n{others}- {lasting}")]
    write(store_path, episode("Essay", *steps))
    async with ui("Essay", size=(80, 24)) as app:
        assert "✗ 15 points: Row 00 of the table has no unit." in app.text
        assert "Likeliest cause  repeated_point" in app.text
        assert "Try: " in app.text
        await app.press("p")
        assert "+ ● ●  The [bold]second claim␛[2J has no source" in app.text
        await app.press("G")
        assert "+  Row 213 of the table" in app.text
        await app.press("w")
        assert "critique judge" in app.cursor_line
        assert "- The [bold]second claim␛[2J has no source" in app.text
        await app.press("escape")
        assert "◇ episode" in app.cursor_line


async def test_what_was_inferred_is_marked(ui, store_path):
    ask, critic = ("user", "Write a line about rain."), ("system", "You are a strict critic.")
    first, fault = "Rain falls on the quiet town all night.", "FAIL: the line names no colour at all."
    second = "Grey rain falls on the quiet town all night."
    requests = (
        request(ask, reply=first),
        request(critic, ("user", first), reply=fault),
        request(ask, ("assistant", first), ("user", fault), reply=second),
        request(critic, ("user", second), reply="PASS"),
    )
    write(store_path, episode("Rain", *requests))
    async with ui("Rain") as app:
        for mark in ("✓ converged · inferred", "attempt 1  ✗  inferred", "~generate", "~critique"):
            assert mark in app.text
        await app.press("d")
        assert "attempt 1 ✗ failed (inferred)  →  attempt 2 ✓ passed (inferred)" in app.text


async def test_a_damaged_episode_is_marked(ui, store_path):
    write(store_path, episode("Torn", draft("a"), review(False), draft("b"), review(True)))
    [journal] = store_path.glob("journal/*.jsonl")
    header, *lines = journal.read_bytes().splitlines(keepends=True)
    lines[2] = lines[2].replace(b'"status":', b'"status"?')
    journal.write_bytes(header + b"".join(lines))
    async with ui("Torn") as app:
        assert "damaged · ? unknown" in app.text
        assert "The record of this episode is damaged" in app.text


async def test_a_wrong_answer_does_not_lead_with_a_tick(ui, store_path, cli):
    outcome = step("other", "outcome", attributes={attr.CORRECT: False})
    steps = episode("Sum", draft("5"), review(False), draft("6"), review(True), outcome)
    next(one for one in steps if one.name == "outcome").role = "outcome"
    write(store_path, steps)
    shown = cli("show", "last").out
    assert "! converged, but wrong" in shown
    assert "attempt 2  ! passed, but wrong" in shown
    assert "→  attempt 2 ! passed, but wrong" in cli("diff", "last", "1", "2").out
    async with ui("Sum") as app:
        assert [line for line in app.text.splitlines() if "✓" in line and "critique" not in line] == []
        assert "◇ episode  ✗!" in app.text


async def test_it_plays_to_the_end_and_is_scrubbed_with_the_mouse(ui, filled):
    async with ui("Release note") as app:
        app.send(*"++++", "space")
        await app.until("step 6 of 6")
        await app.until("paused 16x")
        await app.until("clarity ━━━━━━──── 6 (-2)")
        x, y = app.place_of("●")
        await app.pilot.mouse_down(offset=(x, y))
        await app.pilot.hover(offset=(x // 2, y))
        await app.pilot.mouse_up(offset=(x // 2, y))
        await app.settle()
        assert "step 2 of 6" in app.text


async def test_an_error_has_its_traceback(ui, filled):
    async with ui("Weather") as app:
        assert "The episode ended with an exception." in app.text
        assert "p points" not in app.text
        await app.press("n")
        assert 'File "agent.py", line 7, in fetch' in app.text
        await app.press("d")
        assert app.notices == ["This episode has no second attempt to compare."]


async def test_values_and_the_id_are_copied_whole(ui, filled):
    async with ui("Write median(xs)") as app:
        await app.press("l", "l", "y")
        assert app.app.clipboard == MEDIAN
        await app.press("c", "enter")
        assert app.app.clipboard == "Write Python."
        await app.press("Y")
        assert app.app.clipboard == id_of("Write median(xs)")


async def test_a_running_episode_is_followed_until_its_process_dies(ui, script):
    agent = script(AGENT, wait=False)
    agent.stdout.readline()
    async with ui() as app:
        assert "● running Live" in app.text
        await app.press("enter")
        assert "● following" in app.text
        assert "This step is still running." in app.text
        print(file=agent.stdin, flush=True)
        await app.until("step 2 of 2")
        await app.press("k")
        print(file=agent.stdin, flush=True)
        await app.until("step 1 of 3")
        await app.press("f")
        assert "step 3 of 3" in app.text
        agent.kill()
        agent.communicate()
        await app.until("The process died in this step.")
        await app.press("g")
        assert "The process died before the episode ended." in app.text
        assert "died in → " in app.text


@pytest.mark.parametrize("screen", [EpisodeScreen, DiffScreen])
def test_every_key_has_its_action(screen):
    """Textual ignores a key whose action does not exist."""
    names = {binding.action.partition("(")[0] for binding in screen.BINDINGS}
    assert [name for name in names if not hasattr(screen, f"action_{name}")] == []


def test_the_shortest_step_leaves_a_mark_in_the_waterfall():
    assert waterfall(0, 1, 4) == "━━━━"
    assert waterfall(0.375, 0.75, 4) == " ╺━ "
    assert waterfall(0, 0, 4) == "╸   "
    assert waterfall(1, 1, 4) == "   ╺"
