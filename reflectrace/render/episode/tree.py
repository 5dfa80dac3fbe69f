"""One episode, as `show` prints it."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from reflectrace.core import attributes as attr
from reflectrace.model import Episode, EpisodeSummary, Step, Usage
from reflectrace.render import marks
from reflectrace.render.columns import fitted
from reflectrace.render.episode.listing import SHORT_ID, agent_name, task_title
from reflectrace.render.episode.outline import (
    Section,
    evidence,
    outline,
    step_name,
    step_summary,
    verdict_line,
)
from reflectrace.render.episode.points import has_grid, points_grid
from reflectrace.render.text import literal, one_line
from reflectrace.text.phrases import counted, money

STEP_ID = 6
_LABEL_WIDTH = 34
# Deeper steps are drawn at this depth, so that a recursive agent's still fit.
_DEEPEST = 6
_STEPS_NAMED = 8

PARSE_HINT = (
    "No pass, fail or score could be read from {name}. For later runs, say how to read it:"
    ' @rt.critique(parse=lambda reply: rt.Review(passed=reply.startswith("OK"))).'
)


def render_episode(episode: Episode, width: int) -> Iterator[RenderableType]:
    yield title_line(episode)
    yield _facts(episode)
    yield Text.assemble(verdict_line(episode), ": ", evidence(episode))
    for call in episode.steps:
        if call.role == "episode" and call.attributes.get(attr.RERUN) and call is episode.steps[0]:
            yield Text(origin_sentence(episode), "cyan")
        if call.role == "episode" and call.error:
            yield literal(f"It raised {one_line(call.error, 400)}", "red")
    sections = outline(episode)
    labels = [
        [_label(step, guide) for (step, _), guide in zip(section.rows, _guides(section), strict=True)]
        for section in sections
    ]
    label_width = min(_LABEL_WIDTH, max((label.cell_len for group in labels for label in group), default=0))
    for section, group in zip(sections, labels, strict=True):
        yield Text()
        yield _heading(section)
        shown_texts = {step.text for step, _ in section.rows if step.kind != "llm"}
        for (step, _), label in zip(section.rows, group, strict=True):
            line = Text.assemble(
                (step.id[:STEP_ID], "dim"), " ", fitted(label, label_width), "  ", _detail(step, shown_texts)
            )
            line.truncate(width, overflow="ellipsis")
            line.rstrip()
            yield line
    if has_grid(episode):
        yield from (Text(), *points_grid(episode, width))
    yield from _footer(episode)


def title_line(episode: EpisodeSummary) -> Text:
    return Text.assemble(
        (episode.id[:SHORT_ID], "dim"), "  ", Text.assemble(task_title(episode), style="bold")
    )


def fork_of(episode: EpisodeSummary) -> tuple[str | None, str | None]:
    """The origin's step at which it was forked, and what was changed. A summary does not know."""
    steps = episode.steps if isinstance(episode, Episode) else ()
    call = next((step for step in steps if step.role == "episode"), None)
    return (call.attributes.get(attr.FORKED_AT), call.attributes.get(attr.CHANGE)) if call else (None, None)


def origin_sentence(episode: EpisodeSummary) -> str:
    step, change = fork_of(episode)
    fork = f" at step {str(step)[:STEP_ID]}, {change or 'unchanged'}" if step else ""
    return one_line(f"A {episode.rerun} of {(episode.origin or '')[:SHORT_ID]}{fork}.", 400)


def _spent(usage: Usage, seconds: float | None) -> list[str]:
    parts = [f"{marks.tokens(usage)} tokens"] if usage.tokens is not None else []
    if usage.cost_usd is not None or parts:
        parts.append("cost unknown" if usage.cost_usd is None else marks.cost(usage))
    return parts if seconds is None else [*parts, marks.duration(seconds)]


