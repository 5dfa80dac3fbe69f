"""Trace reflective LLM agents, see what each reflection changed, and find loops that stopped converging.

The names in `__all__` are the public API, and are kept from release to release. The modules are not.
"""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Unpack

if TYPE_CHECKING:
    from reflectrace.analysis.stopping.advice import Advice
    from reflectrace.analysis.trials import TrialResult
    from reflectrace.capture.advice import best, should_stop
    from reflectrace.capture.decorators import (
        attempt,
        critique,
        episode,
        generate,
        memory,
        plan,
        reflect,
        tool,
    )
    from reflectrace.capture.inline import episode_id, outcome, review, usage
    from reflectrace.capture.settings import configure
    from reflectrace.capture.sinks import flush
    from reflectrace.core.errors import DivergenceError, ReflectraceError
    from reflectrace.model import Episode, EpisodeSummary, Review
    from reflectrace.rerun.api import Rerun
    from reflectrace.rerun.plan import Replacements
    from reflectrace.rerun.prepared import Ignored
    from reflectrace.store.public import Filters, Store

__version__ = "0.1.0"

__all__ = [
    "Advice",
    "DivergenceError",
    "Episode",
    "EpisodeSummary",
    "ReflectraceError",
    "Review",
    "attempt",
    "best",
    "configure",
    "critique",
    "episode",
    "episode_id",
    "flush",
    "fork",
    "generate",
    "instrument",
    "memory",
    "open_store",
    "outcome",
    "plan",
    "reflect",
    "replay",
    "review",
    "should_stop",
    "tool",
    "trial",
    "usage",
]

# These are imported when the first is used, so that `reflectrace run` does not load what only decorators need.
_HOMES = {
    "capture.decorators": ("attempt", "critique", "episode", "generate", "memory", "plan", "reflect", "tool"),
    "capture.inline": ("episode_id", "outcome", "review", "usage"),
    "capture.settings": ("configure",),
    "capture.sinks": ("flush",),
    "core.errors": ("DivergenceError", "ReflectraceError"),
    "model": ("Episode", "EpisodeSummary", "Review"),
}
# Advice runs the whole analysis, which an agent that only records has no need to load.
_ADVICE_HOMES = {"analysis.stopping.advice": ("Advice",), "capture.advice": ("best", "should_stop")}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        homes = _HOMES | _ADVICE_HOMES if any(name in names for names in _ADVICE_HOMES.values()) else _HOMES
        if not any(name in names for names in homes.values()):
            raise AttributeError(f"module 'reflectrace' has no attribute {name!r}")
        from reflectrace.core.import_lock import importing

        # All at once, so that a signal handler which calls `flush` has nothing left to import.
        with importing:
            for home, names in homes.items():
                module = import_module(f"reflectrace.{home}")
                for public in names:
                    globals().setdefault(public, getattr(module, public))
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


def instrument(
    *,
    agent: str | None = None,
    variant: str | None = None,
    kinds: str | Iterable[str] = (),
    passes: str | None = None,
    pass_at: float | None = None,
) -> None:
    """From now on, record the model requests of this process and its Python children, with an episode for each task.

    It is `reflectrace run` from the inside. A second call ends the open episodes and replaces the options.

    Args:
        agent: Defaults to the name of the script or module.
        variant: The variant of episodes that name none.
        kinds: Rules such as "tool=search.lookup", which mark functions as a decorator would.
        passes: A regular expression. A critique passes if this is in its output, and fails if not.
        pass_at: The least score that passes.

    Raises:
        ReflectraceError: A rule, pattern or score is not valid. Nothing has then been changed.
    """
    from reflectrace.integrations import instrumentation

    instrumentation.instrument(agent, variant, kinds, passes, pass_at)


def open_store(path: str | os.PathLike[str] | None = None) -> "Store":
    """Read a store: the one at `path`, else `REFLECTRACE_STORE`, else the nearest `.reflectrace/`."""
    from reflectrace.store.public import Store

    _let_notebooks_show_results()
    return Store(path)


def _let_notebooks_show_results() -> None:
    from reflectrace.core import display

    def draw(result: object) -> str:
        from reflectrace.render.notebook import notebook_html

        return notebook_html(result)

    display.draw = draw


def replay(
    episode: str | os.PathLike[str],
    *,
    ignore: "Ignored | Iterable[Ignored]" = (),
    allow_network: bool = False,
    strict: bool = False,
    store: str | os.PathLike[str] | None = None,
) -> "Rerun":
    """In this `with` block, the agent's own code runs against a recording: no request is sent, and no tool runs.

    Args:
        episode: The start of an id, "last", or an exported file.
        ignore: Text that varies from run to run, as patterns or as functions from text to text.
        allow_network: Let steps that run open connections. Requests to a model are still never sent.
        strict: Count fresh UUIDs, message ids and the time of the run as differences.
        store: Where the recording is, and where the replay goes.

    Raises:
        DivergenceError: The code asked for something else, for less, or ended otherwise.
    """
    from reflectrace.rerun.api import Rerun
    from reflectrace.rerun.prepared import Prepared

    return Rerun(Prepared(episode, store, ignore, allow_network, strict=strict))


