"""A trial: which episodes it can take, what it will cost, and how it went."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from reflectrace.analysis.trials import TrialResult
from reflectrace.core.errors import ReflectraceError
from reflectrace.model import STUCK
from reflectrace.render.report.trial import outlook_lines, telling_pairs
from reflectrace.render.text import one_line
from reflectrace.render.trial_command import as_options
from reflectrace.rerun.plan import REQUESTS_OF
from reflectrace.rerun.trials.subjects import Design
from reflectrace.rerun.trials.trial import PreparedTrial
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import money
from reflectrace_tui.running.form import (
    NO_COMMAND,
    Ending,
    Field,
    Run,
    Values,
    command_line,
    instruction_fields,
    instruction_of,
    key_advice,
    local,
)
from reflectrace_tui.source import Source, task_titles

# In US dollars. It holds while the box is empty, wherever the models have prices.
_USUAL_LIMIT = 1.0
# To explain a refusal, this many of the newest episodes are checked for a saved command.
_CHECKED = 20
# Each is named as the option of `reflectrace trial`.
_NUMBERS = (
    Field("max_cost", "Limit $", "", "auto", is_number=True),
    Field("limit", "Newest", "50", "all", is_number=True),
    Field("runs", "Runs", "1", "1", is_number=True),
    Field("jobs", "At once", "2", "1", is_number=True),
)


@dataclass(frozen=True, slots=True)
class TrialOffer:
    """Episodes that a trial could take, under a short name, and perhaps the change to try."""

    name: str
    selection: Selection
    # Keywords of `change_for`, as in `Cause.change`. The user can edit an instruction, or add one.
    change: Mapping[str, str] = field(default_factory=dict)


def stuck_among(selection: Selection) -> Selection:
    stuck = [verdict for verdict in selection.exact_verdicts if verdict in STUCK]
    return replace(selection, verdicts=stuck or ["stuck"])


class TrialForm:
    """The first offer is chosen, and gives the change."""

    def __init__(self, source: Source, offers: Sequence[TrialOffer]) -> None:
        self._source = source
        with source.reading() as reader:
            self._store = local(reader).path
        self._selections = {offer.name: offer.selection for offer in offers}
        self._given = dict(offers[0].change)
        instruction, to = self._given.pop("add_instruction", ""), self._given.pop("to", None)
        self.title = " ".join(["Trial", *as_options(self._given)])
        self.fields: Sequence[Field] = [
            *instruction_fields(list(REQUESTS_OF), instruction, to),
            Field("episodes", "Episodes", offers[0].name, choices=list(self._selections)),
            *_NUMBERS,
        ]

    def command(self, values: Values) -> str:
        selection = self._selections[values["episodes"]]
        with self._source.reading() as reader:
            found = reader.summaries(
                replace(selection, reruns=bool(selection.ids)), limit=_count(values, "limit")
            )
        if not found:
            raise ReflectraceError("No episode matches.")
        numbers = {name: values[name] for name in ("max_cost", "runs", "jobs") if values[name]}
        if not values["max_cost"]:
            numbers["max_cost"] = f"{_USUAL_LIMIT:.2f}"
            with suppress(ReflectraceError):
                if self._trial(values).unpriced_model() is not None:
                    del numbers["max_cost"]
        options = as_options(self._given | instruction_of(values) | numbers)
        return command_line(self._store, ["trial", *(episode.id[:12] for episode in found), *options])

    def _trial(self, values: Values) -> PreparedTrial:
        design = Design(changes=self._given | instruction_of(values))
        selection = self._selections[values["episodes"]]
        runs, limit = _count(values, "runs") or 1, _count(values, "limit")
        # All of it within `reading`, so that quitting waits for the trial's own queries.
        with self._source.reading() as reader:
            try:
                if not design.has_change:
                    raise ReflectraceError(
                        "Type an instruction to try. Each episode is forked where it got stuck, with it and"
                        " without. You will see the cost before anything runs."
                    )
                return PreparedTrial(self._store, selection, design, runs=runs, limit=limit)
            except ReflectraceError:
                newest = reader.summaries(replace(selection, reruns=bool(selection.ids)), limit=_CHECKED)
                if newest and not any(local(reader).launch(episode.id) for episode in newest):
                    raise ReflectraceError(
                        f"{NO_COMMAND}\nIf you have this agent's code, copy the trial with ctrl+y,"
                        " and run it in a shell with `-- COMMAND` at its end."
                    ) from None
                raise

    def prepare(self, values: Values) -> Run:
        max_cost, jobs = _dollars(values), _count(values, "jobs") or 1
        trial, warnings = self._trial(values), []
        if max_cost is not None:
            try:
                trial.check_limit(max_cost)
            except ReflectraceError as error:
                raise ReflectraceError(f"{error} To run with no limit, empty its box.") from None
        elif (model := trial.unpriced_model()) is None:
            max_cost = _USUAL_LIMIT
        else:
            warnings.append(
                f"! No spending limit applies, since {one_line(model, 60) or 'a model'} has no known price."
                " REFLECTRACE_PRICES can give it one."
            )
        terms = [*warnings, *outlook_lines(trial.outlook, max_cost)]
        progress = _Progress()
        return Run(
            terms=terms,
            risk=terms,
            start=lambda: self._ending(trial.run(max_cost, jobs, progress.set)),
            progress=progress.get,
            stop=trial.stop,
        )

    def _ending(self, result: TrialResult) -> Ending:
        self._source.poll()
        pairs = result.pairs
        with self._source.reading() as reader:
            titles = task_titles(reader, [pair.episode for pair in telling_pairs(result)])
        if result.stopped:
            goes_on = (
                "Run it again to go on, given room under the limit. Forks that ended are not paid for twice."
            )
            said = f"The trial stopped early: {result.stopped}. {goes_on}"
            return Ending(said, failed=True, trial=result if pairs else None, titles=titles)
        if all(pair.changed.crash and pair.unchanged.crash for pair in pairs):
            said = (
                f"Every fork crashed: {pairs[0].changed.crash}"
                if pairs
                else f"No episode could be forked. {result.left_out[-1].reason}"
            )
            return Ending("\n".join([said, *key_advice(said)]), failed=True)
        return Ending("", trial=result, titles=titles)


class _Progress:
    _latest: tuple[float | None, str] = None, "Starting"

    def set(self, done: int, total: int, usd: float | None) -> None:
        self._latest = done / total, f"{done} of {total} forks" + (f", {money(usd)} spent" if usd else "")

    def get(self) -> tuple[float | None, str]:
        return self._latest


def _count(values: Values, name: str) -> int | None:
    text = values[name]
    if text and not (text.isdecimal() and int(text)):
        raise ReflectraceError(f"{text} is no count: give a whole number from 1 up.")
    return int(text) if text else None


def _dollars(values: Values) -> float | None:
    try:
        return float(values["max_cost"]) if values["max_cost"] else None
    except ValueError:
        raise ReflectraceError("The limit must be a sum in US dollars, such as 0.50.") from None
