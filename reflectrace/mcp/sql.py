"""The tool `sql`."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

from reflectrace.core.errors import ReflectraceError
from reflectrace.journal import location
from reflectrace.mcp import query_process
from reflectrace.mcp.answers import Answer
from reflectrace.mcp.arguments import Arguments, described
from reflectrace.mcp.query_process import MOST_ROWS, Result
from reflectrace.mcp.tool import Call, Tool
from reflectrace.store.duckdb.database import Database
from reflectrace.text.phrases import counted

# While a query runs, no other process can bring new episodes into the store.
_LONGEST_S = 60
_POLL_S = 0.1


class SqlArguments(Arguments):
    query: str = described("One SELECT, in DuckDB's SQL.", ...)
    timeout: float = described("Seconds after which the query is ended.", 10, gt=0, le=_LONGEST_S)


def sql(given: SqlArguments, call: Call) -> Answer:
    if location.url_of(call.store):
        raise ReflectraceError("ClickHouse has none of the views that `sql` reads: use the other tools.")
    with call.reader():
        result = _run(given, call)
    if result.error:
        # For want of memory, DuckDB advises settings that a query here cannot change.
        reason, advised, _ = result.error.partition(" Possible solutions:")
        remedy = "Ask for less." if advised else "`DESCRIBE steps` lists a view's columns."
        raise ReflectraceError(f"{reason}\n{remedy}")
    notes = [f"{counted(len(result.rows), 'row')}, after a line of column names."]
    if result.has_more_rows:
        notes.append(f"There are more: aggregate, filter, or add ORDER BY and OFFSET {MOST_ROWS}.")
    if result.has_cut_cells:
        notes.append(
            "Long cells are cut: substr() gives the rest."
            if len(result.rows) == 1
            else "Long cells are cut: a query that gives one row gives them whole."
        )
    return Answer("\n".join(result.rows), " ".join(notes), json.dumps(result.columns, ensure_ascii=False))


def _run(given: SqlArguments, call: Call) -> Result:
    # -P keeps the user's own modules, in the working directory, from standing in for ours.
    command, pipe = [sys.executable, "-P", "-m", query_process.__name__], subprocess.PIPE
    # A store that cannot be written is read through a copy, which only this process knows of.
    store = Database(call.local_store()).in_use.store
    request = json.dumps([str(store), given.query, given.timeout]).encode()
    deadline = time.monotonic() + given.timeout
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as process, ThreadPoolExecutor(1) as pool:
        talk = pool.submit(process.communicate, request)
        while wait([talk], _POLL_S).not_done:
            if call.abandoned.is_set() or time.monotonic() > deadline:
                process.kill()
                raise ReflectraceError(
                    f"The query was ended after {given.timeout:g} s: make it do less,"
                    f" or raise `timeout`, up to {_LONGEST_S}."
                )
    if process.returncode:
        raise ReflectraceError(f"The query's process ended with code {process.returncode}: ask for less.")
    return Result(**json.loads(talk.result()[0]))


TOOL = Tool(
    "sql",
    "One read-only query over the views episodes (id, agent, variant, task, verdict, stuck, stuck_at, ...),"
    " attempts (episode_id, attempt, output, passed, score, feedback, reflection, ...),"
    " steps (episode_id, id, attempt, kind, name, status, error, output, model, cost_usd, ...), findings, lessons"
    " and lineage. `DESCRIBE steps` lists a view's columns. Ids are whole here: use starts_with(id, '3f2a91bc')."
    " Prompts are in no view: use show_episode.",
    SqlArguments,
    sql,
)
