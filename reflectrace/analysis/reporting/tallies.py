"""What a store hands to the statistics: counts and sums, whose size does not grow with the episodes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reflectrace.analysis.intervals import Sums


class Counts(NamedTuple):
    episodes: int = 0
    running: int = 0
    tasks: int = 0
    # Distinct pairs of agent and variant.
    setups: int = 0
    # Those of them that failed or retried, and never with a reflection or real feedback.
    plain_setups: int = 0
    scored_agents: int = 0
    untimed: int = 0
    retried: int = 0
    guided: int = 0
    # With at least one real pass or fail.
    judged: int = 0
    # Finished episodes that made a request, and what is known of their cost, however partial.
    billed: int = 0
    finished_cost_usd: float | None = None
    cost_usd: float | None = None
    cost_partial: bool = False
    tokens: int | None = None
    tokens_partial: bool = False
    stuck_cost_usd: float | None = None
    stuck_tokens: int | None = None
    p50_s: float | None = None
    p95_s: float | None = None


class Trend(NamedTuple):
    """Of one variant's `n` episodes in the order of time: the passes, and the sum of their positions from 1."""

    n: int
    passes: float
    positions: float


@dataclass(slots=True)
class Tally:
    """Of one group of episodes. `store/queries/measures.py` defines the measures."""

    counts: Counts = field(default_factory=Counts)
    sums: Mapping[str, Sums] = field(default_factory=lambda: defaultdict(Sums))
    # From attempt 1 on: how many episodes made it, and its measures.
    attempts: list[tuple[int, Mapping[str, Sums]]] = field(default_factory=list)
    # Episodes by the attempt at which they first passed; and the others by the last at which we know they had not.
    passed_at: Counter[int] = field(default_factory=Counter)
    unpassed_at: Counter[int] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    findings: Counter[str] = field(default_factory=Counter)
    trends: defaultdict[str, list[Trend]] = field(default_factory=lambda: defaultdict(list))
    fails_again: Sums = field(default_factory=Sums)


class Side(NamedTuple):
    """The finished episodes of one variant."""

    episodes: int = 0
    running: int = 0
    judged: int = 0
    cap: int | None = None
    lowest_score: float | None = None
    highest_score: float | None = None


@dataclass(frozen=True, slots=True)
class Flip:
    """A task that one variant passed more often. The episodes are a run of each that shows it."""

    task: str
    a_pass_rate: float
    b_pass_rate: float
    a_episode: str
    b_episode: str
    question: str | None = None


@dataclass(frozen=True, slots=True)
class Pairing:
    a: Side
    b: Side
    # The lower cap, where the two differ.
    shared_cap: int | None
    # Tasks by who ran them, and the runs of both variants on the paired ones.
    paired: int
    only_a: int
    only_b: int
    runs: int
    # For each measure: the tasks' means under A and under B, and their differences.
    sums: Mapping[str, tuple[Sums, Sums, Sums]]
    gained: int
    lost: int
    flips: Sequence[Flip]
