"""When two texts are the same, nearly the same, or really different.

A high share of common words proves little: a one-character fix, or a new answer after a long preamble, leaves
99% of a text as it was. So "nearly" means that only the wording moved, and every change is looked at.
"""

import re
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from itertools import filterfalse, islice
from typing import Literal

from reflectrace.core.values import is_hidden

Likeness = Literal["exact", "near"]

# Scripts written without spaces (Thai, Lao, Burmese, Khmer, kana, Han) are compared by character.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_WORD_SOURCE = rf"[{UNSPACED}]|[^\W{UNSPACED}]+(?:['’][^\W{UNSPACED}]+)?"
# Compiled at their first use, since such wide ranges take 10 ms.
_WORD = cache(lambda: re.compile(_WORD_SOURCE))
_TERM = cache(lambda: re.compile(rf"{_WORD_SOURCE}|[-+−](?=\d)|[^\w\s.,;:!?'\"’“”‘`–—…。，、；：！？-]"))
_SENTENCE_END = re.compile(r"[.!?。！？]\s|[。！？\n]")
_CODE_LINE = re.compile(
    r"^\s*(?:def |class |import |from \S+ import |return\b|fn |let |const |func |#include|SELECT |```)"
    r"|[;{}]\s*$|^\s*[\w.\[\]]+ [-+*/]?= \S|^\s*(?:if|elif|for|while) .*:\s*$",
    re.MULTILINE,
)
_SURELY_CODE = re.compile(
    r"^[ \t]*(?:```|(?:def|fn|func|function) \w+\(|return\b|(?i:select\b[^\n]{0,500}\bfrom )|[a-z_][\w-]*:(?: \S+)?$)"
    r"|\A\s*(?:\{\s*\"|\[\s*[\"{])",
    re.MULTILINE,
)
_SYMBOL = re.compile(r"[][(){}<>=+/\\|&^$@_~]")
_COMMENT_LINE = re.compile(r"\s*(?:# |// |#$|```)")
# Words that change the meaning of a text when they are added, removed or swapped.
_DECISIVE = re.compile(
    r"no|not|never|none|nor|cannot|without|yes|true|false|\w+n['’]t|不|没|无|非|or|always|before|after|more|less"
    r"|(?:accept|reject|approv|den[yi]|allow|forbid|increas|decreas|enabl|disabl|includ|exclud|ascend|descend)\w*"
    r"|(?:in|un|im|il|dis)?(?:correct|valid|safe|likely|possible|legal|agree)|buy|sell|higher|lower|left|right",
    re.IGNORECASE,
)

# A rewording keeps at least nine words in ten, and swaps at most three in a row: more is a new clause.
NEAR_SHARE = 0.9
NEAR_RUN = 3
# Past this many words, the quadratic comparison is not worth its time; exact repeats are still found.
NEAR_MAX_WORDS = 20_000
# A quick first test for short texts: unrelated ones share under half their characters, and a repeat far more.
_PREFILTER_SHARE, _PREFILTER_CHARACTERS = 0.55, 6000
# "Wrong" or "Answer is INCORRECT" is a verdict, not a complaint, and repeats in any loop that fails twice.
COMPLAINT_WORDS = 4
# One line in four that looks like code is enough: docstrings and comments make up much of the rest.
CODE_LINE_SHARE = 0.25
# Formulas and regexes have no keywords to recognise, but prose has far fewer symbols than one in twenty.
CODE_SYMBOL_SHARE = 0.05


def words(text: str) -> list[str]:
    return _WORD().findall(text)


def is_complaint(feedback: str | None) -> bool:
    """Whether it says more than a verdict does. Under `content=False` that cannot be seen."""
    found = () if feedback is None or is_hidden(feedback) else _WORD().finditer(feedback, 0, 500)
    return len(list(islice(found, COMPLAINT_WORDS))) == COMPLAINT_WORDS


def squeezed(text: str) -> str:
    return " ".join(text.split())


def same_text(left: str | None, right: str | None) -> bool:
    """Equal but for white space. An unknown text equals nothing."""
    if left is None or right is None:
        return False
    # Most texts that differ do so in their first words, which are cheap to compare.
    if left == right:
        return True
    if left.split(None, 4)[:4] != right.split(None, 4)[:4]:
        return False
    return _sketch(left).signs == _sketch(right).signs and left.split() == right.split()


def looks_like_code(text: str) -> bool:
    sample = text[:8000]
    return len(_CODE_LINE.findall(sample)) >= max(1, CODE_LINE_SHARE * (sample.strip().count("\n") + 1))


def _contains_code(text: str) -> bool:
    """Even among much prose, such as a long docstring, one changed word of code is a change."""
    symbols = len(_SYMBOL.findall(sample := text[:8000]))
    return (
        symbols > CODE_SYMBOL_SHARE * len(sample) or looks_like_code(text) or bool(_SURELY_CODE.search(text))
    )


def likeness(left: str | None, right: str | None) -> Likeness | None:
    if left is None or right is None:
        return None
    if left == right:
        return "exact"
    if is_hidden(left) or not 0.5 < (len(left) + 20) / (len(right) + 20) < 2:
        return None
    a, b = _sketch(left), _sketch(right)
    return _likeness(left, right) if a.signs == b.signs or a.code_signs == b.code_signs else None


