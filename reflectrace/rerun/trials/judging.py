"""Pass or fail, also where the critic is code that was not marked.

Such a critic shows only in the feedback that it puts into the next request, so a pass leaves no trace but the
loop's ending early. Without this, every fork that a change mends would be of unknown result.
"""

from typing import NamedTuple

from reflectrace.analysis.trials import Judge, result_of
from reflectrace.core import attributes as attr
from reflectrace.model import Episode
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection


class FullLength(NamedTuple):
    """How long a loop with such a critic runs when no draft passes."""

    attempts: int
    requests: int


class FullLengths:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._by_agent: dict[tuple[str | None, str | None], FullLength | None] = {}

    def of(self, episode: Episode) -> FullLength | None:
        """Its own if it was stuck, else that of its agent's longest recording. None where passes can be seen."""
        if episode.stuck:
            return _full_length(episode)
        kin = (episode.agent, episode.variant)
        if kin not in self._by_agent:
            runs = self._reader.summaries(Selection(agent=episode.agent, reruns=False))
            alike = (run for run in runs if (run.agent, run.variant) == kin and run.status == "ok")
            longest = max(alike, key=lambda run: run.attempt_count, default=episode)
            self._by_agent[kin] = _full_length(self._reader.episode(longest.id))
        return self._by_agent[kin]


def judged(episode: Episode, full: FullLength | None) -> tuple[bool | None, Judge | None]:
    result = result_of(episode)
    if full is None or result[1] == "outcome" or not episode.attempts or episode.attempts[-1].critiques:
        return result
    *earlier, last = episode.attempts
    # Where no feedback was recognised, all the requests are in one attempt.
    is_short = episode.attempt_count < full.attempts if earlier else _requests_in(episode) < full.requests
    is_a_repeat = any(attempt.output == last.output for attempt in earlier)
    return is_short and episode.status == "ok" and not is_a_repeat, "early_end"


def _full_length(episode: Episode) -> FullLength | None:
    critiques = [step for attempt in episode.attempts for step in attempt.critiques]
    is_unseen = all(step.name == "feedback" and attr.INFERRED_ROLE in step.attributes for step in critiques)
    if is_unseen and result_of(episode) == (False, "critic"):
        return FullLength(episode.attempt_count, _requests_in(episode))
    return None


def _requests_in(episode: Episode) -> int:
    return sum(step.kind == "llm" and step.status == "ok" for step in episode.steps)
