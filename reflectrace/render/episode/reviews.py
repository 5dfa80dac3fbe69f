"""A review's verdict and its scores by dimension, each against the review before."""

from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size

from reflectrace.model import Attempt, Episode, Review
from reflectrace.render.diff.wrap import Styled
from reflectrace.render.episode.blocks import Block
from reflectrace.render.text import one_line
from reflectrace.text.phrases import score_phrase

_BAR_CELLS = 10
_NAME_CELLS = 18
# Scores do not say what they are out of. A bar is full at the first of these that none of the episode's exceeds.
_USUAL_SCALES = (1, 5, 10, 100)
_VERDICTS = {True: ("✓ passed", "green"), False: ("✗ failed", "red"), None: ("no pass or fail", "dim")}


def review_block(episode: Episode, review: Review | Attempt, before: Review | Attempt | None) -> Block:
    parts = [_VERDICTS[review.passed]]
    if review.score is not None:
        parts += [(" · ", "dim"), *_moved(review.score, before.score if before else None)]
    return Block.of("review", [*parts, *_dimensions(episode, review, before)])


def _dimensions(
    episode: Episode, review: Review | Attempt, before: Review | Attempt | None
) -> Iterator[Styled]:
    if not review.scores:
        return
    top = max(score for attempt in (review, *episode.attempts) for score in (attempt.scores or {}).values())
    scale = next((usual for usual in _USUAL_SCALES if top <= usual), top)
    names = {name: one_line(name, _NAME_CELLS) for name in review.scores}
    width = min(_NAME_CELLS, max(map(cell_len, names.values())))
    for name, score in review.scores.items():
        full = round(max(0, score) / scale * _BAR_CELLS)
        yield f"\n{set_cell_size(names[name], width)} ", ""
        yield from (("━" * full, "blue"), ("─" * (_BAR_CELLS - full) + " ", "dim"))
        yield from _moved(score, (before.scores or {}).get(name) if before else None)


def _moved(score: float, before: float | None) -> list[Styled]:
    if before is None or before == score:
        return [(score_phrase(score), "")]
    sign, style = ("+", "green") if score > before else ("-", "red")
    return [(score_phrase(score), ""), (f" ({sign}{score_phrase(abs(score - before))})", style)]