def fork(
    episode: str | os.PathLike[str],
    at: str | int = 1,
    *,
    output: object = None,
    model: str | None = None,
    drop_reflection: bool = False,
    drop_lesson: str | None = None,
    add_lesson: str | None = None,
    add_instruction: str | None = None,
    replace: "Replacements" = (),
    to: str = "generate",
    write_memory: bool = False,
    ignore: "Ignored | Iterable[Ignored]" = (),
    allow_network: bool = False,
    strict: bool = False,
    store: str | os.PathLike[str] | None = None,
) -> "Rerun":
    """Like `replay` up to a step; from there the agent runs live, with a change. `.trial` compares many forks.

    Args:
        at: A step's id, an attempt (2), or a step of an attempt by kind or name ("2:critique").
        output: What that step gives instead.
        model: The model to ask from there on.
        drop_reflection: Empty the reflection at or before that point.
        drop_lesson: A lesson to leave out of memory reads and prompts, by its id or text.
        add_lesson: A lesson to add to what memory reads give.
        add_instruction: Text to add to the system prompt of each request from there on.
        replace: Text to replace in those prompts, as `{"old": "new"}` or as pairs.
        to: Whose prompts those two change: "generate", "critique" or "reflect".
        write_memory: Read and write the real memory, rather than the fork's own copy.
    """
    from reflectrace.rerun.api import Rerun
    from reflectrace.rerun.plan import change_for
    from reflectrace.rerun.prepared import Prepared

    change = partial(
        change_for,
        at=at,
        output=output,
        model=model,
        drop_reflection=drop_reflection,
        drop_lesson=drop_lesson,
        add_lesson=add_lesson,
        add_instruction=add_instruction,
        replace=replace,
        to=to,
        write_memory=write_memory,
    )
    return Rerun(Prepared(episode, store, ignore, allow_network, change, strict=strict))


def trial(
    *episodes: str,
    at: str | int | None = None,
    add_instruction: str | None = None,
    replace: "Replacements" = (),
    to: str = "generate",
    output: object = None,
    model: str | None = None,
    drop_reflection: bool = False,
    drop_lesson: str | None = None,
    add_lesson: str | None = None,
    write_memory: bool = False,
    command: str | Sequence[str] | None = None,
    baseline: str | Sequence[str] | None = None,
    runs: int = 1,
    limit: int | None = None,
    passed_sample: int | None = None,
    max_cost: float | None = None,
    jobs: int = 1,
    fresh: bool = False,
    ignore: str | Sequence[str] = (),
    allow_network: bool = False,
    strict: bool = False,
    store: str | os.PathLike[str] | None = None,
    **filters: Unpack["Filters"],
) -> "TrialResult":
    """Fork many episodes with a change and without, each in a process of its own. It spends money, and does not ask.

    The changes are those of `fork`, and the filters those of `Store.episodes`.

    Args:
        episodes: The starts of ids. With none, and no `verdict`, it takes the episodes that did not pass.
        at: Where to fork. Defaults to where each episode got stuck.
        command: What runs the edited code.
        baseline: What runs the unchanged code. Defaults to the recorded command.
        runs: How often each episode is forked in each arm.
        limit: Take only this many episodes, the newest.
        passed_sample: How many episodes that had passed are tried too. Defaults to between 5 and 20.
        max_cost: Stop before the trial costs more US dollars than this.
        jobs: How many forks run at once.
        fresh: Do not go on from an interrupted trial of the same change.
    """
    import dataclasses
    import sys

    from reflectrace.render.report.trial import outlook_lines
    from reflectrace.render.text import safe
    from reflectrace.rerun.prepared import own_store
    from reflectrace.rerun.trials.subjects import Design
    from reflectrace.rerun.trials.trial import PreparedTrial, split_command
    from reflectrace.store.public import selection_of

    changes = {
        "add_instruction": add_instruction,
        "replace": replace,
        "to": to,
        "output": output,
        "model": model,
        "drop_reflection": drop_reflection,
        "drop_lesson": drop_lesson,
        "add_lesson": add_lesson,
        "write_memory": write_memory,
    }
    prepared = PreparedTrial(
        own_store(store),
        dataclasses.replace(selection_of(filters), ids=episodes),
        Design(changes=changes, at=at, command=split_command(command), baseline=split_command(baseline)),
        runs=runs,
        limit=limit,
        passed_sample=passed_sample,
        ignore=[ignore] if isinstance(ignore, str) else ignore,
        allow_network=allow_network,
        strict=strict,
        fresh=fresh,
    )
    prepared.check_limit(max_cost)
    _let_notebooks_show_results()
    print(safe("\n".join(outlook_lines(prepared.outlook, max_cost))), file=sys.stderr)
    return prepared.run(max_cost, jobs)


if "REFLECTRACE_RUN" in os.environ:
    from reflectrace.integrations.instrumentation import start_from_environment

    start_from_environment()

if "REFLECTRACE_RERUN" in os.environ:
    from reflectrace.rerun.report import join_as_child

    join_as_child()
