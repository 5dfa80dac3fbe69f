"""Whether two remarks make the same point.

Critiques of one draft share most of their words, so overlap alone proves little. What decides is the kind of word
that differs: a number, a name or a place makes another point, and so does one word swapped in the same sentence.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from reflectrace.analysis.loop.points.keys import point_key
from reflectrace.analysis.loop.points.remark import Remark, gist, place_in, quotes_in, without_quotes
from reflectrace.reviews.reading import lazy_pattern
from reflectrace.text.similarity import UNSPACED

# The share of their terms that two wordings have in common: where one only adds to the other, where both have
# terms of their own, and where both quote the same passage.
_EXTENDED_SHARE, _REWORDED_SHARE, _SAME_PASSAGE_SHARE = 0.65, 0.6, 0.3
_FEWEST_REWORDED = 4
# A quote of this many characters is a passage of the draft. A shorter one is a name.
_PASSAGE_CHARACTERS = 25
_PASSAGE_SHARE = 0.75

_FILLERS = frozenset(
    "a an the this that these those it its is are was were be been being am do does did has have had having of to in "
    "on at for by with from as and or but so if when where which who what how there here you your i we my our they "
    "their them still again also yet now even just very quite rather really somewhat bit any some all please should "
    "must could would can may might will remain remains continue continues currently however than then into about "
    "once consider given case properly far much s as before previously noted mentioned earlier anywhere issue problem "
    "seem seems feel feels make get line phrase sentence passage said".split()
) - {"before"} | frozenset("的了是在仍然还依旧也都很请地得着个一这该中里有然且和与所对于少乏")
# Each row is one term. These are the words in which critics vary when they say the same thing again.
_ALIKE = (
    "lack not no never without missing omit absent add need require include provide give fail cannot"
    " nothing 没 缺 未 不 无",
    "remove delete drop cut avoid unnecessary redundant 删",
    "wrong incorrect inaccurate erroneous mistaken 错",
    "unclear vague ambiguous confusing",
    "source citation cite reference",
    "support back substantiate justify",
    "long lengthy verbose wordy",
    "short brief",
    "too overly excessively 太 过",
    "mention state say specify",
    "claim statement assertion",
    "figure number statistic",
    "informal casual",
    "abrupt sudden",
    "check validate verify",
    "raise throw",
    "introduction intro opening",
    "conclusion ending closing",
    "function method",
)
_LACK, _REMOVE = "lack", "remov"
_PLACES = (
    "introduction conclusion title abstract body headline first second third fourth fifth last next previous "
    "two three four five six seven eight nine ten before after upper lower left right minimum maximum 二 三"
    " 四 五 六 七 八 九 十"
)
_TOKEN = lazy_pattern(
    # A plain word is also one of the later kinds, and is read faster by itself.
    r"[a-zA-Z]++(?!\w)"
    rf"|第[一二三四五六七八九十]|[{UNSPACED}]|(?<![\w)])-\d+(?:\.\d+)?|\d+(?:[.,]\d+)+|[^\W{UNSPACED}]+|[<>=!]=|[<>+*/]",
    flags=0,
)
# A point stays the same when the critic rates it differently.
_RATING = lazy_pattern(
    r" ?[(\[](?:[\d.]+/(?:5|10|100)|critical|major|minor|high|medium|low)[)\]]|(?<=: )[\d.]+/(?:5|10)\b"
)
_CONTRACTION = re.compile(r"(?:ca|wo)?n['’]t\b")
_FORBIDS = lazy_pattern(r"\b(?:should|must) not\b|^(?:do not|never)\b|不要|不应")
_MAY_NEGATE = re.compile("n['’o]t|never|不")
_LINE_AS_SUBJECT = lazy_pattern(r"line (\d+) [a-z]")
_FIRST_SENTENCE_END = re.compile(r" (?<=[a-z]{2}[.!?] )(?=[A-Z])|。| – ")


def _stem(word: str) -> str:
    for ending in ("ations", "ation", "ing", "ies", "ied", "ly", "ed", "es", "s"):
        if word.endswith(ending) and len(word) - len(ending) > 2 and not word.endswith("ss"):
            word = word.removesuffix(ending) + ("y" if ending in ("ies", "ied") else "")
            break
    word = word.removesuffix("e") if len(word) > 3 else word
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


_TERM_OF = {_stem(word): _stem(row.split()[0]) for row in _ALIKE for word in row.split()}
_PLACE_TERMS = frozenset(map(_stem, _PLACES.split()))


class Wording(NamedTuple):
    """A remark, prepared for comparing."""

    key: str
    sequence: tuple[str, ...] = ()
    terms: frozenset[str] = frozenset()
    # The terms that say which thing is meant: numbers, names, places and short quotes, in order.
    facts: tuple[str, ...] = ()
    passage: frozenset[str] = frozenset()
    # The first sentence, if more follow: a critic keeps the complaint and varies the explanation.
    opening: "Wording | None" = None


@lru_cache(maxsize=1024)
def wording_of(remark: Remark) -> Wording:
    if remark.identity:
        return Wording(remark.identity)
    text = point_key(remark.text)
    text = _RATING().sub("", text) if "(" in text or "[" in text or "/" in text else text
    quoted = " ".join(quote for quote in quotes_in(text) if len(quote) >= _PASSAGE_CHARACTERS)
    passage = frozenset(_TOKEN().findall(quoted.casefold()) if quoted else ())
    own = without_quotes(gist(text), _PASSAGE_CHARACTERS + 2)
    sequence, facts = _terms(own)
    if not passage and (where := place_in(text)):
        place = _terms(where)[0]
        sequence, facts = (*place, *sequence), (*place, *facts)
    # In "Line 3 is too long", the number is all that says what is meant.
    if len(sequence) <= 3 and not facts and (line := _LINE_AS_SUBJECT().match(remark.text)):
        text, sequence, facts = remark.text, (*sequence, line[1]), (line[1],)
    first, *rest = _FIRST_SENTENCE_END.split(own, maxsplit=1)
    lead, lead_facts = _terms(first) if any(rest) else ((), ())
    opening = (
        Wording(first, lead, frozenset(lead), lead_facts, passage) if len(lead) >= _FEWEST_REWORDED else None
    )
    return Wording(text.casefold().rstrip(".。"), sequence, frozenset(sequence), facts, passage, opening)


def _terms(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if _MAY_NEGATE.search(text.lower()):
        text = _FORBIDS().sub(" avoid ", _CONTRACTION.sub(" not", text))
    named = set(_TOKEN().findall(" ".join(quotes_in(text))))
    terms: dict[str, None] = {}
    facts: dict[str, None] = {}
    for found in _TOKEN().finditer(text):
        term, is_filler, is_fact, is_capitalised = _read(word := found[0])
        # A capital marks a name, except where a sentence starts.
        is_name = is_capitalised and found.start() > 1 and text[found.start() - 2].isalnum()
        if not is_filler or word in named or (is_name and word == "A"):
            terms[term] = None
            if is_fact or is_name or word in named:
                facts[term] = None
    return tuple(terms), tuple(facts)


@lru_cache(maxsize=16384)
def _read(word: str) -> tuple[str, bool, bool, bool]:
    """Its term, and whether it is a filler, is a fact wherever it stands, and is capitalised."""
    folded = word.casefold()
    term = _TERM_OF.get(stem := _stem(folded), stem) if word.isalpha() else folded
    is_capitalised = word != "I" and not word.islower() and word.isascii()
    is_name = (
        not word.isalpha()
        or word[0] == "第"
        or (is_capitalised and word[1:] != word[1:].lower())
        or (len(word) == 1 and word.isascii() and word not in "aAIis")
    )
    is_filler = folded in _FILLERS and not (len(word) == 1 and is_name)
    return term, is_filler, is_name or term in _PLACE_TERMS, is_capitalised


def closeness(left: Wording, right: Wording) -> float:
    """From 0 for different points to 1 for the same words."""
    if left.key == right.key:
        return 1
    # Most pairs end here, which keeps a long loop cheap.
    if len(left.terms & right.terms) < min(3, len(left.terms) // 2, len(right.terms) // 2):
        return 0
    whole = _closeness(left, right)
    if whole or not (left.opening or right.opening) or (contradict(left, right) and _is_swap(left, right)):
        return whole
    return _closeness(left.opening or left, right.opening or right) * 0.9


def _closeness(left: Wording, right: Wording) -> float:
    shared = len(left.terms & right.terms)
    share = 0.99 * _share(left.terms, right.terms)
    if share < _SAME_PASSAGE_SHARE:
        return 0
    if left.passage and right.passage:
        if _share(left.passage, right.passage) < _PASSAGE_SHARE and not (
            left.passage <= right.passage or right.passage <= left.passage
        ):
            return 0
        is_extended = left.terms <= right.terms or right.terms <= left.terms
        if is_extended or (shared >= _FEWEST_REWORDED and not _is_swap(left, right)):
            return share
    if contradict(left, right):
        return 0
    own_left, own_right = left.terms - right.terms - {_LACK}, right.terms - left.terms - {_LACK}
    if not (own_left and own_right):
        is_enough = shared >= 2 and len((left.terms & right.terms) - {_LACK}) >= (
            2 if own_left or own_right else 1
        )
        return share if is_enough and share >= _EXTENDED_SHARE else 0
    return (
        share if shared >= _FEWEST_REWORDED and share >= _REWORDED_SHARE and not _is_swap(left, right) else 0
    )


def contradict(left: Wording, right: Wording) -> bool:
    """Whether each names something that the other does not, or they ask for opposite things."""
    if (_REMOVE in left.terms) != (_REMOVE in right.terms):
        return True
    if _numbers(left.facts) != _numbers(right.facts) and _numbers(left.facts) and _numbers(right.facts):
        return True
    if set(left.facts) == set(right.facts):
        return left.facts != right.facts and left.terms == right.terms and _frame(left) == _frame(right)
    return not (right.terms.issuperset(left.facts) or left.terms.issuperset(right.facts))


def _numbers(facts: Iterable[str]) -> set[str]:
    return {fact for fact in facts if fact[-1].isdigit()}


def _frame(wording: Wording) -> list[str | None]:
    return [None if term in wording.facts else term for term in wording.sequence]


def _is_swap(left: Wording, right: Wording) -> bool:
    """Whether they are one sentence with other words in a slot or two, as a critic writes of two like things."""
    slots_left, slots_right = _slots(left, right), _slots(right, left)
    swapped = slots_left & slots_right
    return bool(swapped) and len(slots_left | slots_right) <= max(3, len(swapped))


def _slots(wording: Wording, other: Wording) -> set[str | None]:
    """Each run of terms that the other lacks, known by the shared term before it."""
    slots: set[str | None] = set()
    before = None
    for term in wording.sequence:
        if term == _LACK:
            continue
        if term in other.terms:
            before = term
        else:
            slots.add(before)
    return slots


def _share(left: frozenset[str], right: frozenset[str]) -> float:
    return 2 * len(left & right) / (len(left) + len(right) or 1)
