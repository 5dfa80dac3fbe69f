"""Replay an episode up to one step, apply a change, and go on live."""

from collections.abc import Iterator
from functools import cached_property, partial

from reflectrace.capture.exchange import Exchange
from reflectrace.capture.frames import Frame
from reflectrace.capture.interception import Route
from reflectrace.capture.recording import StandIn, StepCall
from reflectrace.capture.signatures import signed_again
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, strings_in, swapped
from reflectrace.model import Step
from reflectrace.providers.api import FOLLOW_UP
from reflectrace.providers.http import Request
from reflectrace.providers.registry import ModelRequest, recognise
from reflectrace.recorded.rebuild import NotRebuiltError, rebuild
from reflectrace.rerun import explain, outputs, validators
from reflectrace.rerun.applicable import spellings_of
from reflectrace.rerun.feedback import NewFeedback
from reflectrace.rerun.plan import Change
from reflectrace.rerun.prompt_edits import PromptEdits
from reflectrace.rerun.replayer import Replayer
from reflectrace.rerun.request_kinds import RequestKinds
from reflectrace.rerun.serving import Given
from reflectrace.rerun.shadow_memory import ShadowMemory
from reflectrace.rerun.tape import Tape


class Forker(Replayer):
    def __init__(self, origin: str | None, tape: Tape, change: Change, *, live: bool = False) -> None:
        """`live` is for what starts past the fork: an episode inside it, or a worker in another process."""
        super().__init__(origin, tape)
        self.change = change
        self._past_the_fork = live
        self._applied: set[str] = set()
        tree = tape.with_inferred
        at = tree.by_id.get(change.at)
        # The request at which to fork, with its new reply in it, where the output goes in that way.
        self._reply = at and change.output is not None and outputs.new_reply(tree, at, change.output)
        self._feedback = None
        if at and outputs.is_inferred(at) and isinstance(change.output, str) and not self._reply:
            self._feedback = NewFeedback(at, change.output)
        self._last_sent: Frame | None = None
        self._at = self._reply or at
        self._cut_ns = self._at.start_ns if self._at else 0
        self._around = {step.id for step in tree.ancestors(self._at)} if self._at else set()
        self._memory = ShadowMemory(tape, self._cut_ns, change.drop_lesson, change.add_lesson)

    @property
    def spends(self) -> bool:
        return self._past_the_fork

    @property
    def unapplied(self) -> list[str]:
        """The changes that found nothing to act on."""
        if self._memory.changed_a_read:
            self._applied |= {"drop_lesson", "add_lesson"}
        asked = [
            name
            for name in ("output", "model", "drop_lesson", "add_lesson")
            if getattr(self.change, name) is not None
        ]
        asked += self._edits.unapplied if self.change.edits_prompts else []
        return [] if self._handed_over else [name for name in asked if name not in self._applied]

    @cached_property
    def _edits(self) -> PromptEdits:
        return PromptEdits(self.change, RequestKinds(self.tape.with_inferred), self.checked)

    def _is_live(self, recorded: Step | None) -> bool:
        if recorded is not None and recorded.start_ns < self._cut_ns:
            return False
        # The code itself may be the change. A call that is not in the recording goes live only after every
        # recorded call before the fork point has been replayed.
        if recorded is not None or all(self._is_later(step) for step in self.tape.outstanding()):
            self._past_the_fork = True
        return self._past_the_fork

    def _is_later(self, step: Step) -> bool:
        return step.start_ns >= self._cut_ns

    def _replaces(self, recorded: Step | None) -> bool:
        hit = recorded is not None and self._at is not None and recorded.id == self._at.id
        return hit and self.change.output is not None and self._feedback is None

    def _serves(self, call: StepCall, recorded: Step) -> bool:
        return recorded.id not in self._around and (
            self._would_write(call) or super()._serves(call, recorded)
        )

    def _would_write(self, call: StepCall) -> bool:
        return call.step.memory_operation not in (None, "read") and not self.change.write_memory

    def _refuse_write(self, call: StepCall) -> BaseException:
        name = call.step.name
        return self.diverge(
            f"{name} would have to run, and write to the real memory: allow that with --write-memory."
        )

    def _step(self, call: StepCall, recorded: Step | None) -> StandIn | None:
        if not self._is_live(recorded):
            around = recorded is not None and recorded.id in self._around
            if self._would_write(call) and (call.is_block or around):
                raise self._refuse_write(call)
            if recorded is None or not around:
                return super()._step(call, recorded)
            self._run(call, recorded)
            return None
        self._run(call, recorded)
        try:
            return self._live_step(call, recorded)
        except NotRebuiltError as error:
            raise self.diverge(
                f"Cannot stand in for {call.step.name}: its recorded result {error}."
            ) from None

    def _live_step(self, call: StepCall, recorded: Step | None) -> StandIn | None:
        step = call.step
        if recorded is not None and self._replaces(recorded):
            return self._with_new_output(call, recorded)
        if (
            step.kind != "memory"
            or self.change.write_memory
            or (call.is_block and step.memory_operation == "read")
        ):
            return None
        if call.is_block:
            raise self._refuse_write(call)
        result = self._memory.read(step) if step.memory_operation == "read" else self._memory.write(step)
        alike = (
            other for other in self.tape.tree.order if (other.kind, other.name) == (step.kind, step.name)
        )
        return result and Given(result, awaited=any(attr.AWAITED in other.attributes for other in alike))

    def _with_new_output(self, call: StepCall, recorded: Step) -> StandIn | None:
        output, tree, awaited = self.change.output, self.tape.tree, attr.AWAITED in recorded.attributes
        if isinstance(output, str) and (rejection := validators.rejection_for(tree, recorded)):
            error = validators.error_with(rejection, output)
            self._applied.add("output")
            if call.is_block:
                raise error
            return Given(partial(validators.reject, error, output), awaited=awaited)
        if call.is_block:
            self._answer_inside(recorded)
            return None
        self._applied.add("output")
        if isinstance(output, str | dict):
            output = rebuild(outputs.new_result(validators.example_of_result(tree, recorded), output))
        return Given(lambda: output, awaited=awaited)

    def _answer_inside(self, block: Step) -> None:
        """A block cannot be skipped, but the request that it makes can be answered."""
        requests = [step for step in self.tape.tree.descendants(block) if step.kind == "llm" and step.text]
        if not requests or not isinstance(self.change.output, str):
            raise self.diverge(
                f"Cannot change the output of {explain.named(block)}, which is a `with` block."
            )
        self._at = self._reply = outputs.with_reply(requests[-1], self.change.output)
        self._cut_ns, self._past_the_fork = self._at.start_ns, False

    def _route(
        self,
        parent: Frame,
        asked: ModelRequest,
        question: Step,
        recorded: Step | None,
    ) -> Route:
        if self.divergence or not self._is_live(recorded):
            return super()._route(parent, asked, question, recorded)
        if self._reply and self._replaces(recorded):
            self._applied.add("output")
            return super()._route(parent, asked, question, self._reply)
        if recorded is not None:
            self.tape.use(recorded)
        wanted = self._changed(asked)
        if self.change.edits_prompts:
            around = list(_frames_around(parent))
            # An episode inside the fork has no recording of its own to tell the kinds by.
            directors = (frame.recording.director for frame in reversed(around))
            outermost = next((director for director in directors if isinstance(director, Forker)), self)
            wanted = outermost._edits.apply(wanted, asked, [frame.step for frame in around], recorded)
        if (changed := wanted if wanted == asked.http else signed_again(wanted)) is None:
            raise self.diverge(
                f"Cannot change the request to {asked.target.model}: it is signed for AWS, and not by botocore,"
                " so it cannot be signed again. Make the change in the code, and fork without it."
            )
        exchange = Exchange(parent, recognise(changed) or asked)
        self._last_sent = exchange.frame
        return Route(exchange, changed)

    def _changed(self, asked: ModelRequest) -> Request:
        request, change = asked.http, self.change
        asks_for_text = asked.target.operation not in ("embeddings", FOLLOW_UP)
        if self._feedback and asks_for_text:
            request = self._with_feedback(request, self._feedback)
        if change.model and asks_for_text:
            self._applied.add("model")
            request = asked.api.with_model(request, change.model)
        if (
            change.drop_lesson
            and (shorter := self._without_lesson(request.json, change.drop_lesson)) != request.json
        ):
            self._applied.add("drop_lesson")
            request = request.with_json(shorter)
        return request

    def _with_feedback(self, request: Request, feedback: NewFeedback) -> Request:
        is_retry = self._last_sent is not None and self._last_sent.step.status == "error"
        if (body := feedback.put_in(request.json, is_retry=is_retry)) is None:
            raise self.diverge(
                "Cannot replace the feedback: the next request no longer holds the recorded one."
            )
        self._applied.add("output")
        return request if body == request.json else request.with_json(body)

    def _without_lesson(self, body: Json, lesson: str) -> Json:
        """Remove the lesson, JSON-escaped too, except where it is a part of the task's own words."""
        tasks = [
            text
            for call in self.tape.tree.roots
            for text in strings_in(call.input)
            # An automatic episode's input is a whole prompt, with the lessons in it.
            if lesson in text != lesson and attr.AUTOMATIC not in call.attributes
        ]
        kept = {f"\0{number}\0": text for number, text in enumerate(tasks)}
        for mark, text in kept.items():
            body = swapped(body, text, mark, inside=True)
        for spelling in spellings_of(lesson):
            body = swapped(body, spelling, "", inside=True)
        for mark, text in kept.items():
            body = swapped(body, mark, text, inside=True)
        return body

    def _different_ending(self, now: Step) -> str | None:
        return None

    def left_over(self) -> str | None:
        if self._past_the_fork or self._handed_over or self._at is None:
            return None
        return f"The code never reached {explain.named(self._at)}, where it was to fork."


def _frames_around(frame: Frame | None) -> Iterator[Frame]:
    """Nearest first, and on through the episodes around this one."""
    while frame is not None:
        yield frame
        frame = frame.parent
