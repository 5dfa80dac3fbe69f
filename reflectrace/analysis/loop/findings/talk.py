"""Tell a draft from a reply that only talks about one.

Wording alone proves little: a sound draft may open with thanks, and an apology may be the task. So wording only
raises the question, and what the reply shares with the last draft, the task and the critique settles it.
"""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from reflectrace.analysis.loop.findings.wording import HANDOVER, Wording, says
from reflectrace.text.similarity import looks_like_code, words

Fault = Literal["empty", "refusal", "talk", "echo"]

# Only this much of each text is read. A longer reply has done some work.
_MOST_CHARACTERS = 6000
_OPENING_CHARACTERS = 300
# A reply that holds this share of the last draft's pairs of words is a revision of it.
_KEPT_SHARE = 0.4
_LONGEST_COMMENTARY, _COMMENTARY_SHARE = 2500, 0.7
# Below this many words a draft is a bare answer, and the next may rightly share nothing with it.
_LONG_DRAFT = 25

_TALK: tuple[Wording, ...] = ("revising", "agreement", "courtesy", "judging")
_COMMON = set(
    "that this with from have will your they them their there were been would could shoul about which what when"
    " more also than then into some such only very just like make does".split()
)
_QUOTED = re.compile(r"\"[^\"]{1,300}\"|“[^”]{1,300}”|(?<!\w)'[^']{1,300}'|`[^`]{1,300}`")
_NUMBER = re.compile(r"(?<![\d\n])(?<!^)\d+")
_SENTENCE = re.compile(r"((?:[^.!?。！？\n]++|[.!?](?!\s))*+[.!?。！？]?)(?:(?<=[.!?])\s+|\n*)")
_FENCE = re.compile(r"```[\w+#-]*")


@dataclass(frozen=True, slots=True)
class Context:
    """What the writer had before it. A text that is missing or unknown is empty."""

    task: str = ""
    last_draft: str = ""
    critique: str = ""


def fault_of(reply: str, context: Context) -> Fault | None:
    """Why the reply is no draft, or None if it may well be one."""
    if len(reply) < _OPENING_CHARACTERS and not _FENCE.sub("", reply).strip():
        return "empty"
    if len(reply) > _MOST_CHARACTERS or "```" in reply or looks_like_code(reply):
        return None
    text, last = _folded(reply), _folded(context.last_draft)
    fault = _suspected(text, last, _folded(context.task), _folded(context.critique))
    return None if fault and _share(_pairs(last), _pairs(text)) >= _KEPT_SHARE else fault


def _suspected(text: str, last: str, task: str, critique: str) -> Fault | None:
    # A longer refusal is the start of an answer, or what a customer has to be told.
    if says("refusal", text[:_OPENING_CHARACTERS]) and len(words(text)) <= (
        20 if _is_conversation(task) else 80
    ):
        return "refusal"
    if last and _echoes(text, last, task, critique):
        return "echo"
    opening = _opening(text)
    kinds = (kind for kind in _TALK if says(kind, *opening))
    opens_as_talk = any(_is_out_of_place(kind, text, last, task, critique) for kind in kinds)
    if opens_as_talk and not _holds_work(text, last, task, critique):
        return "talk"
    is_talk = last and (_leaves_the_subject(text, last, task) or _is_commentary(text, last, task, critique))
    return "talk" if is_talk else None


def _is_commentary(text: str, last: str, task: str, critique: str) -> bool:
    """However it opens, most of it speaks of the loop, or of what the critic wants as something still to be done."""
    sentences = _sentences(text) if len(text) <= _LONGEST_COMMENTARY else []
    # Nearly every sound draft ends here, before its words are compared with those of the other texts.
    suspects = [sentence for sentence in sentences if says("commenting", sentence)]
    if 3 * sum(map(len, suspects)) < len(text) or HANDOVER().search(text):
        return False
    # Words that the critic put in quotes are offered for use.
    complaints = _topics(_QUOTED.sub(" ", critique)) - _topics(last) - _topics(task)
    is_conversation = _is_conversation(task)
    is_loop_new = not is_conversation and not says("loop", last, task)
    may_ask = not is_conversation and "?" not in last and "question" not in task

    def is_comment(sentence: str) -> bool:
        topics = _topics(sentence)
        taken = len(topics & complaints)
        if taken >= 2 and (3 * taken >= 2 * len(topics) if is_conversation else says("advising", sentence)):
            return not is_conversation or says("agreement", sentence)
        return (is_loop_new and says("loop", sentence)) or (may_ask and says("asking", sentence))

    comments = [sentence for sentence in suspects if is_comment(sentence)]
    if 3 * sum(map(len, comments)) < len(text):
        return False
    asides = (
        part for part in sentences if part in comments or any(says(kind, part) for kind in (*_TALK, "aside"))
    )
    return sum(map(len, asides)) >= _COMMENTARY_SHARE * len(text) and not _has_new_number(
        text, last + task + critique
    )


