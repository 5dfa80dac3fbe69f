"""Keep a client that we cannot see from going live, from inside a step that has to run."""

import socket
import sys
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

from reflectrace.capture import frames, interception
from reflectrace.capture.frames import Frame
from reflectrace.rerun.forker import Forker
from reflectrace.rerun.replayer import Replayer

allows_network = False

# A client fetches a cloud's credentials for its first request, which in a fork may be one that is replayed.
_CREDENTIAL_MODULES = ("google.auth.", "google.oauth2.", "botocore.credentials", "botocore.tokens")


@cache
def install() -> None:
    """An audit hook cannot be removed. Outside a replay it does nothing."""
    sys.addaudithook(_audit)


def refuse(may: Callable[[Replayer, Frame], bool], deed: str) -> None:
    frame = frames.current.get()
    director = frame.recording.director if frame and interception.session and not allows_network else None
    if frame is not None and isinstance(director, Replayer) and not may(director, frame):
        if isinstance(director, Forker) and _is_fetching_credentials():
            return
        raise director.diverge(
            f"The code {deed} in {frame.step.name}, which a replay does not allow."
            ' Make that call a tool, give the step replay="live", or allow the network.'
        )


def _is_fetching_credentials() -> bool:
    modules = (str(caller.f_globals.get("__name__")) for caller, _ in traceback.walk_stack(None))
    # Google's transports also carry the requests to its other services.
    return any(name.startswith(_CREDENTIAL_MODULES) and ".transport" not in name for name in modules)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("subprocess.Popen", "os.system"):
        refuse(Replayer.may_start_a_program, "started a program")
    elif event == "socket.connect" and arguments[0].family in (socket.AF_INET, socket.AF_INET6):
        # On Windows an event loop talks to itself through a pair of sockets.
        if "socketpair" in sys._getframe(1).f_code.co_name:
            return
        refuse(Replayer.may_connect, "opened a network connection")
