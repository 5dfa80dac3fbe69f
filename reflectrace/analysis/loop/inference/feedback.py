"""Loops whose critic is code. It makes no request, so its feedback is what the next request adds to the prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from reflectrace.analysis.loop.inference.calls import Call, Part, resemble
from reflectrace.analysis.loop.prompts import normalized
from reflectrace.model import Review, Step
from reflectrace.reviews import read_review
from reflectrace.text.similarity import looks_like_code

# A check's feedback and a person's next message in a chat look the same in the traffic, so here words have to help.
# Both patterns are for normalized text.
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
_ASKS_AGAIN = re.compile(
    r" (?:feedback|improve\w*|revise|rewrite|previous (?:attempt|draft|answer)|critique) "
)
_OBSERVATION = re.compile(r" (?:observation|returncode) ")
# With no word to go by, feedback is at most this long. More is new material, as when a summary is extended.
_LONGEST_WORDLESS = 400
# An answer this short has too few words to resemble its revision.
_SHORT_ANSWER_WORDS = 12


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
        additions.append(_addition(step, before, call, opening))
    feedback = _feedback_among(additions, requests)
    parts = []
    for addition in feedback:
        review = Review(False if addition.failed else None, feedback=addition.text)
        parts.append(Part("generate", addition.step, {"result": addition.draft}))
        parts.append(Part("critique", addition.step, {"result": addition.text}, review, after="feedback"))
    return [*parts, Part("generate", last_step, {"result": last_call.answer})] if parts else []


def _addition(step: Step, before: Call, call: Call, opening: Call) -> _Addition:
    replies = [at for at, message in enumerate(call.messages) if message.role == "assistant"]
    continues = bool(replies) and any(
        piece in call.texts[replies[-1]] for piece in before.excerpts or before.pieces
    )
    added = call.messages[replies[-1] + 1 :] if continues else call.messages
    text = "\n".join(message.text for message in added if message.role != "assistant")
    if call.follows:
        continues = True
        text = "\n".join(message.text for message in added if message.role in ("user", "tool"))
    elif not continues:
        earlier = "\n".join(message.text for message in before.messages if message.role != "assistant")
        grows = len(text) > len(earlier) and text.startswith(earlier) and before is not opening
        text = _without(text[len(earlier) :] if grows else text, before, opening)
        continues = grows
    words = normalized(text)
    failed = not _OBSERVATION.match(words) and (failure_in(words) or read_review(text).passed is False)
    from_tool = bool(added) and added[0].role == "tool"
    return _Addition(step, before.answer, text.strip(), from_tool, continues, failed)


def _without(text: str, before: Call, opening: Call) -> str:
    """A rebuilt prompt, without the draft and without what the first prompt had."""
    known = [before.answer, *(message.text for message in opening.messages)]
    for whole in sorted((whole.strip() for whole in known), key=len, reverse=True):
        if len(whole) > _SHORT_ANSWER_WORDS:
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
    cued = [added for added in said if added.failed or _ASKS_AGAIN.search(normalized(added.text))]
    drafts = [*(addition.draft for addition in cued or said), requests[-1][1].answer]
    if not cued:
        is_short = all(len(addition.text) <= _LONGEST_WORDLESS for addition in said)
        texts = [addition.text for addition in said]
        is_form = len(set(texts)) == 1 or (
            resemble(texts, 0.4) and not any(addition.continues for addition in said)
        )
        is_observed = any(_OBSERVATION.match(normalized(text)) for text in texts)
        return (
            said
            if len(said) > 1 and is_short and is_form and resemble(drafts, 0.4) and not is_observed
            else []
        )
    turns = [addition for addition in said if addition.continues]
    if not any(addition.continues for addition in cued):
        return cued
    # In a chat, a complaint comes now and then, in new words each time, and the replies are about different things.
    if 3 * sum(addition in cued for addition in turns) < 2 * len(turns):
        return [addition for addition in cued if not addition.continues]
    openings = {" ".join(normalized(addition.text).split()[:2]) for addition in cued}
    is_form = len(cued) > 1 and (len(openings) == 1 or resemble([addition.text for addition in cued], 0.4))
    same_sort = all(
        looks_like_code(draft) or len(draft.split()) <= _SHORT_ANSWER_WORDS or draft.startswith("{")
        for draft in drafts
    )
    return cued if is_form or same_sort or resemble(drafts) else []
