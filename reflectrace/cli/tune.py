from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from reflectrace.cli.console import note, show, show_json
from reflectrace.cli.options import JsonOption, StoreOption, open_selected, with_filters
from reflectrace.core.errors import ReflectraceError
from reflectrace.render.selection import why_empty
from reflectrace.store.selection import Selection


@with_filters
def run(
    selection: Selection,
    max_loss: Annotated[
        float,
        typer.Option(
            metavar="SHARE",
            help="Of the loops that would have recovered, the share that may be stopped, from 0 to 1.",
        ),
    ] = 0.05,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the policy to this file.")
    ] = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Learn from past episodes when to stop retrying.

    It shows what stopping early would save and lose, and can write a policy
    for rt.should_stop(policy=FILE).

    Example:
      reflectrace tune -o policy.json
    """
    from reflectrace.analysis.stopping.history import read_history
    from reflectrace.analysis.stopping.policy import save_policy
    from reflectrace.analysis.stopping.tuning import check_limit, tune
    from reflectrace.render.report.tuning import tuning_json, tuning_view

    check_limit(max_loss)
    reader, selection = open_selected(store, selection)
    history = read_history(reader.episodes(replace(selection, reruns=False)))
    if not history.episodes:
        raise ReflectraceError(f"There is no history to learn from. {why_empty(reader)}")
    tuning = tune(history, max_loss)
    if output is not None:
        save_policy(tuning.policy, output)

    if as_json:
        show_json(tuning_json(tuning, None if output is None else str(output)))
    else:
        show([tuning_view(tuning)])
    if output is None:
        note("No policy was written: add -o FILE.")
    elif tuning.shortfall:
        note(f"Wrote {output}. With too little history, it only applies the default rule.")
    else:
        note(f"Wrote {output}. Use it with rt.should_stop(policy={str(output)!r}).")
