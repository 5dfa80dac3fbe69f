"""A process in which no model request goes out unless a fork has reached its live part."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from reflectrace.analysis.loop.inference.roles import as_recorded
from reflectrace.analysis.tree import Tree
from reflectrace.capture import interception, settings, sinks, steps
from reflectrace.capture.frames import Frame
from reflectrace.capture.interception import Asked, Identity, Opening, Route
from reflectrace.capture.recording import Recording, new_id
from reflectrace.core import attributes as attr
from reflectrace.core.errors import DivergenceError, ReflectraceError
from reflectrace.core.values import Json, strings_in
from reflectrace.integrations import instrumentation, process
from reflectrace.integrations.options import Options
from reflectrace.journal.launch import Launch
from reflectrace.model import Episode, EpisodeSummary, Step
from reflectrace.providers.http import Request
from reflectrace.providers.registry import ModelRequest, recognise
from reflectrace.rerun import guard, keys, varying
from reflectrace.rerun import plan as plans
from reflectrace.rerun.bystander import Bystander, NearestTape
from reflectrace.rerun.checked import Checked
from reflectrace.rerun.forker import Forker
from reflectrace.rerun.generators import Generators
from reflectrace.rerun.plan import Plan
from reflectrace.rerun.replayer import Replayer
from reflectrace.rerun.reworded import recording_reworded_as
from reflectrace.rerun.spending import Spending
from reflectrace.rerun.tape import Matcher, Tape
from reflectrace.rerun.traffic import Traffic
from reflectrace.rerun.varying import Varying
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import quoted

# Steps outside any episode are served from at most this many traces, recorded within a day of the episode.
_MOST_LOOSE = 5000
# Of other recordings of one task, so many of the nearest in time are compared with the call.
_MOST_RIVALS = 8
_MOST_OF_A_RUN = 100


class _Beginning(NamedTuple):
    id: str
    opening: Opening
    # The first step and those inside it, up to the first request.
    steps: list[Step]


def _beginning_of(run: Episode) -> _Beginning:
    tree = Tree(as_recorded(run.steps))
    first = next((step for step in tree.by_time if step.role != "episode"), None)
    inside = sorted([first, *tree.descendants(first)], key=lambda step: step.start_ns) if first else []
    early = list(takewhile(lambda step: step.kind != "llm", inside))
    opener = first.name if first and len(early) == len(inside) else None
    return _Beginning(run.id, Opening(run.task, run.steps[0].content.get("input", {}), opener), early)


class Session:
    def __init__(self, plan: Plan, rules: Sequence[re.Pattern[str] | Callable[[str], str]] = ()) -> None:
        self.plan = plan
        self._matcher = Matcher([*map(re.compile, plan.ignore), *rules], None if plan.strict else Varying())
        self.origin = self._load(plan.episode_id)
        tape = Tape(self.origin.steps, self._matcher)
        self.target = (
            Forker(self.origin.id, tape, plan.change) if plan.change else Replayer(self.origin.id, tape)
        )
        self.live = Checked()
        self.traffic = Traffic(self.target, self.live)
        self._generators = Generators()
        self._spending = Spending(plan.account) if plan.account else None
        self._module_client = keys.ModuleClient(self.origin)
        self._lock = threading.RLock()
        self._taken: set[str] = set()
        self._series: dict[tuple[object, ...], Replayer] = {}
        self._remote: dict[str, Replayer] = {}
        self._recorded = {self.target.episode_id}
        self._environment: dict[str, str | None] = {}
        # Set where `run` or `instrument` was recording, which then has to group the requests in the same way.
        self._options = Options.recorded_in(self.origin.steps)
        self._stop_instrumenting: Callable[[], None] = lambda: None

    def start(self) -> None:
        if settings.disabled():
            raise ReflectraceError("Nothing can be replayed under REFLECTRACE_DISABLED: unset it.")
        if interception.session is not None:
            raise ReflectraceError("A replay or fork is already running in this process: end it first.")
        changes = keys.dummy_keys(self.plan, self.origin)
        changes[plans.VARIABLE] = self.plan.as_json()
        changes |= self._options.variables(os.environ) if self._options else {}
        self._environment = {name: os.environ.get(name) for name in changes}
        os.environ.update(changes)
        steps.set_up()
        if self._options or interception.automatic:
            self._stop_instrumenting = instrumentation.start(self._options)
        keys.install()
        self._module_client.start()
        guard.install()
        guard.allows_network = self.plan.allow_network
        self.traffic.start()
        if self._matcher.varies:
            self._matcher.varies.start()
        interception.session = self

    def stop(self) -> None:
        self._stop_instrumenting()
        interception.session = None
        self.traffic.stop()
        self._module_client.stop()
        self._generators.release()
        if self._matcher.varies:
            self._matcher.varies.stop()
        for name, value in self._environment.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})

    def problem(self) -> DivergenceError | None:
        """How the episode has left its recording, taking it to be over."""
        if self.target.divergence is not None:
            return self.target.divergence
        sentence = self.target.left_over() if self.target.calls_begun else never_ran(self.origin)
        return None if sentence is None else DivergenceError(sentence)

    def checked(self) -> Checked:
        """Comparisons are those of the episode. What ran live is of the whole process, since it may cost money."""
        return replace(
            self.target.checked,
            live_steps=dict(self.live.live_steps),
            varying=sorted(self._matcher.varied),
            live_requests=self.live.live_requests,
            live_connections=self.live.live_connections,
        )

    def adopt_episode(self, recording: Recording, parent: Frame | None, identity: Identity) -> dict[str, Any]:
        outer = parent.recording.director if parent else None
        identity = self._as_recorded(identity)
        key = (identity.agent, identity.variant, identity.task, identity.series)
        with self._lock:
            if isinstance(outer, Forker) and outer.spends:
                director: Replayer = Forker(outer.origin, Tape((), self._matcher), outer.change, live=True)
                self._recorded.add(director.episode_id)
            else:
                director = self._series.get(key) or self._director_for(identity, outer)
            if identity.series is not None:
                self._series[key] = director
            director.calls_begun += 1
            if not director.spends:
                self._generators.start_as_in(director.recorded_call())
        recording.episode_id, recording.history = director.episode_id, director.history
        self._attach(recording, director)
        change = self.plan.change
        about = {attr.RERUN: "fork" if change else "replay", attr.ORIGIN: director.origin}
        described = change and recording.snapshots.take(change.describe())
        return about | ({attr.FORKED_AT: change.at, attr.CHANGE: described} if change else {})

    def adopt(self, recording: Recording, ticket: Json = None) -> None:
        with self._lock:
            if ticket is None or ticket["origin"] is None:
                self._attach(recording, self._loose())
                return
            key = str(recording.episode_id)
            if key not in self._remote:
                tape = Tape(self._load(ticket["origin"]).steps, self._matcher)
                change = self.plan.change if ticket["origin"] == self.origin.id else None
                forker = change and Forker(ticket["origin"], tape, change, live=ticket["spends"])
                self._remote[key] = forker or Replayer(ticket["origin"], tape)
                self._recorded |= {key} if ticket["origin"] == self.origin.id else set()
            self._attach(recording, self._remote[key])

    def route(self, request: Request) -> Route | None:
        if (asked := recognise(request)) is None:
            # Here too, since a connection that is kept open makes no new socket.
            guard.refuse(Replayer.may_connect, "sent an HTTP request")
            return None
        if route := interception.in_its_step(asked, lambda parent: _route_in(parent, asked)):
            return route
        running = self.target.calls_begun > self.target.calls_ended
        if running and self.target.spends:
            if self._spending and (ending := self._spending.before_request(new_id(8), asked)):
                raise self.target.diverge(ending)
            self.live.live_requests += 1
            return None
        sentence = (
            f"The code made a request to {asked.target.model} outside every step, where none is recorded."
        )
        raise self.target.diverge(sentence) if running else DivergenceError(sentence)

    def awaits(self, identity: Identity) -> bool:
        with self._lock:
            chosen = self._recording_of(self._as_recorded(identity))
            return chosen is not None and chosen.id not in self._taken

    def opening_with(self, first: Asked, inner: Asked) -> Opening | None:
        def is_like(step: Step, asked: Asked) -> bool:
            is_named_so = (step.kind, step.name) == (asked.kind, asked.name)
            return is_named_so and self._matcher.same(step.content.get("input"), asked.given)

        def in_turn(reader: Reader) -> _Beginning:
            """Where the steps are given nothing of their task, only the order tells the tasks apart."""
            own = reader.launch(self.origin.id)
            alike = [one for one in found[:_MOST_OF_A_RUN] if reader.launch(one.id) == own]
            return min(alike, key=lambda one: one.steps[0].start_ns, default=found[0])

        with self._lock:
            found = [
                one
                for one in self._beginnings
                if one.id not in self._taken and one.steps and is_like(one.steps[0], first)
                if any(is_like(step, inner) for step in one.steps)
            ]
            if len({one.opening.task for one in found}) > 1:
                found = [self._read(in_turn)]
            return found[0].opening if found else None

    def _attach(self, recording: Recording, director: Replayer) -> None:
        recording.director, recording.silent = director, recording.episode_id not in self._recorded
        director.live, director.generators = self.live, self._generators
        director.allows_network, director.spending = self.plan.allow_network, self._spending
        # No live export: a backend should show only what really happened.
        recording.sink = sinks.journal_for(self.plan.store)

    def _as_recorded(self, identity: Identity) -> Identity:
        """An agent with no name has its script's, and the edited copy of that script has another."""
        if self.plan.same_command or not self.plan.change or identity.agent != process.name():
            return identity
        launch = self._launch
        was_unnamed = launch and launch.main and Path(launch.main.file).stem == self.origin.agent
        return identity._replace(agent=str(self.origin.agent)) if was_unnamed else identity

    @cached_property
    def _launch(self) -> Launch | None:
        launch: Launch | None = self._read(lambda reader: reader.launch(self.origin.id))
        return launch

    def _director_for(self, identity: Identity, outer: object) -> Replayer:
        chosen = self._recording_of(identity) or self._automatic_recording_of(identity)
        if chosen is None and self.plan.change and outer is None:
            chosen = self._reworded_recording_of(identity)
        if chosen is None:
            what = f"{identity.agent} on {quoted(identity.task or 'no task')}"
            sentence = (
                f"The code ran {what}, which has no recording. The one to replay is {_title(self.origin)}."
            )
            raise outer.diverge(sentence) if isinstance(outer, Replayer) else DivergenceError(sentence)
        fresh = chosen.id not in self._taken
        self._taken.add(chosen.id)
        if chosen.id == self.origin.id and fresh:
            return self.target
        if self.plan.change and outer is None and chosen.id != self.origin.id:
            return Bystander(chosen.id, NearestTape(chosen.steps, self._matcher))
        return Replayer(
            chosen.id, Tape(chosen.steps, self._matcher), outer if isinstance(outer, Replayer) else None
        )

    def _recording_of(self, identity: Identity) -> Episode | None:
        """The recording for a call: the one being replayed if it fits as well as any, else the nearest best fit."""

        def same_input(episode: Episode) -> bool:
            return self._matcher.same(episode.steps[0].content.get("input", {}), identity.given)

        def is_its_task(episode: Episode) -> bool:
            return self._matcher.same(episode.task, identity.task) or (
                bool(identity.given) and same_input(episode)
            )

        def fit(episode: Episode) -> tuple[bool, ...]:
            return episode.id not in self._taken, episode.variant == identity.variant, same_input(episode)

        origin = self.origin
        found = [origin] if origin.agent == identity.agent and is_its_task(origin) else []
        if self.plan.same_command and (in_turn := self._next_of_its_run(identity)):
            found.insert(0, in_turn)
        if not found or not all(fit(found[0])):
            selection = _runs_of(identity)
            rivals = [
                run for run in self._summaries(selection) if run.task == identity.task and run.id != origin.id
            ]
            rivals.sort(key=lambda run: (run.id in self._taken, abs(run.started_at - origin.started_at)))
            found += [self._load(run.id) for run in rivals[:_MOST_RIVALS]]
        if (
            not found
            and self._matcher.varies
            and varying.may_vary(self._matcher.as_text([identity.task, identity.given]))
        ):
            return next((run for run in self._runs_nearby(identity) if is_its_task(run)), None)
        return max(found, key=fit, default=None)

    def _automatic_recording_of(self, identity: Identity) -> Episode | None:
        """One that began with a tool or an embedding got its task's name later, so only its input can be compared."""
        left = (
            run.id
            for run in self._beginnings
            if run.id not in self._taken and self._matcher.same(run.opening.given, identity.given)
        )
        return None if (found := next(left, None)) is None else self._load(found)

    def _reworded_recording_of(self, identity: Identity) -> Episode | None:
        def of_its_command(reader: Reader) -> list[_Beginning]:
            own, near = reader.launch(self.origin.id), self._beginnings[:_MOST_OF_A_RUN]
            alike = [run for run in near if reader.launch(run.id) == own]
            # With one process a task, the other commands show what the template is.
            return alike if len(alike) > 1 else near

        prompts = {run.id: " ".join(strings_in(run.opening.given)) for run in self._read(of_its_command)}
        found = recording_reworded_as(" ".join(strings_in(identity.given)), prompts, self._taken)
        return None if found is None else self._load(found)

    @cached_property
    def _beginnings(self) -> list[_Beginning]:
        """Of the automatic episodes. Those that began nearest to the one to replay come first."""
        if self._options is None:
            return []
        selection = Selection(agent=self.origin.agent, reruns=False, **self._same_day())
        found = self._read(
            lambda reader: [
                (abs(run.started_at - self.origin.started_at), run.id, _beginning_of(run))
                for run in reader.episodes(selection)
                if attr.AUTOMATIC in run.steps[0].attributes
            ]
        )
        return [beginning for _, _, beginning in sorted(found)]

    def _runs_nearby(self, identity: Identity) -> Iterator[Episode]:
        """The agent's recordings that are left, whatever their task, which may hold a fresh id or the time."""
        runs = self._summaries(Selection(agent=identity.agent, reruns=False, **self._same_day()))
        left = [run for run in runs if run.id not in self._taken]
        left.sort(key=lambda run: abs(run.started_at - self.origin.started_at))
        return (self._load(run.id) for run in left[:_MOST_OF_A_RUN])

    def _next_of_its_run(self, identity: Identity) -> Episode | None:
        """Of the task's recordings by the process that made the one to replay, the earliest that is left."""

        def earliest(reader: Reader) -> str | None:
            selection = _runs_of(identity)
            left = [one for one in reader.summaries(selection, "oldest") if one.id not in self._taken]
            near = sorted(left, key=lambda run: abs(run.started_at - self.origin.started_at))[:_MOST_OF_A_RUN]
            own = reader.launch(self.origin.id)
            alike = (run for run in sorted(near, key=lambda run: run.started_at) if run.task == identity.task)
            return next((run.id for run in alike if reader.launch(run.id) == own), None)

        if identity.agent == self.origin.agent and identity.task != self.origin.task:
            for run in self._its_whole_run:
                if run.task == identity.task and run.id not in self._taken:
                    return self._in_use(run)
        found = self._read(earliest)
        return None if found is None else self.origin if found == self.origin.id else self._load(found)

    @cached_property
    def _its_whole_run(self) -> list[Episode]:
        """The agent's recordings by that process, oldest first, unless there are too many to hold.

        They are read at once, since opening the store costs more than replaying an episode.
        """

        def read(reader: Reader) -> list[Episode]:
            selection = Selection(agent=self.origin.agent, reruns=False, **self._same_day())
            runs = reader.summaries(selection, "oldest", limit=_MOST_OF_A_RUN + 1)
            if len(runs) > _MOST_OF_A_RUN:
                return []
            own = reader.launch(self.origin.id)
            ids = [run.id for run in runs if reader.launch(run.id) == own]
            return list(reader.episodes(Selection(ids=ids))) if ids else []

        return sorted(self._read(read), key=lambda run: run.started_at)

    def _loose(self) -> Replayer:
        """One for each outermost step, so that a divergence in one does not stop the next."""
        return Replayer(None, self._loose_tape)

    @cached_property
    def _loose_tape(self) -> Tape:
        start = self.origin.started_at
        near = self._summaries(Selection(loose=True, **self._same_day()))
        ids = [run.id for run in sorted(near, key=lambda run: abs(run.started_at - start))[:_MOST_LOOSE]]
        traces = (
            self._read(lambda reader: list(reader.episodes(Selection(loose=True, ids=ids)))) if ids else []
        )
        begun = self.origin.steps[0].start_ns
        loose = (step for trace in traces for step in trace.steps)
        return Tape(loose, self._matcher, order=lambda step: abs(step.start_ns - begun))

    def _same_day(self) -> dict[str, Any]:
        start, day = self.origin.started_at, timedelta(days=1)
        return {"since": start - day, "before": start + day}

    def _summaries(self, selection: Selection) -> list[EpisodeSummary]:
        return list(self._read(lambda reader: reader.summaries(selection)))

    def _load(self, episode_id: str) -> Episode:
        return self._in_use(self._read(lambda reader: reader.episode(episode_id)))

    def _in_use(self, episode: Episode) -> Episode:
        if self._matcher.varies:
            self._matcher.varies.add_recording(episode.steps)
        return episode

    def _read(self, ask: Callable[[Reader], Any]) -> Any:
        # Closed each time: the agent may fork, and DuckDB does not survive that.
        reader = Reader(Path(self.plan.source))
        try:
            return ask(reader)
        finally:
            reader.close()


def _route_in(parent: Frame, asked: ModelRequest) -> Route | None:
    director = parent.recording.director
    return director.route(parent, asked) if isinstance(director, Replayer) else None


def _runs_of(identity: Identity) -> Selection:
    return Selection(agent=identity.agent, task=identity.task, task_may_be_part=False, reruns=False)


def _title(episode: Episode) -> str:
    return f"{episode.agent} on {quoted(episode.task or 'no task')}"


def never_ran(episode: Episode) -> str:
    return f"The code never ran {_title(episode)}, which is episode {episode.id[:8]}."
