"""How a replay or fork went. The process that ran the episode writes it to a file, for the one that started it."""

import atexit
import json
import os
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import TracebackType

from reflectrace.core.errors import DivergenceError
from reflectrace.rerun.checked import Checked, saw_every_call
from reflectrace.rerun.forker import Forker
from reflectrace.rerun.plan import VARIABLE, Plan
from reflectrace.rerun.replayer import Halt
from reflectrace.rerun.session import Session
from reflectrace.rerun.unattended import end_with_starter


@dataclass(frozen=True, slots=True)
class Report:
    # The new episode. None where the code never got to it.
    episode_id: str | None
    divergence: str | None
    unapplied: list[str] = field(default_factory=list)
    checked: Checked = field(default_factory=Checked)
    # The code asked for something that the recording does not have, and did not merely end too soon.
    was_refused: bool = False

    @property
    def replay_outcome(self) -> str:
        """Completes "The replay ..."."""
        if self.divergence:
            return "diverged"
        calls = "made the same calls and " if saw_every_call(self.checked) else ""
        return f"{calls}gave the same result"


def report_of(session: Session) -> Report:
    target, problem = session.target, session.problem()
    unapplied = target.unapplied if isinstance(target, Forker) else []
    return Report(
        target.episode_id if target.calls_begun else None,
        str(problem) if problem else None,
        unapplied,
        session.checked(),
        target.divergence is not None,
    )


def read_report(path: Path) -> Report | None:
    """The latest report of the first process that ran the episode."""
    lines = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    reports = [Report(**{**fields, "checked": Checked(**fields["checked"])}) for fields in lines]
    ran = [report for report in reports if report.episode_id]
    return next(
        (report for report in reversed(ran) if report.episode_id == ran[0].episode_id),
        reports[-1] if reports else None,
    )


def join_as_child() -> None:
    """In a process that a replay or fork has started, from the moment that it imports reflectrace."""
    plan = Plan.from_json(os.environ[VARIABLE])
    if plan.starter_lock:
        end_with_starter(plan.starter_lock)
    session = Session(plan)
    session.start()
    write_at_every_change(session)
    usual = sys.excepthook

    def quietly(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        # The starting process prints the divergence, and a traceback would bury it.
        if session.target.divergence is None and isinstance(error, DivergenceError):
            print(error, file=sys.stderr)
        elif session.target.divergence is None and not isinstance(error, Halt):
            usual(kind, error, traceback)

    sys.excepthook = quietly
    atexit.register(session.target.on_change)


def write_at_every_change(session: Session, *, unless_in: int | None = None) -> None:
    """Reports are not left until exit, which a pool's workers never reach."""

    def write() -> None:
        if session.plan.report and session.target.calls_begun and os.getpid() != unless_in:
            with Path(session.plan.report).open("a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(report_of(session))) + "\n")

    session.target.on_change = write
