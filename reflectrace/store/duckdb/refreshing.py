"""Bring a reader up to date, as far as a full disk or a read-only store allows."""

from reflectrace.analysis.episode import ANALYSIS_VERSION
from reflectrace.core import faults
from reflectrace.core.errors import ReflectraceError
from reflectrace.store.duckdb import backlog, erasing, fold, schema, spare
from reflectrace.store.duckdb.database import Database
from reflectrace.store.duckdb.failures import UnwritableError
from reflectrace.text.phrases import counted

_ADVICE = "free some room, or set TMPDIR to a folder on another disk"


def refresh(database: Database, progress: fold.Progress | None = None) -> int:
    """Returns the revision. The store itself comes first, then a copy of it, and last the database as it stands."""
    database.shortfall = ""
    erasing.finish_interrupted(database)
    spare.drop_if_needless(database.store)
    try:
        return fold.catch_up(database, progress)
    except UnwritableError as error:
        cause, full = error.cause, error.full
    for place in spare.places():
        try:
            database.use_spare_in(place)
            revision = fold.catch_up(database, progress)
        except UnwritableError:
            spare.drop(database.store)
            continue
        if full:
            faults.warn_once(cause, "new steps are read into a temporary copy until there is some.")
        return revision
    return _as_it_stands(database, cause)


def _as_it_stands(database: Database, cause: str) -> int:
    cause = f"{cause}, and there is no room for a temporary copy"
    if database.file.exists():
        with database.reading() as db:
            if (meta := schema.read_meta(db))[schema.ANALYSIS] == ANALYSIS_VERSION:
                segments = backlog.list_segments(database.store)
                unread = backlog.unread_bytes(segments, backlog.read_offsets(db))
                [(waiting,)] = db.execute("SELECT count(DISTINCT unit) FROM internal.unanalysed").fetchall()
                behind = f"{counted(unread, 'byte')} of new steps could not be read in yet"
                if waiting:
                    behind += f", and {counted(waiting, 'episode')} not analysed"
                detail = f"{behind}. What is shown lacks them, and nothing is lost: {_ADVICE}."
                database.shortfall = f"{cause}: {detail}"
                faults.warn_once(cause, detail)
                return meta.get(schema.REVISION, 0)
    raise ReflectraceError(
        f"{cause}, which is needed to analyse its episodes. Nothing is lost: {_ADVICE}."
        " `reflectrace prune --all` needs no room."
    )
