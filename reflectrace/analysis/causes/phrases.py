"""The words by which texts are grouped, without their particulars: quotes, numbers, paths and identifiers."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, pairwise

from reflectrace.text.similarity import UNSPACED, words

_PARTICULAR = re.compile(
    # The group takes a run of plain words, which is quicker than trying the rest at each of their letters.
    r'((?:[a-zA-Z]*+ )++)|"[^"\n]*"|“[^”\n]*”|`[^`\n]*`|(?<!\w)[\'‘][^\'’\n]*[\'’](?!\w)|\[[^\]\n]*\]|\$[^$\n]*\$'
    # A call, and any token that holds a digit, an underscore, a slash or an inner dot.
    r"|\b[\w.]++\([^)\n]*\)+|(?<![\w./\\-])[\w./\\-]*?(?:[\d_/\\]|\w\.\w)[\w./\\-]*",
    re.ASCII,
)
# Other languages' small words need no list: they are as common in recovered episodes, and so rank low.
_SMALL = frozenset(
    "a about after again all also an and any are as at be because been before being both but by can could did do "
    "does each for from had has have he her here his how however i if in instead into is it its it's may me might "
    "more my of on one only or other our she should so some still such than that the their them then there these "
    "they this those to up us was we were what when where which while who why will with would you your".split()
)
_NEGATIONS = frozenset(("no", "not"))
# A failure's message opens with what went wrong, and goes on with the details.
_OPENING_WORDS = (6, 3)
# A word is part of what texts have in common when this share of them hold it.
_COMMON_SHARE = 0.6
_MOST_WORDS_SHOWN = 24
# With fewer telling words than this, a part of a text says nothing by itself.
_FEWEST_TELLING_WORDS = 3
# Left to `re` to compile at their first use, since such wide ranges take 10 ms.
_TOKEN = rf"[{UNSPACED}]|[^\s{UNSPACED}]+"
_ADDED_SPACE = rf"(?<=[{UNSPACED}]) (?=[{UNSPACED}])"
# Texts follow one pattern when they have this share of their words in common.
_PATTERN_SHARE = 0.5


def _stem(word: str) -> str:
    return word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] not in "sui'’" else word


def _general_words(text: str) -> list[str]:
    general = "".join([" " if part is None else part for part in _PARTICULAR.split(text)])
    return words(general.lower().replace("'", "").replace("’", ""))


@lru_cache(maxsize=1024)
def phrases_in(text: str) -> tuple[str, ...]:
    """Each telling word, and each two in a row as `unmet-precondition`."""
    terms = [
        _stem(word)
        for word in _general_words(text)
        if word not in _SMALL and (len(word) > 1 or not word.isascii())
    ]
    single = (term for term in terms if term not in _NEGATIONS and (len(term) > 1 or len(terms) == 1))
    return (*map("-".join, pairwise(terms)), *single)


def is_fragment(common: str, text: str) -> bool:
    """Whether what `in_common` left of the text is too little to stand for it, as "the sentence" is."""
    kept, whole = (set(_general_words(one)) - _SMALL for one in (common, text))
    return len(kept) < _FEWEST_TELLING_WORDS and (kept != whole or "…" in common)


def opening_phrases(name: str, message: str) -> tuple[str, ...]:
    """A tool or a class of error, alone and with the start of its message: `search`, `search-could-not-find`."""
    whole = "-".join(words(name.lower())) or "unnamed"
    said = [word for word in _general_words(message) if word not in (whole, "error")]
    return (*("-".join((whole, *said[:count])) for count in _OPENING_WORDS), whole)


def in_common(texts: Sequence[str], phrase: str = "") -> tuple[int, str]:
    """The place of the most typical text, and that text with `…` for the words that most others lack.

    Where little of it is left, only the passage around `phrase` is given.
    """
    split = [re.findall(_TOKEN, text) or [""] for text in texts]
    keys = [["".join(map(_stem, words(token.lower()))) for token in tokens] for tokens in split]
    counts = Counter(key for text in keys for key in set(text) if key)
    common = {key for key, count in counts.items() if count >= _COMMON_SHARE * len(texts)}

    def typicality(place: int) -> tuple[int, float]:
        held = set(keys[place])
        return len(held & common - _SMALL), sum(counts[key] for key in held) / len(keys[place])

    best = max(range(len(texts)), key=typicality)
    # A small word or two between particulars says nothing.
    runs = [
        (shared and not _SMALL.issuperset(key for _, key in run), run)
        for shared, pairs in groupby(
            zip(split[best], keys[best], strict=True), lambda pair: pair[1] in common
        )
        if (run := list(pairs))
    ]
    passages = [run for shared, run in runs if shared]
    if phrase and sum(map(len, passages)) < _PATTERN_SHARE * len(split[best]):
        terms = set(phrase.split("-"))
        passages = [run for run in passages if terms <= {key for _, key in run}][:1]
        if not passages:
            passages = [
                [pair] for pair in dict(zip(split[best], keys[best], strict=True)).items() if pair[1] in terms
            ][:2]
    tokens = " … ".join(" ".join(token for token, _ in run) for run in passages).split()
    shown = re.sub(_ADDED_SPACE, "", " ".join(tokens[:_MOST_WORDS_SHOWN])).rstrip(":,; …")
    return best, shown + (" …" if len(tokens) > _MOST_WORDS_SHOWN else "")
