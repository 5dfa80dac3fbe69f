"""A replay or fork that is ready to run, in this process or in a command."""

import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from reflectrace.analysis.rerunnable import check_replayable, check_whole
from reflectrace.capture import settings, sinks
from reflectrace.core import faults
from reflectrace.core.errors import ReflectraceError
from reflectrace.importers.loading import Loader
from reflectrace.journal import location
from reflectrace.model import Episode
from reflectrace.rerun.applicable import check_applicable
from reflectrace.rerun.explain import named
from reflectrace.rerun.plan import Change, Plan
from reflectrace.rerun.report import Report
from reflectrace.rerun.runner import Runner
from reflectrace.rerun.trial import Trial, trial_of
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection

Ignored: TypeAlias = str | re.Pattern[str] | Callable[[str], str]
Source: TypeAlias = str | os.PathLike[str]

_WHY_UNAPPLIED = {
    "output": "that step was not asked for",
    "model": "no request that reflectrace can read and change was sent",
    "drop_lesson": "the lesson was in no later memory read or prompt",
    "add_lesson": "no memory was read after that point",
    "add_instruction": "no request of that kind was sent after that point, or its prompt had it already",
    "replace": "a text to replace was in no later prompt of that kind",
}


class Prepared:
    def __init__(
        self,
        episode: Source,
        store: Source | None,
        ignore: Ignored | Iterable[Ignored],
        allow_network: bool,
        change: Callable[[Episode], Change] | None = None,
        *,
        strict: bool = False,
    ) -> None:
        # A fork can run many times, so the folder lives as long as this object. A TemporaryDirectory that is
        # cleaned up that way warns, which fails a user's tests under `-W error`.
        scratch = Path(tempfile.mkdtemp(prefix="reflectrace-rerun-"))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        own = own_store(store)
        source, self.origin = _find(episode, own, scratch)
        check_replayable(self.origin)
        if change is None:
            check_whole(self.origin)
        if settings.disabled():
            raise ReflectraceError("Nothing can be replayed under REFLECTRACE_DISABLED: unset it.")
        rules = [ignore] if isinstance(ignore, str | re.Pattern) or callable(ignore) else list(ignore)
        self.rules = [rule for rule in rules if not isinstance(rule, str)]
        self.plan = Plan(
            source=str(source),
            store=str(own),
            episode_id=self.origin.id,
            ignore=[compiled(rule).pattern for rule in rules if isinstance(rule, str)],
            allow_network=allow_network,
            strict=strict,
            change=change(self.origin) if change else None,
            report=str(scratch / "report.jsonl"),
        )

    def runner(self, command: Sequence[str] | None = None, *, alone: bool = False) -> Runner:
        with closing(Reader(Path(self.plan.source))) as reader:
            return Runner(self.origin, self.plan.change, reader.launch(self.origin.id), command, alone=alone)

    def change_to_compare(self, runs: int) -> Change:
        change = self.plan.change
        if change is None or change.describe() is None or runs < 1:
            raise ReflectraceError(
                "A trial needs a change to compare with the unchanged forks, and at least one run."
            )
        check_applicable(self.origin, change)
        return change

    def compare(self, run: Callable[[Plan], str], runs: int) -> Trial:
        change = self.change_to_compare(runs)
        print(self.announcement(2 * runs), file=sys.stderr)
        # In turn, so that a model that drifts or slows down affects both alike.
        ids = [(run(self.plan), run(replace(self.plan, change=change.control()))) for _ in range(runs)]
        with closing(Reader(Path(self.plan.store))) as reader:
            reader.refresh()
            return trial_of(*([reader.episode(fork_id) for fork_id in arm] for arm in zip(*ids, strict=True)))

    def announcement(self, runs: int) -> str:
        assert self.plan.change is not None
        at = next(step for step in self.origin.steps if step.id == self.plan.change.at)
        memory = (
            "Memory is read and written for real."
            if self.plan.change.write_memory
            else "Memory is not written."
        )
        where = named(at).encode("unicode_escape").decode()
        times = f", in each of {runs} runs" if runs > 1 else ""
        return f"From {where} on, model requests and tool calls are live, and may cost money{times}. {memory}"


def own_store(given: Source | None) -> Path:
    """The given one, else the one in which this process records."""
    return location.locate(given) if given else sinks.journal_for(settings.current().store).store


def warn_if_unapplied(report: Report) -> None:
    for sentence in where_unapplied(report):
        faults.logger.warning("%s", sentence)


def where_unapplied(report: Report) -> Iterator[str]:
    for name in report.unapplied:
        yield f"The fork's {name} changed nothing: {_WHY_UNAPPLIED[name]}."
    if report.checked.requests_of_unknown_kind:
        yield (
            "The fork left a request unedited: the recording does not show whether it drafts, critiques or"
            " reflects. Mark the function that makes it, as with @rt.generate or `run --kind generate=NAME`."
        )


def compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ReflectraceError(f"The pattern to ignore, {pattern!r}, does not compile: {error}.") from None


def _find(episode: Source, store: Path, scratch: Path) -> tuple[Path, Episode]:
    """The store that holds the recording, and the recording. A file's is its first episode."""
    name = os.fspath(episode)
    if not isinstance(episode, str) or not re.fullmatch(r"\s*(last|[0-9a-fA-F]*)\s*", name):
        if not Path(name).is_file():
            raise ReflectraceError(
                f"{name} is neither an episode's id nor a file: `reflectrace list` shows the ids."
            )
        loader, store, name = Loader(scratch / "store"), scratch / "store", ""
        with Path(episode).open("rb") as file:
            loader.load(os.fspath(episode), file)
        if problems := loader.finish().problems:
            raise ReflectraceError(problems[0])
    elif not name.strip():
        raise ReflectraceError("Name an episode: `reflectrace list` shows the ids.")
    with closing(Reader(store)) as reader:
        reader.refresh()
        if not name or name.strip() == "last":
            # `last` is the last real run, so that replaying twice replays the same.
            found = reader.summaries(Selection(reruns=not name), "newest" if name else "oldest", limit=1)
            name = found[0].id if found else "last"
        return store, reader.episode(name)
