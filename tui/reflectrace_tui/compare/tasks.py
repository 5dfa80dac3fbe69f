"""The tasks that two variants share, each with an episode of both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.text import Text

from reflectrace.analysis.reporting.comparison import VariantComparison
from reflectrace.model import EpisodeSummary
from reflectrace.render.columns import fitted
from reflectrace.render.episode.listing import attempt_results, task_title
from reflectrace.render.report.compare import passes_cell
from reflectrace.store.interface import EpisodeReader
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import counted
from reflectrace_tui.widgets.lines import CursorView

# The tasks that did not flip are looked for among this many of each variant's newest episodes.
_NEWEST = 500
_RESULT_CELLS = 6


@dataclass(frozen=True, slots=True)
class SharedTask:
    a: EpisodeSummary
    b: EpisodeSummary
    # For a task that flipped, the share of each variant's runs that passed.
    pass_rates: tuple[float, float] | None = None


def shared_tasks(reader: EpisodeReader, selection: Selection, found: VariantComparison) -> list[SharedTask]:
    """Those that flipped come first, and then those whose attempts went differently."""
    ids = [one for flip in found.flipped for one in (flip.a_episode, flip.b_episode)]
    by_id = {episode.id: episode for episode in (reader.summaries(Selection(ids=ids)) if ids else [])}
    flipped = [
        SharedTask(by_id[flip.a_episode], by_id[flip.b_episode], (flip.a_pass_rate, flip.b_pass_rate))
        for flip in found.flipped
        if flip.a_episode in by_id and flip.b_episode in by_id
    ]
    a, b = (
        reader.summaries(replace(selection, variant=name, reruns=False), limit=_NEWEST)
        for name in (found.a, found.b)
    )
    listed = {(task.b.agent, task.b.task) for task in flipped}
    others = [task for task in _newest_pairs(a, b) if (task.b.agent, task.b.task) not in listed]
    return [*flipped, *sorted(others, key=lambda task: task.a.results == task.b.results)]


def _newest_pairs(a: Sequence[EpisodeSummary], b: Sequence[EpisodeSummary]) -> Iterator[SharedTask]:
    """As in the comparison, a task belongs to its agent, unless the variants share no agent."""
    by_agent = not {episode.agent for episode in a}.isdisjoint(episode.agent for episode in b)
    left, right = (
        {
            (episode.agent if by_agent else None, episode.task): episode
            for episode in reversed(side)
            if episode.task is not None and episode.status != "running"
        }
        for side in (a, b)
    )
    return (SharedTask(episode, right[task]) for task, episode in left.items() if task in right)


class TaskList(CursorView):
    FIXED = 1

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self._tasks: Sequence[SharedTask] = ()

    @property
    def highlighted(self) -> SharedTask | None:
        return self._tasks[self.cursor] if self._tasks else None

    def show(self, found: VariantComparison, tasks: Sequence[SharedTask]) -> None:
        """The cursor stays on its task."""
        was, self._tasks = self.highlighted, tasks
        self.border_title = f"B gained {counted(found.gained, 'task')} and lost {found.lost:,}"
        self.border_subtitle = f"{len(tasks):,} of {found.tasks:,} tasks" if len(tasks) < found.tasks else ""
        self.set_count(len(tasks))
        self.place(next((index for index, task in enumerate(tasks) if was and task.b.task == was.b.task), 0))

    def draw(self, index: int, width: int) -> Text:
        if index < 0:
            a, b, title = (Text(name, "bold dim") for name in ("A", "B", "task"))
        else:
            task = self._tasks[index]
            a, b = map(_result, (task.a, task.b), task.pass_rates or (None, None))
            title = task_title(task.b)
        results = (fitted(result, _RESULT_CELLS, right=True) for result in (a, b))
        return Text.assemble(self.pointer(index), *results, "  ", title)


def _result(episode: EpisodeSummary, pass_rate: float | None) -> Text:
    """The episode's attempts, unless the runs of the task disagree."""
    if pass_rate is None or pass_rate in (0, 1):
        return attempt_results(episode, _RESULT_CELLS - 1)
    return Text(passes_cell(pass_rate).text)
