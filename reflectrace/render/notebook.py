"""What the Python API returns, as HTML for a notebook. It is drawn by the same code as the commands' output."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from rich.console import Console, RenderableType
from rich.text import Text

from reflectrace.analysis.causes.cause import CauseReport
from reflectrace.analysis.causes.episode import causes_of
from reflectrace.analysis.diff.comparison import Diff
from reflectrace.analysis.reporting.comparison import VariantComparison
from reflectrace.analysis.reporting.figures import Report
from reflectrace.analysis.reporting.lessons import LessonReport
from reflectrace.analysis.trials import TrialResult
from reflectrace.model import Episode
from reflectrace.render.diff.comparison import render_comparison
from reflectrace.render.document.html import html_fragment
from reflectrace.render.document.parts import Drawing, Part, Section, faint
from reflectrace.render.episode.listing import SHORT_ID
from reflectrace.render.episode.tree import render_episode
from reflectrace.render.episode.why import render_why
from reflectrace.render.report.causes import cause_sections
from reflectrace.render.report.compare import comparison_sections
from reflectrace.render.report.lessons import lesson_sections
from reflectrace.render.report.sections import report_sections
from reflectrace.render.report.trial import trial_sections
from reflectrace.text.phrases import counted

# In characters. It fits a notebook on a laptop, and is enough for a diff side by side.
_WIDTH = 110
# A notebook saves every output in its file, so a huge episode is cut.
_MOST_LINES = 200
_MOST_COMPARISONS = 10
_MOST_CAUSES = 3
_MOST_LESSONS = 50


def notebook_html(result: object) -> str:
    return html_fragment(_sections(result))


def _sections(result: object) -> list[Section]:
    match result:
        case Episode():
            return [Section(f"Episode {result.id[:SHORT_ID]}", list(_episode(result)))]
        case Diff():
            return [Section("What changed", list(_diff(result)))]
        case CauseReport():
            return cause_sections(result)
        case Report():
            return report_sections(result)
        case VariantComparison():
            return comparison_sections(result)
        case LessonReport():
            return lesson_sections(replace(result, lessons=result.lessons[:_MOST_LESSONS]))
        case TrialResult():
            return trial_sections(result)
    raise TypeError(f"A {type(result).__name__} cannot be shown as HTML.")


def _episode(episode: Episode) -> Iterator[Part]:
    short_id = episode.id[:SHORT_ID]
    yield Drawing("Steps", _lines(render_episode(episode, _WIDTH), f"reflectrace show {short_id}"), True)
    if causes := causes_of(episode)[:_MOST_CAUSES]:
        yield Drawing("Why", _lines(render_why(episode, causes), f"reflectrace why {short_id}"), True)


def _diff(diff: Diff) -> Iterator[Part]:
    if not diff.pairs:
        yield faint("The episode has fewer than two attempts: there is nothing to compare.")
    for comparison in islice(diff.comparisons(), _MOST_COMPARISONS):
        left, right = comparison.left, comparison.right
        first, second = left.episode.id[:SHORT_ID], right.episode.id[:SHORT_ID]
        title = f"Attempt {left.index} → {right.index} of {first}" if left.index else f"{first} → {second}"
        names = f"{first} {left.index} {right.index}" if left.index else f"{first} {second}"
        lines = render_comparison(comparison, width=_WIDTH).lines
        yield Drawing(title, _lines(lines, f"reflectrace diff {names}"), True)
    if more := len(diff.pairs[_MOST_COMPARISONS:]):
        yield faint(f"Not shown: {counted(more, 'later pair')} of attempts. Ask for one by its two numbers.")


def _lines(parts: Iterable[RenderableType], command: str) -> list[Text]:
    """`command` prints the whole."""
    console = Console(width=_WIDTH, force_jupyter=False, markup=False, emoji=False, highlight=False)
    wrapped = (line for part in parts for line in console.render_lines(part, pad=False) or [[]])
    lines = [
        Text.assemble(*((text, style or "") for text, style, _ in line))
        for line in islice(wrapped, _MOST_LINES + 1)
    ]
    if len(lines) > _MOST_LINES:
        lines[-1] = Text(f"⋯ cut after {_MOST_LINES} lines. For all of it: {command}", "dim")
    return lines
