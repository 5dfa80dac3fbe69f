"""What `check` prints: a line for each limit, and the episodes behind a broken one."""

from collections.abc import Iterator, Sequence
from functools import partial

from rich.text import Text

from reflectrace.analysis.reporting.checks import Check, Limit
from reflectrace.analysis.reporting.wording import Formatter
from reflectrace.render.episode.listing import SHORT_ID, task_name
from reflectrace.render.marks import verdict_mark
from reflectrace.render.text import literal, one_line
from reflectrace.text.phrases import counted, money

_MARKS = {True: ("✓ ok    ", "green"), False: ("✗ FAILED", "bold red"), None: ("? cannot", "yellow")}


def _share(value: float) -> str:
    return f"{value * 100:.4g}%"


# What each limit measures, how it is spelled, and why it may be unknown.
_MEASURES: dict[Limit, tuple[str, Formatter, str]] = {
    "max_stuck": ("stuck share", _share, "no episode has finished"),
    "min_pass_rate": ("pass rate", _share, "no review or outcome says pass or fail"),
    "max_cost": (
        "cost per episode",
        partial(money, exact=True),
        "a request's cost is unknown, or no request was recorded",
    ),
    "max_reflection_share": (
        "reflective share of the tokens",
        _share,
        "no episode has all its tokens counted",
    ),
    "max_p95": ("p95 latency", "{:.4g} s".format, "no episode has real times"),
}


def check_lines(checks: Sequence[Check]) -> Iterator[Text]:
    for check in checks:
        yield Text.assemble(_MARKS[check.passed], f" {_sentence(check)}")
        for case in check.episodes:
            task = literal(one_line(task_name(case.task, case.question) or "", 80))
            yield Text.assemble(
                "    ", literal(case.id[:SHORT_ID]), "  ", verdict_mark(case.verdict), "  ", task
            )


def _sentence(check: Check) -> str:
    option = f"--{check.name.replace('_', '-')}"
    if isinstance(check.limit, str):
        return f"{option} {check.limit}: found in {check.value:,} of {counted(check.n, 'episode')}"
    what, formatter, why_unknown = _MEASURES[check.name]
    if check.passed is None and check.value is not None and check.name == "min_pass_rate":
        why_unknown = f"{formatter(check.value)} passed, and the unjudged last drafts could make up the rest"
    if check.passed is None or check.value is None:
        return f"measure {option} {formatter(check.limit)}: {why_unknown}"
    measured = f"the {what} is {formatter(check.value)}, over {counted(check.n, 'episode')}"
    return f"{option} {formatter(check.limit)}: {measured}"
