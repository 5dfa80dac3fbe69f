"""The entries that show aligned steps."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from reflectrace.analysis.diff import Comparison
from reflectrace.analysis.diff.content import ContentDiff, canonical
from reflectrace.analysis.diff.steps import TEXT_KINDS, ComparedStep, StepDiff
from reflectrace.analysis.diff.words import Piece, diff_words, joined, kept_share
from reflectrace.core.values import is_hidden
from reflectrace.render.diff.content import (
    NO_SIGN,
    as_json,
    content_entries,
    fold_range,
    indented,
    previews,
    value_pieces,
)
from reflectrace.render.diff.page import Entry, Remark
from reflectrace.text.phrases import counted

CONTEXT_STEPS = 2
# Arguments up to this many characters stand in the call; longer ones go below it, by key.
INLINE_ARGUMENTS = 100
# Lines shown when folded: for an unchanged result, a changed result, and text that the agent wrote.
KEPT_HEIGHT, RESULT_HEIGHT, TEXT_HEIGHT = 1, 2, 4
# Folded, the diff inside one step takes at most this many entries.
MOST_ENTRIES = 12
# Results that share less are two results, and marking their words would only distract.
EDITED_RESULT = 0.5


def step_entries(comparison: Comparison, steps: list[StepDiff], *, fold: bool) -> list[Entry | Remark]:
    divergence = comparison.steps[comparison.divergence.position] if comparison.divergence else None
    groups = [list(group) for _, group in groupby(steps, lambda step: step.change == "kept")]
    items: list[Entry | Remark] = []
    attempts = (0, 0)
    for index, group in enumerate(groups):
        start, end = fold_range(group, index, len(groups) - 1, CONTEXT_STEPS)
        # Do not fold a short run: that an attempt repeated the same steps is what the user needs to see.
        folds = fold and group[0].change == "kept" and end - start > 2 * CONTEXT_STEPS
        for position, step in enumerate(group):
            if folds and start <= position < end:
                if position == start:
                    items.append(Remark(f"⋯ {counted(end - start, 'step')} kept"))
                continue
            reached = (_attempt(step.left, attempts[0]), _attempt(step.right, attempts[1]))
            if comparison.left.index is None and reached != attempts:
                items.append(_attempt_remark(*reached))
            attempts = reached
            if step is divergence:
                items.append(Remark("paths part here", style="yellow", ruled=True))
            items += _one_step(step, fold)
    return items


def _attempt(move: ComparedStep | None, current: int) -> int:
    return move.step.attempt or current if move else current


def _attempt_remark(left: int, right: int) -> Remark:
    return Remark(
        f"attempt {left}" if left == right else f"attempt {left or '–'} against {right or '–'}", ruled=True
    )


def _one_step(step: StepDiff, fold: bool) -> Iterator[Entry | Remark]:
    items = _text_step_entries(step, fold) if step.step.kind in TEXT_KINDS else _call_entries(step, fold)
    for index, item in enumerate(items):
        yield replace(item, continues=index > 0) if isinstance(item, Entry) else item


def _text_step_entries(step: StepDiff, fold: bool) -> list[Entry | Remark]:
    """What the agent said follows the step's name, on the same line if it is one paragraph."""
    body = _body(step.result, fold, KEPT_HEIGHT if step.change == "kept" else TEXT_HEIGHT, always_marked=True)
    names = {move.step.name for move in step.sides}
    entries = [item for item in body if isinstance(item, Entry) and not item.code and not item.label]
    alone = len(body) == 1 or [entry.change for entry in entries] == ["removed", "added"]
    if alone and len(entries) == len(body) and len(names) == 1:
        return [replace(entry, label=f"{step.step.name}: ", sign=None) for entry in entries]
    return [_title(step), *indented(body)]


