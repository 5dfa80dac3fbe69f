"""Judge many episodes: the sums come from the store, and the statistics and words from the analysis.

Replays and forks are no evidence of how an agent does, and are always left out.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf

from reflectrace.analysis.causes.cause import Cause, CauseReport
from reflectrace.analysis.causes.changes import with_changes
from reflectrace.analysis.causes.episode import causes_of
from reflectrace.analysis.causes.many import find_causes, top_causes
from reflectrace.analysis.reporting.checks import Check, Limit, run_checks
from reflectrace.analysis.reporting.comparison import VariantComparison, make_comparison
from reflectrace.analysis.reporting.figures import Report
from reflectrace.analysis.reporting.lessons import LessonReport, make_lesson_report
from reflectrace.analysis.reporting.report import make_report
from reflectrace.analysis.reporting.tallies import Tally
from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode
from reflectrace.store.interface import EpisodeReader
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import quoted

# Enough to start on. `list` has the rest.
MOST_CASES = 5
MOST_CAUSES = 3
# So that a report on a large store takes no longer than on a small one.
_LATEST_FOR_CAUSES = 1000
_RECOVERED = ("converged", "improving")
# Of the tasks that flipped each way.
MOST_FLIPS = 1000
_MOST_VARIANTS_NAMED = 12
_TASK_CHARACTERS = 160
_FORKS_NEED_A_COMMAND = (
    "This store saved no command for some of these episodes, as with any that were imported."
    " To fork one, add the command that runs the agent, as in `-- python agent.py`."
)


def report(
    reader: EpisodeReader, selection: Selection, by: Sequence[str] = (), budget_s: float | None = None
) -> Report:
    if budget_s is not None and not 0 < budget_s < inf:
        raise ReflectraceError(f"The latency budget must be a number of seconds above 0, not {budget_s}.")
    by = list(dict.fromkeys(by))
    with reader.aggregates(replace(selection, reruns=False)) as aggregates:
        groups = aggregates.tallies(by, budget_s) if by else {}
        whole = aggregates.tallies((), budget_s).get((), Tally())
        stuck = aggregates.cases("max_stuck", 0, MOST_CASES)
    # Where no group mixes agents or variants, grouping by more would add nothing.
    apart = groups and all(tally.counts.setups == 1 for tally in groups.values())
    describe = partial(
        make_report,
        budget_s=budget_s,
        by=("agent", "variant") if apart else by,
        by_result=_by_result(selection),
    )
    return replace(
        describe(whole),
        costliest_stuck=stuck,
        groups=[
            replace(describe(tally), group=dict(zip(by, key, strict=True))) for key, tally in groups.items()
        ],
    )


def _by_result(selection: Selection) -> bool:
    return bool(selection.verdicts or selection.findings or selection.causes)


def causes(reader: EpisodeReader, selection: Selection, limit: int | None = None) -> CauseReport:
    """A filter on the verdict narrows the stuck episodes, and leaves those that they are compared with."""
    verdicts = (*selection.verdicts, *_RECOVERED) if selection.verdicts else ()
    with reader.signals(replace(selection, verdicts=verdicts, reruns=False)) as signals:
        found = find_causes(signals, limit)
    # Only a local store keeps signals, and only its episodes can be forked.
    if not reader.keeps_signals:
        return found
    changed = with_changes(found, reader.episode).causes
    return replace(
        found,
        causes=[_noting_command(reader, cause, [one.episode for one in cause.examples]) for cause in changed],
    )


def episode_causes(reader: EpisodeReader, episode: Episode, limit: int | None = None) -> list[Cause]:
    return [_noting_command(reader, cause, [episode.id]) for cause in causes_of(episode)[:limit]]


def _noting_command(reader: EpisodeReader, cause: Cause, episode_ids: Sequence[str]) -> Cause:
    return replace(cause, needs_command=bool(cause.change) and not any(map(reader.launch, episode_ids)))


def with_causes(found: Report, reader: EpisodeReader, selection: Selection) -> Report:
    """Apart from `report`, which sums in the database and is quick enough to be asked for again and again."""
    if not found.costliest_stuck or not reader.keeps_signals:
        return found
    if found.episodes > 2 * _LATEST_FOR_CAUSES:
        latest = [
            episode.id
            for verdicts in (selection.verdicts or ["stuck"], _RECOVERED)
            for episode in reader.summaries(replace(selection, verdicts=verdicts), limit=_LATEST_FOR_CAUSES)
        ]
        selection = replace(selection, ids=latest)
        note = (
            f"The causes rest on the latest {_LATEST_FOR_CAUSES:,} stuck and recovered episodes each, at most."
            " `reflectrace why` takes all."
        )
        found = replace(found, notes=[*found.notes, note])
    return replace(found, causes=top_causes(causes(reader, selection, MOST_CAUSES), MOST_CAUSES))


def compare(reader: EpisodeReader, selection: Selection, a: str, b: str) -> VariantComparison:
    if a == b:
        raise ReflectraceError(f"Both variants are {quoted(a)}: name two different ones.")
    if selection.variant is not None:
        raise ReflectraceError("A filter on the variant would leave one side empty: drop it.")
    with reader.aggregates(replace(selection, reruns=False)) as aggregates:
        pairing = aggregates.pairing(a, b, MOST_FLIPS)
        for name, side in ((a, pairing.a), (b, pairing.b)):
            if not side.episodes:
                known = ", ".join(map(quoted, aggregates.variants(_MOST_VARIANTS_NAMED)))
                hint = f"The commonest are {known}." if known else "Name one with rt.episode(variant=)."
                raise ReflectraceError(f"No finished episode here has the variant {quoted(name)}. {hint}")
    if not pairing.paired:
        raise ReflectraceError(_why_unpaired(reader, selection, a, b))
    return make_comparison(a, b, pairing, by_result=_by_result(selection))


def _why_unpaired(reader: EpisodeReader, selection: Selection, a: str, b: str) -> str:
    """A task of each shows whether a setting has got into their names."""
    tasks = [
        quoted(episode.task, _TASK_CHARACTERS) if episode.task else "unnamed"
        for name in (a, b)
        for episode in reader.summaries(replace(selection, variant=name, reruns=False), "task", limit=1)
    ]
    return (
        f"{quoted(a)} and {quoted(b)} have no task in common, so they cannot be paired."
        f" Their first tasks are {' and '.join(tasks)}. A task that you do not name is named after the input,"
        " so a setting in the input keeps variants apart. Name it with rt.episode(task=), or in LangGraph"
        " pass the setting in the config instead of the state."
        " `reflectrace report --by variant` shows the variants side by side."
    )


def check(
    reader: EpisodeReader, selection: Selection, limits: Sequence[tuple[Limit, float | str]]
) -> list[Check]:
    """Empty when no selected episode has finished."""
    with reader.aggregates(replace(selection, reruns=False)) as aggregates:
        tally = aggregates.tallies().get((), Tally())
        if tally.counts.episodes == tally.counts.running:
            return []
        return [
            replace(check, episodes=aggregates.cases(check.name, check.limit, MOST_CASES))
            if check.passed is False
            else check
            for check in run_checks(make_report(tally), tally, limits)
        ]


def lessons(reader: EpisodeReader, selection: Selection, limit: int | None = None) -> LessonReport:
    """The counts are of all the lessons, and the list is of the first `limit`."""
    with reader.lesson_queries(replace(selection, reruns=False)) as queries:
        known = queries.known()
        found = make_lesson_report(*known)
        shown = found.lessons[:limit]
        sources = queries.sources(lesson.id for lesson in shown)
    ids = {lesson.id for lesson in shown}
    forked = {tally.fork_episode for tally in known[0] if tally.id in ids}
    if not all(map(reader.launch, filter(None, forked))):
        found = replace(found, notes=[*found.notes, _FORKS_NEED_A_COMMAND])
    return replace(found, lessons=[replace(lesson, source=sources.get(lesson.id)) for lesson in shown])
