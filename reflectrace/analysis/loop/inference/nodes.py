"""Loops whose critic is a node of a graph that asks no model: plain code, or a person. Its result is on record."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from reflectrace.analysis.loop.inference.calls import Call, Part
from reflectrace.analysis.loop.inference.feedback import failure_in
from reflectrace.analysis.loop.prompts import normalized
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.values import TYPE, Json, first, plain, strings_in
from reflectrace.model import Review, Step
from reflectrace.providers.replies import last_message
from reflectrace.reviews import read_review
from reflectrace.reviews.drafts import state_in


class _Check(NamedTuple):
    """A node that ran after a reply, and was given it."""

    node: Step
    request: Step
    draft: str
    review: Review
    # Whether another reply came after it.
    is_followed: bool


def with_node_critic(
    tree: Tree, requests: Sequence[tuple[Step, Call]], pass_at: float | None, *, has_feedback: bool
) -> list[Part]:
    """`has_feedback` says that the requests alone show a critic. Empty unless the last check can be read."""
    nodes = [step for step in tree.by_time if attr.NODE in step.attributes and _is_code(tree, step)]
    if not nodes or not requests:
        return []
    by_name: defaultdict[str, list[_Check]] = defaultdict(list)
    for at, (request, call) in enumerate(requests):
        later = requests[at + 1 : at + 2]
        end = later[0][0].start_ns if later else float("inf")
        for node in (node for node in nodes if (request.end_ns or 0) <= node.start_ns < end):
            if draft := _draft_given(node, call):
                review = _review(node, call, later[0][1] if later else None, pass_at)
                by_name[node.name].append(_Check(node, request, draft, review, bool(later)))
    checks = [check for own in by_name.values() if _judges(own, has_feedback) for check in own]
    if not checks:
        return []
    drafts = {check.request.id: Part("generate", check.request, {"result": check.draft}) for check in checks}
    last_request, last = requests[-1]
    # A revision that nobody judged is an attempt. A later stage of a pipeline is not.
    if not checks[-1].review.passed and last.has_task_of(requests[0][1]):
        drafts.setdefault(last_request.id, Part("generate", last_request, {"result": last.answer}))
    return [*drafts.values(), *map(_critique, checks)]


def _is_code(tree: Tree, node: Step) -> bool:
    has_ended = node.status == "ok" and attr.PAUSED not in node.attributes
    inside = tree.descendants(node)
    return has_ended and not any(step.kind == "llm" or attr.NODE in step.attributes for step in inside)


def _draft_given(node: Step, call: Call) -> str | None:
    """A node that answers a call of a tool does the agent's work, and judges nothing."""
    said = last_message(state_in(node.content.get("result")))
    if said is not None and said.role == "tool" and call.reply and not call.reply.text:
        return None
    given = {normalized(text): text for text in strings_in(node.content.get("input"))}
    if call.pieces and call.pieces[0] in given:
        return call.answer
    return next((given[piece] for piece in call.pieces if piece in given), None)


def _review(node: Step, draft: Call, following: Call | None, pass_at: float | None) -> Review:
    """Read from what the node has added to the state, which it may return whole, with the task and the draft."""
    update, given = state_in(node.content.get("result")), node.content.get("input")
    message = last_message(update)
    fields: dict[str, Json] = {}
    if isinstance(update, dict) and "goto" not in update:
        fields = {
            key: item
            for key, item in update.items()
            if key not in ("messages", TYPE) and not _repeats(item, draft)
        }
    texts = [
        text
        for key, item in fields.items()
        for text in strings_in(plain(item))
        if _is_new(key, text, given, draft)
    ]
    if message is not None and message.role != "assistant" and not _repeats(message.text, draft):
        texts.append(message.text)
    elif isinstance(update, str) and not _repeats(update, draft):
        texts.append(update)
    told = [text for text in texts if following and any(normalized(text) in said for said in following.texts)]
    review = read_review(fields if isinstance(update, dict) else update, pass_at)
    words = "\n".join(text for text in told or texts if len(text.split()) > 1) or None
    if review.passed is None and review.score is None:
        review = read_review(words, pass_at) if words else Review()
        if words and review.passed is None and review.score is None and failure_in(normalized(words)):
            review = Review(False)
    return replace(review, feedback=words)


def _repeats(value: Json, draft: Call) -> bool:
    return any(normalized(text) in draft.pieces for text in strings_in(value))


def _is_new(key: str, text: str, given: Json, draft: Call) -> bool:
    """The same feedback may come twice. The task is in the state from the start, and so in the draft's question."""
    opening = normalized(text) in draft.question and key not in ("feedback", "error", "errors", "critique")
    return bool(text.strip()) and not (opening and text == first(given, key))


def _judges(checks: list[_Check], has_feedback: bool) -> bool:
    """A node that reports its own success, having saved the draft, reads like one that passes it."""
    if not all(_is_read(check.review) for check in checks if not check.is_followed):
        return False
    followed = [check.review for check in checks if check.is_followed]
    if has_feedback and any(review.feedback for review in followed):
        return True
    is_read = all(_is_read(check.review) for check in checks)
    rejects = len(checks) > 1 and any(not review.passed for review in followed)
    return is_read and (rejects or (not followed and checks[0].node.attributes[attr.NODE] == attr.ROUTES))


def _is_read(review: Review) -> bool:
    return review.passed is not None or review.score is not None


def _critique(check: _Check) -> Part:
    return Part("critique", check.node, {"result": check.review.feedback or ""}, check.review)
