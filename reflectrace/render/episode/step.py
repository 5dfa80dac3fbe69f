"""One step in full: what it was given, what it gave, and what it is linked to."""

from collections.abc import Iterator
from dataclasses import replace

from rich.text import Text

from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, plain, text_of
from reflectrace.model import Episode, Review, Step, Usage
from reflectrace.providers.registry import CONVERSATION_KEYS, prompt_messages, reply_messages
from reflectrace.providers.replies import thinking_in
from reflectrace.render import marks
from reflectrace.render.diff.wrap import Styled
from reflectrace.render.episode.blocks import Block
from reflectrace.render.episode.conversation import message_blocks, request_before
from reflectrace.render.episode.outline import step_summary
from reflectrace.render.episode.reviews import review_block
from reflectrace.render.episode.tree import STEP_ID
from reflectrace.render.text import one_line, safe
from reflectrace.text.thinking import without_thinking

_UNFINISHED = {
    "running": ("This step is still running.", "cyan"),
    "interrupted": ("The process died in this step. All that it recorded until then is kept.", "yellow"),
}


def render_step(episode: Episode, step: Step) -> Iterator[Text]:
    facts = [one_line(step.name), step.status, marks.duration(step.duration_s)]
    facts += [f"attempt {step.attempt}"] if step.attempt else []
    facts += ["inferred"] if attr.INFERRED_ROLE in step.attributes else []
    kind = (step.role or step.kind, marks.KIND_STYLES[step.kind])
    yield Text.assemble((step.id, "dim"), "  ", kind, "  ", " · ".join(facts))
    for block in step_blocks(episode, step):
        yield Text.assemble("\n", *block.heading) if block.title else Text()
        yield Text.assemble(*block.body)
    by_id = {other.id: other for other in episode.steps}

    def name_of(step_id: str, episode_id: str | None) -> str:
        if step_id == step.id:
            return "this"
        if episode_id:
            return f"{step_id[:STEP_ID]} of episode {episode_id[:8]}"
        attempt = f" (attempt {by_id[step_id].attempt})" if by_id[step_id].attempt else ""
        return f"{step_id[:STEP_ID]} {one_line(by_id[step_id].name, 40)}{attempt}"

    for index, edge in enumerate(edge for edge in episode.lineage if step.id in (edge.source, edge.target)):
        ends = (name_of(edge.source, edge.source_episode), name_of(edge.target, edge.target_episode))
        yield Text.assemble(
            ("\nlineage\n" if index == 0 else "", "bold"), f" {edge.relation.replace('_', ' ')} ".join(ends)
        )


def step_blocks(episode: Episode, step: Step) -> Iterator[Block]:
    """A step's output comes before its input, except for a model request, which reads as a conversation."""
    if step.status in _UNFINISHED:
        yield Block.of("", [_UNFINISHED[step.status]])
    yield from error_blocks(step)
    if step.kind == "llm":
        yield from _request_blocks(episode, step)
        return
    shown = set[str | None]()
    if review := step.review:
        yield review_block(episode, review, _review_before(episode, step))
        yield from value_blocks("feedback", review.feedback, main=True)
        shown.add(review.feedback)
    if step.role == "outcome":
        yield Block("outcome", step_summary(step).plain, main=True)
    if step.memory_operation:
        listed = "\n".join(f"- {lesson}" for lesson in step.lessons)
        note = f"{step.memory_operation} {len(step.lessons):,}"
        yield Block("lessons", listed, note=note, language="text", main=True)
        shown |= {text_of(list(step.lessons)), *step.lessons}
    if step.text not in shown:
        yield from value_blocks("output", step.text, main=True)
    if step.kind not in ("tool", "memory"):
        yield from _thinking_blocks(step)
    for finding in episode.findings:
        if step.id in finding.steps:
            yield fault_block(finding.kind, finding.message, finding.advice)
    yield from input_blocks(step)


def value_blocks(title: str, value: Json, *, main: bool = False) -> Iterator[Block]:
    """Nothing for an unknown value. An empty one says that it is empty."""
    if (text := text_of(value)) is not None:
        yield Block(title, text, note="" if text.strip() else "empty", main=main)


def input_blocks(step: Step) -> Iterator[Block]:
    given = step.input
    for name, value in given.items() if isinstance(given, dict) else [("", given)]:
        for block in value_blocks(f"input: {name}" if name else "input", value):
            yield replace(block, style="bold dim")


def error_blocks(step: Step) -> Iterator[Block]:
    if traceback := text_of(step.content.get("traceback")):
        yield Block("error", step.error or "", "bold red", language="text")
        yield Block("traceback", traceback, language="pytb", main=True)
    elif step.error:
        yield Block("error", step.error, "bold red", language="text", main=True)


def fault_block(kind: str, message: str, advice: str) -> Block:
    return Block.of(f"! {kind}", [(safe(message), ""), (f"\nTry: {safe(advice)}", "dim")], "bold yellow")


def spending(usage: Usage) -> list[str]:
    counts = {
        "tokens in": usage.input_tokens,
        "cached": usage.cache_read_tokens or None,
        "out": usage.output_tokens,
        "reasoning": usage.reasoning_tokens or None,
    }
    known = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count is not None)
    facts = [marks.lower_bound(known, usage.tokens_partial)] if known else []
    return facts if usage.cost_usd is None else [*facts, marks.cost(usage)]


def _thinking_blocks(step: Step) -> Iterator[Block]:
    if thinking := thinking_in(step.content.get("result")):
        yield Block("thinking", "\n\n".join(thinking), "bold dim")


def _review_before(episode: Episode, critique: Step) -> Review | None:
    same = (step for step in reversed(episode.steps) if (step.kind, step.name) == ("critique", critique.name))
    return next((step.review for step in same if step.start_ns < critique.start_ns and step.review), None)


def _request_blocks(episode: Episode, request: Step) -> Iterator[Block]:
    facts: list[Styled] = [(" · ".join(spending(request.usage)) or "tokens unknown", "dim")]
    if attr.ABANDONED in request.attributes:
        facts.append((" · the caller stopped reading before the end", "yellow"))
    messages = prompt_messages(request.content.get("input"))
    before = request_before(episode, request) if messages else None
    if before:
        earlier = before.attempt and before.attempt != request.attempt
        since = f"the request of attempt {before.attempt}" if earlier else "the request before"
        facts += [("\n┃ ", "green"), (f"new since {since}", "dim")]
    yield Block.of("", facts)
    yield from message_blocks(messages, before) if messages else input_blocks(request)
    yield from _thinking_blocks(request)
    if replies := reply_messages(plain(request.content.get("result"))):
        yield from (
            Block("reply", without_thinking(reply.full_text), "bold blue", main=True) for reply in replies
        )
    else:
        yield from value_blocks("reply", request.text, main=True)
    if messages:
        settings = {key: value for key, value in request.input.items() if key not in CONVERSATION_KEYS}
        for block in value_blocks("settings", settings if settings.keys() - {"model"} else None):
            yield replace(block, style="bold dim")
