"""How things stood at the cursor: the step, the tokens, the cost, and the lessons in memory."""

from rich.text import Text

from reflectrace.render import marks
from reflectrace.render.text import one_line
from reflectrace_tui.episode.timeline import Timeline
from reflectrace_tui.widgets.bars import dotted


def progress(timeline: Timeline, index: int, *, totals: bool) -> Text:
    """With `totals`, each figure is followed by that of the whole episode."""
    whole, spent = timeline.episode.usage, timeline.spent(index)
    parts = [Text(f"step {timeline.step_number(index):,} of {len(timeline.steps):,}")]
    if whole.tokens is not None:
        of = f" of {marks.tokens(whole)}" * totals
        parts.append(Text.assemble(marks.tokens(spent) if spent else "0", (of, "dim"), " tokens"))
    if whole.cost_usd is not None:
        of = f" of {marks.cost(whole)}" * totals
        parts.append(Text.assemble(marks.cost(spent) if spent else "$0", (of, "dim")))
    return dotted(*parts)


def memory_lines(timeline: Timeline, index: int, height: int) -> tuple[str, list[Text]]:
    """A title, and the latest lessons. Those that the step under the cursor deals with stand out."""
    held, key = timeline.memory(index), timeline.rows[index].key
    lines = [
        Text.assemble(
            ("+ " if use.step == key and use.operation != "read" else "• ", "cyan"),
            (one_line(use.text), "" if use.step == key else "dim"),
        )
        for use in held[-height:]
    ]
    return f"memory · {marks.counted(len(held), 'lesson')}", lines or [Text("empty so far", "dim")]
