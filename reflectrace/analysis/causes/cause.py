"""A likely reason for a loop's being stuck, with its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from reflectrace.core.display import ShownInNotebooks

# How far many episodes bear a cause out, best first. A symptom only restates that a loop is stuck.
Evidence = Literal["clear", "weak", "too_few", "symptom"]
EVIDENCE: tuple[Evidence, ...] = get_args(Evidence)


@dataclass(frozen=True, slots=True)
class Example:
    """One place where a cause shows."""

    episode: str
    step: str | None
    quote: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    """A hypothesis: only a trial with a control proves a fix."""

    # The kind of a finding, or what was grouped: `complaint`, `error`, `tool_failure` or `lesson`.
    kind: str
    summary: str
    advice: str
    episodes: int = 1
    # The shares of stuck and of recovered episodes that have it. None where there are no such episodes to count.
    stuck_share: float | None = None
    recovered_share: float | None = None
    examples: Sequence[Example] = ()
    # What a trial could change, as keywords of `fork`. None where the fix is in code, or no fork can be made.
    change: dict[str, str] | None = field(default=None, hash=False)
    # Whether that trial must be given the agent's command, since the store saved none for the examples.
    needs_command: bool = False
    # The rest is known only for a cause of many episodes. `id` is what the filter `cause` takes.
    id: str | None = None
    agent: str | None = None
    evidence: Evidence | None = None
    # How many times as likely it is in a stuck episode as in a recovered one, attempt for attempt.
    ratio: float | None = None
    # What the stuck episodes that have it spent from where they got stuck.
    stuck_attempts: int | None = None
    stuck_tokens: int | None = None
    stuck_cost_usd: float | None = None


@dataclass(frozen=True, slots=True)
class Compared:
    """The episodes of one agent that its causes rest on."""

    agent: str | None
    episodes: int
    stuck: int
    recovered: int
    # What limits its causes, as a sentence.
    note: str | None


@dataclass(frozen=True, slots=True)
class CauseReport(ShownInNotebooks):
    """Causes are agent by agent, and the likeliest first."""

    causes: Sequence[Cause]
    agents: Sequence[Compared]
    notes: Sequence[str]
