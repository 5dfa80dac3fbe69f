"""One episode's likely causes: the first in full, and the others in a line or two."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from reflectrace.analysis.causes.cause import Cause
from reflectrace.analysis.causes.episode import has_trouble
from reflectrace.core.values import is_hidden
from reflectrace.model import Episode, Step
from reflectrace.render.episode.blocks import Block
from reflectrace.render.episode.listing import SHORT_ID
from reflectrace.render.episode.outline import evidence, verdict_line
from reflectrace.render.episode.tree import STEP_ID, title_line
from reflectrace.render.text import literal, safe
from reflectrace.text.phrases import quoted


def render_why(episode: Episode, causes: Sequence[Cause]) -> Iterator[RenderableType]:
    yield title_line(episode)
    yield Text.assemble(verdict_line(episode), ": ", evidence(episode))
    yield Text()
    if not causes:
        yield literal(_no_cause(episode))
        return
    yield Text(_heading(episode), "bold")
    yield from _cause(episode, causes[0], with_quotes=True, with_advice=True)
    advised = {causes[0].advice}
    if len(causes) > 1:
        yield Text()
        yield Text("Also", "bold")
    for cause in causes[1:]:
        yield from _cause(episode, cause, with_quotes=False, with_advice=cause.advice not in advised)
        advised.add(cause.advice)


def likeliest_block(episode: Episode, causes: Sequence[Cause]) -> Iterator[Block]:
    """For a pane. What to try comes before the quotes, which may be long."""
    if causes:
        cause = causes[0]
        parts = [(safe(cause.summary), ""), ("\nTry: ", "green"), (safe(cause.advice), "")]
        for step, quote in _quotes(episode, cause):
            parts += [(f"\n• {_place(step)}  ", "dim"), (safe(quote), "italic")]
        yield replace(Block.of(_heading(episode), parts, "bold yellow"), note=cause.kind)
    elif has_trouble(episode):
        yield Block.of("The trace shows no cause", [(safe(_why_no_cause(episode)), "")])


def proof_of(episode: Episode, cause: Cause) -> str | None:
    """The id of the step that shows the cause best. Hidden texts give no quotes, but a finding has its steps."""
    quoted_steps = (example.step for example in cause.examples if example.step)
    named = (step for finding in episode.findings if finding.kind == cause.kind for step in finding.steps)
    return next(chain(quoted_steps, named), None)


def notes_on(episode: Episode, causes: Sequence[Cause]) -> list[str]:
    """What the causes alone would not tell a program: that there is none, or nothing to explain."""
    if not causes:
        return [_no_cause(episode)]
    return [] if has_trouble(episode) else [_no_trouble(episode)]


def _cause(
    episode: Episode, cause: Cause, *, with_quotes: bool, with_advice: bool
) -> Iterator[RenderableType]:
    yield Padding.indent(Text.assemble(literal(cause.summary), "  ", (cause.kind, "yellow")), 2)
    for step, quote in _quotes(episode, cause) if with_quotes else ():
        place = (f"{step.id[:STEP_ID]} {_place(step)}  ", "dim")
        yield Padding.indent(Text.assemble(place, literal(quote, "italic")), 4)
    if with_advice:
        yield Padding.indent(Text.assemble(("Try: ", "green"), literal(cause.advice)), 4)


def _heading(episode: Episode) -> str:
    return "Likeliest cause" if has_trouble(episode) else f"{_no_trouble(episode)} Worth a look"


def _quotes(episode: Episode, cause: Cause) -> Iterator[tuple[Step, str]]:
    steps = {step.id: step for step in episode.steps}
    for example in cause.examples:
        if step := steps.get(example.step or ""):
            yield step, example.quote or "(empty)"


def _place(step: Step) -> str:
    return f"attempt {step.attempt}, {step.kind}" if step.attempt else step.kind


def _no_trouble(episode: Episode) -> str:
    if episode.status == "running":
        return "This episode is still running, and is not stuck so far."
    if episode.verdict == "unknown":
        return "The trace does not show that this episode is stuck."
    return "This episode is not stuck."


def _no_cause(episode: Episode) -> str:
    if not has_trouble(episode):
        return f"{_no_trouble(episode)} No fault was found."
    listed = f"`reflectrace show {episode.id[:SHORT_ID]}` lists its steps."
    return f"The trace shows no cause. {_why_no_cause(episode)} {listed}"


def _why_no_cause(episode: Episode) -> str:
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
    return reason
