"""Answer one episode's calls from its recording, and notice where the code leaves it."""

import threading
from collections.abc import Callable
from dataclasses import replace

from reflectrace.capture import frames
from reflectrace.capture.exchange import Exchange
from reflectrace.capture.frames import Frame
from reflectrace.capture.interception import Route
from reflectrace.capture.recording import History, StandIn, StepCall, new_id
from reflectrace.core import attributes as attr
from reflectrace.core.errors import DivergenceError
from reflectrace.core.values import Json
from reflectrace.model import Step
from reflectrace.providers.registry import ModelRequest, recognise
from reflectrace.rerun import explain
from reflectrace.rerun.checked import Checked, count
from reflectrace.rerun.generators import Generators
from reflectrace.rerun.responses import RecordedAnswer, Refusal
from reflectrace.rerun.serving import Served, refusal
from reflectrace.rerun.spending import Spending
from reflectrace.rerun.tape import Tape

# An agent that catches every error and tries again gets `Halt` after this many, which `except Exception` misses.
_MOST_REFUSALS = 100

UNREADABLE_ADVICE = (
    'Put the call in a decorated function with replay="recorded", or give the step replay="live".'
)


class Halt(BaseException):
    """Ends an agent that will not stop. The session puts the divergence in its place."""


class Replayer:
    def __init__(self, origin: str | None, tape: Tape, outer: "Replayer | None" = None) -> None:
        self.origin = origin
        self.tape = tape
        self.episode_id = new_id(16)
        self.history = History()
        self.divergence: DivergenceError | None = None
        self.calls_begun = self.calls_ended = 0
        self.on_change: Callable[[], None] = lambda: None
        # An episode inside another adds to its counts. What runs live is counted for the whole session.
        self.checked: Checked = outer.checked if outer else Checked()
        self.live = self.checked
        self.generators = Generators()
        self.allows_network = False
        self.spending: Spending | None = None
        self._has_gone_live = False
        self._outer = outer
        self._lock = threading.RLock()
        self._refusals = 0
        # By the id of each step that runs, the id of its recorded twin; and the steps with `replay="live"`.
        self._recorded_ids: dict[str, str] = {}
        self._live: set[str] = set()
        # Steps that run although no request of theirs was captured. They may ask a model in some other way.
        self._unseen: set[str] = set()
        self._handed_over = False
        self._hint = ""
        # What was recorded from this moment on is not replayed. A fork moves it to its own point.
        self._cut_ns = 2**63

    @property
    def spends(self) -> bool:
        return False

    def may_connect(self, frame: Frame) -> bool:
        return self.spends or any(around.step.id in self._live for around in frame.outwards())

    def is_in_a_live_step(self) -> bool:
        steps = (self.history.steps.get(step_id) for step_id in tuple(self._live))
        return any(step is not None and step.end_ns is None for step in steps)

    def _release_if_live(self) -> None:
        if self.spends:
            self.generators.release()
            if not self._has_gone_live:
                self._has_gone_live = True
                # Reported now, since a process that is killed reports nothing at its end.
                self.on_change()

    def may_start_a_program(self, frame: Frame) -> bool:
        return frame.step.id not in self._unseen or self.may_connect(frame)

    def diverge(self, sentence: str) -> BaseException:
        """The error to raise. Only the first divergence is kept, and every later call is refused with it."""
        if self.divergence is None:
            self.divergence = DivergenceError(sentence)
            if self._outer is not None:
                self._outer.diverge(sentence)
            self.on_change()
        self._refusals += 1
        return Halt() if self._refusals > _MOST_REFUSALS else DivergenceError(str(self.divergence))

    def stand_in(self, call: StepCall) -> StandIn | None:
        with self._lock:
            if call.step.role not in (None, "episode"):
                return None
            try:
                if call.step.role == "episode":
                    self._check_uncaptured(self.recorded_call())
                    return None
                if self.divergence is not None:
                    raise self.diverge("")
                recorded = self._recorded_for(call)
                stand_in = self._step(call, recorded)
                if self.spends and self.spending and (ending := self.spending.before_step()):
                    raise self.diverge(ending)
                self._count(call, recorded, stand_in)
                self._release_if_live()
                return stand_in
            except DivergenceError as error:
                if call.is_block:
                    raise
                return refusal(error)

    def expects(self, kind: str, name: str, given: Json) -> bool:
        alike = (step for step in self.tape.unused() if (step.kind, step.name) == (kind, name))
        return any(self.tape.matcher.same(self.tape.content_of(step).get("input"), given) for step in alike)

    def _count(self, call: StepCall, recorded: Step | None, stand_in: StandIn | None) -> None:
        if recorded is not None and isinstance(stand_in, Served):
            inside = self.tape.tree.descendants(recorded)
            self.checked.steps_served += 1
            self.checked.requests_not_compared += sum(step.kind == "llm" for step in inside)
            if recorded.kind not in ("tool", "memory"):
                count(self.checked.unchecked_steps, recorded.name)
        elif stand_in is None and (call.replay == "live" or self.spends):
            count(self.live.live_steps, call.step.name)
        elif stand_in is None and recorded is not None:
            self._check_uncaptured(recorded)

    def _check_uncaptured(self, running: Step | None) -> None:
        """Refuse code that is known to ask a model in a way that cannot be answered, before any of it has run."""
        requests = self.tape.uncaptured[running.id] if running and not self.spends else []
        requests = [step for step in requests if step.start_ns < self._cut_ns]
        self.checked.requests_not_compared += len(requests)
        around = frames.current.get()
        if running is None or self.allows_network or (around is not None and self.may_connect(around)):
            return
        if route := next(
            (step.attributes[attr.UNSEEN] for step in requests if attr.UNSEEN in step.attributes), None
        ):
            raise self.diverge(
                f"Cannot run {explain.named(running)}: it asked a model through {route}, which reflectrace cannot"
                f" read, and would do so again. {UNREADABLE_ADVICE}"
            )

    def recorded_call(self) -> Step | None:
        """The recorded call of the episode's function that the latest one stands for."""
        calls = [step for step in self.tape.tree.by_time if step.role == "episode"]
        return calls[self.calls_begun - 1] if 0 < self.calls_begun <= len(calls) else None

    def _recorded_for(self, call: StepCall) -> Step | None:
        asked = call.step
        found = self.tape.find(asked, self._recorded_ids.get(asked.parent or ""))
        if (
            found is None
            and (waiting := self.tape.unused(asked))
            and (call.is_block or not self._serves(call, waiting[0]))
        ):
            # It is going to run, so what counts is what it asks for inside, and not what it was given.
            return waiting[0]
        return found

    def _serves(self, call: StepCall, recorded: Step) -> bool:
        if call.replay is not None:
            return call.replay == "recorded"
        return recorded.kind in ("tool", "memory") or not self.tape.asks_a_model(recorded)

    def _step(self, call: StepCall, recorded: Step | None) -> StandIn | None:
        asked = call.step
        has_effects = call.replay == "recorded" or (call.replay is None and asked.kind in ("tool", "memory"))
        if recorded is None:
            like = [
                step for step in self.tape.tree.order if (step.kind, step.name) == (asked.kind, asked.name)
            ]
            # A step that was renamed may be one that was to be served.
            like = like or [
                step for step in self.tape.unused() if step.kind == asked.kind and not call.is_block
            ]
            if has_effects or any(not self.tape.asks_a_model(step) for step in like):
                raise self._unanswered(asked)
        elif call.is_block and has_effects:
            raise self.diverge(
                f"Cannot serve {explain.named(recorded)}: a `with` block cannot be skipped."
                ' Make it a decorated function, or give it replay="live".'
            )
        elif not call.is_block and self._serves(call, recorded):
            self.tape.use(recorded, whole=True)
            if "result" not in recorded.content and recorded.status == "ok" and recorded.kind != "memory":
                self._hint = (
                    f'\nIf {asked.name}, which was served, changes the agent\'s state, give it replay="live".'
                )
            if not self.spends:
                self.generators.skip_draws(recorded, self.tape.unused)
            return Served(call, recorded, self.tape, self.diverge)
        self._run(call, recorded)
        return None

    def _run(self, call: StepCall, recorded: Step | None) -> None:
        if recorded is not None:
            self.tape.use(recorded)
            self._recorded_ids[call.step.id] = recorded.id
        if recorded is None or not self.tape.asks_a_model(recorded):
            self._unseen.add(call.step.id)
        if call.replay == "live":
            self._live.add(call.step.id)

    def _unanswered(self, asked: Step) -> BaseException:
        return self.diverge(explain.unanswered(self.tape, asked) + self._hint)

    def route(self, parent: Frame, asked: ModelRequest) -> Route:
        with self._lock:
            question = replace(
                parent.step,
                kind="llm",
                attributes={attr.OPERATION: asked.target.operation, attr.REQUEST_MODEL: asked.target.model},
                content={"input": parent.recording.snapshots.take(asked.body)},
            )
            recorded = (
                None if self.divergence else self.tape.find(question, self._recorded_ids.get(parent.step.id))
            )
            route = self._within_the_limit(self._route(parent, asked, question, recorded), asked)
            self.checked.requests_compared += isinstance(route.answer, RecordedAnswer)
            self.live.live_requests += route.answer is None
            self._release_if_live()
            return route

    def _within_the_limit(self, route: Route, asked: ModelRequest) -> Route:
        if route.answer is not None or self.spending is None:
            return route
        frame = route.exchange.frame
        if (ending := self.spending.before_request(frame.step.id, recognise(route.request) or asked)) is None:
            return route
        frame.attributes[attr.REPLAYED] = True
        return route._replace(answer=Refusal(self.diverge(ending)))

    def request_ended(self, step: Step) -> None:
        if self.spending and attr.REPLAYED not in step.attributes:
            self.spending.after_request(step)

    def _route(
        self,
        parent: Frame,
        asked: ModelRequest,
        question: Step,
        recorded: Step | None,
    ) -> Route:
        exchange = Exchange(parent, asked)
        exchange.frame.attributes[attr.REPLAYED] = True
        if recorded is None:
            return Route(
                exchange,
                asked.http,
                Refusal(self.diverge("") if self.divergence else self._unanswered(question)),
            )
        self.tape.use(recorded)
        for key in (attr.COST, attr.REPLAYED_PREFIX + attr.COST):
            if key in recorded.attributes:
                exchange.frame.attributes[attr.REPLAYED_PREFIX + attr.COST] = recorded.attributes[key]
        exact = replace(recorded, content=self.tape.content_of(recorded))
        uses_random = any("random" in step.content for step in self.tape.tree.roots)
        return Route(exchange, asked.http, RecordedAnswer(asked.api, exact, self.diverge, uses_random))

    def ticket(self) -> Json:
        self._handed_over = self.checked.partial = True
        return {"origin": self.origin, "spends": self.spends}

    def call_ended(self, step: Step) -> None:
        self.calls_ended += 1
        if self.divergence is None and (sentence := self._different_ending(step)):
            self.diverge(sentence)
        self.on_change()

    def call_paused(self) -> None:
        self.on_change()

    def _different_ending(self, now: Step) -> str | None:
        calls = [step for step in self.tape.tree.by_time if step.role == "episode"]
        if self.calls_ended > len(calls):
            return (
                f"The code made {self.calls_ended} calls of this series, and the recording has {len(calls)}."
            )
        then, matcher = calls[self.calls_ended - 1], self.tape.matcher
        failed, fails = (step.attributes.get(attr.ERROR_TYPE) for step in (then, now))
        if failed != fails:
            return f"The episode raised {now.error or 'nothing'}, and in the recording {then.error or 'nothing'}."
        if matcher.same(then.tagged_output, now.tagged_output):
            return None
        changes = explain.difference(*matcher.to_show(then.tagged_output, now.tagged_output))
        return self.left_over() or f"The episode ended with another result than in the recording:\n{changes}"

    def left_over(self) -> str | None:
        """Says which recorded call the code never made. That is unknown if other processes took part."""
        if self._handed_over or not (missing := self.tape.outstanding()):
            return None
        more = f", nor for {len(missing) - 1} more" if len(missing) > 1 else ""
        return f"The code never asked for {explain.named(missing[0])}{more}."
