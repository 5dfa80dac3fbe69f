from dataclasses import asdict
from math import inf
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reflectrace.cli.console import show, show_json, stdout
from reflectrace.cli.options import JsonOption, StoreOption, open_selected, with_filters
from reflectrace.core.errors import ReflectraceError
from reflectrace.render.selection import why_none_finished
from reflectrace.store.selection import Selection, build_selection

if TYPE_CHECKING:
    from reflectrace.analysis.reporting.checks import Limit


def _limit(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Limits")


@with_filters
def run(
    selection: Selection,
    max_stuck: Annotated[
        str | None, _limit("SHARE", "The highest share of stuck episodes, as 0.1 or 10%.")
    ] = None,
    min_pass_rate: Annotated[
        str | None, _limit("SHARE", "The lowest pass rate, among episodes with a pass or fail.")
    ] = None,
    max_cost: Annotated[str | None, _limit("USD", "The highest mean cost of an episode.")] = None,
    max_reflection_share: Annotated[
        str | None, _limit("SHARE", "The highest share of tokens spent on critique, reflection and memory.")
    ] = None,
    max_p95: Annotated[
        str | None, _limit("SECONDS", "The highest 95th percentile of an episode's latency.", "--max-p95")
    ] = None,
    forbid: Annotated[
        list[str] | None, _limit("KIND", "No episode may have this finding. Repeatable.")
    ] = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Fail a CI job when the episodes break a limit.

    Exits with 1 if a limit is broken, and with 2 if one cannot be measured.

    Example:
      reflectrace check --since 1h --max-stuck 10% --min-pass-rate 0.8
    """
    from reflectrace.render.report.check import check_lines
    from reflectrace.store import reports

    given: dict[Limit, tuple[str | None, float]] = {
        "max_stuck": (max_stuck, 1),
        "min_pass_rate": (min_pass_rate, 1),
        "max_cost": (max_cost, inf),
        "max_reflection_share": (max_reflection_share, 1),
        "max_p95": (max_p95, inf),
    }
    limits: list[tuple[Limit, float | str]] = [
        (name, _number(name, text, most)) for name, (text, most) in given.items() if text is not None
    ]
    limits += [("forbid", kind) for kind in build_selection(findings=forbid or ()).findings]
    if not limits:
        raise ReflectraceError("There is nothing to check: give a limit, such as --max-stuck 10%.")
    reader, selection = open_selected(store, selection)
    checks = reports.check(reader, selection, limits)
    if not checks:
        raise ReflectraceError(
            f"There is nothing to check, so the check does not pass. {why_none_finished(reader, selection)}"
        )
    results = {check.passed for check in checks}
    if as_json:
        show_json({"passed": results == {True}, "checks": list(map(asdict, checks))})
    else:
        show(check_lines(checks), stdout(soft_wrap=True))
    if False in results:
        raise typer.Exit(1)
    if None in results:
        raise ReflectraceError(
            "A limit cannot be measured, so the check does not pass: record what it needs, or leave it out."
        )


def _number(name: str, text: str, most: float) -> float:
    stripped = text.strip()
    try:
        value = float(stripped[:-1]) / 100 if most == 1 and stripped.endswith("%") else float(stripped)
    except ValueError:
        value = inf
    if not 0 <= value <= most or value == inf:
        wanted = "a share from 0 to 1, or a percentage such as 10%" if most == 1 else "a number from 0 up"
        raise ReflectraceError(f'--{name.replace("_", "-")} takes {wanted}, not "{text}".')
    return value
