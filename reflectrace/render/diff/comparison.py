"""A comparison as lines of text, for the command line and the UI alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from rich.text import Text

from reflectrace.analysis.diff import Comparison
from reflectrace.analysis.diff.alignment import Change
from reflectrace.analysis.diff.content import ContentDiff, diff_content
from reflectrace.analysis.diff.prompts import MessageDiff, PromptDiff
from reflectrace.analysis.diff.steps import StepDiff
from reflectrace.analysis.diff.words import Piece, kept_share
from reflectrace.render.diff.content import content_entries, fold_range, indented, previews
from reflectrace.render.diff.header import draw_header, side_name
from reflectrace.render.diff.page import Entry, Page, Remark
from reflectrace.render.diff.points import draw_points
from reflectrace.render.diff.steps import step_entries
from reflectrace.render.text import one_line
from reflectrace.text.phrases import counted

View = Literal["trajectory", "output", "prompt"]
# The UI can also give the points a page of their own.
ScreenView = View | Literal["points"]

# An answer of one paragraph, up to this many characters, is worth reading even if it did not change.
SHORT_OUTPUT = 600
# In a pane, this many lines are in view from the first edit on. The header takes at most this share of the height,
# and at least the lines for the sides, the scores, a critique and a reflection.
LINES_FROM_EDIT = 4
_HEADER_SHARE, _LEAST_HEADER = 0.38, 5


@dataclass(frozen=True, slots=True)
class RenderedDiff:
    """`lines` are wrapped already. `changes` holds the index of the line at which each change starts."""

    lines: list[Text]
    changes: list[int]
    # The first line with removed or added text.
    first_edit: int | None = None


def render_comparison(
    comparison: Comparison,
    *,
    width: int,
    view: ScreenView | None = None,
    fold: bool = True,
    colour: bool = True,
    height: int | None = None,
) -> RenderedDiff:
    """The header, then one view. By default: the trajectory if it adds anything, the output, and the points.

    Given the `height` of a pane, a folded header is shortened to leave room for the first edit.
    """
    header, body = Page(width, colour=colour), Page(width, colour=colour)
    _draw_view(body, comparison, view, fold)
    header_height = None
    if height and fold:
        spare = height - (body.first_edit or 0) - LINES_FROM_EDIT
        header_height = max(_LEAST_HEADER, min(round(height * _HEADER_SHARE), spare))
    # The view of the points would only repeat the critique.
    with_notes = not (fold and view == "points" and comparison.points)
    draw_header(header, comparison, fold=fold, height=header_height, with_notes=with_notes)
    above = len(header.lines)
    first_edit = None if body.first_edit is None else above + body.first_edit
    return RenderedDiff(header.lines + body.lines, [above + line for line in body.changes], first_edit)


def _draw_view(page: Page, comparison: Comparison, view: ScreenView | None, fold: bool) -> None:
    if view == "trajectory":
        _draw_trajectory(page, comparison, list(comparison.steps), fold)
    elif view == "points" and comparison.points:
        draw_points(page, comparison.points, fold=fold, alone=True)
    elif view == "points":
        page.heading("Points", "unknown: a side has no critique that says what is wrong")
    elif view == "prompt":
        _draw_prompts(page, comparison, fold)
    else:
        if view is None and (steps := _steps_besides_output(comparison)):
            _draw_trajectory(page, comparison, steps, fold)
        _draw_output(page, comparison, fold)
        if view is None and comparison.output.same is None and not comparison.divergence:
            _draw_reflections(page, comparison, fold)
        if view is None and comparison.points:
            draw_points(page, comparison.points, fold=fold)


def _steps_besides_output(comparison: Comparison) -> list[StepDiff]:
    sides = (comparison.left, comparison.right)
    if any(len(side.attempts) > 1 for side in sides):
        return list(comparison.steps)
    drafts = {id(side.final.draft) for side in sides if side.output is not None}
    return [
        step
        for step in comparison.steps
        if step.step.kind != "generate" or not all(id(move.step) in drafts for move in step.sides)
    ]


def _draw_trajectory(page: Page, comparison: Comparison, steps: list[StepDiff], fold: bool) -> None:
    page.heading("Trajectory", _path_summary(comparison, steps))
    if steps:
        page.columns(side_name(comparison.left), side_name(comparison.right))
        page.draw(step_entries(comparison, steps, fold=fold))


def _path_summary(comparison: Comparison, steps: list[StepDiff]) -> str:
    actions = [step for step in steps if step.step.kind == "tool"]
    if not actions:
        return _tally([step.change for step in steps], "step") if steps else "no steps were recorded"
    before = sum(step.left is not None for step in actions)
    counts = Counter(step.change for step in actions)
    if comparison.divergence is None:
        same = "the same action" if before == 1 else f"the same {before:,} actions"
        return same + (f", {counts['changed']:,} with another result" if counts["changed"] else "")
    others = "".join(f", {counts[how]:,} {how}" for how in ("changed", "added", "removed") if counts[how])
    kept = f"{counts['kept']:,} of {counted(before, 'action')} kept"
    return f"{kept}{others} · paths part at action {comparison.divergence.action}"


def _tally(changes: Sequence[Change], noun: str) -> str:
    counts = Counter(changes)
    found = [(counts[change], change) for change in ("changed", "added", "removed", "kept") if counts[change]]
    return ", ".join(
        f"{counted(n, noun) if index == 0 else f'{n:,}'} {how}" for index, (n, how) in enumerate(found)
    )


def _draw_output(page: Page, comparison: Comparison, fold: bool) -> None:
    output = comparison.output
    page.heading("Output", _output_summary(comparison))
    if output.hidden:
        return
    if output.same is None:
        # The side that is known is shown as it is: against an unknown text nothing counts as added.
        known = output.right if output.left is None else output.left
        output, fold = diff_content(known, known), False
    items = content_entries(output, fold=fold and not _is_short(output), numbered=True)
    if output.same is False:
        page.columns(side_name(comparison.left), side_name(comparison.right))
    page.draw(items, paired=output.same is False)


def _is_short(output: ContentDiff) -> bool:
    return bool(output.same) and len(output.rows) == 1 and len(output.left) < SHORT_OUTPUT


def _output_summary(comparison: Comparison) -> str:
    output = comparison.output
    unknown = [side_name(side) for side in (comparison.left, comparison.right) if side.output is None]
    if unknown:
        return "unknown: none was recorded" + (f" for {unknown[0]}" if len(unknown) == 1 else "")
    if output.hidden:
        verdict = {True: "identical", False: "different", None: "unknown"}[output.same]
        return f"{verdict}; the text was not recorded"
    if output.same:
        return "identical" if output.left else "identical, and empty"
    if output.fields:
        return _tally([field.change for field in output.fields if field.change != "kept"], "field")
    if output.left.split() == output.right.split():
        return "only white space changed"
    if any(row.code for row in output.rows):
        return _tally([row.change for row in output.rows if row.change != "kept"], "line")
    share = kept_share(piece for row in output.rows for piece in row.pieces)
    return f"{min(share, 0.99):.0%} kept" if share >= 0.01 else "replaced"


def _draw_reflections(page: Page, comparison: Comparison, fold: bool) -> None:
    """For a log with no outputs or actions, the reflections are the only thing left to compare."""
    reflections = diff_content(comparison.left.final.reflection, comparison.right.final.reflection)
    if reflections.same is not None and not reflections.hidden:
        page.heading("Reflection after each", "identical" if reflections.same else "")
        if not reflections.same:
            page.columns(side_name(comparison.left), side_name(comparison.right))
            page.draw(content_entries(reflections, fold=fold))


def _draw_prompts(page: Page, comparison: Comparison, fold: bool) -> None:
    names = side_name(comparison.left), side_name(comparison.right)
    prompts = comparison.prompts
    if prompts:
        page.heading(
            "Prompt", _tally([message.change for prompt in prompts for message in prompt.messages], "message")
        )
        page.columns(*names)
        page.draw([item for prompt in prompts for item in _prompt_entries(prompt, fold, len(prompts) > 1)])
        return
    drafts = (side.final.draft for side in (comparison.left, comparison.right))
    arguments = diff_content(*(draft.input or None if draft else None for draft in drafts))
    if arguments.same is None:
        page.heading("Prompt", "unknown: no model request was recorded")
        return
    page.heading("Prompt", "no model request was recorded; these are the arguments of the draft's step")
    page.columns(*names)
    page.draw(content_entries(arguments, fold=fold))


def _prompt_entries(prompt: PromptDiff, fold: bool, titled: bool) -> Iterator[Entry | Remark]:
    if titled:
        yield Remark(one_line(prompt.name), style="bold")
    if prompt.settings.same is False or not fold:
        yield from content_entries(prompt.settings, fold=fold, context=0)
    groups = [list(group) for _, group in groupby(prompt.messages, lambda message: message.change == "kept")]
    for index, group in enumerate(groups):
        start, end = fold_range(group, index, len(groups) - 1, 1)
        folds = fold and group[0].change == "kept"
        for position, message in enumerate(group):
            if not folds or not start <= position < end:
                yield from _message_entries(message, fold)
            elif position == start:
                yield Remark(f"⋯ {counted(end - start, 'message')} kept")


def _message_entries(message: MessageDiff, fold: bool) -> Iterator[Entry | Remark]:
    role = Piece(
        "" if message.change == "added" else message.role, "" if message.change == "removed" else message.role
    )
    yield Entry(message.change, [role], style="bold")
    body = (
        previews(message.text, 1, "dim")
        if fold and message.text.same
        else content_entries(message.text, fold=fold)
    )
    # The first change in a message is reached by way of its role.
    first = next((item for item in body if isinstance(item, Entry) and item.change != "kept"), None)
    yield from indented(replace(first, continues=True) if first and item is first else item for item in body)
