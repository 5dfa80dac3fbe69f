"""Symbols and figures that all views share. Each has a shape or a word, so colour is never the only signal."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rich.text import Text

from reflectrace.model import Attempt, EpisodeSummary, Kind, Status, Usage, Verdict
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
    if len(results) <= most:
        return Text.assemble(*(_RESULTS[result] for result in results))
    count = f"{len(results)}…"
    return Text.assemble((count, "dim"), *(_RESULTS[result] for result in results[len(count) - most :]))


def attempt_mark(attempt: Attempt) -> Text:
    score = "" if attempt.score is None else f" {score_phrase(attempt.score)}"
    disputed = attempt.correct is not None and attempt.correct != attempt.result
    truth = (f" but {'correct' if attempt.correct else 'wrong'}", "yellow") if disputed else ""
    return Text.assemble(_RESULTS[attempt.result], score, truth)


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
