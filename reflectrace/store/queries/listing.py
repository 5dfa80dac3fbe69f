"""What the two stores have in common in lists and look-ups. The SQL is over a row for each episode."""

from collections.abc import Sequence

from reflectrace.core.errors import ReflectraceError
from reflectrace.store.interface import Order
from reflectrace.store.queries.measures import FINISHED, IS_STUCK, when

_ORDERS: dict[Order, str] = {
    "newest": "latest_call_ns DESC",
    "oldest": "latest_call_ns",
    "worst": f"{IS_STUCK} DESC, stuck_cost_usd DESC, stuck_tokens DESC, attempt_count - stuck_at DESC",
    "attempts": "attempt_count DESC",
    "tokens": "input_tokens + coalesce(output_tokens, 0) DESC",
    "cost": "cost_usd DESC",
    "task": "task",
    "agent": "agent, variant",
}
# In the order of `Totals`.
TOTALS = f"""count(*), count({when(IS_STUCK)}), count({when(f"NOT {FINISHED}")}), coalesce(sum(span_count), 0),
    sum(cost_usd), count(cost_usd) > 0 AND max(cost_partial OR (cost_usd IS NULL AND input_tokens IS NOT NULL)),
    sum(stuck_cost_usd)"""
_CANDIDATES_SHOWN = 4


def ordering(order: Order) -> str:
    return f"{_ORDERS[order]}, latest_call_ns DESC, id"


def check_one_match(name: str, ids: Sequence[str]) -> None:
    """`ids` are those that start with `name`, in order."""
    if not ids:
        raise ReflectraceError(
            f'No episode has an id that starts with "{name}": `reflectrace list` shows them.'
        )
    if len(ids) > 1:
        shown = ", ".join(one[: len(name) + 8] for one in ids[:_CANDIDATES_SHOWN])
        more = ", ..." if len(ids) > _CANDIDATES_SHOWN else ""
        raise ReflectraceError(
            f'"{name}" is ambiguous: {len(ids)} ids start so ({shown}{more}). Give more of one.'
        )
