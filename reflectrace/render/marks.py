"""Symbols and figures that all views share. Each has a shape or a word, so colour is never the only signal."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rich.text import Text

from reflectrace.core import attributes as attr
from reflectrace.model import Attempt, Episode, EpisodeSummary, Kind, Status, Usage, Verdict
from reflectrace.text.phrases import money, score_phrase

UNKNOWN = "–"

VERDICT_MARKS: dict[Verdict, tuple[str, str]] = {
    "first_try": ("✓", "green"),
    "converged": ("✓", "green"),
    "improving": ("▲", "cyan"),
    "stalled": ("■", "red"),
    "oscillating": ("↻", "magenta"),
    "regressing": ("▼", "red"),
    "churning": ("≈", "yellow"),
    "unknown": ("?", "dim"),
}
STATUS_STYLES: dict[Status, str] = {"running": "cyan", "ok": "", "error": "red", "interrupted": "yellow"}
STATUS_SIGNS: dict[Status, str] = {"running": "●", "error": "✗", "interrupted": "◌"}
KIND_STYLES: dict[Kind, str] = {
    "plan": "cyan",
    "generate": "blue",
    "critique": "yellow",
    "reflect": "magenta",
    "tool": "green",
    "memory": "cyan",
    "llm": "dim",
    "other": "dim",
}
_RESULTS = {True: ("✓", "green"), False: ("✗", "red"), None: ("·", "dim")}
_WRONG = ("!", "red")
_BARS = "▁▂▃▄▅▆▇█"


def verdict_mark(verdict: Verdict) -> Text:
    sign, style = VERDICT_MARKS[verdict]
    return Text.assemble((f"{sign} {verdict}", style))


def is_wrong(episode: EpisodeSummary) -> bool:
    """Whether the critic passed an answer that the outcome shows to be wrong."""
    return "false_approval" in episode.finding_kinds


def episode_mark(episode: EpisodeSummary) -> Text:
    """Its verdict, without the green tick if the pass was a mistake."""
    if is_wrong(episode) and episode.verdict in ("first_try", "converged"):
        return Text.assemble((f"! {episode.verdict}", "red"))
    return verdict_mark(episode.verdict)


def result_marks(results: Sequence[bool | None], most: int = 10) -> Text:
    """One sign for each attempt. Of a long loop, the count and the last few."""
    return _last_signs([_RESULTS[result] for result in results], most)


def _last_signs(signs: Sequence[tuple[str, str]], most: int) -> Text:
    if len(signs) <= most:
        return Text.assemble(*signs)
    count = f"{len(signs)}…"
    return Text.assemble((count, "dim"), *signs[len(count) - most :])


def is_wrong_pass(attempt: Attempt) -> bool:
    return attempt.passed is True and attempt.correct is False


def is_inferred(attempt: Attempt) -> bool:
    return attempt.inferred or any(attr.INFERRED_ROLE in step.attributes for step in attempt.steps)


def attempt_signs(episode: Episode, most: int = 10) -> Text:
    """As `result_marks`, but a pass that proved wrong gets no tick."""
    return _last_signs(list(map(_sign, episode.attempts)), most)


def attempt_mark(attempt: Attempt) -> Text:
    score = "" if attempt.score is None else f" {score_phrase(attempt.score)}"
    if is_wrong_pass(attempt):
        return Text.assemble(_WRONG, score, (" passed, but wrong", "red"))
    is_right = attempt.passed is False and attempt.correct
    return Text.assemble(_sign(attempt), score, (" but correct" if is_right else "", "yellow"))


def _sign(attempt: Attempt) -> tuple[str, str]:
    return _WRONG if is_wrong_pass(attempt) else _RESULTS[attempt.result]


def sparkline(scores: Sequence[float | None], most: int = 10) -> str:
    """The latest scores, between the lowest and highest of them."""
    known = [score for score in scores if score is not None]
    if len(known) < 2:
        return ""
    low, spread = min(known) / 2, max(known) / 2 - min(known) / 2
    heights = (None if s is None else 1 + round((s / 2 - low) / spread * 6) if spread else 3 for s in scores)
    return "".join(" " if height is None else _BARS[height] for height in heights).rstrip()[-most:]


def lower_bound(figure: str, partial: bool) -> str:
    """Marks a total as `≥` when it is `partial`, because some requests did not report theirs."""
    return f"≥{figure}" if partial else figure


def tokens(usage: Usage) -> str:
    return UNKNOWN if usage.tokens is None else lower_bound(f"{usage.tokens:,}", usage.tokens_partial)


def cost(usage: Usage) -> str:
    return UNKNOWN if usage.cost_usd is None else lower_bound(money(usage.cost_usd), usage.cost_partial)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 0.9995:
        return "<1 ms" if seconds < 0.001 else f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def age(moment: datetime, now: datetime | None = None) -> str:
    seconds = max(0.0, ((now or datetime.now(UTC)) - moment).total_seconds())
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.0f} s"
