"""One episode's likely causes: the first in full, and the others in a line or two."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from reflectrace.analysis.causes.cause import Cause
from reflectrace.analysis.causes.episode import has_trouble
from reflectrace.core.values import is_hidden
from reflectrace.model import Episode
from reflectrace.render.episode.listing import SHORT_ID
from reflectrace.render.episode.outline import evidence, verdict_line
from reflectrace.render.episode.tree import STEP_ID
from reflectrace.render.text import literal, one_line
from reflectrace.text.phrases import quoted


def render_why(episode: Episode, causes: Sequence[Cause]) -> Iterator[RenderableType]:
    short_id = episode.id[:SHORT_ID]
    yield Text.assemble((short_id, "dim"), "  ", literal(one_line(episode.task or "", 400), "bold"))
    yield Text.assemble(verdict_line(episode), ": ", evidence(episode))
    yield Text()
    if not causes:
        yield literal(_no_cause(episode))
        return
    heading = "Likeliest cause" if has_trouble(episode) else f"{_no_trouble(episode)} Worth a look"
    yield Text(heading, "bold")
    yield from _cause(episode, causes[0], with_quotes=True, with_advice=True)
    advised = {causes[0].advice}
    if len(causes) > 1:
        yield Text()
        yield Text("Also", "bold")
    for cause in causes[1:]:
        yield from _cause(episode, cause, with_quotes=False, with_advice=cause.advice not in advised)
        advised.add(cause.advice)


def notes_on(episode: Episode, causes: Sequence[Cause]) -> list[str]:
    """What the causes alone would not tell a program: that there is none, or nothing to explain."""
    if not causes:
        return [_no_cause(episode)]
    return [] if has_trouble(episode) else [_no_trouble(episode)]


def _cause(
    episode: Episode, cause: Cause, *, with_quotes: bool, with_advice: bool
) -> Iterator[RenderableType]:
    yield Padding.indent(Text.assemble(literal(cause.summary), "  ", (cause.kind, "yellow")), 2)
    steps = {step.id: step for step in episode.steps} if with_quotes else {}
    for example in cause.examples:
        if step := steps.get(example.step or ""):
            attempt = f"attempt {step.attempt}, " if step.attempt else ""
            place = (f"{step.id[:STEP_ID]} {attempt}{step.kind}  ", "dim")
            yield Padding.indent(Text.assemble(place, literal(example.quote or "(empty)", "italic")), 4)
    if with_advice:
        yield Padding.indent(Text.assemble(("Try: ", "green"), literal(cause.advice)), 4)


def _no_trouble(episode: Episode) -> str:
    if episode.status == "running":
        return "This episode is still running, and is not stuck so far."
    if episode.verdict == "unknown":
        return "The trace does not show that this episode is stuck."
    return "This episode is not stuck."


def _no_cause(episode: Episode) -> str:
    if not has_trouble(episode):
        return f"{_no_trouble(episode)} No fault was found."
    attempts = episode.attempts
    if any(is_hidden(attempt.output) for attempt in attempts):
        reason = "Its texts were not recorded."
    elif len(attempts) < 2:
        reason = "It made no second attempt."
    elif all(attempt.output is None and not attempt.actions for attempt in attempts):
        reason = "It holds no drafts."
    elif not any(attempt.feedback for attempt in attempts):
        reason = "Its reviews give no reasons."
    else:
        reason = "No known fault runs through its attempts."
        if latest := max(episode.points, key=lambda point: point.attempts[-1], default=None):
            reason += f" Its latest complaint: {quoted(latest.text, 200)}"
    return f"The trace shows no cause. {reason} `reflectrace show {episode.id[:SHORT_ID]}` lists its steps."
