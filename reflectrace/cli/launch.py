"""Start the command of `reflectrace run`, and sum up what it recorded.

The command waits for this module to be imported, so whatever only the summary needs is imported later.
"""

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
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from reflectrace.cli.exits import note
from reflectrace.core.errors import ReflectraceError
from reflectrace.integrations.options import Options
from reflectrace.journal import location

if TYPE_CHECKING:
    from reflectrace.model import EpisodeSummary

# Signals that ask a program to stop or to reload. Windows has only the first two, and SIGBREAK.
_PASSED_ON = ("SIGINT", "SIGTERM", "SIGBREAK", "SIGQUIT", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGBREAK", "SIGQUIT")
# As a shell exits for a command that it cannot find, and for one that it cannot start.
_NOT_FOUND, _NOT_STARTED = 127, 126
_OPTIONS = {
    "--agent": "agent",
    "--variant": "variant",
    "--kind": "kinds",
    "--pass": "passes",
    "--pass-at": "pass_at",
    "--store": "store",
}


def plain_arguments(arguments: list[str]) -> dict[str, Any] | None:
    """The arguments for `launch`, if the command line is `run [OPTION VALUE]... -- COMMAND` and nothing else."""
    if arguments[:1] != ["run"] or "--" not in arguments[:-1]:
        return None
    end = arguments.index("--")
    names, values = arguments[1:end:2], arguments[2:end:2]
    if len(names) != len(values) or not _OPTIONS.keys() >= set(names):
        return None
    given: dict[str, Any] = {_OPTIONS[name]: value for name, value in zip(names, values, strict=True)}
    given["kinds"] = [value for name, value in zip(names, values, strict=True) if name == "--kind"]
    try:
        given["pass_at"] = float(given["pass_at"]) if "pass_at" in given else None
    except ValueError:
        return None
    return {"command": arguments[end + 1 :], **given}


def launch(
    command: list[str],
    agent: str | None = None,
    variant: str | None = None,
    kinds: Sequence[str] = (),
    passes: str | None = None,
    pass_at: float | None = None,
    store: str | None = None,
) -> NoReturn:
    if pass_at is not None and not math.isfinite(pass_at):
        raise ReflectraceError(f"--pass-at takes a number, not {pass_at}.")
    # Named once for all its processes, which may start in other folders.
    target = location.to_record_in(store or os.environ.get("REFLECTRACE_STORE"))
    with tempfile.TemporaryDirectory(prefix="reflectrace-run-", ignore_cleanup_errors=True) as folder:
        notes = Path(folder) / "notes.jsonl"
        notes.touch()
        options = Options(agent, list(kinds), passes, pass_at, str(notes))
        rules = [str(rule) for rule in options.mapping().rules] if kinds or passes else []
        environment = {**os.environ, **options.variables(os.environ), "REFLECTRACE_STORE": str(target)}
        code = _run_command(command, environment | ({"REFLECTRACE_VARIANT": variant} if variant else {}))
        try:
            for sentence in _summary(_read_notes(notes), rules):
                note(sentence)
        except (ReflectraceError, OSError, KeyboardInterrupt) as error:
            # The exit code stays the command's own.
            with suppress(OSError):
                note(f"reflectrace could not sum up the run: {error or 'interrupted'}")
    if code < 0:
        # A signal ended the command. Ending by the same one lets a shell or a supervisor see that.
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    sys.exit(code)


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
            raise SystemExit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_STARTED) from None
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
            " In that case, call reflectrace.instrument() at the start of the agent"
        )
    return (
        "the command made no request to a model's API that reflectrace knows."
        " For another API, mark the steps with decorators"
    )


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
