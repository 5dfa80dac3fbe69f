"""Replay an episode up to one step, apply a change, and go on live."""

import json
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any
from urllib.parse import quote

from reflectrace import attributes as attr
from reflectrace.capture.calls import Call
from reflectrace.capture.frames import Frame
from reflectrace.capture.interception import Route, StepStandIn
from reflectrace.capture.models import exchange
from reflectrace.capture.models.exchange import Asked, Exchange
from reflectrace.model import Step
from reflectrace.rebuild import NotRebuiltError, rebuild
from reflectrace.rerun import explain
from reflectrace.rerun.plan import Change
from reflectrace.rerun.replayer import Replayer
from reflectrace.rerun.serving import Given
from reflectrace.rerun.shadow_memory import ShadowMemory
from reflectrace.rerun.tape import Tape
from reflectrace.values import TYPE, VALUE, Json, strings_in, text_of


class Forker(Replayer):
    def __init__(self, origin: str | None, tape: Tape, change: Change, *, live: bool = False) -> None:
        """`live` is for what starts past the fork: an episode inside it, or a worker in another process."""
        super().__init__(origin, tape)
        self.change = change
        self._past_the_fork = live
        self._applied: set[str] = set()
        at = tape.tree.by_id.get(change.at)
        self._at = at and (self._request_behind(at) or at)
        self._cut_ns = self._at.start_ns if self._at else 0
        self._around = {step.id for step in tape.tree.ancestors(self._at)} if self._at else set()
        self._memory = ShadowMemory(tape, self._cut_ns, change.drop_lesson, change.add_lesson)

    def _request_behind(self, step: Step) -> Step | None:
        """A new text goes in as the model's reply, if that is where the old one came from.

        The step's own code then runs on it, as it would have: it parses it, and adds it to its history.
        """
        if isinstance(self.change.output, str) and self.change.output:
            requests = [one for one in self.tape.tree.descendants(step) if one.kind == "llm" and one.text]
            said = _words(step) or ""
            return next((one for one in reversed(requests) if (one.text or "").strip() == said.strip()), None)
        return None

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
        return [] if self._handed_over else [name for name in asked if name not in self._applied]

    def _is_live(self, recorded: Step | None) -> bool:
        if recorded is not None and recorded.start_ns < self._cut_ns:
            return False
        # What is new may be asked once all that came before has been: the code itself may be the change.
        if recorded is not None or all(self._is_later(step) for step in self.tape.owed()):
            self._past_the_fork = True
        return self._past_the_fork

    def _is_later(self, step: Step) -> bool:
        return step.start_ns >= self._cut_ns

    def _replaces(self, recorded: Step | None) -> bool:
        hit = recorded is not None and self._at is not None and recorded.id == self._at.id
        return hit and self.change.output is not None

    def _serves(self, call: Call, recorded: Step) -> bool:
        return recorded.id not in self._around and super()._serves(call, recorded)

    def _step(self, call: Call, recorded: Step | None, *, block: bool) -> StepStandIn | None:
        if not self._is_live(recorded):
            if recorded is None or recorded.id not in self._around:
                return super()._step(call, recorded, block=block)
            self._run(call, recorded)
            return None
        self._run(call, recorded)
        try:
            return self._live_step(call, recorded, block=block)
        except NotRebuiltError as error:
            raise self.diverge(
                f"Cannot stand in for {call.frame.step.name}: its recorded result {error}."
            ) from None

    def _live_step(self, call: Call, recorded: Step | None, *, block: bool) -> StepStandIn | None:
        step, awaited = call.frame.step, recorded is not None and attr.AWAITED in recorded.attributes
        if recorded is not None and self._replaces(recorded):
            if block:
                self._answer_inside(recorded)
                return None
            self._applied.add("output")
            value = _replaced(recorded, self.change.output)
            return Given(lambda: value, awaited=awaited)
        if step.kind != "memory" or self.change.write_memory or (block and step.memory_operation == "read"):
            return None
        if block:
            raise self.diverge(
                f"The block {step.name} would write to the real memory: allow that with --write-memory."
            )
        result = self._memory.read(call) if step.memory_operation == "read" else self._memory.write(call)
        alike = (one for one in self.tape.tree.order if (one.kind, one.name) == (step.kind, step.name))
        return result and Given(result, awaited=any(attr.AWAITED in one.attributes for one in alike))

    def _answer_inside(self, block: Step) -> None:
        """A block cannot be skipped, but the request that it makes can be answered."""
        requests = [step for step in self.tape.tree.descendants(block) if step.kind == "llm" and step.text]
        if not requests or not isinstance(self.change.output, str):
            raise self.diverge(
                f"Cannot change the output of {explain.named(block)}, which is a `with` block."
            )
        self._at, self._cut_ns, self._past_the_fork = requests[-1], requests[-1].start_ns, False

    def _route(
        self,
        httpx: ModuleType,
        request: Any,
        parent: Frame,
        asked: Asked,
        question: Step,
        recorded: Step | None,
    ) -> Route:
        if self.divergence or not self._is_live(recorded):
            return super()._route(httpx, request, parent, asked, question, recorded)
        if recorded is not None and self._replaces(recorded):
            self._applied.add("output")
            content = _swapped(dict(recorded.content), recorded.text or "", str(self.change.output))
            return super()._route(httpx, request, parent, asked, question, replace(recorded, content=content))
        if recorded is not None:
            self.tape.use(recorded)
        request = self._changed(httpx, request, asked)
        return Route(Exchange.open(httpx, parent, exchange.recognise(httpx, request) or asked), request)

    def _changed(self, httpx: ModuleType, request: Any, asked: Asked) -> Any:
        body, url, change = asked.body, str(request.url), self.change
        if change.model and asked.target.operation != "embeddings":
            self._applied.add("model")
            body = {**body, "model": change.model}
            url = url.replace(f"/deployments/{asked.target.model}/", f"/deployments/{quote(change.model)}/")
        if change.drop_lesson and any(change.drop_lesson in text for text in strings_in(body)):
            self._applied.add("drop_lesson")
            body = _swapped(body, change.drop_lesson, "", inside=True)
        if body is asked.body:
            return request
        headers = [pair for pair in request.headers.raw if pair[0].lower() != b"content-length"]
        return httpx.Request(
            "POST", url, headers=headers, content=json.dumps(body).encode(), extensions=request.extensions
        )

    def _how_it_ended_otherwise(self, now: Step) -> str | None:
        return None

    def left_over(self) -> str | None:
        if self._past_the_fork or self._handed_over or self._at is None:
            return None
        return f"The code never reached {explain.named(self._at)}, where it was to fork."


def _words(step: Step) -> str | None:
    return step.text if isinstance(step.output, str) else text_of(step.content.get("feedback"))


def _swapped(value: Json, old: str, new: str, *, inside: bool = False) -> Json:
    if isinstance(value, dict):
        return {key: _swapped(item, old, new, inside=inside) for key, item in value.items()}
    if isinstance(value, list):
        return [_swapped(item, old, new, inside=inside) for item in value]
    if isinstance(value, str) and (inside or value == old):
        return value.replace(old, new)
    return value


def _replaced(step: Step, output: object) -> object:
    """Text takes the place of the text in a structured result, and a dictionary that of its fields."""
    result = step.content.get("result")
    if result is None or isinstance(result, str):
        return output
    fields = output
    if isinstance(output, str):
        with suppress(ValueError):
            fields = json.loads(output)
        words = _words(step)
        if fields is output and words is not None and words in strings_in(result):
            return rebuild(_swapped(result, words, output))
        if fields is output and str(result.get(TYPE) if isinstance(result, dict) else "").endswith(":Review"):
            fields = {"feedback": output}
    if isinstance(fields, dict) and isinstance(result, dict) and VALUE not in result:
        return rebuild({**result, **fields})
    return fields
