"""Start the global random generators where the recording did, and give the program its own states back."""

import sys

from reflectrace.capture import randomness
from reflectrace.core import faults
from reflectrace.model import Step


class Generators:
    def __init__(self) -> None:
        self._own: dict[str, randomness.State | None] = {}

    def start_as_in(self, call: Step | None) -> None:
        if call is None or "random" not in call.content:
            return
        try:
            recorded, own = randomness.from_recorded(call.content["random"]), randomness.current()
            # A program that seeds its generators is where the recording was, and is left alone.
            differing = {name: state for name, state in recorded.items() if own.get(name) != state}
            self._own = {name: own.get(name) for name in differing} | self._own
            randomness.restore(differing)
        except (ValueError, TypeError):
            faults.warn_once(
                "reflectrace cannot read the recorded state of `random`", "the replay may diverge"
            )

    def release(self) -> None:
        """At the end of a replay, and where a fork goes live: the runs of a trial must not all draw alike."""
        own, self._own = self._own, {}
        for name, state in own.items():
            if state is not None:
                randomness.restore({name: state})
            elif name in ("random", "numpy.random") and name in sys.modules:
                sys.modules[name].seed()  # it was loaded for the replay
