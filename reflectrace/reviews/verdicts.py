"""Find the verdict in the lines of a text. A labelled verdict outranks a marker, and that outranks prose."""

from collections.abc import Iterator
from enum import IntEnum

from reflectrace.reviews import languages
from reflectrace.reviews.layout import labelled, sentences_of
from reflectrace.reviews.names import Role, role_of
from reflectrace.reviews.phrases import (
    CONDITION,
    RETRACTION,
    Phrase,
    class_verdict,
    has_reservation,
    phrase_of,
    verdict_word,
    yes_or_no,
)
from reflectrace.reviews.reading import NO_VOTES, Reading, Votes, lazy_pattern
from reflectrace.reviews.runs import is_count, run_votes, shows_crash


class _Rank(IntEnum):
    LABELLED = 0  # "Verdict: PASS"
    MARKER = 1  # "APPROVED"
    PROSE = 2  # "The answer is correct."
    ITEM = 3  # "Grammar: PASS"


_CLAUSE = lazy_pattern(r"(?:[,;:]| [-–—]) (?:(?:but|so|and|therefore|hence) )?| (?:but|so|and) ")
_ITEM = lazy_pattern(r"[ .](?:(PASS(?:ED)?|ok)|FAIL(?:ED)?)\W{0,3}$", 0)
# A heading over a list, such as "Passed:", and a count, such as "FAILED: 0", decide nothing.
_HEADS_A_LIST = lazy_pattern(r" ?[:=] ?(?:$|\d+$|\d+ ?/|none\b)")
_NOT_A_CHECK = lazy_pattern(r"\b(?:if|previous|earlier|last|expected|actual|example|reply|respond|say)\b")
_FILLER = lazy_pattern(r"ok(?:ay)?\b")
_NONE = lazy_pattern(r"(?:none|0)(?: found)?\W{0,2}$")
_REFUSAL = lazy_pattern(
    r"\b(?:can ?not|can't|won't|will not|unable to) (?:yet )?(?:be (?:approved|accepted)|approve)\b"
    rf"|\b(?:{languages.NOT})(?-i:APPROVED?)\b|请修改|修正してください"
)
_INSTRUCTION = lazy_pattern(
    r"\b(?:reply|respond|say|answer with|write|return|format|example|one of)\b.{0,80}:$"
)
_POSITIVE = {
    Role.PASSED: True,
    Role.CORRECT: True,
    Role.SUCCESS: True,
    Role.FAILED: False,
    Role.INCORRECT: False,
}


def read_verdict(lines: list[str]) -> Reading:
    sentences = [sentence for line in lines for sentence in sentences_of(line)]
    votes: dict[_Rank, set[bool | None]] = {rank: set() for rank in _Rank}
    unread = []
    for at, sentence in enumerate(sentences):
        if at and _INSTRUCTION().search(sentences[at - 1]):
            continue
        is_last = at == len(sentences) - 1
        if _FILLER().match(sentence) and (not is_last or "," in sentence):
            unread.append(sentence)
            continue
        found = list(_sentence_votes(sentence, at == 0, is_last))
        for rank, vote in found:
            is_retracted = vote and not is_last and _retracts(sentences[at + 1])
            votes[rank].add(None if is_retracted else vote)
        if not found and not is_count(sentence):
            unread.append(sentence)
    run = run_votes(sentences)
    if stated := votes[_Rank.LABELLED]:
        return Reading(frozenset(stated))
    failures = (run | votes[_Rank.PROSE] | votes[_Rank.ITEM]) & {False}
    if votes[_Rank.MARKER] or False in run:
        return Reading(frozenset(votes[_Rank.MARKER] | failures))
    if run and is_count(sentences[-1]) and not failures:
        return Reading(implied=run)
    implied: Votes = run | votes[_Rank.PROSE] | failures | ({False} if shows_crash(lines) else NO_VOTES)
    if not implied and not unread and len(sentences) > 1:
        implied = frozenset(votes[_Rank.ITEM])
    finds_fault = has_reservation("\n".join(unread))
    answer = yes_or_no(sentences[0]) if sentences and " " not in sentences[0] else None
    if answer is not None:
        # We do not know the question, which may be "any errors?", so the rest of the text must confirm the answer.
        implied |= {answer if answer or finds_fault or implied or len(sentences) == 1 else None}
    # A pass in prose counts only if no other sentence has a complaint.
    return Reading(implied=implied | {None} if True in implied and finds_fault else implied)


def _retracts(following: str) -> bool:
    return bool(RETRACTION().match(following)) and not following.lower().startswith(("if ", "only ", "not"))


