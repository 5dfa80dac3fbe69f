from reflectrace.cli.console import note, say, show_json
from reflectrace.cli.options import JsonOption, StoreOption, open_local
from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.text.phrases import counted

_ONLY_LOCAL = "`salvage` repairs the database file of a local store, and reflectrace only reads ClickHouse."


def run(as_json: JsonOption = False, store: StoreOption = None) -> None:
    """Check the database, and rescue the episodes of a damaged one.

    A damaged file is kept, and every episode that can still be read goes into
    a new one. A sound file is not changed.
    """
    from reflectrace.store.duckdb.database import Database
    from reflectrace.store.duckdb.salvage import salvage

    if location.url_of(store):
        raise ReflectraceError(_ONLY_LOCAL)
    database = Database(location.locate(store))
    salvaged = salvage(database)
    database.close()
    if salvaged and not as_json:
        note(f"The damaged file is kept as {salvaged.original}: delete it once you have no more use for it.")
    with open_local(store, _ONLY_LOCAL).database.reading() as db:
        [(episodes, damaged)] = db.execute("SELECT count(*), count_if(damaged) FROM episodes").fetchall()
    original, lost = (salvaged.original, salvaged.lost_episodes) if salvaged else (None, 0)
    if as_json:
        figures = {"episodes": episodes, "damaged_episodes": damaged or 0, "lost_episodes": lost}
        show_json({**figures, "original": original})
    elif salvaged is None:
        say(f"The database is sound, with {counted(episodes, 'episode')}. Nothing was changed.")
    else:
        marked = f", of which {damaged:,} lack a part and are marked as damaged" if damaged else ""
        gone = "The file no longer tells how many were lost" if lost is None else f"Lost {lost or 'none'}"
        say(f"Saved {counted(episodes, 'episode')}{marked}. {gone}.")
