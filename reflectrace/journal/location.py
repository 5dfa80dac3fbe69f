"""Where the store is, and the files in it."""

import errno
import os
import re
from pathlib import Path

from reflectrace.core import faults, signals
from reflectrace.core.errors import MissingStoreError, ReflectraceError

FOLDER = ".reflectrace"
DATABASE = "traces.duckdb"
JOURNALS = "journal"
# What each OTLP endpoint has had, and the spans that `serve` keeps until their ancestors come.
SENT = "sent"
WAITING = "waiting.sqlite"
# For each paused thread of a graph, the series that another process is to go on with.
PAUSED = "paused"
# The accounts of each trial that has not ended.
TRIALS = "trials"
# The databases that `salvage` has set aside.
DAMAGED = "damaged"

HOW_TO_RECORD = (
    "Record your agent with `reflectrace run -- python agent.py`, or put @rt.episode on its loop and run it."
    " `reflectrace demo` shows sample traces."
)


# One slash will do, since `pathlib` leaves no more of the two.
_URL = re.compile(r"\s*(clickhouse[\w+]*:/|[a-z][\w+.-]+://)", re.IGNORECASE)


def url_of(given: str | os.PathLike[str] | None = None) -> str | None:
    """The store's URL, if it is not a folder. It is unchecked and may hold a password, so never show it."""
    named = os.fspath(given or os.environ.get("REFLECTRACE_STORE", ""))
    return named if _URL.match(named) else None


def locate(given: str | os.PathLike[str] | None = None) -> Path:
    """The given path, else `REFLECTRACE_STORE`, else the nearest store at or above the working folder."""
    if url_of(given):
        raise ReflectraceError(
            "This needs a local store, since reflectrace only reads ClickHouse: name a folder with --store."
            " `reflectrace import --from clickhouse://...` copies episodes into one."
        )
    if named := given or os.environ.get("REFLECTRACE_STORE"):
        path = Path(os.path.expanduser(named)).absolute()  # noqa: PTH111 (never raises)
        if path.name == DATABASE:
            return path.parent
        return path / FOLDER if not is_store(path) and is_store(path / FOLDER) else path
    return _nearest()


def to_record_in(named: str | None) -> Path:
    """As `locate`, for an agent, which must go on even if the variable is set for those who read."""
    if not url_of(named):
        return locate(named)
    path = _nearest()
    faults.warn_once(
        "reflectrace cannot record into a URL",
        f"it records in {path}; set REFLECTRACE_OTLP to send episodes to your collector",
    )
    return path


def _nearest() -> Path:
    here = Path.cwd()
    return next((up / FOLDER for up in (here, *here.parents) if _is_ours(up / FOLDER)), here / FOLDER)


def _is_ours(path: Path) -> bool:
    """Another user's store, say in /tmp, is not one to send prompts to unasked."""
    try:
        return path.is_dir() and (not hasattr(os, "geteuid") or os.geteuid() in (0, path.stat().st_uid))
    except OSError as error:
        signals.let_through(error)
        return False


def is_store(path: Path) -> bool:
    return os.path.isdir(path / JOURNALS) or os.path.isfile(path / DATABASE)  # noqa: PTH112, PTH113 (never raise)


def require(path: Path) -> Path:
    if path.is_file():
        raise MissingStoreError(
            f"{path} is a file, and a store is a folder: to load a file, run `reflectrace import FILE`."
        )
    if not is_store(path) and not (path.is_dir() and not any(path.iterdir())):
        raise MissingStoreError(
            f"There is no store at {path}. {HOW_TO_RECORD} Name a store that is elsewhere with --store."
        )
    return path


def create(path: Path) -> Path:
    """Make the store if need be: private to its user, and ignored by git."""
    if not (path / JOURNALS).is_dir():
        if path.is_file():
            raise NotADirectoryError(errno.ENOTDIR, "it is a file, and a store is a folder", str(path))
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that holds other things is the user's, and keeps its permissions and its place in git.
        if not any(path.iterdir()):
            if path.stat().st_mode & 0o077 and os.access(path, os.W_OK):
                _try_to_make_private(path)
            (path / ".gitignore").touch(mode=0o600)
            (path / ".gitignore").write_text("*\n")
        (path / JOURNALS).mkdir(mode=0o700, exist_ok=True)
    return path


def _try_to_make_private(path: Path) -> None:
    try:
        path.chmod(0o700)
    except PermissionError:
        return  # a mounted volume that someone else owns; the files in it are private all the same
