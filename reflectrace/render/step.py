"""One step in full: what it was given, what it gave, and what it is linked to."""

from collections.abc import Iterator

from rich.text import Text

from reflectrace.analysis.phrases import score_phrase
from reflectrace.messages import prompt_messages
from reflectrace.model import Episode, Step
from reflectrace.render import marks
from reflectrace.render.episode import STEP_ID
from reflectrace.render.outline import gist
from reflectrace.render.text import literal, one_line
from reflectrace.values import text_of


def render_step(episode: Episode, step: Step) -> Iterator[Text]:
    facts = [one_line(step.name), step.status, marks.duration(step.duration_s)]
    facts += [f"attempt {step.attempt}"] if step.attempt else []
    facts += [f"{marks.tokens(step.usage)} tokens", marks.cost(step.usage)] if step.kind == "llm" else []
    yield Text.assemble(
        (step.id, "dim"),
        "  ",
        (step.role or step.kind, marks.KIND_STYLES[step.kind]),
        "  ",
        " · ".join(facts),
    )
    for title, text in _sections(step):
        if text:
            yield Text.assemble("\n", literal(one_line(title), "bold"))
            yield literal(text)
    by_id = {one.id: one for one in episode.steps}
    for at, edge in enumerate(edge for edge in episode.lineage if step.id in (edge.source, edge.target)):
        ends = (
            "this"
            if end == step.id
            else f"{end[:STEP_ID]} of episode {other[:8]}"
            if other
            else _named(by_id[end])
            for end, other in ((edge.source, edge.source_episode), (edge.target, edge.target_episode))
        )
        yield Text.assemble(
            ("\nlineage\n" * (at == 0), "bold"), f" {edge.relation.replace('_', ' ')} ".join(ends)
        )


def _named(step: Step) -> str:
    return f"{step.id[:STEP_ID]} {one_line(step.name, 40)}" + (
        f" (attempt {step.attempt})" if step.attempt else ""
    )


def _sections(step: Step) -> Iterator[tuple[str, str | None]]:
    given = step.input
    if step.kind == "llm" and (messages := prompt_messages(step.content.get("input"))):
        yield from ((message.role, message.full_text) for message in messages)
    elif isinstance(given, dict):
        yield from ((f"input: {name}", text_of(value)) for name, value in given.items())
    else:
        yield "input", text_of(given)
    yield "output", step.text
    yield "lessons", "\n".join(f"- {lesson}" for lesson in step.lessons)
    if review := step.review:
        scores = [f"{name}: {score_phrase(score)}" for name, score in (review.scores or {}).items()]
        yield "review", "\n".join([gist(step).plain, *scores])
    yield "error", text_of(step.content.get("traceback")) or step.error
