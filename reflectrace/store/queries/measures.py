"""What reports measure, as SQL expressions over one episode's summary and facts.

A measure is a pair (x, y) whose sums make a ratio; for a mean or a rate, y is 1. An episode for which either is
NULL is left out of it. The expressions keep to what other SQL engines have too.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reflectrace.analysis.intervals import Sums
from reflectrace.analysis.loop.verdicts import SCORE_EPSILON
from reflectrace.analysis.reporting.checks import Limit
from reflectrace.analysis.reporting.facts import KINDS, REFLECTIVE
from reflectrace.model import STUCK

Measures = Mapping[str, tuple[str, str]]

FINISHED = "status <> 'running'"
IS_STUCK = f"verdict IN {STUCK}"
# Spans that an earlier version exported do not have this fact.
UNJUDGED = "coalesce(unjudged, false)"
TOKENS = "coalesce(input_tokens + output_tokens, input_tokens, output_tokens)"
# It made a request, even if nothing but the model's name is known of it.
BILLED = f"(model IS NOT NULL OR cost_usd IS NOT NULL OR {TOKENS} IS NOT NULL)"


def when(condition: str, value: str = "1") -> str:
    return f"CASE WHEN {condition} THEN {value} END"


def number(value: str) -> str:
    return f"CAST({value} AS DOUBLE)"


def _of_kinds(array: str, kinds: Sequence[str]) -> str:
    return f"({' + '.join(f'{array}[{at}]' for at, kind in enumerate(KINDS, 1) if kind in kinds)})"


_COST = when("NOT cost_partial", "cost_usd")
_WHOLE_TOKENS = when("NOT tokens_partial", TOKENS)
_GAIN = f"{number('passed')} - {number('first_passed')}"
_REASONED = when("reasoned AND attempt_count > 1")
_PARTS: dict[str, Sequence[str]] = {"reflection": REFLECTIVE, **{kind: (kind,) for kind in KINDS}}

# Of finished episodes. `budget` is a column that the query adds.
OF_EPISODES: Measures = {
    "passed": ("passed", "1"),
    "first_passed": ("first_passed", "1"),
    "unjudged": (UNJUDGED, "1"),
    "may_have_passed": (UNJUDGED, when("passed IS NOT NULL")),
    "earlier_score": (UNJUDGED, when("score IS NOT NULL")),
    "lost_pass": (f"passed_at IS NOT NULL AND NOT passed AND NOT {UNJUDGED}", "1"),
    "judge_changed": ("judge_changed", "1"),
    "stuck": (IS_STUCK, "1"),
    "attempts": ("attempt_count", when("attempt_count > 0")),
    "score": ("score", "1"),
    "best_score": ("best_score", "1"),
    "below_best": (f"score < best_score - {SCORE_EPSILON}", "1"),
    "first_score": ("first_score", "1"),
    "score_gain": ("score - first_score", "1"),
    "cost": (_COST, "1"),
    "cost_times": (_COST, "attempt_costs[1]"),
    "tokens_times": (_WHOLE_TOKENS, "attempt_tokens[1]"),
    "cost_per_extra_pass": (f"{_COST} - attempt_costs[1]", _GAIN),
    "passes_per_usd": ("passed", _COST),
    "latency": ("duration_s", "1"),
    "within_budget": ("duration_s <= budget", "1"),
    "wrong_to_right": ("fixed", "nullif(wrong_revised, 0)"),
    "right_to_wrong": ("broken", "nullif(right_revised, 0)"),
    "false_approvals": ("false_approvals", "nullif(approvals, 0)"),
    "false_rejections": ("false_rejections", "nullif(rejections, 0)"),
    "same_failure": ("relapses", "nullif(lessons_tried, 0)"),
    "reasoned_gain": (f"{_GAIN} + {number(UNJUDGED)}", _REASONED),
    "reasoned_score_gain": ("score - first_score", _REASONED),
    **{
        f"{part}_{what}": (_of_kinds(f"kind_{what}", kinds), _of_kinds(f"kind_{what}", KINDS))
        for part, kinds in _PARTS.items()
        for what in ("tokens", "costs", "seconds")
    },
}

# Over a row for each attempt, with these columns besides the episode's.
ATTEMPT_COLUMNS = {
    "result": "results",
    "standing": "standing_scores",
    "gain": "score_gains",
    "paid_tokens": "attempt_tokens",
    "paid": "attempt_costs",
}
_FIRST_PASS = "coalesce(passed_at = attempt, false)"
OF_ATTEMPTS: Measures = {
    "chance": ("result", when("attempt <= coalesce(passed_at, attempt)")),
    "score": ("standing", when(FINISHED)),
    "last_score": ("standing", when(f"{FINISHED} AND attempt = attempt_count")),
    "score_gain": ("gain", when(FINISHED)),
    "tokens": ("paid_tokens", when(FINISHED)),
    "cost": ("paid", when(FINISHED)),
    "cost_per_pass": ("paid", when(f"{FINISHED} AND watched > 0", _FIRST_PASS)),
}

# Averaged over the runs of a task, and then compared. `cap` is a column that the query adds.
OF_TASKS = {
    "passed": "passed",
    "unjudged": UNJUDGED,
    "first_passed": "first_passed",
    "within_cap": when("passed IS NOT NULL AND cap IS NOT NULL", "coalesce(passed_at <= cap, false)"),
    "score": "score",
    "attempts": "attempt_count",
    "tokens": _WHOLE_TOKENS,
    "cost": _COST,
    "latency": "duration_s",
}

_WASTE = (
    "stuck_cost_usd DESC NULLS LAST, stuck_tokens DESC NULLS LAST, attempt_count - stuck_at DESC NULLS LAST"
)
_REFLECTING = _of_kinds("kind_tokens", REFLECTIVE)
# For each limit of `check`: the episodes to blame, given its `bound`, and their order.
OFFENDERS: Mapping[Limit, tuple[str, str]] = {
    "max_stuck": (f"{FINISHED} AND {IS_STUCK}", _WASTE),
    "min_pass_rate": (f"{FINISHED} AND NOT passed", _WASTE),
    "max_cost": (f"{FINISHED} AND cost_usd > bound", "cost_usd DESC"),
    "max_reflection_share": (f"{FINISHED} AND {_REFLECTING} > bound * {TOKENS}", f"{_REFLECTING} DESC"),
    "max_p95": ("duration_s > bound", "duration_s DESC"),
    "forbid": ("list_contains(finding_kinds, bound)", _WASTE),
}


def summing(measures: Measures, source: str, keys: str) -> str:
    """A query for the keys, the number of rows, and the six sums of each measure."""
    pairs = (
        f"{when(f'({y}) IS NOT NULL', number(x))} AS x{at}, {when(f'({x}) IS NOT NULL', number(y))} AS y{at}"
        for at, (x, y) in enumerate(measures.values())
    )
    sums = (
        f"count(x{at}), sum(x{at}), sum(y{at}), sum(x{at} * x{at}), sum(x{at} * y{at}), sum(y{at} * y{at})"
        for at in range(len(measures))
    )
    return f"""SELECT {keys}, count(*), {", ".join(sums)}
        FROM (SELECT {keys}, {", ".join(pairs)} FROM {source}) GROUP BY {keys} ORDER BY {keys}"""


def sums_in(columns: Sequence[Any]) -> Iterator[Sums]:
    for at in range(0, len(columns), 6):
        yield Sums(*(value or 0 for value in columns[at : at + 6]))
