"""What `run` and `instrument` were told. It travels in one variable, so child processes have it too."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from reflectrace.core import attributes as attr
from reflectrace.core import signals
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.numbers import number
from reflectrace.core.values import Json, known

if TYPE_CHECKING:
    from reflectrace.integrations.mapping import KindMapping
    from reflectrace.model import Step

VARIABLE = "REFLECTRACE_RUN"
_STARTUP = str(Path(__file__).with_name("startup"))


@dataclass(frozen=True, slots=True)
class Options:
    agent: str | None = None
    kinds: list[str] = field(default_factory=list)
    passes: str | None = None
    pass_at: float | None = None
    # A file to which each process appends what `reflectrace run` needs for its summary.
    notes: str | None = None

    @classmethod
    def from_json(cls, text: str) -> "Options":
        try:
            options = cls(**json.loads(text))
            options.mapping()
        except (TypeError, ValueError, AttributeError) as error:
            signals.let_through(error)
            raise ReflectraceError(f"These are not options that `reflectrace run` wrote: {text}") from None
        return options

    @classmethod
    def recorded_in(cls, steps: Iterable["Step"]) -> "Options | None":
        """Those of an episode's recording, for its replay. A trace from elsewhere must name no file to write to."""
        text = next(filter(None, (step.attributes.get(attr.INSTRUMENTED) for step in steps)), None)
        return None if text is None else replace(cls.from_json(text), notes=None)

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    def over(self, other: "Options") -> "Options":
        """With the other's values where this has none, and with the rules of both."""
        return Options(**{**asdict(other), **known(asdict(self)), "kinds": [*self.kinds, *other.kinds]})

    def mapping(self) -> "KindMapping":
        from reflectrace.integrations.mapping import read_mapping  # here, so that `run` starts sooner

        return read_mapping(self.kinds, self.passes, self.pass_at)

    def attributes(self) -> dict[str, Json]:
        """For each episode's own step: what the inference needs, and what a replay needs to record alike."""
        return known(
            {
                attr.PASS_PATTERN: self.passes,
                attr.PASS_AT: number(self.pass_at),
                attr.INSTRUMENTED: replace(self, notes=None).as_json(),
            }
        )

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """What to change in an environment, so that each Python started in it is recorded."""
        path = environment.get("PYTHONPATH")
        others = [entry for entry in path.split(os.pathsep) if entry != _STARTUP] if path else []
        return {VARIABLE: self.as_json(), "PYTHONPATH": os.pathsep.join([_STARTUP, *others])}

    def note(self, topic: str, *details: str) -> None:
        if self.notes is not None:
            # A process may outlive the command, and with it the file.
            with signals.suppress(OSError), Path(self.notes).open("a", encoding="utf-8") as file:
                file.write(json.dumps([topic, *details]) + "\n")
