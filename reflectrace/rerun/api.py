"""`with rt.replay(...)` and `with rt.fork(...)`."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Self

from reflectrace.core.errors import DivergenceError
from reflectrace.rerun import report
from reflectrace.rerun.applicable import check_applicable
from reflectrace.rerun.checked import Checked
from reflectrace.rerun.plan import Plan
from reflectrace.rerun.prepared import Prepared, warn_if_unapplied
from reflectrace.rerun.replayer import Halt
from reflectrace.rerun.session import Session
from reflectrace.rerun.trial import Trial


class Rerun:
    """A replay or fork, for as long as its `with` block runs. It holds for every thread of the process."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared = prepared
        self.origin = prepared.origin
        self.episode_id: str | None = None
        # Filled in when the block ends.
        self.checked = Checked()

    def __enter__(self) -> Self:
        check_applicable(self.origin, self._prepared.plan.change)
        if self._prepared.plan.change:
            print(self._prepared.announcement(1), file=sys.stderr)
        return self._start(self._prepared.plan)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        session = self._session
        session.stop()
        own = report.report_of(session)
        outcome = own if own.episode_id else report.read_report(Path(str(self._prepared.plan.report))) or own
        self.episode_id, self.checked = outcome.episode_id, outcome.checked
        # An error that came before the episode says more than "it never ran", and an interrupt is the user's.
        if error is not None and (not outcome.episode_id or not isinstance(error, Exception | Halt)):
            return
        if outcome.divergence and not (
            isinstance(error, DivergenceError) and str(error) == outcome.divergence
        ):
            raise DivergenceError(outcome.divergence) from error
        if error is None:
            warn_if_unapplied(outcome)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _start(self, plan: Plan) -> Self:
        Path(str(plan.report)).write_bytes(b"")
        self._session = Session(plan, self._prepared.rules)
        self._session.start()
        report.write_at_every_change(self._session, unless_in=os.getpid())
        self.episode_id = self._session.target.episode_id
        return self

    def trial(self, agent: Callable[[], object], runs: int) -> Trial:
        """Call `agent` in `runs` changed and `runs` unchanged forks, and compare how often they pass."""

        def run(plan: Plan) -> str:
            with ExitStack() as stack:
                stack.push(self._start(plan))
                agent()
            return str(self.episode_id)

        return self._prepared.compare(run, runs)