def _facts(episode: Episode) -> Text:
    parts = [
        literal(agent_name(episode)),
        Text(episode.status, marks.STATUS_STYLES[episode.status]),
        Text("damaged" if episode.damaged else "", "red"),
        Text(counted(episode.attempt_count, "attempt")),
        *map(Text, _spent(episode.usage, episode.duration_s)),
        *(literal(one_line(f"{name}={value}", 60)) for name, value in episode.labels.items()),
    ]
    return Text(" · ").join(part for part in parts if part)


def _heading(section: Section) -> Text:
    if (attempt := section.attempt) is None:
        return Text("outside any attempt", "bold")
    spent = " · ".join(_spent(attempt.usage, attempt.duration_s))
    parts = [
        Text(f"attempt {attempt.index}", "bold"),
        marks.attempt_mark(attempt),
        Text("inferred" if marks.is_inferred(attempt) else "", "italic"),
        Text(section.note, "italic"),
    ]
    return Text("  ").join(part for part in (*parts, Text(spent, "dim")) if part)


def _guides(section: Section) -> list[str]:
    """The tree's lines. Drawn from the bottom up, where it is known which levels go on."""
    guides, continues = [], list[bool]()
    for _, real_depth in reversed(section.rows):
        depth = min(real_depth, _DEEPEST)
        continues = [*continues, *[False] * (depth + 1)][: depth + 1]
        guides.append(
            "".join("│ " if on else "  " for on in continues[:depth]) + ("├ " if continues[depth] else "└ ")
        )
        continues[depth] = True
    return guides[::-1]


def _label(step: Step, guide: str) -> Text:
    kind, name = step.role or step.kind, step_name(step)
    return Text.assemble(
        (guide, "dim"), (kind, marks.KIND_STYLES[step.kind]), "" if name == kind else f" {name}"
    )


def _detail(step: Step, shown_texts: set[str | None]) -> Text:
    """A request's reply is left out if it is among the `shown_texts` of other steps."""
    if step.kind != "llm" or step.status != "ok":
        return step_summary(step)
    usage = step.usage
    counts = [f"{usage.input_tokens:,} in" if usage.input_tokens is not None else "tokens unknown"]
    counts += [f"{usage.output_tokens:,} out"] if usage.output_tokens is not None else []
    cost = [money(usage.cost_usd)] if usage.cost_usd is not None else []
    measured = " · ".join([", ".join(counts), *cost, marks.duration(step.duration_s)])
    facts = "replayed" if attr.REPLAYED in step.attributes else measured
    return Text.assemble((facts, "dim"), "  ", "" if step.text in shown_texts else step_summary(step))


def _footer(episode: Episode) -> Iterator[RenderableType]:
    spending = {kind: usage for kind, usage in episode.usage_by_kind.items() if usage.tokens is not None}
    if spending:
        shares = (
            f"{kind} {marks.tokens(usage)}"
            + (f" ({marks.cost(usage)})" if usage.cost_usd is not None else "")
            for kind, usage in spending.items()
        )
        yield Text()
        yield Text.assemble(("tokens by kind", "bold"), "  ", " · ".join(shares))
    if episode.findings:
        yield Text()
        yield Text("findings", "bold")
    for finding in episode.findings:
        steps = " ".join(step[:STEP_ID] for step in finding.steps[:_STEPS_NAMED])
        more = " …" if len(finding.steps) > _STEPS_NAMED else ""
        yield Padding.indent(Text.assemble((finding.kind, "yellow"), "  ", literal(finding.message)), 2)
        yield Padding.indent(Text.assemble(finding.advice, (f" Steps: {steps}{more}", "dim")), 4)
    critiques = [step for attempt in episode.attempts for step in attempt.critiques]
    read = {
        step.name
        for step in critiques
        if (review := step.review) and (review.passed, review.score) != (None, None)
    }
    if name := next((step.name for step in critiques if step.name not in read), None):
        yield Text()
        yield literal(PARSE_HINT.format(name=one_line(name, 60)))
