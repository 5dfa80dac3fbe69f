"""An episode's steps laid out by attempt, and the few words that stand for each."""

import json
from collections import defaultdict
from dataclasses import dataclass

from rich.text import Text

from reflectrace.analysis.loop.attempts import best_attempt
from reflectrace.analysis.loop.repeats import repeated_states
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.values import text_of
from reflectrace.model import Attempt, Episode, EpisodeSummary, Step
from reflectrace.render import marks
from reflectrace.render.text import literal, one_line
from reflectrace.text.phrases import attempts_phrase, counted, money

# Of a tool's arguments only so much is shown, which leaves room for its result.
_ARGUMENTS_WIDTH = 40


@dataclass(frozen=True, slots=True)
class Section:
    """An attempt's steps with their depths, or those that belong to no attempt."""

    attempt: Attempt | None
    rows: list[tuple[Step, int]]
    # Such as "best" or "same as 1".
    note: str = ""


def outline(episode: Episode) -> list[Section]:
    """The spans of the episode and its attempts are left out: the sections stand for them."""
    tree, depth = Tree(episode.steps), dict[str, int]()
    rows: defaultdict[int | None, list[tuple[Step, int]]] = defaultdict(list)
    for step in tree.order:
        parent = tree.parent(step)
        above = depth[parent.id] if parent is not None and parent.attempt == step.attempt else -1
        shown = step.role not in ("episode", "attempt")
        depth[step.id] = above + shown
        if shown:
            rows[step.attempt].append((step, above + 1))
    notes = _notes(episode)
    sections = [
        Section(attempt, rows[attempt.index], notes.get(attempt.index, "")) for attempt in episode.attempts
    ]
    return [*sections, Section(None, rows[None])] if rows[None] else sections


def _notes(episode: Episode) -> dict[int, str]:
    notes = {}
    for position, repeat in repeated_states(episode.attempts).items():
        same = "same as" if repeat.likeness == "exact" else "nearly the same as"
        notes[position + 1] = f"{same} {repeat.first + 1}"
    scores_differ = len(set(episode.scores) - {None}) > 1
    if scores_differ and (best := best_attempt(episode.attempts)):
        reviews = [(attempt.result, attempt.score) for attempt in episode.attempts]
        notes.setdefault(reviews.index((best.result, best.score)) + 1, "best")
    return notes


def step_name(step: Step) -> str:
    return one_line((step.model or step.name) if step.kind == "llm" else step.name, 60)


def step_summary(step: Step, width: int = 200, *, feedback: str | None = None) -> Text:
    """The result of a step, in one line. For a critique, `feedback` stands in for its own."""
    if step.status in ("running", "interrupted"):
        doing = "running" if step.status == "running" else "interrupted: the process died in this step"
        return Text(doing, marks.STATUS_STYLES[step.status])
    if step.status == "error":
        return literal(one_line(step.error or "error", width), "red")
    if attr.PAUSED in step.attributes:
        return Text("paused", "yellow")
    if review := step.review:
        mark = marks.attempt_mark(Attempt(0, passed=review.passed, score=review.score))
        return Text.assemble(mark, " ", one_line(feedback or review.feedback or "", width))
    if step.role == "outcome":
        return Text({True: "correct", False: "wrong", None: "unknown"}[step.attributes.get(attr.CORRECT)])
    if step.kind == "memory":
        lessons = f"{step.memory_operation} {counted(len(step.lessons), 'lesson')}"
        return literal(
            one_line(f"{lessons}: {' | '.join(step.lessons[::-1])}" if step.lessons else lessons, width)
        )
    output = step.output
    result = one_line(
        json.dumps(output, ensure_ascii=False) if isinstance(output, dict | list) else step.text or "", width
    )
    if step.kind == "tool":
        given = step.input
        arguments = given.values() if isinstance(given, dict) else [given or ""]
        parts = [text_of(value) or "None" for value in arguments]
        return Text.assemble(
            one_line(", ".join(parts), _ARGUMENTS_WIDTH), (" → ", "dim") if result else "", result
        )
    return Text.assemble(("abandoned ", "yellow") if attr.ABANDONED in step.attributes else "", result)


def verdict_line(episode: EpisodeSummary) -> Text:
    since = f" from attempt {episode.stuck_at}" if episode.stuck_at else ""
    wrong = ", but wrong" if marks.is_wrong(episode) and episode.verdict in ("first_try", "converged") else ""
    return Text.assemble(marks.episode_mark(episode), since, (wrong, "red"))


def evidence(episode: EpisodeSummary) -> Text:
    """The verdict's evidence, and what being stuck has cost."""
    spent = [f"{episode.stuck_tokens:,} tokens"] if episode.stuck_tokens else []
    spent += [money(episode.stuck_cost_usd)] if episode.stuck_cost_usd else []
    if not spent or episode.stuck_at is None:
        return literal(episode.evidence)
    wasted = attempts_phrase(range(episode.stuck_at, episode.attempt_count + 1))
    return literal(f"{episode.evidence} {' and '.join(spent)} went on {wasted}.")
