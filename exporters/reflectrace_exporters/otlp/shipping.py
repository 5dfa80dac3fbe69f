"""The background half of live export: analyse what an agent has finished, and send it."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import orjson

from reflectrace.analysis.episode import analyse, describe_loose
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.model import Step
from reflectrace.recorded.digests import without_content
from reflectrace.spans.encoding import episode_spans
from reflectrace_exporters.otlp.batches import Parcel
from reflectrace_exporters.otlp.endpoint import Endpoint, resource_of
from reflectrace_exporters.otlp.ledger import Ledger
from reflectrace_exporters.otlp.sender import Sender

# Steps that have been sent are kept up to this size, since the next call of a series, or a late grade, is
# analysed together with them.
MOST_REMEMBERED_BYTES = 64 * 1024 * 1024
_STEP_BYTES = 1000


@dataclass(slots=True)
class _Remembered:
    steps: dict[str, Step] = field(default_factory=dict)
    size: int = 0

    @property
    def goes_on(self) -> bool:
        calls = (step for step in self.steps.values() if step.role == "episode")
        return any(call.status == "running" or attr.SERIES in call.attributes for call in calls)

    def measure(self, steps: Iterable[Step]) -> None:
        self.size += sum(len(orjson.dumps(step.content)) + _STEP_BYTES for step in steps)


class Shipper:
    """`give_up` is told of an episode that goes on, and whose earlier steps had to be forgotten."""

    def __init__(
        self,
        endpoint: Endpoint,
        store: Path,
        *,
        content: bool,
        on_trouble: Callable[[bool], None],
        give_up: Callable[[str], None],
    ) -> None:
        self._endpoint = endpoint
        self._ledger = Ledger(store, endpoint)
        self._content = content
        self._on_trouble = on_trouble
        self._give_up = give_up
        self._sender = Sender(endpoint, self._taken, lambda reason: on_trouble(True))
        self._units: OrderedDict[str, _Remembered] = OrderedDict()
        self._thinned: OrderedDict[str, _Remembered] = OrderedDict()
        self._size = 0

    def ship(self, units: Iterable[list[Step]]) -> str | None:
        """Each list has one episode's new steps, running or not. Gives the reason if any was not accepted."""
        parcels = (parcel for steps in units for parcel in self._parcels(steps))
        delivery = self._sender.send(parcels)
        for _ in parcels:
            pass  # what was not even tried must still count when its episode goes on
        if delivery.rejected or delivery.failed:
            return "; ".join(delivery.messages) or "it rejected some spans"
        return None

    def _taken(self, parcels: list[Parcel]) -> None:
        self._on_trouble(False)
        with suppress(OSError):  # the journal has warned of a store that cannot be written
            self._ledger.add(parcels)

    def _parcels(self, steps: list[Step]) -> Iterator[Parcel]:
        unit = steps[0].unit
        known = self._units.pop(unit, None) or self._thinned.pop(unit, None) or _Remembered()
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
            resource, running = resource_of(episode.agent), {one.id for one in new if one.status == "running"}
            for span in episode_spans(
                episode if self._content else without_content(episode), before | running
            ):
                yield Parcel(span, unit, resource)
        except Exception as error:
            faults.report(f"prepare an episode for {self._endpoint}", error)
        self._make_room()

    def _make_room(self) -> None:
        while self._size > MOST_REMEMBERED_BYTES:
            if not self._units:
                unit, oldest = self._thinned.popitem(last=False)
                self._give_up(unit)
            else:
                unit, oldest = self._units.popitem(last=False)
                if oldest.goes_on:
                    thin = self._thinned[unit] = _Remembered({s.id: _thin(s) for s in oldest.steps.values()})
                    thin.measure(thin.steps.values())
                    self._size += thin.size
            self._size -= oldest.size


def _thin(step: Step) -> Step:
    """Without prompts and arguments, which are most of an episode and which its verdict does not need."""
    left_out = {"llm": ("input", "result"), "tool": ()}.get(step.kind, ("input",))
    return replace(step, content={key: value for key, value in step.content.items() if key not in left_out})
