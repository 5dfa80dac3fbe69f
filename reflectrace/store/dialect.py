"""The SQL that has to be written differently for each engine."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import orjson


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialect:
    # The date of `start_ns` in UTC, as text; and the value of the label `?`, or NULL.
    day: str
    label: str
    # Of a column, by nearest rank.
    quantile: Callable[[str, float], str]
    # From columns of `facts` and named arrays of one length: a table with a row for each place in the arrays.
    unnested: Callable[[str, Mapping[str, str]], str]
    # Queries are written for DuckDB. These replacements adapt them to the engine.
    words: Mapping[str, str] = field(default_factory=dict)

    def translate(self, query: str) -> str:
        """Safe, since a query holds none of the user's text: that is all in its parameters."""
        for ours, theirs in self.words.items():
            query = query.replace(ours, theirs)
        return query


# DuckDB converts a Python list parameter item by item, slowly. So long lists go as JSON text, made by `as_list`.
IN_LIST = """IN (SELECT unnest(from_json(?, '["VARCHAR"]')))"""


def as_list(texts: Iterable[str]) -> str:
    return orjson.dumps(list(texts)).decode()


def _unnested(columns: str, arrays: Mapping[str, str]) -> str:
    items = ", ".join(f"unnest({array}) AS {name}" for name, array in arrays.items())
    return f"(SELECT {columns}, {items} FROM facts)"


DUCKDB = Dialect(
    day="strftime(make_timestamp(start_ns // 1000), '%Y-%m-%d')",
    label="labels[?]",
    quantile=lambda column, share: f"quantile_disc({column}, {share})",
    unnested=_unnested,
)
