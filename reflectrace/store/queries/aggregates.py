"""The queries behind `report`, `compare` and `check`. They read one row for each episode, and return sums."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from reflectrace.analysis.reporting.checks import Limit
from reflectrace.analysis.reporting.figures import Case
from reflectrace.analysis.reporting.tallies import Counts, Flip, Pairing, Side, Tally, Trend
from reflectrace.core.errors import ReflectraceError
from reflectrace.store.dialect import DUCKDB, Dialect
from reflectrace.store.queries import measures
from reflectrace.store.queries.measures import (
    BILLED,
    FINISHED,
    TOKENS,
    UNJUDGED,
    number,
    summing,
    sums_in,
    when,
)

Key = tuple[str | None, ...]
# Runs a query that has a `?` for each value.
Run = Callable[[str, Sequence[object]], list[tuple[Any, ...]]]

_GROUPINGS = ("agent", "variant", "model", "day")
_LABEL = "label:"
# More would be no report, and would take memory in proportion to the store.
MOST_GROUPS = 1000

_SETUP = "concat(coalesce(agent, ''), '/', coalesce(variant, ''))"
# A variant that always passed at once has not shown whether it reflects.
_HAD_CAUSE = f"{FINISHED} AND (attempt_count > 1 OR NOT first_passed)"
# In the order of `Counts`, up to its quantiles.
_COUNTS = f"""count(*), count({when(f"NOT {FINISHED}")}), count(DISTINCT task), count(DISTINCT (agent, variant)),
    count(DISTINCT {when(_HAD_CAUSE, _SETUP)}) - count(DISTINCT {when(f"{FINISHED} AND guided", _SETUP)}),
    count(DISTINCT {when("score IS NOT NULL", "agent")}),
    count({when("NOT timed")}), count({when(f"{FINISHED} AND attempt_count > 1")}),
    count({when(f"{FINISHED} AND guided")}), count({when("watched > 0")}),
    count({when(f"{FINISHED} AND {BILLED}")}), sum({when(FINISHED, "cost_usd")}),
    sum(cost_usd), count(cost_usd) > 0 AND max(cost_partial OR ({BILLED} AND cost_usd IS NULL)),
    sum({TOKENS}), count({TOKENS}) > 0 AND max(tokens_partial OR ({BILLED} AND {TOKENS} IS NULL)),
    sum(stuck_cost_usd), sum(stuck_tokens)"""


class Aggregates:
    """`source` follows FROM, has a row for each selected episode, and takes the `values`."""

    def __init__(self, run: Run, source: str, values: Sequence[object], dialect: Dialect = DUCKDB) -> None:
        self._run = run
        self._source = source
        self._values = values
        self._dialect = dialect

    def _rows(self, query: str, **added: tuple[str, Sequence[object]]) -> list[tuple[Any, ...]]:
        """`query` reads the selected episodes as `facts`, with a column for each expression and its values."""
        columns = "".join(f", {expression} AS {name}" for name, (expression, _) in added.items())
        values = [value for _, given in added.values() for value in given]
        whole = f"WITH facts AS NOT MATERIALIZED (SELECT *{columns} FROM {self._source}) {query}"
        return self._run(self._dialect.translate(whole), [*values, *self._values])

    def tallies(self, by: Sequence[str] = (), budget_s: float | None = None) -> dict[Key, Tally]:
        """One for each group, in order. With no `by`, the one group has the key ()."""
        dialect, grouping = self._dialect, _grouping(by, self._dialect)
        quantiles = ", ".join(dialect.quantile("duration_s", share) for share in (0.5, 0.95))

        def rows(query: str) -> list[tuple[Any, ...]]:
            found = self._rows(query, grp=grouping, budget=(number("?"), [budget_s]))
            return [(tallies[tuple(key)], *rest) for key, *rest in found]

        tallies: defaultdict[Key, Tally] = defaultdict(Tally)
        for tally, *counts in rows(
            f"SELECT grp, {_COUNTS}, {quantiles} FROM facts GROUP BY grp ORDER BY grp LIMIT {MOST_GROUPS + 1}"
        ):
            tally.counts = Counts(*counts)
        if len(tallies) > MOST_GROUPS:
            raise ReflectraceError(f"That makes over {MOST_GROUPS:,} groups: narrow them down with a filter.")
        for tally, _, *sums in rows(summing(measures.OF_EPISODES, f"facts WHERE {FINISHED}", "grp")):
            tally.sums = dict(zip(measures.OF_EPISODES, sums_in(sums), strict=True))
        attempts = dialect.unnested(_OF_THE_EPISODE, _ATTEMPT_ARRAYS)
        for tally, _, made, *sums in rows(summing(measures.OF_ATTEMPTS, attempts, "grp, attempt")):
            tally.attempts.append((made, dict(zip(measures.OF_ATTEMPTS, sums_in(sums), strict=True))))
        for tally, verdict, watched, passed, count in rows(_ENDINGS):
            tally.verdicts[verdict] += count
            if watched:
                (tally.passed_at if passed else tally.unpassed_at)[watched] += count
        findings = dialect.unnested("grp", {"kind": "finding_kinds"})
        for tally, kind, count in rows(f"SELECT grp, kind, count(*) FROM {findings} GROUP BY grp, kind"):
            tally.findings[kind] = count
        for column in ("passed", "first_passed"):
            for tally, *trend in rows(_trend(column)):
                tally.trends[column].append(Trend(*trend))
        for tally, _, *sums in rows(summing({"again": ("failed", "tried")}, _AFTER_A_LESSON, "grp")):
            [tally.fails_again] = sums_in(sums)
        return dict(tallies)

    def cases(self, limit: Limit, bound: float | str, most: int) -> list[Case]:
        """The episodes that count most against a limit."""
        condition, order = measures.OFFENDERS[limit]
        columns = ", ".join(field.name for field in fields(Case))
        query = f"SELECT {columns} FROM facts WHERE {condition} ORDER BY {order}, id LIMIT {most}"
        return [Case(*row) for row in self._rows(query, bound=("?", [bound]))]

    def variants(self, most: int) -> list[str]:
        """The commonest."""
        query = f"""SELECT variant FROM facts WHERE variant IS NOT NULL
            GROUP BY variant ORDER BY count(*) DESC, variant LIMIT {most}"""
        return [name for (name,) in self._rows(query)]

    def pairing(self, a: str, b: str, most_flips: int) -> Pairing:
        side = ("CASE WHEN variant = ? THEN 'a' WHEN variant = ? THEN 'b' END", [a, b])
        found = {name: Side(*rest) for name, *rest in self._rows(_SIDES, side=side)}
        left, right = found.get("a", Side()), found.get("b", Side())
        cap = min(left.cap, right.cap) if left.cap and right.cap and left.cap != right.cap else None
        # Two agents may each have a task "1". But if the variants share no agent, the task is all they share.
        tasks = _tasks("agent, task" if self._rows(_SHARED_AGENTS, side=side) else "task")

        def rows(query: str) -> list[tuple[Any, ...]]:
            return self._rows(query, side=side, cap=(number("?"), [cap]))

        conditions = ("a_runs > 0 AND b_runs > 0", "b_runs = 0", "a_runs = 0", _GAINED, _LOST)
        counts = ", ".join(f"count({when(condition)})" for condition in conditions)
        [(paired, only_a, only_b, gained, lost, runs)] = rows(
            f"SELECT {counts}, sum({when(conditions[0], 'a_runs + b_runs')}) FROM {tasks}"
        )
        paired_measures = {
            value: (value, when(f"a_{name} + b_{name} IS NOT NULL"))
            for name in measures.OF_TASKS
            for value in (f"a_{name}", f"b_{name}", f"b_{name} - a_{name}")
        }
        sums = {}
        for _, _, *columns in rows(summing(paired_measures, f"(SELECT *, 0 AS grp FROM {tasks})", "grp")):
            each = sums_in(columns)
            sums = {name: (next(each), next(each), next(each)) for name in measures.OF_TASKS}
        flips = [
            Flip(*row)
            for condition, episodes in ((_GAINED, "a_failure, b_pass"), (_LOST, "a_pass, b_failure"))
            for row in rows(
                f"""SELECT task, a_passed, b_passed, {episodes}, asked FROM {tasks} WHERE {condition}
                ORDER BY abs(b_passed - a_passed) DESC, task, {episodes} LIMIT {most_flips}"""
            )
        ]
        return Pairing(left, right, cap, paired, only_a, only_b, runs or 0, sums, gained, lost, flips)


def _grouping(by: Sequence[str], dialect: Dialect) -> tuple[str, list[str]]:
    for name in by:
        if name not in _GROUPINGS and not (name.startswith(_LABEL) and name != _LABEL):
            raise ReflectraceError(
                f'Cannot group by "{name}": choose from {", ".join(_GROUPINGS)}, label:NAME.'
            )
    columns = {name: name for name in _GROUPINGS} | {"day": when("timed", dialect.day)}
    parts = ", ".join(columns.get(name, dialect.label) for name in by)
    labels = [name.removeprefix(_LABEL) for name in by if name not in _GROUPINGS]
    return f"CAST([{parts}] AS VARCHAR[])", labels


_OF_THE_EPISODE = "grp, status, passed_at, watched, attempt_count"
_ATTEMPT_ARRAYS = {"attempt": "range(1, attempt_count + 1)", **measures.ATTEMPT_COLUMNS}
_ENDINGS = """SELECT grp, verdict, watched, passed_at IS NOT NULL AS has_passed, count(*) FROM facts
    GROUP BY grp, verdict, watched, has_passed"""
_AFTER_A_LESSON = f"""(SELECT grp, count({when("NOT first_passed")}) AS failed, count(*) AS tried FROM (
        SELECT grp, agent, variant, task, first_passed, start_ns,
            min({when("wrote_lesson", "start_ns + duration_s * 1e9")}) OVER (PARTITION BY grp, agent, variant, task)
            AS taught_ns
        FROM facts WHERE timed AND {FINISHED} AND task IS NOT NULL
    ) WHERE start_ns > taught_ns AND first_passed IS NOT NULL GROUP BY grp, agent, variant, task)"""


def _trend(column: str) -> str:
    return f"""SELECT grp, count(*), sum(y), sum(y * place) FROM (
        SELECT grp, agent, variant, {number(column)} AS y,
            row_number() OVER (PARTITION BY grp, agent, variant ORDER BY start_ns, id) AS place
        FROM facts WHERE timed AND {FINISHED} AND {column} IS NOT NULL
    ) GROUP BY grp, agent, variant"""


# Without a stated cap, the longest episode that did not pass shows it.
_SIDES = f"""SELECT side, count({when(FINISHED)}), count({when(f"NOT {FINISHED}")}), count({when("watched > 0")}),
        coalesce(max(max_attempts), max({when("status = 'ok' AND NOT passed", "attempt_count")})),
        min(least(coalesce(first_score, score), score)), max(best_score)
    FROM facts WHERE side IS NOT NULL GROUP BY side"""
_SHARED_AGENTS = "SELECT 1 FROM facts GROUP BY agent HAVING count(DISTINCT side) = 2 LIMIT 1"
# A task has flipped only if that holds however its unjudged results would have gone.
_GAINED, _LOST = "b_passed > a_passed + a_unjudged + 1e-9", "a_passed > b_passed + b_unjudged + 1e-9"


def _tasks(keys: str) -> str:
    """A row for each task, with each side's runs, its means, and an episode that passed and one that failed."""
    columns = []
    for side in "ab":
        own = f"side = '{side}'"
        columns += [
            f"count({when(own)}) AS {side}_runs",
            f"min({when(f'{own} AND passed', 'id')}) AS {side}_pass",
            f"min({when(f'{own} AND NOT passed AND NOT {UNJUDGED}', 'id')}) AS {side}_failure",
            *(
                f"avg({when(own, number(value))}) AS {side}_{name}"
                for name, value in measures.OF_TASKS.items()
            ),
        ]
    return f"""(SELECT task, min(question) AS asked, {", ".join(columns)} FROM facts
        WHERE side IS NOT NULL AND {FINISHED} AND task IS NOT NULL GROUP BY {keys})"""
