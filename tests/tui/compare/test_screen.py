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
        assert ["pass", "rate", "50%", "100%"] in [line.split()[1:5] for line in app.text.splitlines()]
        assert app.cursor_line.split()[1:4] == ["✗", "✓", "Sum"]
        await app.press("x")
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
