import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reflectrace.cli.console import note
from reflectrace.cli.options import StoreOption
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location

if TYPE_CHECKING:
    from reflectrace.model import EpisodeSummary

# Signals that ask a program to stop or to reload. Windows has only the first two, and SIGBREAK.
_PASSED_ON = ("SIGINT", "SIGTERM", "SIGBREAK", "SIGQUIT", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGBREAK", "SIGQUIT")
# As a shell exits for a command that it cannot find, and for one that it cannot start.
_NOT_FOUND, _NOT_STARTED = 127, 126


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="What runs the agent.")],
    agent: Annotated[
        str | None, typer.Option("--agent", metavar="NAME", help="Default: the script's or module's name.")
    ] = None,
    variant: Annotated[
        str | None, typer.Option("--variant", metavar="NAME", help="Which version of the agent this is.")
    ] = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--kind",
            metavar="KIND=PATTERN",
            help="Functions whose names fit are an episode, or a plan, generate, critique, reflect, tool or other"
            " step, as in tool=search.lookup. Repeatable.",
        ),
    ] = None,
    passes: Annotated[
        str | None,
        typer.Option(
            "--pass", metavar="REGEX", help="A critique passes if this is in its output, and fails if not."
        ),
    ] = None,
    pass_at: Annotated[
        float | None, typer.Option("--pass-at", metavar="SCORE", help="The lowest score that passes.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Record a command's model requests with no edit to its code, as one episode for each task."""
    from reflectrace.integrations.options import Options

    if pass_at is not None and not math.isfinite(pass_at):
        raise ReflectraceError(f"--pass-at takes a number, not {pass_at}.")
    # Named once for all its processes, which may start in other folders.
    target = location.to_record_in(store or os.environ.get("REFLECTRACE_STORE"))
    with tempfile.TemporaryDirectory(prefix="reflectrace-run-", ignore_cleanup_errors=True) as folder:
        notes = Path(folder) / "notes.jsonl"
        notes.touch()
        options = Options(agent, kinds or [], passes, pass_at, str(notes))
        rules = [str(rule) for rule in options.mapping().rules]
        environment = {**os.environ, **options.variables(os.environ), "REFLECTRACE_STORE": str(target)}
        code = _run_command(command, environment | ({"REFLECTRACE_VARIANT": variant} if variant else {}))
        try:
            for sentence in _summary(_read_notes(notes), rules):
                note(sentence)
        except (ReflectraceError, OSError, KeyboardInterrupt) as error:
            # The exit code stays the command's own.
            with suppress(OSError):
                note(f"reflectrace has no summary: {error or 'interrupted'}")
    if code < 0:
        # A signal ended the command. Ending by the same one lets a shell or a supervisor see that.
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    raise typer.Exit(code)


def _run_command(command: list[str], environment: dict[str, str]) -> int:
    started: list[subprocess.Popen[bytes]] = []
    pending: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        if not started:
            pending.append(number)
        elif signal.Signals(number).name not in _FROM_THE_KEYBOARD or not _shares_the_keyboard():
            started[0].send_signal(number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    # One that is ignored, as under nohup, stays so, and the command inherits that.
    usual = {
        number: signal.signal(number, pass_on)
        for number in numbers
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        try:
            # Windows would find only an .exe, and not the .cmd that many tools are.
            program = shutil.which(command[0]) if sys.platform == "win32" else None
            started.append(
                subprocess.Popen([program or command[0], *command[1:]], env=environment, close_fds=False)
            )
        except OSError as error:
            note(f"Cannot run {shlex.join(command)}: {error.strerror}.")
            raise typer.Exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_STARTED) from None
        for number in pending:
            started[0].terminate() if sys.platform == "win32" else started[0].send_signal(number)
        return started[0].wait()
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _shares_the_keyboard() -> bool:
    """Whether Ctrl+C reaches the command by itself, so that passing it on would interrupt it twice."""
    if sys.platform == "win32":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _read_notes(path: Path) -> defaultdict[str, list[list[str]]]:
    notes = defaultdict(list)
    for line in path.read_text(encoding="utf-8").splitlines():
        with suppress(ValueError):  # torn by a kill
            topic, *details = json.loads(line)
            notes[topic].append(details)
    return notes


def _summary(notes: defaultdict[str, list[list[str]]], rules: list[str]) -> list[str]:
    sentences = [
        f"{python} was not recorded, since it cannot import reflectrace ({error}). Install reflectrace for it."
        for python, error in sorted(set(map(tuple, notes["unavailable"])))
    ]
    if notes["loaded"]:
        sentences += [
            f"No function had a name that fits --kind {rule}."
            for rule in rules
            if [rule] not in notes["matched"]
        ]
    by_store = defaultdict(list)
    for store, episode_id in notes["episode"]:
        by_store[store].append(episode_id)
    sentences += [_outcome(Path(store), ids) for store, ids in by_store.items()]
    if not by_store and (notes["loaded"] or not notes["unavailable"]):
        sentences.append(f"Nothing was recorded: {_why_nothing(notes)}.")
    return sentences


def _why_nothing(notes: defaultdict[str, list[list[str]]]) -> str:
    from reflectrace.capture import settings

    if settings.disabled():
        return "REFLECTRACE_DISABLED is set"
    if not notes["python"] and not notes["loaded"]:
        return (
            "the command started no Python, or one that does not read PYTHONPATH (-I, -E, -S, a container)."
            " There, call reflectrace.instrument()"
        )
    return "the command made no request to a model's API that reflectrace knows"


def _outcome(store: Path, ids: list[str]) -> str:
    from reflectrace.cli.options import open_reader
    from reflectrace.store.selection import Selection
    from reflectrace.text.phrases import counted, money

    with closing(open_reader(store)) as reader:
        episodes = reader.summaries(Selection(ids=ids))
    counts = Counter(map(_ending, episodes))
    # What being stuck has cost follows, so those come last.
    order = sorted(counts, key=lambda ending: (ending == "stuck", -counts[ending], ending))
    parts = [f"{counts[ending]:,} {ending}" for ending in order]
    wasted = [episode.stuck_cost_usd for episode in episodes if episode.stuck and episode.stuck_cost_usd]
    is_partial = any(
        episode.usage.cost_partial or episode.cost_usd is None for episode in episodes if episode.stuck
    )
    spent = f" ({'at least ' if is_partial else ''}{money(sum(wasted))} spent while stuck)" if wasted else ""
    look = "reflectrace" if store == location.to_record_in(os.environ.get("REFLECTRACE_STORE")) else None
    look = look or shlex.join(["reflectrace", "--store", str(store)])
    return f"{counted(len(episodes), 'episode')}: {', '.join(parts)}{spent}. Look with: {look}"


def _ending(episode: "EpisodeSummary") -> str:
    if episode.stuck:
        return "stuck"
    if episode.status != "ok":
        return "failed" if episode.status == "error" else episode.status
    if episode.verdict == "unknown":
        return "with one attempt" if episode.attempt_count <= 1 else "unknown"
    return "passed at once" if episode.verdict == "first_try" else episode.verdict