_SIGNS = b"0123456789_#$%&()*+/<=>@[\\]^{|}~"
_ALL_BUT_SIGNS = bytes(set(range(256)) - set(_SIGNS))
_LETTERS_ONLY = (
    bytes(ord(chr(code).lower()) if chr(code).isalpha() else 32 for code in range(128)) + b" " * 128
)
# What makes a term, or splits one, without being a sign or an ASCII letter.
_ALL_BUT_ODD = bytes(range(32, 127)).translate(None, b"'-") + b"\t\n\r"


class _Sketch:
    """Enough of a text to tell in microseconds that it is unlike another. It never hides a likeness."""

    def __init__(self, text: str) -> None:
        self._text = text
        # A rewording changes no digit and no symbol, and code changes them only in its comments.
        self.signs = self.code_signs = _bytes(text).translate(None, _ALL_BUT_SIGNS)
        self.may_have_comments = b"#" in self.signs or b"//" in self.signs or "```" in text
        if self.may_have_comments:
            self.code_signs = _bytes("".join(_uncommented(text))).translate(None, _ALL_BUT_SIGNS)

    @cached_property
    def vocabulary(self) -> tuple[frozenset[bytes], float]:
        """Its runs of letters, and its share of the most that a rewording can add to them or take away."""
        raw = _bytes(self._text)
        runs, odd = raw.translate(_LETTERS_ONLY).split(), len(raw.translate(None, _ALL_BUT_ODD))
        return frozenset(runs), (1 - NEAR_SHARE) * (len(runs) + len(self.signs)) + 3 * odd + 1


# Both caches cover the texts among which a near repeat is sought, and little more: a parsed text is large.
_sketch = lru_cache(maxsize=64)(_Sketch)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _uncommented(text: str) -> Iterator[str]:
    return filterfalse(_COMMENT_LINE.match, text.splitlines())


def _differ_in_vocabulary(a: _Sketch, b: _Sketch) -> bool:
    if a.may_have_comments or b.may_have_comments:
        return False
    (left, left_share), (right, right_share) = a.vocabulary, b.vocabulary
    return len(left) + len(right) - 2 * len(left & right) > left_share + right_share


# The verdict, the findings and stop advice all ask about the same pairs.
@lru_cache(maxsize=512)
def _likeness(left: str, right: str) -> Likeness | None:
    if _differ_in_vocabulary(_sketch(left), _sketch(right)):
        return None
    # Imported here, since it would add a third to the time of `import reflectrace`.
    from rapidfuzz.distance import Indel

    if max(len(left), len(right)) < _PREFILTER_CHARACTERS and not Indel.normalized_similarity(
        left, right, score_cutoff=_PREFILTER_SHARE
    ):
        return None
    a, b = _parse(left), _parse(right)
    if a.code is not None and b.code is not None:
        return None if a.code != b.code else "exact" if a.flat == b.flat else "near"
    if a.flat == b.flat:
        return "exact"
    return "near" if a.code is None and b.code is None and _reworded(a, b) else None


class _ParsedText:
    __slots__ = ("code", "flat", "folded", "last_sentence", "terms")

    def __init__(self, text: str) -> None:
        self.flat = squeezed(text)
        # Indentation stays, since moving a line out of a loop is a fix. Blank lines and comments go.
        lines = map(str.rstrip, _uncommented(text))
        self.code = tuple(filter(None, lines)) if _contains_code(text) else None
        terms: list[str] = [] if self.code is not None else _TERM().findall(text)
        self.terms = terms if len(terms) <= NEAR_MAX_WORDS else []
        self.folded = list(map(str.casefold, self.terms))
        ending = _SENTENCE_END.split(text.rstrip(" \n.!?。！？"))[-1] if self.terms else ""
        self.last_sentence = len(self.terms) - len(_TERM().findall(ending))


_parse = lru_cache(maxsize=32)(_ParsedText)


def _reworded(a: _ParsedText, b: _ParsedText) -> bool:
    from rapidfuzz.distance import Indel

    if not a.terms or not b.terms:
        return False
    if not Indel.normalized_similarity(a.folded, b.folded, score_cutoff=NEAR_SHARE):
        return False
    i = j = 0
    swaps = []
    for block in Indel.editops(a.folded, b.folded).as_matching_blocks():
        gone, new = a.terms[i : block.a], b.terms[j : block.b]
        if max(len(gone), len(new)) > NEAR_RUN or _carries_fact(i, gone) or _carries_fact(j, new):
            return False
        if gone and new:
            swaps.append(i)
        i, j = block.a + block.size, block.b + block.size
    # A word swapped in the last sentence may change the conclusion, so that is no mere rewording.
    ending = a.last_sentence or len(a.terms) - 1
    return not swaps or swaps[0] < ending


def _carries_fact(position: int, terms: list[str]) -> bool:
    """Numbers, signs, negations and names change what a text says."""
    return any(
        not term.replace("'", "").replace("’", "").isalpha()
        or _DECISIVE.fullmatch(term)
        or (term[0].isupper() and len(term) > 1 and position + offset > 0 and term.casefold() not in _OPENERS)
        for offset, term in enumerate(terms)
    )


# Capitalised because they open a sentence, not because they name something.
_OPENERS = frozenset(
    "the this that these those it its in on an and but so also however additionally furthermore moreover "
    "overall finally therefore thus instead then next here there we you my our please indeed".split()
)
