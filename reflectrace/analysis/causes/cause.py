"""A likely reason for a loop's being stuck, with its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass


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
