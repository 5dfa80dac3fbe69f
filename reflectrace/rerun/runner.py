"""Carry out a plan in another process: the agent's whole command, or the function of one episode alone."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from reflectrace.core.errors import ReflectraceError
from reflectrace.integrations.options import Options
from reflectrace.journal.launch import Launch
from reflectrace.model import Episode
from reflectrace.rerun.alone import NotAloneError, modules_to_import
from reflectrace.rerun.applicable import check_applicable
from reflectrace.rerun.child_output import SHOWN_LINES, ShortenedOutput
from reflectrace.rerun.keys import dummy_keys
from reflectrace.rerun.plan import VARIABLE, Change, Plan
from reflectrace.rerun.report import Report, read_report
from reflectrace.rerun.session import never_ran
from reflectrace.rerun.top_level import TopLevel
from reflectrace.rerun.unattended import kill_session, starter_lock

# The search path is set before reflectrace is imported, since the script may have needed it for that too.
_CALL_ALONE = (
    "import json, sys; sys.path[:] = [*json.loads(sys.argv[1]), *filter(None, sys.path)];"
    " from reflectrace.rerun.calling import main; main(*sys.argv[2:])"
)
_POLL_S = 0.1
_LAST_BYTES = 4000


@dataclass(frozen=True, slots=True)
class Ran:
    report: Report
    exit_code: int
    # The file with all that the process printed, if some of that was not shown. It is the caller's to delete.
    output: Path | None

    def last_lines(self, count: int) -> list[str]:
        if self.output is None:
            return []
        with self.output.open("rb") as file:
            file.seek(max(0, self.output.stat().st_size - _LAST_BYTES))
            return file.read().decode(errors="replace").strip().splitlines()[-count:]


class Runner:
    """Making one refuses what cannot be run, and starts nothing. `run` may be called from several threads at once."""

    def __init__(
        self,
        origin: Episode,
        change: Change | None,
        launch: Launch | None,
        command: Sequence[str] | None = None,
        *,
        alone: bool = False,
    ) -> None:
        if alone and command:
            raise ReflectraceError(
                "--alone calls the episode's function and runs no command: give one or the other."
            )
        check_applicable(origin, change)
        self._origin, self._change, self._launch, self.alone = origin, change, launch, alone
        self._modules = modules_to_import(origin, launch, change) if alone else []
        if command:
            self.command, self.folder = list(command), None
        elif launch is None:
            raise ReflectraceError(
                f"This store has no saved command for episode {origin.id[:8]}:"
                " add the one that runs the agent, as in `-- python agent.py`."
            )
        elif not Path(launch.folder).is_dir():
            raise ReflectraceError(
                f"The folder in which episode {origin.id[:8]} was recorded, {launch.folder}, is gone:"
                " add the command that runs the agent now, as in `-- python agent.py`."
            )
        else:
            self.command, self.folder = launch.command, launch.folder
        self._is_recorded_command = (
            not alone and launch is not None and self.command[1:] == launch.command[1:]
        )

    @property
    def runs_the_recorded_command(self) -> bool:
        launch = self._launch
        return launch is not None and _code_of(self.command, self.folder) == _code_of(
            launch.command, launch.folder
        )

    def could_run_alone(self) -> bool:
        try:
            return bool(modules_to_import(self._origin, self._launch, self._change))
        except NotAloneError:
            return False

    def run(
        self,
        plan: Plan,
        *,
        shown_lines: int | None = SHOWN_LINES,
        stdout: int = 1,
        stop: threading.Event | None = None,
    ) -> Ran:
        """`shown_lines` of the process's output are passed on, its own stdout to the descriptor `stdout`.

        With None it writes there itself, and so sees a terminal. Raises `NotAloneError` for what showed only once
        the function's module was imported. With `stop`, nobody attends the process: it gets no input and no
        terminal, and is killed with all that it started once that is set, or when this process ends.
        """
        with ExitStack() as stack:
            scratch = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="reflectrace-run-", ignore_cleanup_errors=True)
            )
            lock = stack.enter_context(starter_lock(Path(scratch, "starter.lock"))) if stop else None
            report_file, refusal_file = Path(scratch, "report.jsonl"), Path(scratch, "refusal.txt")
            report_file.touch()
            plan = replace(
                plan, same_command=self._is_recorded_command, report=str(report_file), starter_lock=lock
            )
            command = (
                self._call_alone(self._launch, refusal_file) if self.alone and self._launch else self.command
            )
            exit_code, output = self._wait_for(command, self._environment(plan), shown_lines, stdout, stop)
            if refusal_file.exists():
                raise NotAloneError.of(self._origin, refusal_file.read_text(encoding="utf-8").rstrip("."))
            ending = f" The command exited with code {exit_code}." if exit_code else ""
            report = read_report(report_file) or Report(None, never_ran(self._origin) + ending)
        return Ran(report, exit_code, output)

    def _call_alone(self, launch: Launch, refusal_file: Path) -> list[str]:
        modules = json.dumps([asdict(module) for module in self._modules])
        return [launch.command[0], "-c", _CALL_ALONE, json.dumps(launch.path), modules, str(refusal_file)]

    def _wait_for(
        self,
        command: list[str],
        environment: dict[str, str],
        shown_lines: int | None,
        stdout: int,
        stop: threading.Event | None,
    ) -> tuple[int, Path | None]:
        sys.stdout.flush()
        try:
            if shown_lines is None:
                return subprocess.run(
                    command, cwd=self.folder, env=environment, stdout=stdout
                ).returncode, None
            # Python holds back what it prints to a pipe, and would write it in Windows' own code page.
            environment = {
                "PYTHONUNBUFFERED": "1",
                "PYTHONIOENCODING": "utf-8:backslashreplace",
                **environment,
            }
            pipe, stdin = subprocess.PIPE, subprocess.DEVNULL if stop else None
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=environment,
                stdin=stdin,
                stdout=pipe,
                stderr=pipe,
                start_new_session=bool(stop),
            )
        except OSError as error:
            named = command[0] if self.alone else shlex.join(command)
            raise ReflectraceError(f"Cannot run {named}: {error.strerror}.") from None
        shortened = ShortenedOutput(process, stdout, shown_lines)
        try:
            while process.poll() is None and not (stop and stop.is_set()):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_S)
        finally:
            # If we were interrupted, it must not go on spending.
            if process.poll() is None:
                (kill_session if stop else subprocess.Popen.kill)(process)
            output = shortened.finish()
        return process.wait(), output

    def _environment(self, plan: Plan) -> dict[str, str]:
        options, variant = Options.recorded_in(self._origin.steps), self._origin.variant
        return {
            **({"REFLECTRACE_VARIANT": variant} if options and variant else {}),
            **os.environ,
            # The agent may never import reflectrace by itself.
            **(options.variables(os.environ) if options else {}),
            # For a client that is made before reflectrace is imported.
            **dummy_keys(plan, self._origin),
            VARIABLE: plan.as_json(),
            "REFLECTRACE_STORE": plan.store,
        }


def needs_its_script(episode: Episode, launch: Launch | None) -> bool:
    """Run alone, its forks would lack the outcome that the script records, or the prices and the mask that it sets."""
    if any(step.role == "outcome" and step.parent is None for step in episode.steps):
        return True
    with suppress(OSError, SyntaxError, ValueError):
        return bool(launch and launch.main and TopLevel(Path(launch.main.file)).calls_only_later("configure"))
    return False


def _code_of(command: Sequence[str], folder: str | None) -> list[object]:
    """Equal for commands that run the same code, wherever they start. A module is found from the folder."""
    here = Path(folder or "").resolve()
    words = [(here / word).resolve() if word.endswith(".py") else word for word in command[1:]]
    # What comes before a script, such as `reflectrace run -- python`, only starts it.
    script = next((at for at, word in enumerate(words) if isinstance(word, Path)), None)
    return [*words, here] if script is None else [*words[script:]]
