"""Split feedback into points: list items, sentences, and failures."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice, pairwise

from reflectrace.analysis.loop.points import complaints
from reflectrace.analysis.loop.points.failures import states_expectation, without_actual
from reflectrace.analysis.loop.points.keys import point_key, window
from reflectrace.analysis.loop.points.layout import (
    Block,
    Item,
    blocks_in,
    is_detail,
    is_heading,
    is_title,
    plain,
    whole,
)
from reflectrace.analysis.loop.points.remark import LONGEST_POINT, Remark
from reflectrace.core.values import is_hidden
from reflectrace.text.searching import any_of
from reflectrace.text.similarity import looks_like_code

# Of one critique, only this many points are kept.
MOST_POINTS = 100

# Quotes, formulas and abbreviations are matched only so that no sentence ends inside one.
# The pattern first takes all characters that can neither open one nor end a sentence, which is quicker.
_ABBREVIATION = "|".join(
    rf"(?<=\b{word}\.)" for word in r"e\.g i\.e vs etc cf Dr Mr Mrs Ms Fig Eq No".split()
)
_SENTENCE_END = re.compile(
    rf'[^“"`$.!?。！？；;,，]*+(?:“[^“”]*”|"[^"]*"|`[^`]*`|\$[^$\s][^$]*[^$\s]\$|\.(?:{_ABBREVIATION})'
    r"|(?P<end>[.!?]+ +|[。！？；]|; (?!it |they |this )(?=[a-z]+ \w)|, (?=but |however\b)|，(?=但))|.|$)"
)
# A sentence that explains the one before it.
_GOES_ON = re.compile(
    r"(?:This|That|Which) (?:is|was|makes|means|would|will|can|could|leaves)\b|For (?:example|instance)"
    r"|Otherwise|例如|这(?:会|使|样)"
)
_LEAD = re.compile(
    r"(?:(?:but|however|also|and|finally|additionally|lastly),? |(?:first|second|third)(?:ly)?, |但是?|另外，|此外，)",
    re.IGNORECASE,
)
_VERDICT_LEAD = re.compile(
    r"(?:[A-Z][A-Z_ ]{2,20}|Feedback|Critique|Issues?|Rejected|不通过)(?:[:：]| [-–—]) ?"
)
_is_log = any_of(
    r"^(?:\||-->|at \S+ ?\(|at \S+$|\d+ +\||\W?(?:DEBUG|INFO)\b)", r"\.\.\. ?(?:OK|ok)$", r": \w+Warning: "
)
_DATA = re.compile(r"[\\{]|SELECT |\S+ ?= ?\S")


def points_in(feedback: str | None) -> tuple[str, ...]:
    """The complaints in one critique, in order. Feedback that was not recorded has none."""
    return tuple(remark.text for remark in remarks_in(feedback))


def remarks_in(feedback: str | None) -> tuple[Remark, ...]:
    return () if not feedback or is_hidden(feedback) else _remarks_in(window(feedback))


# A stuck loop gets the same feedback many times, and stop advice reads each again after every attempt.
@lru_cache(maxsize=256)
def _remarks_in(feedback: str) -> tuple[Remark, ...]:
    distinct: dict[str, Remark] = {}
    for remark in islice(_remarks(blocks_in(feedback)), 2 * MOST_POINTS):
        distinct.setdefault(remark.identity or remark.text, remark)
    return tuple(distinct.values())[:MOST_POINTS]


def _remarks(blocks: list[Block]) -> Iterator[Remark]:
    kept = list(_without_other_sections(_with_values(blocks)))
    while kept and kept[-1][0] == "":
        kept.pop()
    body = [place for place, (block, _) in enumerate(kept) if not isinstance(block, str)]
    last_break = max((place for place, (block, _) in enumerate(kept) if block == ""), default=len(kept))
    for place, (block, line) in enumerate(kept):
        if line and not (body and complaints.is_summing_up(line)):
            is_aside = not body[0] < place < body[-1] if body else place > last_break
            yield from _prose(line, has_body=bool(body), is_aside=is_aside)
        elif isinstance(block, Remark):
            yield block
        elif isinstance(block, Item):
            yield from _listed(block)


def _without_other_sections(blocks: Iterable[Block]) -> Iterator[tuple[Block, str]]:
    """Drop the headings, and what stands under those that announce praise or the critic's own rewrite.

    Each block comes with its text without markup if it is a line of prose, and otherwise with an empty text.
    """
    in_praise = in_rewrite = False
    for block in blocks:
        line = plain(block) if block and isinstance(block, str) else ""
        if line and complaints.heads_a_rewrite(line):
            in_rewrite = True
        elif line and is_heading(str(block), line):
            in_praise, in_rewrite = complaints.heads_no_complaints(line), False
        elif in_rewrite or _is_labelled_praise(line):
            continue
        elif not in_praise or isinstance(block, Remark) or complaints.names_a_fault(line):
            in_praise = False
            yield block, line


def _is_labelled_praise(line: str) -> bool:
    label, colon, _ = line.replace("：", ":").partition(":")
    return bool(colon) and complaints.heads_no_complaints(line) and is_title(label)


def _with_values(blocks: list[Block]) -> Iterator[Block]:
    """A verifier puts its data on the line after a colon. The two are one point, in which every word counts."""
    said: list[str] = []
    pairs = pairwise([*blocks, None])
    for lead, value in pairs:
        if (
            isinstance(lead, str)
            and lead.endswith((":", "："))
            and isinstance(value, str)
            and _is_value(value)
        ):
            *earlier, last = _sentences(plain(lead)) or [""]
            if (
                " " in last
                and not complaints.heads_no_complaints(last)
                and not complaints.is_instruction(last)
            ):
                yield from earlier
                said += [last, value.strip()]
                next(pairs)
                continue
        if said:
            yield _stated_value(said)
            said = []
        if lead is not None:
            yield lead
    if said:
        yield _stated_value(said)


def _stated_value(said: list[str]) -> Remark:
    return Remark.of(" ".join(said), point_key(" ".join(said)))


def _is_value(line: str) -> bool:
    bare = line.strip()
    return (
        bool(bare)
        and bare[0].isascii()
        and not bare[0].isupper()
        and bare[0] not in "*#"
        and bare[-1] not in ".:"
    )


def _listed(item: Item) -> Iterator[Remark]:
    """An item with its details is one point. One that only names a group stands for the items in it."""
    title = plain(item.text)
    is_group = bool(item.children) and not is_detail(item.children[0])
    if _is_labelled_praise(f"{title}:" if is_group else title):
        return
    if is_group and is_title(title):
        # The same words under "Introduction" and under "Conclusion" are two points.
        prefix = "" if complaints.is_bare_verdict(title) else f"{title.rstrip(':：')}: "
        for remark in (remark for child in item.children for remark in _listed(child)):
            yield Remark.of(prefix + remark.text, remark.identity and prefix + remark.identity)
    elif not complaints.is_summing_up(text := whole(item)[:LONGEST_POINT]) and complaints.is_point(text):
        yield Remark.of(text, without_actual(text) if states_expectation(text) else None)


def _prose(line: str, *, has_body: bool, is_aside: bool) -> Iterator[Remark]:
    if _is_output(line):
        return
    is_instructing = False
    for sentence in _sentences(line):
        sentence = (
            sentence[lead.end() :] if (lead := _LEAD.match(sentence) or _verdict_lead(sentence)) else sentence
        )
        if complaints.is_instruction(sentence):
            is_instructing = True
        elif (has_body and sentence.endswith((":", "："))) or not complaints.is_point(sentence):
            continue
        # What follows an instruction in its paragraph explains it, unless it finds fault.
        elif not is_instructing or complaints.names_a_fault(sentence):
            yield Remark.of(sentence, is_aside=is_aside or is_instructing)


def _verdict_lead(sentence: str) -> re.Match[str] | None:
    lead = _VERDICT_LEAD.match(sentence)
    return lead if lead and complaints.is_bare_verdict(lead[0].replace("_", " ")) else None


def _is_output(line: str) -> bool:
    """Whether it is a log, data or code, rather than something said."""
    if _is_log(line):
        return True
    is_data = line[-1] not in ".!?。！？" and (_DATA.match(line) or looks_like_code(line))
    return bool(is_data) and not complaints.names_a_fault(line)


def _sentences(line: str) -> list[str]:
    ends = [found.end() for found in _SENTENCE_END.finditer(line) if found["end"]][: 2 * MOST_POINTS]
    sentences: list[str] = []
    # The sentence that the last entry began with.
    opening = ""
    for start, end in zip([0, *ends], [*ends, len(line)], strict=True):
        sentence = line[start:end].strip(" ,，;；")[:LONGEST_POINT]
        is_clause = line.endswith((", ", "，"), 0, start)
        # "X, but Y" is one complaint, unless X is praise or a verdict.
        if (is_clause or _GOES_ON.match(sentence)) and complaints.is_point(opening):
            sentences[-1] = f"{sentences[-1]}{',' * is_clause} {sentence}"[:LONGEST_POINT]
        elif sentence:
            sentences.append(opening := sentence)
    return sentences