def _sentence_votes(sentence: str, is_first: bool, is_last: bool) -> Iterator[tuple[_Rank, bool | None]]:
    label, value = labelled(sentence) or ("", "")
    if label and (vote := _label_vote(label, value, sentence)):
        yield vote
    elif is_first and is_last and (passed := class_verdict(sentence)) is not None:
        yield _Rank.PROSE, passed
    elif is_last and sentence in ("Y", "N"):
        yield _Rank.MARKER, sentence == "Y"
    elif votes := list(_clause_votes(sentence, is_first, is_last)):
        yield from votes
    elif _REFUSAL().search(sentence) and not sentence.lower().startswith("if "):
        yield _Rank.PROSE, False
    elif (item := _ITEM().search(sentence)) and not (
        CONDITION().search(sentence) or _NOT_A_CHECK().search(label)
    ):
        yield _Rank.ITEM, bool(item[1])


def _label_vote(label: str, value: str, sentence: str) -> tuple[_Rank, bool | None] | None:
    role, word = role_of(label), verdict_word(value)
    if role is Role.VERDICT:
        return _Rank.LABELLED, word
    if role in _POSITIVE and (answer := yes_or_no(value)) is not None:
        rank = _Rank.LABELLED if role in (Role.PASSED, Role.FAILED) else _Rank.PROSE
        return rank, None if word is None else answer == _POSITIVE[role]
    if role is Role.ISSUES and _NONE().match(value):
        return _Rank.PROSE, True
    is_grade = role in (Role.STATUS, Role.SCORE) or label.lower() == "recommendation"
    if is_grade and class_verdict(value) is not None:
        return _Rank.PROSE if word else _Rank.MARKER, word
    phrase = phrase_of(value)
    if label.lower() == "correctness" and phrase and (not phrase.passed or value.lower() == "correct"):
        return _Rank.PROSE, phrase.passed
    if phrase is None or word is None or role in _POSITIVE:
        return None
    is_marker = phrase.in_capitals or phrase.strength == "firm"
    if is_grade or role is Role.TOTAL:
        if phrase.strength == "praise" and not phrase.in_capitals:
            return None
        if role is Role.TOTAL and is_marker:
            return _Rank.LABELLED, word
        return _Rank.MARKER if is_marker or not phrase.subject else _Rank.PROSE, word
    if role is Role.FEEDBACK or label.lower() in ("answer", "final answer", "critic", "reviewer"):
        return _phrase_vote(phrase, is_first_or_last=True, is_last=False)
    is_item = ":" in sentence and (phrase.in_capitals or value.lower().startswith(("pass", "fail")))
    return (_Rank.ITEM, word) if is_item and not _NOT_A_CHECK().search(label) else None


def _clause_votes(sentence: str, is_first: bool, is_last: bool) -> Iterator[tuple[_Rank, bool | None]]:
    opening = phrase_of(sentence)
    if opening and not _HEADS_A_LIST().match(opening.rest):
        vote = _phrase_vote(opening, is_first or is_last, is_last)
        if vote:
            yield vote[0], None if verdict_word(sentence) is None else vote[1]
    if CONDITION().search(sentence):
        return
    clauses = _CLAUSE().split(sentence)[1:]
    for at, clause in enumerate(clauses, 1):
        phrase = phrase_of(clause)
        if not phrase or not (phrase.in_capitals or phrase.subject or phrase.strength == "firm"):
            continue
        is_closing = at == len(clauses)
        if is_closing and sentence.endswith(f": {clause}") and not opening and not phrase.subject:
            continue
        if not phrase.passed:
            yield _Rank.PROSE, False
        elif is_last and is_closing and phrase.strength != "praise":
            yield _Rank.PROSE, None if has_reservation(sentence.removesuffix(clause)) else True


def _phrase_vote(phrase: Phrase, is_first_or_last: bool, is_last: bool) -> tuple[_Rank, bool | None] | None:
    # "PASS: the grammar" may be one line of many, so a pass followed by a colon does not decide alone.
    is_alone = not (phrase.passed and phrase.strength != "firm" and phrase.rest.startswith(":"))
    if is_alone and (
        phrase.in_capitals or (phrase.strength == "firm" and is_first_or_last and not phrase.subject)
    ):
        return _Rank.MARKER, phrase.passed
    if not phrase.passed:
        return (
            (_Rank.PROSE, False) if is_first_or_last or phrase.subject or phrase.strength == "firm" else None
        )
    if phrase.strength == "praise" and not phrase.in_capitals:
        counts = is_last and is_alone
    else:
        # "The code is valid" often opens a list of complaints. An answer that is correct is all that was asked.
        opens = is_first_or_last and (not phrase.subject or "answer" in phrase.subject.lower())
        counts = is_last or opens or phrase.strength == "firm"
    if not counts:
        return None
    return _Rank.PROSE, None if has_reservation(phrase.rest) else True
