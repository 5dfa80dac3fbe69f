"""The accounts of one trial: what each live request cost, and which forks are done. It holds no trace text.

The forks' processes share it, which keeps the spending limit exact however many run at once. It outlives an
interrupted trial, so that the next one goes on from there.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Usage

_TABLES = (
    # `held` is what the limit must allow for, while the cost is not known.
    "requests(id PRIMARY KEY, fork, model, held, usd)",
    "dearest(model PRIMARY KEY, usd, output_tokens)",
    "refusals(fork, reason)",
    "done(key PRIMARY KEY, fork, episode)",
)
# A later request is longer than an earlier one as a rule, and its reply may be too.
_MARGIN = 2
_WAIT_S = 60


@dataclass(frozen=True, slots=True)
class Account:
    """What one fork's process needs to enter its requests."""

    ledger: str
    fork: str
    max_cost: float | None


class Ledger:
    def __init__(self, file: Path) -> None:
        self.file = file

    def open(self, dearest: Mapping[str, Usage]) -> None:
        """`dearest` has the highest cost and the longest reply that the recordings show for each model."""
        self.file.touch(0o600)
        with self._writing() as db:
            for table in _TABLES:
                db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            db.execute("DELETE FROM refusals")
            for model, usage in dearest.items():
                _raise_dearest(db, model, usage)

    def longest_reply(self) -> int:
        return int(self._row("SELECT max(output_tokens) FROM dearest")[0] or 0)

    def hold(self, account: Account, request: str, model: str, guess_usd: float | None) -> str | None:
        """Set money aside for a request that is about to go out, or say why it must not."""
        with self._writing() as db:
            [dearest] = db.execute("SELECT max(usd) FROM dearest WHERE model = ?", [model]).fetchone()
            known = [usd for usd in (dearest, guess_usd) if usd is not None]
            held = _MARGIN * max(known, default=0)
            if account.max_cost is not None and not known:
                return _refuse(db, account, f"{model} has no known price, so the limit cannot be kept")
            if reason := _over_the_limit(db, account, held):
                return reason
            db.execute("INSERT INTO requests VALUES (?, ?, ?, ?, NULL)", [request, account.fork, model, held])
        return None

    def check(self, account: Account) -> str | None:
        """For a step that may spend through a client that we cannot hold back."""
        with self._writing() as db:
            return _over_the_limit(db, account, 0)

    def settle(self, account: Account, request: str, model: str, usage: Usage) -> None:
        with self._writing() as db:
            db.execute(
                """INSERT INTO requests VALUES (:id, :fork, :model, coalesce(:usd, 0), :usd)
                ON CONFLICT (id) DO UPDATE SET usd = :usd, held = coalesce(:usd, held)""",
                {"id": request, "fork": account.fork, "model": model, "usd": usage.cost_usd},
            )
            _raise_dearest(db, model, usage)

    def release(self, request: str) -> None:
        """For a request that was not billed."""
        with self._writing() as db:
            db.execute("DELETE FROM requests WHERE id = ?", [request])

    def refusal(self, fork: str) -> str | None:
        reason: str | None = self._row("SELECT min(reason) FROM refusals WHERE fork = ?", fork)[0]
        return reason

    def spent(self, fork: str | None = None) -> Usage:
        """By one fork, or by all, with those that were cut short."""
        query = "SELECT count(*), count(usd), total(usd) FROM requests WHERE fork = coalesce(?, fork)"
        requests, priced, usd = self._row(query, fork)
        return Usage(cost_usd=usd if priced or not requests else None, cost_partial=0 < priced < requests)

    def committed_usd(self) -> float:
        """What counts against the limit: what was spent, and what was held for requests of unknown cost."""
        return float(self._row("SELECT total(held) FROM requests")[0])

    def finish(self, key: str, fork: str, episode_id: str) -> None:
        with self._writing() as db:
            db.execute("INSERT OR REPLACE INTO done VALUES (?, ?, ?)", [key, fork, episode_id])

    def finished(self) -> dict[str, tuple[str, str]]:
        """By key, each fork and its episode."""
        with self._writing() as db:
            return {key: (fork, episode) for key, fork, episode in db.execute("SELECT * FROM done")}

    def _row(self, query: str, *values: object) -> sqlite3.Row:
        with self._writing() as db:
            row: sqlite3.Row = db.execute(query, values).fetchone()
            return row

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        # A connection each time, since the agent may use threads, or fork.
        try:
            with closing(sqlite3.connect(self.file, timeout=_WAIT_S, isolation_level=None)) as db, db:
                db.execute("BEGIN IMMEDIATE")
                yield db
        except sqlite3.Error as error:
            raise ReflectraceError(
                f"Cannot keep the trial's accounts in {self.file}: {error}. --fresh starts them anew."
            ) from None


def _over_the_limit(db: sqlite3.Connection, account: Account, more_usd: float) -> str | None:
    [committed] = db.execute("SELECT total(held) FROM requests").fetchone()
    if account.max_cost is None or committed + more_usd <= account.max_cost:
        return None
    return _refuse(db, account, "the next request could have passed the limit")


def _refuse(db: sqlite3.Connection, account: Account, reason: str) -> str:
    db.execute("INSERT INTO refusals VALUES (?, ?)", [account.fork, reason])
    return reason


def _raise_dearest(db: sqlite3.Connection, model: str, usage: Usage) -> None:
    db.execute(
        """INSERT INTO dearest VALUES (:model, :usd, :tokens) ON CONFLICT (model) DO UPDATE SET
        usd = coalesce(max(usd, :usd), usd, :usd), output_tokens = max(output_tokens, :tokens)""",
        {"model": model, "usd": usage.cost_usd, "tokens": usage.output_tokens or 0},
    )