def _call_entries(step: StepDiff, fold: bool) -> list[Entry | Remark]:
    title = _title(step)
    items: list[Entry | Remark] = [title]
    if not _fits_in_call(step):
        items += indented(_body(step.given, fold, RESULT_HEIGHT, always_marked=True))
    if step.step.kind == "memory" and step.result.fields:
        return [*items, *indented(_lessons(step.result, fold))]
    result = _body(step.result, fold, KEPT_HEIGHT if step.result.same else RESULT_HEIGHT, style="dim")
    sides_with_arrow: set[int] = set()
    for item in result:
        # One arrow on each side, at the start of the result.
        sides = {"removed": {0}, "added": {1}}.get(item.change, {0, 1}) if isinstance(item, Entry) else {0, 1}
        if isinstance(item, Entry) and sides_with_arrow.isdisjoint(sides):
            sign = item.sign if len(step.sides) > 1 else NO_SIGN
            items.append(replace(item, label=f"→ {item.label}", left_label=None, sign=sign))
        else:
            items += indented([item])
        sides_with_arrow |= sides
    return items


def _lessons(lessons: ContentDiff, fold: bool) -> Iterator[Entry]:
    """A lesson's identity is its text, so one that was reworded is another lesson."""
    height = KEPT_HEIGHT if fold else None
    for field in lessons.fields:
        yield from previews(ContentDiff(field.left, field.right, field.change == "kept"), height)


def _body(
    content: ContentDiff, fold: bool, height: int, *, style: str = "", always_marked: bool = False
) -> list[Entry | Remark]:
    if not fold:
        return content_entries(content, fold=False)
    share = kept_share(piece for row in content.rows for piece in row.pieces)
    if content.same is not False or (share < EDITED_RESULT and not always_marked):
        return [*previews(content, height, style)]
    items = content_entries(content, fold=True, context=1)
    if len(items) > MOST_ENTRIES + 1:
        return [*items[:MOST_ENTRIES], Remark("⋯ more changes in this step")]
    return items


def _title(step: StepDiff) -> Entry:
    numbers = (step.left.action if step.left else None, step.right.action if step.right else None)
    inline = _fits_in_call(step)
    old, new = (_call(move, inline) if move else "" for move in (step.left, step.right))
    pieces = [Piece(old, new)]
    if step.left and step.right and step.left.step.name == step.right.step.name:
        by_key = inline and all(isinstance(move.given, dict) and move.given for move in step.sides)
        pieces = _by_key(step.left, step.right) if by_key else diff_words(old, new, code=True)
    style = "bold" if step.step.kind == "tool" else ""
    if step.change in ("added", "removed"):
        style += " green" if step.change == "added" else " red"
    return Entry(step.change, pieces, code=old != new, numbers=numbers, style=style.strip())


def _fits_in_call(step: StepDiff) -> bool:
    for move in step.sides:
        if isinstance(move.given, str):
            fits = "\n" not in move.given.strip() and len(move.given) <= 4 * INLINE_ARGUMENTS
        else:
            fits = len(move.call[2]) <= INLINE_ARGUMENTS and "\\n" not in move.call[2]
        if not fits:
            return False
    return True


def _call(move: ComparedStep, inline: bool) -> str:
    name, given = move.step.name, move.given
    if not inline or given is None or given == {}:
        return name
    if isinstance(given, dict):
        return f"{name}({', '.join(f'{key}={as_json(value)}' for key, value in given.items())})"
    if is_hidden(given):
        return f"{name}(hidden)"
    # The action of a plain log is its own text, which has the tool's name in it or has none.
    written_out = isinstance(given, str) and (given.lstrip().startswith(name) or name == "action")
    return given if written_out else f"{name}({as_json(given)})"


def _by_key(old: ComparedStep, new: ComparedStep) -> list[Piece]:
    def both(text: str) -> Piece:
        return Piece(text, text)

    pieces = [both(f"{new.step.name}(")]
    commas = ["", ""]
    for key in old.given | new.given:
        if key not in new.given:
            pieces.append(Piece(f"{commas[0]}{key}={as_json(old.given[key])}", ""))
        elif key not in old.given:
            pieces.append(Piece("", f"{commas[1]}{key}={as_json(new.given[key])}"))
        elif canonical(old.given[key]) == canonical(new.given[key]):
            pieces += [Piece(*commas), both(f"{key}={as_json(new.given[key])}")]
        else:
            pieces += [Piece(*commas), both(f"{key}="), *value_pieces(old.given[key], new.given[key])]
        commas = [
            ", " if key in move.given else comma for move, comma in zip((old, new), commas, strict=True)
        ]
    return joined([*pieces, both(")")])
