"""Loops whose critic is code. It makes no request, so its feedback is what the next request adds to the prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from operator import eq

from reflectrace.analysis.loop.inference.calls import Call, Part, resemble, template_of
from reflectrace.analysis.loop.prompts import normalized
from reflectrace.model import Review, Step
from reflectrace.providers.messages import Message
from reflectrace.reviews import read_review
from reflectrace.text.similarity import looks_like_code

# A check's feedback and a person's next message in a chat look the same in the traffic, so here words have to help.
# The patterns are for normalized text.
_FAILURE = re.compile(
    r" (?:fail\w*|\w*errors?|\w*exception|traceback|wrong|incorrect|invalid|rejected|unsuccessful|mismatch|violat\w+"
    r"|too (?:long|short|many|few|high|low)|missing|expected|must|try again|fix|not (?:valid|correct|right|allowed)"
    r"|(?:did|does|do) ?(?:not|n t) (?:pass|match|work|compile|parse|contain|include|meet|use)"
    r"|\w*fehler|falsch|erreur|échec|échoué|fall[oó]|errado|erro"
    r"|ошибк\w+|неверн\w+|错 误|失 败|失 敗|不 正 确|エ ラ ー|오류|실패) "
)
STATES_FAILURE = re.compile(
    r"(?<! what)(?<! if)(?<! whether)(?<! anything) (?:was|were) (?:wrong|incorrect|unsuccessful|rejected) "
    r"| (?:you|tests?|attempt|trial) failed | failed tests? | traceback most recent "
)
ASKS_AGAIN = re.compile(
    r" (?:feedback|improve\w*|revise|rewrite|previous (?:attempt|draft|answer)|critique|problems) "
)
_OBSERVATION = re.compile(r" (?:observation|returncode) ")
# A longer text has a word such as "must" or "error" by chance, and may be new material, as when a summary is extended.
_LONGEST_REMARK = 400
# A shorter text may be in a prompt by chance.
_SHORTEST_REMOVED = 12
# A name, a number or a blank in a template. It has too few words to resemble its revision.
_VALUE_WORDS = 4


def failure_in(normalized_text: str) -> bool:
    return bool(_FAILURE.search(normalized_text))


@dataclass(frozen=True, slots=True)
class _Addition:
    """What a request adds after a reply."""

    step: Step
    draft: str
    text: str
    from_tool: bool
    # The conversation goes on, as opposed to a prompt that is built anew.
    continues: bool
    failed: bool
    # The part of the text that would say what is wrong, normalized.
    remark: str
    # The draft is of a kind that programs check.
    is_formal: bool


def with_code_critic(requests: Sequence[tuple[Step, Call]]) -> list[Part]:
    """Empty unless there is such a loop."""
    opening, (last_step, last_call) = requests[0][1], requests[-1]
    additions = []
    for (step, before), (next_step, call) in pairwise(requests):
        goes_on = call.follows or call.quotes(before) or call.has_task_of(opening)
        if (step.end_ns or 0) > next_step.start_ns or not goes_on:
            return []
        if call.options != opening.options:
            return []  # it asks for something else than a draft
        additions.append(_addition(step, before, call, opening, last_call))
    feedback = _feedback_among(additions, requests)
    parts = []
    for addition in feedback:
        review = Review(False if addition.failed else None, feedback=addition.text)
        parts.append(Part("generate", addition.step, {"result": addition.draft}))
        parts.append(Part("critique", addition.step, {"result": addition.text}, review, after="feedback"))
    return [*parts, Part("generate", last_step, {"result": last_call.answer})] if parts else []


def _addition(step: Step, before: Call, call: Call, opening: Call, last: Call) -> _Addition:
    latest_first = range(len(call.messages) - 1, -1, -1)
    reply = next((at for at in latest_first if call.messages[at].role == "assistant"), -1)
    continues = reply >= 0 and any(piece in call.texts[reply] for piece in before.excerpts or before.pieces)
    added = call.messages[reply + 1 :] if continues else call.messages
    if is_record := continues and is_receipt(before.reply, added, last):
        added = [message for message in added if message.role != "tool"]
    text = "\n".join(message.text for message in added if message.role != "assistant")
    if call.follows:
        continues = True
        text = "\n".join(message.text for message in added if message.role in ("user", "tool"))
    elif not continues:
        earlier = "\n".join(message.text for message in before.messages if message.role != "assistant")
        inserted = _inserted(earlier, text) if before is not opening else None
        text, continues = _without(inserted or text, before, opening), bool(inserted)
    from_tool = bool(added) and added[0].role == "tool"
    remark = text = text.strip()
    if len(text) > _LONGEST_REMARK and not from_tool and not _is_formal(before.answer):
        # A program says what a long report is, before it or after it.
        lines = text.splitlines()
        remark = "\n".join(line for line in (lines[0], lines[-1]) if len(line) <= _LONGEST_REMARK)
    # What the first request began with too is a template for items, whatever its words.
    same = _same_up_to(remark, opening.messages[-1].text if opening.messages else "")
    remark = remark[remark.rfind(" ", 0, same) + 1 :]
    words = normalized(remark)
    failed = not _OBSERVATION.match(words) and (failure_in(words) or read_review(remark).passed is False)
    return _Addition(
        step, before.answer, text, from_tool, continues, failed, words, is_record or _is_formal(before.answer)
    )


def is_receipt(reply: Message | None, added: list[Message], last: Call) -> bool:
    """A result that is given through a tool has to be answered as one, before the program can say anything of it."""
    called, ends_with = ([tool.name for tool in one.tool_calls] if one else [] for one in (reply, last.reply))
    if not called or called != ends_with or not added or added[-1].role != "user":
        return False
    return not any(failure_in(normalized(message.text)) for message in added if message.role == "tool")


def _inserted(earlier: str, later: str) -> str | None:
    """The lines that a history in one prompt has grown by, at its end or ahead of a closing instruction."""
    start = _same_up_to(earlier, later)
    if len(later) <= len(earlier) or not later.endswith(earlier[start:]):
        return None
    inserted = later[start : start + len(later) - len(earlier)]
    return inserted if "\n" in inserted else None


def _same_up_to(left: str, right: str) -> int:
    return sum(1 for _ in takewhile(bool, map(eq, left, right)))


def _is_formal(draft: str) -> bool:
    """Whether it is the kind of text that programs check."""
    return "```" in draft or draft.lstrip().startswith(("{", "[")) or looks_like_code(draft)


def _without(text: str, before: Call, opening: Call) -> str:
    """A rebuilt prompt, without the draft and without what the first prompt had."""
    known = [before.answer, *(message.text for message in opening.messages)]
    for whole in sorted((whole.strip() for whole in known), key=len, reverse=True):
        if len(whole) > _SHORTEST_REMOVED:
            text = text.replace(whole, "")
    lines = {line.strip() for whole in known for line in whole.splitlines()}
    return "\n".join(line for line in text.splitlines() if line.strip() not in lines)


def _feedback_among(additions: list[_Addition], requests: Sequence[tuple[Step, Call]]) -> list[_Addition]:
    if additions and all(addition.from_tool for addition in additions):
        # A validator answers as the tool through which the model gives its result. Any other tool is the agent's work.
        called = {call.name for _, asked in requests if asked.reply for call in asked.reply.tool_calls}
        ends_with_it = bool(requests[-1][1].reply and requests[-1][1].reply.tool_calls)
        return (
            additions
            if len(called) == 1 and ends_with_it and all(result.failed for result in additions)
            else []
        )
    said = [addition for addition in additions if not addition.from_tool and addition.text]
    last_draft = requests[-1][1].answer
    if not any(map(_is_cued, said)):
        return said if _is_wordless_feedback(said, last_draft) else []
    # In a chat, a complaint comes now and then. An agent that works in steps may still start again after a failure.
    if not _mostly_cued(said) or not _mostly_cued([added for added in said if added.continues]):
        said = [added for added in said[1:] if not added.continues]
    cued = list(filter(_is_cued, said))
    if not cued or not _mostly_cued(said):
        return []
    # A person complains in new words each time, and the replies are about different things.
    template = template_of([added.remark for added in cued])
    is_form = (len(cued) > 1 or not cued[0].continues) and (
        failure_in(template) or ASKS_AGAIN.search(template)
    )
    drafts = [*(added.draft for added in cued), last_draft]
    are_checkable = (
        any(added.is_formal for added in cued)
        or _is_formal(last_draft)
        or all(len(draft.split()) <= _VALUE_WORDS for draft in drafts)
    )
    return cued if is_form or are_checkable or resemble(drafts) else []


def _is_cued(added: _Addition) -> bool:
    is_material = len(added.text) > _LONGEST_REMARK and not added.is_formal
    return added.failed or (not is_material and bool(ASKS_AGAIN.search(added.remark)))


def _mostly_cued(additions: list[_Addition]) -> bool:
    return 3 * sum(map(_is_cued, additions)) >= 2 * len(additions)


def _is_wordless_feedback(said: list[_Addition], last_draft: str) -> bool:
    """With no word to go by, it takes the same short remark, time after time, on drafts that are alike."""
    if len(said) < 2 or any(
        len(added.text) > _LONGEST_REMARK or _OBSERVATION.match(added.remark) for added in said
    ):
        return False
    remarks = [added.remark for added in said]
    filled_in = max(map(len, map(str.split, remarks))) - len(template_of(remarks).split())
    is_form = len(set(remarks)) == 1 or (
        resemble(remarks, 0.4)
        and not any(added.continues for added in said)
        and (filled_in <= _VALUE_WORDS or _is_formal(last_draft))
    )
    return is_form and resemble([*(added.draft for added in said), last_draft], 0.4)
