"""The sections of `compare`."""

from collections.abc import Iterator, Sequence

from reflectrace.analysis.reporting.comparison import Contrast, VariantComparison
from reflectrace.analysis.reporting.tallies import Flip
from reflectrace.analysis.reporting.wording import Formatter, percent, points, score, signed, tenths, whole
from reflectrace.render import marks
from reflectrace.render.document.parts import (
    Cell,
    Part,
    Row,
    Section,
    Table,
    closing,
    faint,
    figure,
    from_trace,
    id_cell,
    opening,
)
from reflectrace.render.episode.listing import task_name
from reflectrace.render.text import one_line
from reflectrace.text.phrases import counted, money

_FLIPS_SHOWN = 10


def comparison_sections(found: VariantComparison, scope: str = "") -> list[Section]:
    title = f"{one_line(found.a, 60)} (A) against {one_line(found.b, 60)} (B)"
    facts = [scope, f"{counted(found.tasks, 'task')} run by both", "brackets hold 95% intervals"]
    sections = [
        opening(title, " · ".join(filter(None, facts)), found.summary),
        Section("Task by task", list(_measures(found))),
    ]
    for name, count, gained in (("Gained by B", found.gained, True), ("Lost by B", found.lost, False)):
        if flips := [flip for flip in found.flipped if (flip.b_pass_rate > flip.a_pass_rate) is gained]:
            sections.append(Section(f"{name}: {counted(count, 'task')}", list(_flips(flips, count))))
    return sections + closing(found.notes)


def _measures(found: VariantComparison) -> Iterator[Part]:
    # The last item is the direction that is better, if there is one.
    measures: list[tuple[str, Contrast | None, Formatter, int]] = [
        ("pass rate", found.pass_rate, percent, 1),
        ("first attempt", found.first_pass_rate, percent, 1),
        ("score", found.score, score, 1),
        ("attempts", found.attempts, tenths, -1),
        ("tokens", found.tokens, whole, -1),
        ("cost", found.cost_usd, money, -1),
        ("latency", found.duration_s, marks.duration, -1),
    ]
    if found.pass_rate_within_cap:
        within = f"within {counted(found.shared_cap or 0, 'attempt')}"
        measures.insert(2, (within, found.pass_rate_within_cap, percent, 1))
    if found.unjudged and (found.unjudged.a or found.unjudged.b):
        measures.insert(1, ("unjudged", found.unjudged, percent, 0))
    rows: list[Row] = [
        [
            Cell(name),
            Cell(formatter(contrast.a)),
            Cell(formatter(contrast.b)),
            figure(contrast.difference, points if formatter is percent else signed(formatter)),
            _better_or_worse(contrast, better) if better else Cell(),
            Cell(whole(contrast.difference.n)),
        ]
        for name, contrast, formatter, better in measures
        if contrast
    ]
    yield Table(
        ["measure", "A", "B", "B less A", "B is", "tasks"], rows, words=["measure", "B is"], spare=["tasks"]
    )
    if unknown := [name for name, contrast, _, _ in measures if not contrast and name != "first attempt"]:
        yield faint(f"Not known for both variants: {', '.join(unknown)}.")


def _better_or_worse(contrast: Contrast, better: int) -> Cell:
    word, style = {1: ("better", "green"), -1: ("worse", "red"), 0: ("unclear", "dim")}[
        contrast.difference.sign * better if contrast.settled else 0
    ]
    return Cell(word, style=style)


def _flips(flips: Sequence[Flip], count: int) -> Iterator[Part]:
    rows: list[Row] = [
        [
            from_trace(task_name(flip.task, flip.question), 60),
            passes_cell(flip.a_pass_rate),
            passes_cell(flip.b_pass_rate),
            id_cell(flip.a_episode),
            id_cell(flip.b_episode),
        ]
        for flip in flips[:_FLIPS_SHOWN]
    ]
    yield Table(["task", "A", "B", "id A", "id B"], rows, words=["task", "id A", "id B"])
    more = f"{count - len(rows):,} more are in --json. " if count > len(rows) else ""
    yield faint(f"{more}Open a pair with: reflectrace diff ID_A ID_B")


def passes_cell(share: float) -> Cell:
    return {0.0: Cell("✗", style="red"), 1.0: Cell("✓", style="green")}.get(share, Cell(percent(share)))
