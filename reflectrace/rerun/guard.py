"""Keep a client that we cannot see from going live, from inside a step that has to run."""

import os
import re
import socket
import sys
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import PurePath
from typing import Any

from reflectrace.capture import frames, interception
from reflectrace.capture.frames import Frame
from reflectrace.rerun.forker import Forker
from reflectrace.rerun.replayer import UNREADABLE_ADVICE, Replayer

allows_network = False

# Modules that send telemetry, and those through which pools and debuggers talk to their own processes.
# None of them calls the agent's code, as instrumentation and tracing decorators do.
_INFRASTRUCTURE = tuple(
    f"{module}."
    for module in (
        "logging",
        "opentelemetry.exporter",
        "opentelemetry.sdk._logs",
        "opentelemetry.sdk._shared_internal",
        "opentelemetry.sdk.metrics",
        "opentelemetry.sdk.trace.export",
        "ddtrace.internal.writer",
        "langsmith._internal._background_thread",
        "posthog.request",
        "sentry_sdk.transport",
        "reflectrace_exporters",
        "multiprocessing.connection",
        "multiprocessing.reduction",
        "_pydevd_bundle.pydevd_net_command",
    )
)

# A client fetches a cloud's credentials for its first request, which in a fork may be one that is replayed.
_CREDENTIAL_MODULES = ("google.auth.", "google.oauth2.", "botocore.credentials", "botocore.tokens")

# Programs whose work is to ask a model or a server, by their names without folder or ending.
_MODEL_PROGRAMS = {"claude", "codex", "gemini", "aider", "llm", "ollama", "llama-cli"}
_HTTP_PROGRAMS = {"curl", "wget"}
_SHELLS = {"sh", "bash", "zsh", "cmd"}
_COMMAND_WORD = re.compile(r"(?:^|[|;&(]|\s/c\s)[\s\"']*([^\s|;&()\"']+)")


@cache
def install() -> None:
    """An audit hook cannot be removed. Outside a replay it does nothing."""
    sys.addaudithook(_audit)


def is_infrastructure() -> bool:
    """Whether the caller is telemetry or the like, which goes on working in a replay."""
    modules = (f"{caller.f_globals.get('__name__')}." for caller, _ in traceback.walk_stack(None))
    return any(module.startswith(_INFRASTRUCTURE) for module in modules)


def refuse(
    may: Callable[[Replayer, Frame], bool],
    deed: str,
    frame: Frame | None = None,
    *,
    is_for_a_model: bool = False,
) -> None:
    """Raises unless the step, by default the current one, may do it. Allowing the network does not allow a model."""
    frame = frame or frames.current.get()
    applies = interception.session is not None and (is_for_a_model or not allows_network)
    director = frame.recording.director if frame and applies else None
    if (
        frame is not None
        and isinstance(director, Replayer)
        and not may(director, frame)
        and not is_infrastructure()
    ):
        if isinstance(director, Forker) and _is_fetching_credentials():
            return
        if is_for_a_model:
            raise director.diverge(
                f"The code {deed} in {frame.step.name}, to ask a model through a client that reflectrace cannot"
                f" read. {UNREADABLE_ADVICE}"
            )
        raise director.diverge(
            f"The code {deed} in {frame.step.name}, which a replay does not allow."
            ' Make that call a tool, give the step replay="live", or allow the network.'
        )


def _is_fetching_credentials() -> bool:
    modules = (str(caller.f_globals.get("__name__")) for caller, _ in traceback.walk_stack(None))
    # Google's transports also carry the requests to its other services.
    return any(name.startswith(_CREDENTIAL_MODULES) and ".transport" not in name for name in modules)


def _programs_in(command: Any) -> list[str]:
    """The names of the programs in a list of arguments, or in a line for a shell."""
    if isinstance(command, str | bytes | os.PathLike):
        return [PurePath(word).stem for word in _COMMAND_WORD.findall(os.fsdecode(command))]
    name = PurePath(os.fsdecode(command[0])).stem if command else ""
    return _programs_in(command[-1]) if name in _SHELLS else [name]


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("subprocess.Popen", "os.system") and (session := interception.session):
        frame = session.traffic.frame()
        for name in _programs_in(arguments[1] if event == "subprocess.Popen" else arguments[0]):
            if name in _MODEL_PROGRAMS or name in _HTTP_PROGRAMS:
                refuse(Replayer.may_connect, f"started {name}", frame, is_for_a_model=name in _MODEL_PROGRAMS)
        refuse(Replayer.may_start_a_program, "started a program", frame)
    elif event == "socket.connect" and arguments[0].family in (socket.AF_INET, socket.AF_INET6):
        # On Windows an event loop talks to itself through a pair of sockets.
        if "socketpair" in sys._getframe(1).f_code.co_name or arguments[0].type != socket.SOCK_STREAM:
            return
        refuse(Replayer.may_connect, "opened a network connection")
