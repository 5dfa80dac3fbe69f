import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import takewhile
from typing import Annotated, Any

import typer

from reflectrace.cli.changes import with_changes
from reflectrace.cli.console import note, progress_bar
from reflectrace.cli.documents import FormatOption, chosen_format, print_document
from reflectrace.cli.options import JsonOption, StoreOption, open_local, with_filters
from reflectrace.cli.rerunning import IgnoreOption, NetworkOption, StrictOption
from reflectrace.core.errors import ReflectraceError
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import money


def _scale(help: str, metavar: str, least: int, *names: str) -> Any:
    return typer.Option(*names, min=least, metavar=metavar, help=help, rich_help_panel="Size and cost")


@with_filters
@with_changes
def run(
    selection: Selection,
    changes: dict[str, Any],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="EPISODE... -- COMMAND",
            help="The episodes to try (default: all that failed), and the command that runs your edited code, if any.",
        ),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="STEP",
            help="Where to fork: an attempt (2) or its step (2:critique). Default: where each got stuck.",
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="The command that runs the unchanged code. Default: the one that was recorded.",
        ),
    ] = None,
    runs: Annotated[
        int, _scale("Fork each episode N times with the change, and N times without.", "N", 1)
    ] = 1,
    limit: Annotated[int | None, _scale("Try only the newest N episodes.", "N", 1)] = None,
    passed_sample: Annotated[
        int | None,
        _scale(
            "Also try N episodes that had passed, to see whether the change breaks them. Default: 5 to 20.",
            "N",
            0,
        ),
    ] = None,
    max_cost: Annotated[float | None, _scale("Stop before the trial costs more than this.", "USD", 0)] = None,
    jobs: Annotated[int, _scale("Run this many forks at once.", "N", 1, "--jobs", "-j")] = 1,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Start without asking.")] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start again, and do not resume an interrupted trial.")
    ] = False,
    ignore: IgnoreOption = None,
    allow_network: NetworkOption = False,
    strict: StrictOption = False,
    as_json: JsonOption = False,
    form: FormatOption = None,
    store: StoreOption = None,
) -> None:
    """Test a fix on many episodes, against a control.

    It forks each failed episode where it got stuck, with the change and without,
    and compares how often the two pass. The forks ask real models and run real
    tools, so it estimates the cost and asks before it starts.

    Examples:
      reflectrace trial --verdict stuck --add-instruction "Quote the error first."
      reflectrace trial --baseline "python old_agent.py" -- python agent.py
    """
    from reflectrace.render.report.trial import outlook_lines, trial_sections
    from reflectrace.rerun.trials.subjects import Design
    from reflectrace.rerun.trials.trial import PreparedTrial, split_command

    form = chosen_format(form, as_json, None)
    names, command = _episodes_and_command(words or [])
    reader = open_local(store, "A trial needs the local store in which the episodes were recorded.")
    reader.close()
    trial = PreparedTrial(
        reader.path,
        replace(selection, ids=names),
        Design(changes=changes, at=at, command=command or None, baseline=split_command(baseline)),
        runs=runs,
        limit=limit,
        passed_sample=passed_sample,
        ignore=ignore or (),
        allow_network=allow_network,
        strict=strict,
        fresh=fresh,
    )
    trial.check_limit(max_cost)
    note("\n".join(outlook_lines(trial.outlook, max_cost)))
    if not yes:
        if not sys.stdin.isatty():
            raise ReflectraceError("A trial spends money, and there is no terminal to ask on: add --yes.")
        typer.confirm("Go on?", abort=True, err=True)
    try:
        with _progress() as advance:
            result = trial.run(max_cost, jobs, advance)
    except KeyboardInterrupt:
        note(
            "Interrupted. The same command goes on from here, and does not pay again for the forks that ended."
        )
        raise
    print_document(trial_sections(result), asdict(result), form)
    if not result.pairs and not result.stopped:
        raise ReflectraceError("No episode could be forked, so nothing was tried.")


@contextmanager
def _progress() -> Iterator[Callable[[int, int, float | None], None]]:
    """A bar on a terminal, and otherwise a line for each fifth of the work."""
    fifths_told = 0

    def advance(done: int, total: int, usd: float | None) -> None:
        nonlocal fifths_told
        sentence = f"{done} of {total} forks" + (f", {money(usd)} spent" if usd else "")
        move_bar(done, total, sentence)
        if not sys.stderr.isatty() and fifths_told < 5 * done // total < 5:
            fifths_told = 5 * done // total
            note(sentence)

    with progress_bar("Forking") as move_bar:
        yield advance


def _episodes_and_command(words: list[str]) -> tuple[list[str], list[str]]:
    """The parser drops the `--` between them, but a program's name is never an episode's id."""
    names = list(takewhile(re.compile(r"[0-9a-fA-F]{4,}|last").fullmatch, words))
    return names, words[len(names) :]
