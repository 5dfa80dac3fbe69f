"""A report's figures. The fields are the keys of `report --json`: they may be added, and are never removed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from reflectrace.analysis.causes.cause import Cause
from reflectrace.analysis.intervals import Estimate
from reflectrace.core.display import ShownInNotebooks
from reflectrace.model import Kind, Verdict


@dataclass(frozen=True, slots=True, kw_only=True)
class AttemptFigures:
    attempt: int
    # How many made this attempt.
    episodes: int
    # The share that has passed by now, allowing for the episodes that were cut short.
    pass_rate: Estimate | None
    # That this attempt passes, when none before it did.
    pass_chance: Estimate | None
    # The mean of every episode's latest score; and the change among those that made this attempt.
    score: Estimate | None
    score_gain: Estimate | None
    tokens: Estimate | None
    cost_usd: Estimate | None
    cost_per_pass_usd: Estimate | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Shares:
    tokens: Estimate | None
    cost: Estimate | None
    time: Estimate | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Spend:
    tokens: int | None
    tokens_partial: bool
    cost_usd: float | None
    cost_partial: bool
    stuck_tokens: int | None
    stuck_cost_usd: float | None
    cost_per_episode_usd: Estimate | None
    cost_per_extra_pass_usd: Estimate | None
    passes_per_usd: Estimate | None
    # Critique, reflection and memory together.
    reflection: Shares
    by_kind: Mapping[Kind, Shares]


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcomes:
    wrong_to_right: Estimate | None
    right_to_wrong: Estimate | None
    false_approvals: Estimate | None
    false_rejections: Estimate | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Learning:
    pass_rate_per_100: Estimate | None
    first_pass_rate_per_100: Estimate | None
    # After a lesson: the retry repeats the failure; a later episode on the task fails its first attempt.
    same_failure: Estimate | None
    task_fails_again: Estimate | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Latency:
    n: int
    p50_s: float | None
    p95_s: float | None
    budget_s: float | None
    within_budget: Estimate | None


@dataclass(frozen=True, slots=True)
class Case:
    """An episode worth opening."""

    id: str
    task: str | None
    verdict: Verdict
    evidence: str
    attempt_count: int
    stuck_at: int | None
    stuck_tokens: int | None
    stuck_cost_usd: float | None
    question: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Report(ShownInNotebooks):
    # What the episodes of a group have in common. Empty for the whole.
    group: Mapping[str, str | None] = field(default_factory=dict)
    # Sentences: the answer, and what limits it. Their wording may change.
    summary: Sequence[str] = ()
    notes: Sequence[str] = ()
    episodes: int
    running: int
    verdicts: Mapping[str, int]
    findings: Mapping[str, int]
    passed_by_attempt: Sequence[int]
    first_pass_rate: Estimate | None
    pass_rate: Estimate | None
    # Finished episodes whose last draft nothing judged. None of them counts as a pass.
    unjudged: int = 0
    stuck_rate: Estimate | None
    score: Estimate | None
    score_gain: Estimate | None
    attempts: Estimate | None
    by_attempt: Sequence[AttemptFigures]
    spend: Spend
    outcomes: Outcomes
    learning: Learning
    latency: Latency
    causes: Sequence[Cause] = ()
    costliest_stuck: Sequence[Case] = ()
    groups: Sequence["Report"] = ()
