from dataclasses import replace

from reflectrace.core import attributes as attr
from tests.tui.stores import draft, episode, review, write


def run(variant, task, passed):
    *steps, root = episode(f"{variant} {task}", draft(f"the answer of {variant}"), review(passed))
    return [*steps, replace(root, attributes={**root.attributes, attr.VARIANT: variant, attr.TASK: task})]


async def test_two_variants_are_compared_down_to_the_diff_of_a_task(ui, store_path):
    results = {"[b]old": (False, True), "new": (True, True)}
    runs = [
        run(name, *pair)
        for name, passes in results.items()
        for pair in zip(("Sum", "Sort"), passes, strict=True)
    ]
    write(store_path, *runs, run("other", "Count", True))
    async with ui(size=(80, 24)) as app:
        await app.press("v", "enter", "enter")
        assert "A [b]old  against  B new" in app.text
        assert ["pass", "rate", "50%", "100%"] in [line.split()[:4] for line in app.text.splitlines()]
        assert app.cursor_line.split()[1:4] == ["✗", "✓", "Sum"]
        await app.press("j")
        assert app.cursor_line.split()[1:4] == ["✓", "✓", "Sort"]
        await app.press("k", "x")
        assert "B gained 0 tasks and lost 1" in app.text
        await app.press("enter")
        assert "‹ Diff" in app.text
        assert "the answer of new" in app.text
        await app.press("1")
        await app.type("variant:other")
        await app.press("v", "enter", "enter")
        assert "have no task in common" in app.text
        await app.press("escape")
        await app.type(" task:Count")
        await app.press("v")
        assert "Comparing takes two variants, and these episodes have one." in app.notices[-1]


async def test_a_comparison_in_which_no_task_flipped_still_leads_to_a_diff(ui, store_path):
    write(store_path, run("old", "Sum", True), run("new", "Sum", True), run("new", "Count", True))
    async with ui(size=(80, 24)) as app:
        await app.press("v", "enter")
        assert "Sum" in app.cursor_line
        assert "Count" not in app.text
        await app.press("enter")
        assert "‹ Diff" in app.text
