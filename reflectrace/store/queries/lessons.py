"""The queries behind `lessons`."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from duckdb import DuckDBPyConnection

from reflectrace.analysis.intervals import Sums
from reflectrace.analysis.reporting.lessons import LessonTally, Source
from reflectrace.store.dialect import IN_LIST, as_list
from reflectrace.store.queries.measures import sums_in

_SUMS = "count(*) AS n, sum(x) AS x, sum(y) AS y, sum(x * x) AS xx, sum(x * y) AS xy, sum(y * y) AS yy"
_BY_EPISODE = "count(*) FILTER (passed)::DOUBLE AS x, count(*)::DOUBLE AS y"

# Counts come from the chosen episodes. Whether a lesson is in use is asked of all, or a filter would make it idle.
_TALLIES = f""",
    everyone AS (
        SELECT unit, agent, variant, attempt_count, timed,
            count(*) FILTER (timed) OVER (PARTITION BY agent ORDER BY start_ns DESC, id) - 1 AS episodes_since
        FROM internal.summaries WHERE NOT loose AND rerun IS NULL
    ),
    recalls AS (FROM internal.recall_rows JOIN chosen USING (unit)),
    writes AS (
        SELECT lesson_id, count(*) FILTER (operation IN ('write', 'update')) AS writes
        FROM internal.lesson_rows JOIN chosen USING (unit) GROUP BY lesson_id
    ),
    counted AS (
        SELECT lesson_id, count(*) AS recalls, sum(in_prompt::INT) AS in_prompt, sum(tokens) AS tokens,
            arg_max((id, attempt), (passed IS FALSE, start_ns, -attempt))
                FILTER (forkable AND in_prompt IS NOT FALSE) AS fork
        FROM recalls GROUP BY lesson_id
    ),
    had AS (FROM recalls WHERE in_prompt IS NOT FALSE AND passed IS NOT NULL),
    results AS (
        SELECT lesson_id, {_SUMS} FROM (SELECT lesson_id, {_BY_EPISODE} FROM had GROUP BY lesson_id, unit)
        GROUP BY lesson_id
    ),
    -- Retries pass less often than first attempts and have more lessons, so each is compared with its own sort.
    sorts AS (
        SELECT agent, variant, attempt > 1 AS retry, count(*) FILTER (passed) AS passes, count(passed) AS tries
        FROM (SELECT agent, variant, unnest(results) AS passed, generate_subscripts(results, 1) AS attempt FROM chosen)
        GROUP BY ALL
    ),
    others AS (
        SELECT lesson_id, sum(y * (passes - x) / (tries - y)) / sum(y) AS others_rate,
            -- The size of a weighted mean of rates.
            ceil(sum(y) ** 2 / sum(y * y / (tries - y)))::BIGINT AS others
        FROM (SELECT lesson_id, agent, variant, attempt > 1 AS retry, {_BY_EPISODE} FROM had GROUP BY ALL) h
        JOIN sorts s ON (s.agent, s.variant, s.retry) IS NOT DISTINCT FROM (h.agent, h.variant, h.retry)
        WHERE tries > y GROUP BY lesson_id
    ),
    recallers AS (SELECT DISTINCT agent, variant, true AS recalls FROM internal.recall_rows JOIN everyone USING (unit)),
    lives AS (
        SELECT lesson_id, arg_min(text, start_ns) AS text, arg_min(l.agent, start_ns) AS agent,
            min(start_ns) AS born_ns,
            arg_min(unit, start_ns) FILTER (operation IN ('write', 'update')) AS home,
            arg_max(operation, start_ns) = 'delete' AS removed, bool_or(operation = 'read') AS was_read,
            bool_or((l.kind = 'memory' OR r.recalls) AND (attempt < attempt_count
                OR (timed AND episodes_since > 0 AND (l.kind = 'memory' OR ?)))) AS had_a_chance
        FROM internal.lesson_rows l LEFT JOIN everyone e USING (unit)
        LEFT JOIN recallers r ON (r.agent, r.variant) IS NOT DISTINCT FROM (e.agent, e.variant)
        WHERE lesson_id IN (SELECT lesson_id FROM writes UNION SELECT lesson_id FROM counted) GROUP BY lesson_id
    ),
    uses AS (
        SELECT lesson_id,
            CASE WHEN bool_or(unit IS DISTINCT FROM home) AND bool_and(timed) THEN min(episodes_since) END AS idle
        FROM internal.recall_rows JOIN everyone USING (unit) JOIN lives USING (lesson_id) GROUP BY lesson_id
    )
    SELECT n, x, y, xx, xy, yy, lesson_id, text, agent, coalesce(writes, 0), coalesce(recalls, 0), in_prompt, tokens,
        others_rate, coalesce(others, 0), removed,
        coalesce(had_a_chance, false) AND NOT was_read AND lesson_id NOT IN (SELECT lesson_id FROM uses),
        coalesce(idle, 0), fork[1], fork[2]
    FROM lives LEFT JOIN writes USING (lesson_id) LEFT JOIN counted USING (lesson_id)
    LEFT JOIN results USING (lesson_id) LEFT JOIN others USING (lesson_id) LEFT JOIN uses USING (lesson_id)
    ORDER BY born_ns, lesson_id"""
_OPERATIONS = (
    "SELECT operation, count(*) FROM internal.lesson_rows JOIN chosen USING (unit) GROUP BY operation"
)
_FOLLOWED_BY_A_PASS = f"""SELECT {_SUMS} FROM (
    SELECT {_BY_EPISODE} FROM internal.recall_rows JOIN chosen USING (unit) WHERE passed IS NOT NULL GROUP BY unit)"""


class LessonQueries:
    """`where` picks the episodes from `internal.summaries`, and takes the `values`."""

    # Whether the store tracks reflections that reach a later episode's prompts without any memory step.
    follows_reflections = True

    def __init__(
        self,
        reading: Callable[[], AbstractContextManager[DuckDBPyConnection]],
        where: str,
        values: Sequence[object],
    ) -> None:
        self._reading = reading
        self._where = where
        self._values = values

    def known(self) -> tuple[list[LessonTally], dict[str, int], Sums, bool]:
        """The arguments of `make_lesson_report`."""
        chosen = f"""SELECT unit, id, agent, variant, results, timed, start_ns
            FROM internal.summaries WHERE {self._where}"""
        with self._reading() as db:

            def rows(query: str, *more: object) -> list[tuple[Any, ...]]:
                return db.execute(f"WITH chosen AS ({chosen}) {query}", [*self._values, *more]).fetchall()

            tallies = rows(_TALLIES, self.follows_reflections)
            return (
                [LessonTally._make((*sums_in(row[:6]), *row[6:])) for row in tallies],
                dict(rows(_OPERATIONS)),
                next(sums_in(rows(_FOLLOWED_BY_A_PASS)[0])),
                bool(rows("SELECT 1 FROM chosen WHERE NOT timed LIMIT 1")),
            )

    def sources(self, lesson_ids: Iterable[str]) -> dict[str, Source]:
        query = f"""WITH firsts AS (
                SELECT lesson_id, unit, attempt, step FROM internal.lesson_rows
                WHERE operation IN ('write', 'update') AND lesson_id {IN_LIST}
                QUALIFY row_number() OVER (PARTITION BY lesson_id ORDER BY start_ns, step) = 1
            )
            SELECT lesson_id, u.id, attempt, step, coalesce(a.feedback, t.text)
            FROM firsts JOIN internal.units u USING (unit) LEFT JOIN internal.attempt_rows a USING (unit, attempt)
            LEFT JOIN internal.texts t ON t.unit = a.unit AND t.key = a.feedback_key"""
        with self._reading() as db:
            rows = db.execute(query, [as_list(lesson_ids)]).fetchall()
        return {lesson_id: Source(*rest) for lesson_id, *rest in rows}
