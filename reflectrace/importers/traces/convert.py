"""Spans as masked and checked steps, which have yet to be given their episodes."""

from dataclasses import dataclass, replace

import orjson

from reflectrace.capture import settings
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.values import ESCAPED_KEY, RESERVED, Json
from reflectrace.importers.formats.fields import Found, Refused, refusal
from reflectrace.importers.json_file import MOST_CHARACTERS
from reflectrace.importers.steps.foreign import foreign_steps
from reflectrace.importers.traces.resources import Resources
from reflectrace.integrations.mapping import KindMapping
from reflectrace.journal import records
from reflectrace.model import Step
from reflectrace.recorded.digests import without_text
from reflectrace.recorded.snapshot import Limits, Snapshots
from reflectrace.spans.decoding import is_ours, step_of
from reflectrace.spans.span import Span

# A span's own limits have been checked, and nothing is cut from what passed them.
_UNCUT = Limits(text=MOST_CHARACTERS, characters=MOST_CHARACTERS, items=MOST_CHARACTERS, depth=100)


@dataclass(frozen=True, slots=True)
class NewStep:
    step: Step
    # reflectrace wrote the span, so the step is complete and says which episode it is in.
    is_ours: bool


class Converter:
    """Keeps to `REFLECTRACE_REDACT`, `REFLECTRACE_CONTENT` and `REFLECTRACE_PRICES`, as capture does."""

    def __init__(self, mapping: KindMapping) -> None:
        self.mapping = mapping
        # The rules that no span has matched so far, which are likely to be misspelled.
        self.unmatched = list(mapping.rules)
        current = settings.current()
        self._keeps_text = current.content
        self._prices = current.prices
        self._snapshots = Snapshots(current.mask, _UNCUT)
        self._resources = Resources(self._snapshots)

    def convert(self, span: Found) -> list[NewStep] | Refused:
        """The step of a large resource, which comes with its first span, is in a trace of its own."""
        if isinstance(span, Refused):
            return span
        try:
            new_steps = self._new_steps(span)
            for new in new_steps:
                orjson.dumps(records.checked(records.span_record(new.step, new.step.content)))
        except (records.MalformedError, orjson.JSONEncodeError, RecursionError) as error:
            return self._refused(span, error)
        except Exception as error:
            # A bug that one span triggers must not lose the other spans.
            faults.report("read a span", error)
            return self._refused(span, f"reflectrace failed with {type(error).__name__}")
        return [new if self._keeps_text else replace(new, step=_as_digests(new.step)) for new in new_steps]

    def _new_steps(self, span: Span) -> list[NewStep]:
        if is_ours(span):
            return [NewStep(self._masked(step_of(span)), is_ours=True)]
        span, resource = self._resources.split(span)
        steps = foreign_steps(span, self.mapping, self._prices, self._snapshots)
        self.unmatched = [rule for rule in self.unmatched if not rule.fits(span.name)]
        new_steps = [NewStep(step, is_ours=False) for step in steps]
        return [*new_steps, NewStep(resource, is_ours=True)] if resource else new_steps

    def _refused(self, span: Span, why: object) -> Refused:
        self._resources.forget(span)
        return refusal(self._snapshots.text(span.name), why)

    def _masked(self, step: Step) -> Step:
        attributes, content = (
            _with_tags(self._snapshots.take(dict(part))) for part in (step.attributes, step.content)
        )
        return replace(
            step,
            name=self._snapshots.text(step.name),
            attributes={key: value for key, value in attributes.items() if value is not None},
            content=content,
        )


def _as_digests(step: Step) -> Step:
    names = {key: step.attributes[key] for key in (attr.SOURCE, attr.SERVICE) if key in step.attributes}
    stripped = without_text(step)
    return replace(stripped, attributes={**stripped.attributes, **names})


def _with_tags(value: Json) -> Json:
    """Undo the escaping of type tags, which masking takes for a user's keys. A bare `$rt` key stays escaped."""
    if isinstance(value, list):
        return [_with_tags(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key if key == ESCAPED_KEY + RESERVED else key.removeprefix(ESCAPED_KEY): _with_tags(item)
        for key, item in value.items()
    }
