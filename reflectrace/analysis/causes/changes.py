"""For a cause, a change that a trial can make without touching the agent's code."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from reflectrace.analysis.causes.cause import Cause, CauseReport
from reflectrace.analysis.rerunnable import can_fork_at, why_not_replayable
from reflectrace.analysis.totals import purpose
from reflectrace.analysis.tree import Tree
from reflectrace.core.values import is_hidden
from reflectrace.model import Episode
from reflectrace.text.similarity import squeezed

_EXPLAIN_FIRST = (
    "If there is feedback, work out why the last attempt failed, and fix that cause before anything else."
)
# By the kind of a cause, whose prompts to add to, and what. The other kinds are mended in code.
_INSTRUCTIONS = {
    "repeated_output": ("generate", "Never repeat a rejected draft. If one was rejected, take a different approach."),
    "repeated_actions": ("generate", "Do not repeat the tool calls of a failed attempt. Try different ones."),
    "tool_loop": ("generate", "Never make the same tool call twice. Use the result you have, or try another call."),
    "repeated_point": ("generate", "Resolve every point of the feedback, and keep the earlier points fixed."),
    "repeated_critique": ("generate", _EXPLAIN_FIRST),
    "same_error": ("generate", _EXPLAIN_FIRST),
    "not_a_draft": ("generate", "Always give the complete result, and no remarks about the task or the feedback."),
    "repeated_lesson": ("reflect", "Do not restate an earlier lesson. Name one new, specific thing to do differently."),
    "inconsistent_review": ("critique", "Check each stated requirement in turn, and judge by those alone."),
    "false_rejection": ("critique", "Reject only for a specific fault that you can point to and have verified."),
    "false_approval": ("critique", "Work out the result yourself, and approve only if the draft agrees with it."),
}  # fmt: skip
# A model that never sees the feedback, or whose tool or critic is broken, repeats itself whatever it is told.
_COME_FIRST = {"feedback_dropped", "failing_tool", "false_rejection", "cut_off"}
_REPEATS = ("repeated_", "same_error", "tool_loop", "complaint", "error")
# A trace's words go into a command that is pasted into a shell, so only plain punctuation is kept.
_NOT_PLAIN = re.compile(r"[^\w .,:;?()/+=…，。：、-]")
_MOST_QUOTED = 160
# An agent with this many episodes that cannot be run again is taken to have no others. Each is read whole.
_MOST_UNUSABLE = 3


def with_change(cause: Cause, episodes: Sequence[Episode]) -> Cause:
    """`episodes` are some that have the cause."""
    usable = [episode for episode in episodes if why_not_replayable(episode) is None]
    if cause.kind == "lesson":
        return replace(cause, change=_without_the_lesson(cause, usable))
    changes = (_with_an_instruction(cause, episode) for episode in usable)
    return replace(cause, change=next(filter(None, changes), None))


def with_changes(report: CauseReport, load: Callable[[str], Episode]) -> CauseReport:
    """Each cause is judged by the episodes of its examples, which `load` reads."""
    load = cache(load)
    unusable: dict[str | None, set[str]] = {}

    def episodes_of(cause: Cause) -> Iterator[Episode]:
        failed = unusable.setdefault(cause.agent, set())
        if cause.kind in (*_INSTRUCTIONS, "complaint", "error", "cut_off", "lesson"):
            for name in dict.fromkeys(example.episode for example in cause.examples):
                if len(failed) < _MOST_UNUSABLE:
                    yield (episode := load(name))
                    failed.update([name] if why_not_replayable(episode) else [])

    return replace(report, causes=[with_change(cause, list(episodes_of(cause))) for cause in report.causes])


def _with_an_instruction(cause: Cause, episode: Episode) -> dict[str, str] | None:
    if cause.kind.startswith(_REPEATS) and _COME_FIRST.intersection(episode.finding_kinds):
        return None
    tree = Tree(episode.steps)
    if (found := _instruction(cause, episode, tree)) is None:
        return None
    to, text = found
    served = {purpose(tree, step) for step in episode.steps if step.kind == "llm" and can_fork_at(step)}
    # An agent that only acts has its drafts in its plans, or in requests that no step accounts for.
    if to not in served and not (to == "generate" and served & {"plan", "llm"}):
        return None
    return {"add_instruction": text} | ({} if to == "generate" else {"to": to})


def _instruction(cause: Cause, episode: Episode, tree: Tree) -> tuple[str, str] | None:
    own = [one for one in cause.examples if one.episode == episode.id and one.step in tree.by_id]
    step = tree.by_id[str(own[0].step)] if own else None
    if cause.kind == "cut_off" and step is not None:
        to = "critique" if "critique" in (step.kind, purpose(tree, step)) else "generate"
        return to, "Keep your reply short enough to finish it."
    # Only an error that a critic reports is one that the model can avoid.
    if cause.kind == "complaint" or (cause.kind == "error" and step is not None and step.review is not None):
        said = _plain(cause.summary.partition(": ")[2])
        return (
            ("generate", f"Check your work for this common fault before you answer: {said}") if said else None
        )
    # The examples of many episodes hold the finding's message, and not the point.
    if cause.kind == "repeated_point" and cause.id is None and own and (said := _plain(own[0].quote)):
        return "generate", f"Resolve this complaint first, and keep it resolved: {said}"
    return _INSTRUCTIONS.get(cause.kind)


def _plain(text: str) -> str:
    flat = "" if is_hidden(text) else squeezed(_NOT_PLAIN.sub(" ", re.sub("['’]", "", text)))
    return flat if len(flat) <= _MOST_QUOTED else f"{flat[:_MOST_QUOTED].rsplit(' ', 1)[0]}…"


def _without_the_lesson(cause: Cause, episodes: Sequence[Episode]) -> dict[str, str] | None:
    """Only for one lesson that all these episodes read. Lessons that are merely alike cannot be dropped as one."""
    quotes = {example.episode: example.quote for example in cause.examples}
    read = [
        {
            use.lesson_id
            for use in episode.lessons
            if use.operation == "read" and quotes[episode.id] in squeezed(use.text)
        }
        for episode in episodes
    ]
    shared = set.intersection(*read) if read else set()
    return {"drop_lesson": min(shared)} if shared else None
