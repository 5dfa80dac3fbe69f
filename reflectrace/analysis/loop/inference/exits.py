"""A model may end a loop by calling a tool. That turn is no draft, and shows that the critic was satisfied."""

from dataclasses import replace

from reflectrace.analysis.loop.inference.calls import Part, resemble
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.providers.registry import reply_messages


def with_exits(tree: Tree, parts: list[Part]) -> list[Part]:
    """A turn is the step that holds an agent's requests and the calls of its tools."""
    exits = {step.parent for step in tree.by_time if attr.ENDS_LOOP in step.attributes}
    if not exits:
        return parts
    kept: list[Part] = []
    for part in parts:
        if part.after or part.step.parent not in exits:
            kept.append(part)
        elif part.kind == "critique":
            kept.append(_satisfied(part, kept))
        elif not kept or kept[-1].kind != "critique" or _revises(part, kept):
            kept.append(part)
        else:
            kept[-1] = _satisfied(kept[-1], kept[:-1])
    return kept


def _revises(part: Part, before: list[Part]) -> bool:
    """A reviser may write its last draft and leave the loop at one go."""
    review, drafts = before[-1].review, [one for one in before if one.kind == "generate"]
    said = "".join(reply.text for reply in reply_messages(part.step.content.get("result")))
    if not drafts or (review and review.passed):
        return False
    return said != drafts[-1].content["result"] and resemble([drafts[-1].content["result"], said])


def _satisfied(critique: Part, before: list[Part]) -> Part:
    """What a critic has said itself stands. If it only repeats a rejection, the loop was given up."""
    review, said = critique.review, critique.content.get("result") or ""
    earlier = [one.content.get("result") or "" for one in before if one.kind == "critique"]
    if review is None or review.passed is not None or any(resemble([old, said], 0.6) for old in earlier):
        return critique
    return replace(critique, review=replace(review, passed=True))
