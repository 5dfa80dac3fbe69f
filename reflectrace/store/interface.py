"""What the command line, the UI and scripts may ask of a store, whichever kind it is."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from reflectrace.analysis.causes.many import Signals
from reflectrace.journal.launch import Launch
from reflectrace.model import Episode, EpisodeSummary
from reflectrace.store.queries.aggregates import Aggregates
from reflectrace.store.queries.lessons import LessonQueries
from reflectrace.store.selection import Selection

Order = Literal["newest", "oldest", "worst", "attempts", "tokens", "cost", "task", "agent"]


@dataclass(frozen=True, slots=True)
class Totals:
    episodes: int
    stuck: int
    running: int
    spans: int
    cost_usd: float | None
    cost_partial: bool
    stuck_cost_usd: float | None
    # The replays and forks among the episodes, and among the stuck.
    reruns: int = 0
    stuck_reruns: int = 0


class EpisodeReader(Protocol):
    """For one thread at a time, unless its class says otherwise. `opening.open_reader` gives one."""

    @property
    def name(self) -> str:
        """The store's path or URL, safe to show to the user."""

    @property
    def window(self) -> str | None:
        """How far back, such as `24h`, a selection with no `since` and no ids looks. None is no limit."""

    @property
    def keeps_signals(self) -> bool:
        """Where it does not, `signals` fetches every selected episode."""

    def refresh(self, progress: Callable[[int, int], None] | None = None) -> int:
        """Catches up with agents, and returns a number that changes when the contents do. Cheap to poll."""

    def close(self) -> None: ...

    def summaries(
        self, selection: Selection, order: Order = "newest", limit: int | None = None, offset: int = 0
    ) -> list[EpisodeSummary]: ...

    def position(self, selection: Selection, order: Order, episode_id: str) -> int | None:
        """Where `summaries` has the episode, from 0. None when it is not among them."""

    def totals(self, selection: Selection) -> Totals: ...

    def known_ids(self, ids: Iterable[str]) -> set[str]: ...

    def resolve(self, name: str) -> str:
        """The id that `last`, or the start of an id, stands for."""

    def episode(self, name: str) -> Episode: ...

    def launch(self, episode_id: str) -> Launch | None:
        """The command that recorded the episode. An imported episode has none."""

    def episodes(self, selection: Selection) -> Iterator[Episode]:
        """Whole episodes, roughly oldest first, and in bounded memory."""

    def aggregates(self, selection: Selection) -> AbstractContextManager[Aggregates]:
        """Queries for counts and sums over the selected episodes. Call them through `store.reports`."""

    def lesson_queries(self, selection: Selection) -> AbstractContextManager[LessonQueries]:
        """Queries about the selected episodes' lessons. Call them through `store.reports`."""

    def signals(self, selection: Selection) -> AbstractContextManager[Signals]:
        """What the selected episodes' causes are found from. Call it through `store.reports`."""
