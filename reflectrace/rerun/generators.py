"""Start the global random generators where the recording did, and give the program its own states back."""

import sys
from collections.abc import Callable, Iterable

from reflectrace.capture import randomness
from reflectrace.core import faults, signals
from reflectrace.model import Step


class Generators:
    def __init__(self) -> None:
        self._own: dict[str, randomness.State | None] = {}
        # Of the served steps that drew numbers and ran at the same time, the one that ended last.
        self._last_to_draw: Step | None = None

    def start_as_in(self, call: Step | None) -> None:
        self._last_to_draw = None
        if call is None or "random" not in call.content:
            return
        try:
            recorded, own = randomness.from_recorded(call.content["random"]), randomness.current()
            # A program that seeds its generators is where the recording was, and is left alone.
            differing = {name: state for name, state in recorded.items() if own.get(name) != state}
            self._own = {name: own.get(name) for name in differing} | self._own
            randomness.restore(differing)
        except (ValueError, TypeError) as error:
            signals.let_through(error)
            faults.warn_once(
                "reflectrace cannot read the recorded state of `random`", "the replay may diverge"
            )

    def skip_draws(self, served: Step, still_to_come: Callable[[], Iterable[Step]]) -> None:
        """A served step draws nothing, so the generators are put where it left them in the recording."""
        drew = [self._last_to_draw, served if "random_after" in served.content else None]
        ends = {step.end_ns: step for step in drew if step and step.end_ns and step.end_ns >= served.start_ns}
        self._last_to_draw = last = ends[max(ends)] if ends else None
        # That state also holds the draws of the code that started other steps meanwhile, so it waits for those.
        if last is not None and all(step.start_ns > max(ends) for step in still_to_come()):
            self._last_to_draw = None
            with signals.suppress(ValueError, TypeError):
                randomness.restore(randomness.from_recorded(last.content["random_after"]))

    def release(self) -> None:
        """At the end of a replay, and where a fork goes live: the runs of a trial must not all draw alike."""
        own, self._own = self._own, {}
        for name, state in own.items():
            if state is not None:
                randomness.restore({name: state})
            elif name in ("random", "numpy.random") and name in sys.modules:
                sys.modules[name].seed()  # it was loaded for the replay
