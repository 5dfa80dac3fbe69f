"""Group edits and checks into attempts: the edits between two runs of a check, and that check's result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from reflectrace.analysis.loop.inference.calls import Call, Part
from reflectrace.analysis.loop.inference.coding.actions import CHECKS, EDITS, Action
from reflectrace.analysis.loop.inference.coding.exchanges import SHELL, Exchange, exchanges
from reflectrace.analysis.loop.inference.coding.files import (
    Files,
    is_named_as_check,
    is_named_as_reproduction,
)
from reflectrace.analysis.loop.inference.coding.results import (
    Reading,
    exit_code,
    is_failure_of_code,
    is_report,
    read_check,
    timed_out,
    was_refused,
)
from reflectrace.analysis.loop.inference.coding.tools import actions_of
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.model import Review, Step


@dataclass(frozen=True, slots=True)
class _Event:
    exchange: Exchange
    action: Action
    # The whole call, as a person would read it.
    shown: str


@dataclass(frozen=True, slots=True)
class _Check:
    event: _Event
    reading: Reading


@dataclass(slots=True)
class _Round:
    edits: list[_Event]
    # The latest run of each check, in the order of those runs.
    checks: dict[str, _Check] = field(default_factory=dict)

    @property
    def deciding(self) -> _Check | None:
        """The last check if it failed, else the last that proves something, else the last."""
        checks = list(self.checks.values())
        if checks and checks[-1].reading.passed is False and checks[-1].event.action.verb != "evaluate":
            return checks[-1]
        return next(reversed([check for check in checks if check.reading.is_firm] or checks), None)

    @property
    def failure(self) -> _Check | None:
        return check if (check := self.deciding) and check.reading.passed is False else None

    @property
    def output(self) -> str:
        # One call may change several files.
        calls = {(id(edit.exchange), edit.shown): edit.shown.strip() for edit in self.edits}
        return "\n\n".join(calls.values())


def with_checks(tree: Tree, requests: Sequence[tuple[Step, Call]]) -> list[Part]:
    """Empty unless the agent both edits files and runs checks."""
    files = Files()
    events = list(_events(list(exchanges(tree, requests)), files))
    if not any(event.action.verb in CHECKS for event in events):
        return []
    # A test that is added before any other edit is meant to fail, like a script that reproduces the bug.
    work = (
        position
        for position, event in enumerate(events)
        if event.action.verb in EDITS
        and not (files.is_scratch(event.action.target) or is_named_as_check(event.action.target))
    )
    start = next(work, 0)
    rounds = _Rounds(files)
    for position, event in enumerate(events):
        if position >= start or event.action.verb in CHECKS:
            rounds.add(event)
    return list(_parts(_without_controls(rounds.found), rounds.before))


def _events(made: list[Exchange], files: Files) -> Iterator[_Event]:
    in_text = [
        exchange for exchange in made if exchange.tool == SHELL and isinstance(exchange.arguments, str)
    ]
    with_code = sum(exit_code(exchange.result or "") is not None for exchange in in_text)
    calls = [actions_of(exchange.tool, exchange.arguments) for exchange in made]
    checks = _checks_among_unknown(made, [actions for actions, _ in calls])
    for exchange, (called, shown) in zip(made, calls, strict=True):
        if (result := exchange.result) is None:
            continue
        # Where commands are answered with exit codes, an answer without one means that the command was not run.
        expects_code = 2 * with_code > len(in_text) and isinstance(exchange.arguments, str)
        if expects_code and exit_code(result) is None and not timed_out(result):
            continue
        actions = [replace(action, verb="test") if action in checks else action for action in called]
        if actions and all(action.verb in EDITS for action in actions) and was_refused(result):
            continue
        resolved = [files.resolve(action) for action in actions]
        # A command's checks share one output and one exit code, so they count once.
        last_check = next((action for action in reversed(resolved) if action.verb in CHECKS), None)
        for given, action in zip(actions, resolved, strict=True):
            if given.verb in CHECKS and action.verb == "change":
                if last_check or not was_refused(result):
                    yield _Event(exchange, action, action.source or shown)
            elif action.verb not in CHECKS or action is last_check:
                yield _Event(exchange, action, shown)


def _checks_among_unknown(made: list[Exchange], calls: list[list[Action]]) -> set[Action]:
    """A call that we do not know is a check if it prints a report, or if it fails and is made again after an edit."""
    found: set[Action] = set()
    failed_at: dict[Action, int] = {}
    edits = 0
    for exchange, actions in zip(made, calls, strict=True):
        edits += any(action.verb in EDITS for action in actions)
        unknown = [action for action in actions if action.verb == "unknown"]
        if not unknown or exchange.result is None or any(action.verb in CHECKS for action in actions):
            continue
        action = unknown[-1]
        if is_report(exchange.result) or failed_at.get(action, edits) < edits:
            found.add(action)
        elif is_failure_of_code(exchange.result):
            failed_at.setdefault(action, edits)
    return found


class _Rounds:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.found: list[_Round] = []
        # What each check printed before the first edit.
        self.before: dict[str, str] = {}
        # Changes to the agent's own scripts after a failure. They are an attempt once a check follows.
        self._mending: list[_Event] = []
        self._changed: set[str] = set()
        self._is_stashed = False
        # The last check ran with the edits undone.
        self._was_undone = False

    def add(self, event: _Event) -> None:
        verb, target = event.action.verb, event.action.target
        if verb in ("stash", "unstash"):
            self._is_stashed = verb == "stash"
        elif verb == "revert":
            self._changed -= self._changed if target in (".", "checkout") else {target}
        elif verb in EDITS and not self._files.is_scratch(target):
            is_put_back = self._was_undone and any(edit.shown == event.shown for edit in self.found[-1].edits)
            self._changed.add(target)
            self._is_stashed, self._mending = False, []
            if not is_put_back:
                self._add_edits([event])
        elif verb in EDITS and self.found and self.found[-1].failure:
            self._mending.append(event)
        elif verb in CHECKS and (reading := read_check(event.action, event.exchange.result or "")):
            self._add_check(_Check(event, reading))

    def _add_edits(self, edits: list[_Event]) -> None:
        self._was_undone = False
        current = self.found[-1] if self.found else None
        checks = list(current.checks.values()) if current else []
        # Calls in one reply were all chosen before any result was seen.
        if current is None or (checks and checks[0].event.exchange.request is not edits[0].exchange.request):
            self.found.append(_Round(edits))
        else:
            current.edits += edits
            current.checks.clear()

    def _add_check(self, check: _Check) -> None:
        action = check.event.action
        if not self.found:
            self.before[action.target] = check.reading.output
        elif self._is_stashed or not self._changed:
            # The edits are undone. Tests that fail just as much without them did not fail because of them.
            self._was_undone = True
            earlier = self.found[-1].checks.get(action.target)
            is_alike = earlier and earlier.reading.score == check.reading.score
            is_suite = action.verb == "test" and not self._runs_own_script(action)
            if is_alike and is_suite and check.reading.passed is False:
                del self.found[-1].checks[action.target]
        elif not self._is_meant_to_fail(check):
            self._was_undone = False
            # A new script that looks into a failure mends nothing: the check that failed has to run again.
            failure = self.found[-1].failure
            if self._mending and failure and failure.event.action.target == action.target:
                self._add_edits(self._mending)
            self._mending = []
            self.found[-1].checks.pop(action.target, None)
            self.found[-1].checks[action.target] = check

    def _is_meant_to_fail(self, check: _Check) -> bool:
        """After a pass, a new script that reproduces the next bug says nothing of the edits so far."""
        target, deciding = check.event.action.target, self.found[-1].deciding
        reproduces = any(
            is_named_as_reproduction(word) and self._files.is_scratch(word) for word in target.split()
        )
        has_passed = deciding is not None and deciding.reading.passed is True
        if not (reproduces and has_passed and check.reading.passed is False):
            return False
        return target not in self.before and all(target not in attempt.checks for attempt in self.found)

    def _runs_own_script(self, action: Action) -> bool:
        return any(map(self._files.is_scratch, action.target.split()))


def _without_controls(rounds: list[_Round]) -> list[_Round]:
    """To undo an edit by hand, see the tests fail as before, and make the edit again is one attempt."""
    kept: list[_Round] = []
    for attempt in rounds:
        made, undone = kept[-2:] if len(kept) > 1 else (None, None)
        if made and undone and made.failure and undone.failure and not attempt.failure:
            target = made.failure.event.action.target
            is_same_check = target == undone.failure.event.action.target and target not in attempt.checks
            if is_same_check and made.output == attempt.output != undone.output:
                del made.checks[target]
                made.checks |= attempt.checks
                kept.pop()
                continue
        kept.append(attempt)
    return kept


def _parts(rounds: list[_Round], before: dict[str, str]) -> Iterator[Part]:
    deciding = [attempt.deciding for attempt in rounds]
    # Shares of passing tests compare only if they are shares of the same tests.
    is_scored = len({check.event.action.target for check in deciding if check}) == 1 and len(rounds) > 1
    # A runner that counts only its failures seems to pass nothing.
    is_scored = is_scored and any(check and check.reading.score for check in deciding)
    failing = None
    for attempt, check in zip(rounds, deciding, strict=True):
        yield Part("generate", attempt.edits[-1].exchange.request, {"result": attempt.output})
        if check is None:
            continue
        reading, target = check.reading, check.event.action.target
        passed = reading.passed
        # A script that merely ends has passed only if the agent left it at that, and if it shows a change.
        is_unchanged = bool(reading.output) and before.get(target) == reading.output
        if passed and not reading.is_firm:
            mended = {key for key, other in attempt.checks.items() if other.reading.passed}
            is_trusted = attempt is rounds[-1] and not is_unchanged and (failing is None or failing in mended)
            passed = True if is_trusted else None
        failing = target if passed is False else None if passed else failing
        review = Review(passed, reading.score if is_scored else None, feedback=reading.feedback or None)
        content = {"input": {"command": check.event.shown}, "result": reading.output}
        last_step = list(attempt.checks.values())[-1].event.exchange.last_step
        yield Part("critique", last_step, content, review, after="check", attributes={attr.CHECK: True})
