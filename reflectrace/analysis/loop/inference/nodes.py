"""Loops whose critic is a node of a graph that asks no model: plain code, or a person. Its result is on record."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from reflectrace.analysis.loop.inference.calls import Call, Part
from reflectrace.analysis.loop.inference.feedback import failure_in
from reflectrace.analysis.loop.prompts import normalized
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.values import TYPE, Json, plain, strings_in
from reflectrace.model import Review, Step
from reflectrace.providers.replies import last_message
from reflectrace.reviews import read_review
from reflectrace.reviews.drafts import state_in

_FEEDBACK = re.compile(r"(?:^|_)(?:feedback|critique|errors?|issues|problems)$")


class _Check(NamedTuple):
    """A node that ran after a reply, and was given it."""

    node: Step
    request: Step
    draft: str
    review: Review
    # The request after it, if there was one.
    following: Call | None

    @property
    def is_followed(self) -> bool:
        return self.following is not None

    @property
    def was_passed_on(self) -> bool:
        words = self.review.feedback
        return bool(words and self.following and _holds(self.following, words.splitlines()[0]))


def with_node_critic(
    tree: Tree, requests: Sequence[tuple[Step, Call]], pass_at: float | None, *, has_feedback: bool
) -> list[Part]:
    """`has_feedback` says that the requests alone show a critic. Empty if the last check says nothing."""
    nodes = [step for step in tree.by_time if attr.NODE in step.attributes and _is_code(tree, step)]
    if not nodes or not requests:
        return []
    by_name: defaultdict[str, list[_Check]] = defaultdict(list)
    starts = [node.start_ns for node in nodes]
    for at, (request, call) in enumerate(requests):
        later = requests[at + 1 : at + 2]
        end = bisect_left(starts, later[0][0].start_ns) if later else None
        for node in nodes[bisect_left(starts, request.end_ns or 0) : end]:
            if draft := _draft_given(node, call):
                following = later[0][1] if later else None
                review = _review(node, call, following, pass_at)
                by_name[node.name].append(_Check(node, request, draft, review, following))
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
    fields: dict[str, Json] = {}
    if isinstance(update, dict) and "goto" not in update:
        fields = {
            key: item
            for key, item in update.items()
            if key not in ("messages", TYPE) and not _repeats(item, draft)
        }
    texts = _texts_added(update, fields, given, draft)
    told = [text for text in texts if following and _holds(following, text)]
    words = "\n".join(text for text in told or texts if len(text.split()) > 1) or None
    review = read_review(fields if isinstance(update, dict) else update, pass_at)
    if not _is_read(review) and words:
        review = read_review(words, pass_at)
        review = Review(False) if not _is_read(review) and failure_in(normalized(words)) else review
    elif not _is_read(review) and _clears_feedback(fields, given):
        review = Review(True)
    return replace(review, feedback=words)


def _texts_added(update: Json, fields: dict[str, Json], given: Json, draft: Call) -> list[str]:
    # The same feedback may come twice, so a field that is unchanged counts if its name says what it is.
    own = [item for key, item in fields.items() if _FEEDBACK.search(key) or item != _field(given, key)]
    message = last_message(update)
    if message is not None and message.role != "assistant":
        own.append(message.text)
    texts = strings_in([*map(plain, own), update if isinstance(update, str) else None])
    return [text for text in texts if text.strip() and not _repeats(text, draft)]


def _clears_feedback(fields: dict[str, Json], given: Json) -> bool:
    """An empty field that only passes through says nothing."""
    named = {key: item for key, item in fields.items() if _FEEDBACK.search(key)}
    passed_on = [key for key in named if _field(given, key, absent=True) in (None, "", [])]
    return len(named) > len(passed_on) and not any(named.values())


def _field(given: Json, key: str, absent: Json = None) -> Json:
    """A state that is an object is the node's one argument."""
    state = given["input"] if isinstance(given, dict) and isinstance(given.get("input"), dict) else given
    return state.get(key, absent) if isinstance(state, dict) else absent


def _holds(call: Call, text: str) -> bool:
    wanted = normalized(text)
    return any(wanted in said for said in reversed(call.texts))


def _repeats(value: Json, draft: Call) -> bool:
    return any(normalized(text) in draft.pieces for text in strings_in(value))


def _judges(checks: list[_Check], has_feedback: bool) -> bool:
    """A node that reports its own success, having saved the draft, reads like one that passes it."""
    if not all(check.is_followed or _is_read(check.review) or check.review.feedback for check in checks):
        return False
    followed = [check.review for check in checks if check.is_followed]
    relents = checks[-1].review.passed and not any(review.passed for review in followed)
    if (has_feedback or relents) and any(check.was_passed_on for check in checks):
        return True
    is_read = all(_is_read(check.review) for check in checks)
    rejects = len(checks) > 1 and any(not review.passed for review in followed)
    return is_read and (rejects or (not followed and checks[0].node.attributes[attr.NODE] == attr.ROUTES))


def _is_read(review: Review) -> bool:
    return review.passed is not None or review.score is not None


def _critique(check: _Check) -> Part:
    return Part("critique", check.node, {"result": check.review.feedback or ""}, check.review)
