"""The steps of a framework that validates a model's reply, and asks again if it is not valid."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from reflectrace.capture.frames import Frame
from reflectrace.capture.specs import Spec
from reflectrace.core import attributes as attr
from reflectrace.integrations.frameworks.hooks import Described, start_step
from reflectrace.recorded.snapshot import type_name


@dataclass(frozen=True, kw_only=True, eq=False)
class ValidatorSpec(Spec):
    """Recorded as `other`. Only the whole episode shows whether it checks a draft or, say, a judge's verdict."""

    # The errors that make the framework ask again. A fork that gives new feedback raises the first.
    rejects_with: tuple[type[Exception], ...]

    def _attributes(self) -> dict[str, Any]:
        return {attr.VALIDATOR: type_name(self.rejects_with[0])}

    def close_with_error(self, frame: Frame, error: BaseException) -> None:
        frame.attributes[attr.REJECTED] = isinstance(error, self.rejects_with) or None


@dataclass
class Outcome:
    result: object = None


@contextmanager
def always_run(described: Described | None) -> Iterator[Outcome]:
    """A step that a replay does not skip, since the framework needs its own objects from it."""
    outcome, step = Outcome(), start_step(described, is_block=True) if described else None
    if step is None:
        yield outcome
        return
    try:
        with step.scope:
            yield outcome
    except BaseException as error:
        step.raised(error)
        raise
    step.returned(outcome.result)
