"""The episodes of a store that an export covers, and their spans."""

from collections import OrderedDict
from collections.abc import Callable, Container, Iterator
from dataclasses import replace

from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode
from reflectrace.recorded.digests import without_content
from reflectrace.spans.encoding import episode_spans
from reflectrace.spans.span import Span
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection

# A link into another episode needs that step's trace. Lessons are mostly recent, and older ones are fetched.
_MOST_REMEMBERED = 10_000


class OutgoingEpisodes:
    def __init__(self, reader: Reader, selection: Selection, *, content: bool) -> None:
        self.reader = reader
        self.selection = selection
        self.content = content
        # Steps outside any episode are chosen by the same filters, except that a task must match in full.
        self.selections = (selection, replace(selection, loose=True, task_may_be_part=False))
        self.episode_count, self.loose_count = (reader.totals(part).episodes for part in self.selections)
        self.on_progress: Callable[[int, int], None] = lambda done, total: None
        self._traces: OrderedDict[str, dict[str, str]] = OrderedDict()

    def episodes(self, *, loose: bool = True) -> Iterator[Episode]:
        """With `loose`, the traces of steps outside any episode follow, in an episode's shape."""
        done, total = 0, self.episode_count + (self.loose_count if loose else 0)
        for selection in self.selections if loose else [self.selection]:
            for episode in self.reader.episodes(selection):
                self._remember(episode)
                yield episode if self.content else without_content(episode)
                self.on_progress(done := done + 1, total)

    def spans(self, episode: Episode, without: Container[str] = ()) -> Iterator[Span]:
        return episode_spans(episode, without, self._trace_of)

    def _trace_of(self, episode_id: str, step_id: str) -> str | None:
        if episode_id not in self._traces:
            try:
                self._remember(self.reader.episode(episode_id))
            except ReflectraceError:
                return None  # it has just been pruned
        return self._traces[episode_id].get(step_id)

    def _remember(self, episode: Episode) -> None:
        link_targets = (step for step in episode.steps if step.kind in ("memory", "reflect"))
        self._traces[episode.id] = {step.id: step.trace_id for step in link_targets}
        if len(self._traces) > _MOST_REMEMBERED:
            self._traces.popitem(last=False)
