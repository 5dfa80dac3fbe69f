"""What live export does in its background thread: analyse the steps that an agent has finished, and send them."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from reflectrace.analysis.episode import analyse, describe_loose
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.model import Step
from reflectrace.recorded.digests import without_content
from reflectrace.spans.encoding import episode_spans
from reflectrace_exporters.otlp.batches import OutgoingSpan
from reflectrace_exporters.otlp.endpoint import Endpoint, resource_of
from reflectrace_exporters.otlp.pending import size_of
from reflectrace_exporters.otlp.sender import Sender
from reflectrace_exporters.otlp.sent_log import SentLog

# Steps that have been sent are kept up to this size, since the next call of a series, or a late grade, is
# analysed together with them.
MOST_REMEMBERED_BYTES = 64 * 1024 * 1024


@dataclass(slots=True)
class _Remembered:
    steps: dict[str, Step] = field(default_factory=dict)
    size: int = 0

    @property
    def may_continue(self) -> bool:
        calls = (step for step in self.steps.values() if step.role == "episode")
        return any(call.status == "running" or attr.SERIES in call.attributes for call in calls)

    def measure(self, steps: Iterable[Step]) -> None:
        self.size += sum(map(size_of, steps))


class LiveSender:
    """Keeps the steps that it has sent, in case their episode continues.

    `on_failing` is told when the backend starts or stops failing. `give_up` gets the id of an episode that may
    continue, but whose earlier steps no longer fit in memory.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        store: Path,
        *,
        content: bool,
        on_failing: Callable[[bool], None],
        give_up: Callable[[str], None],
    ) -> None:
        self._endpoint = endpoint
        self._log = SentLog(store, endpoint)
        self._content = content
        self._on_failing = on_failing
        self._give_up = give_up
        self._sender = Sender(endpoint, self._on_sent, lambda reason: on_failing(True))
        self._units: OrderedDict[str, _Remembered] = OrderedDict()
        # Episodes that may continue, and whose prompts were dropped to make room.
        self._reduced: OrderedDict[str, _Remembered] = OrderedDict()
        self._size = 0

    def send(self, units: Iterable[list[Step]]) -> str | None:
        """Each list has one episode's new steps, running or not. Returns the reason if a span was not accepted."""
        spans = (span for steps in units for span in self._new_spans(steps))
        delivery = self._sender.send(spans)
        for _ in spans:
            pass  # sending stopped early, but the remaining steps must be remembered for later verdicts
        if delivery.rejected or delivery.failed:
            return "; ".join(delivery.messages) or "it rejected some spans"
        return None

    def _on_sent(self, spans: list[OutgoingSpan]) -> None:
        self._on_failing(False)
        with suppress(OSError):  # the journal has warned of a store that cannot be written
            self._log.add(spans)

    def _new_spans(self, steps: list[Step]) -> Iterator[OutgoingSpan]:
        unit = steps[0].unit
        known = self._units.pop(unit, None) or self._reduced.pop(unit, None) or _Remembered()
        self._units[unit] = known
        before = {step.id for step in known.steps.values() if step.status != "running"}
        new = [step for step in steps if step.id not in before]
        try:
            self._size -= known.size
            known.steps |= {step.id: step for step in new}
            known.measure(step for step in new if step.status != "running")
            self._size += known.size
            every = list(known.steps.values())
            whole = any(step.role == "episode" for step in every)
            episode = analyse(unit, every) if whole else describe_loose(unit, every)
            resource, running = (
                resource_of(episode.agent),
                {step.id for step in new if step.status == "running"},
            )
            for span in episode_spans(
                episode if self._content else without_content(episode), before | running
            ):
                yield OutgoingSpan(span, unit, resource)
        except Exception as error:
            faults.report(f"prepare an episode for {self._endpoint}", error)
        self._make_room()

    def _make_room(self) -> None:
        while self._size > MOST_REMEMBERED_BYTES:
            if not self._units:
                unit, oldest = self._reduced.popitem(last=False)
                self._give_up(unit)
            else:
                unit, oldest = self._units.popitem(last=False)
                if oldest.may_continue:
                    steps = {step.id: _without_prompts(step) for step in oldest.steps.values()}
                    reduced = self._reduced[unit] = _Remembered(steps)
                    reduced.measure(reduced.steps.values())
                    self._size += reduced.size
            self._size -= oldest.size


def _without_prompts(step: Step) -> Step:
    """Prompts and arguments are most of an episode's size, and its verdict does not need them."""
    left_out = {"llm": ("input", "result"), "tool": ()}.get(step.kind, ("input",))
    return replace(step, content={key: value for key, value in step.content.items() if key not in left_out})
