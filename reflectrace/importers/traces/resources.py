"""A large resource is stored once, as a step outside any episode. Each episode would otherwise hold a copy of it."""

import json
from collections.abc import Mapping
from dataclasses import replace

from reflectrace.core.values import Json, digest
from reflectrace.model import Step
from reflectrace.recorded.snapshot import Snapshots
from reflectrace.spans.span import Span

# On the spans that share the resource: the id to give to `reflectrace show`.
POINTER = "reflectrace.resource"
# In characters of JSON. The resource of a process in Kubernetes has about 2,000.
_LARGE = 16 * 1024
# What each span keeps of a large one: its `service.*` attributes, and then the shortest.
_KEPT = 1024
# The spans of one Jaeger trace take turns between the resources of its processes.
_REMEMBERED = 16

_Resource = Mapping[str, Json]


class Resources:
    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        # By identity, as the spans of a batch share one object. It is held, so that no other takes its id.
        self._seen: dict[int, tuple[_Resource, _Resource]] = {}

    def split(self, span: Span) -> tuple[Span, Step | None]:
        """The span with what it keeps of its resource, and the step that holds all of it, if that is still to write."""
        whole, step = span.resource, None
        if id(whole) not in self._seen:
            if len(self._seen) >= _REMEMBERED:
                self._seen.clear()
            step = self._step(span) if _size(whole) > _LARGE else None
            self._seen[id(whole)] = whole, {**_kept(whole), POINTER: step.trace_id} if step else whole
        kept = self._seen[id(whole)][1]
        return span if kept is whole else replace(span, resource=kept), step

    def forget(self, span: Span) -> None:
        """For a span that is refused, so that the next one brings the resource's step."""
        self._seen.pop(id(span.resource), None)

    def _step(self, span: Span) -> Step:
        masked = self._snapshots.take(dict(span.resource))
        key = digest(json.dumps(masked, sort_keys=True), 16)
        # Of two records of a step the store keeps the later, so its age is that of the last batch that used it.
        at = max(span.start_ns, span.end_ns)
        return Step(key[:16], key, None, None, "other", "resource", at, at, "ok", content={"input": masked})


def _size(value: object) -> int:
    return len(json.dumps(value, default=str))


def _kept(resource: _Resource) -> dict[str, Json]:
    sizes = {key: len(key) + _size(value) for key, value in resource.items()}
    kept, room = {}, _KEPT
    for key in sorted(sizes, key=lambda key: (not key.startswith("service."), sizes[key])):
        if sizes[key] <= room:
            kept[key], room = resource[key], room - sizes[key]
    return kept