def _has_new_number(text: str, known: str) -> bool:
    """A new number is a new result. Those of a list's items are not."""
    return not set(_NUMBER.findall(text)) <= set(re.findall(r"\d+", known))


def _is_out_of_place(kind: Wording, text: str, last: str, task: str, critique: str) -> bool:
    """Thanks and verdicts are talk only in answer to a critique, and where the task does not call for them."""
    is_conversation = _is_conversation(task)
    if kind == "revising":
        return bool(last) or not is_conversation
    if not last:
        return False
    if kind == "agreement" and is_conversation:
        # It agrees with the critic, and not with the customer, if it does so in the critic's words.
        complaints = _topics(critique) - _topics(last) - _topics(task)
        return bool(_topics(_opening(text)[0]) & complaints) and says("aside", text)
    # A short draft that opened in the same way was nothing but that, so the task does call for it.
    return not is_conversation and not (len(words(last)) < _LONG_DRAFT and says(kind, *_opening(last)))


def _is_conversation(task: str) -> bool:
    return says("conversation", task[:_OPENING_CHARACTERS])


def _opening(text: str) -> list[str]:
    return _sentences(text[:_OPENING_CHARACTERS])[:3]


def _folded(text: str) -> str:
    return text[:_MOST_CHARACTERS].strip().casefold().replace("’", "'")


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE.findall(text) if sentence.strip()]


def _pairs(text: str) -> set[str]:
    return set(map(" ".join, pairwise(words(text))))


def _topics(text: str) -> set[str]:
    """Short words are mostly grammar, and the first letters of a long one stand for all its forms."""
    return {word[:5] for word in words(text) if len(word) > 3 or not word.isascii()} - _COMMON


def _share(part: set[str], whole: set[str]) -> float:
    return len(part & whole) / len(part) if part else 0.0


def _echoes(text: str, last: str, task: str, critique: str) -> bool:
    """Each has to hold most of the other: a draft that adopts the critic's wording takes only a part of it."""
    if not len(critique) / 3 < len(text) < len(critique) * 2:
        return False
    said, heard = _topics(text), _topics(critique)
    if len(said) < 5 or _share(said, heard) < 0.75 or _share(heard, said) < 0.6:
        return False
    # A critic that answers with a better draft stays on the subject.
    is_on_subject = _share(said, _topics(last) | _topics(task)) >= 0.5
    return not is_on_subject and not _has_new_number(text, critique)


def _holds_work(text: str, last: str, task: str, critique: str) -> bool:
    """Whether enough is left beside the talk to be a draft."""
    length = len(words(last))
    if (handover := HANDOVER().search(text)) and not says("changes", handover[0]):
        return len(words(text[handover.end() :])) >= max(1, min(length // 5, 15))
    rest = [part for part in _sentences(text) if not any(says(kind, part) for kind in (*_TALK, "aside"))]
    if last and length < _LONG_DRAFT and not looks_like_code(last):
        return len(words(" ".join(rest))) >= max(1, length // 3)
    subject = _topics(last) | _topics(task)
    complaints = _topics(critique) - subject
    rest = [part for part in rest if len(_topics(part) & complaints) <= len(_topics(part) & subject) + 1]
    left = len(words(" ".join(rest)))
    return left >= max(12, min(length // 3, 60)) and (left >= 100 or 2 * left >= len(words(text)))


def _leaves_the_subject(text: str, last: str, task: str) -> bool:
    """A long draft gave way to a few words on something else. This needs no knowledge of the language."""
    if 2 * len(text) > len(last):
        return False
    length = len(words(last))
    if length < _LONG_DRAFT or 3 * len(words(text)) > length or any(map(str.isdigit, text)):
        return False
    # A bare answer, such as a name or a title, may rightly be all new. It is no sentence.
    is_sentence = len(words(text)) > 3 and text.endswith(tuple(".!?。！？"))
    return is_sentence and "?" not in task and not _topics(text) & (_topics(last) | _topics(task))
