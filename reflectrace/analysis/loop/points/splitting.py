"""Split feedback into points by its layout: list items, sentences, the records of JSON, and failures."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice

from reflectrace.analysis.loop.points import complaints
from reflectrace.analysis.loop.points.failures import states_expectation, with_failures, without_actual
from reflectrace.analysis.loop.points.keys import point_key, window
from reflectrace.analysis.loop.points.records import as_list
from reflectrace.analysis.loop.points.remark import LONGEST_POINT, Remark
from reflectrace.core.values import is_hidden
from reflectrace.text.similarity import looks_like_code, words

# Of one critique, only this many points are kept.
MOST_POINTS = 100
_MOST_LINES = 1000
# A line of at most this many words that introduces a list is its heading.
_HEADING_WORDS = 6

_ITEM = re.compile(
    r"(\s*)(?:[-*+•–] +|\(?\d{1,3}[.)] +|\(?[a-z]\) +"
    r"|\d{1,3}[、．）]|\d{1,3}\.(?=[^\x00-\x7f])|[（(]\d{1,3}[）)]|[一二三四五六七八九十]、)"
)
_INLINE_NUMBER = re.compile(
    r"(?:(?<=[.:;!?] )|(?<=[。：；]))(?=\(?\d{1,2}(?:[.)] [A-Za-z]|[、）]|\. ?[^\x00-\x7f]))"
)
_HEADING = re.compile(r"#{1,6}(?: |$)|\*\*[^*]{1,60}\*\*[:：]?$|[\[【<]/?[^\]】>]{1,30}[\]】>]$|[-=*_ ]{3,}$")
_MARKUP = re.compile(
    r"(?<![\w*)])\*\*(?=\S)|(?<=\S)\*\*(?![\w*(])|(?<=[^\x00-\x7f])\*\*|^[#> ]+|</?[a-z_]{3,20}>(?=$|[A-Z])"
    r"|\x1b\[[\d;]*m"
)
_SENTENCE_END = re.compile(
    r'“[^“”]*”|"[^"]*"|`[^`]*`|\$[^$\s][^$]*[^$\s]\$|\b(?:e\.g|i\.e|vs|etc|cf|Dr|Mrs?|Ms|Fig|Eq|No)\.'
    r"|(?P<end>[.!?]+ +|[。！？；]|; (?=[a-z]+ \w+ \w)|, (?=but |however\b)|，(?=但))"
)
_GOES_ON = re.compile(
    r"(?:This|That|Which) (?:is|was|makes|means|would|will|can|could|leaves)\b|For (?:example|instance)"
    r"|Otherwise|例如|这(?:会|使|样)"
)
_DETAIL = re.compile(
    r"(?:issue|problem|fix|suggest\w+(?: fix)?|why|reason|severity|impact|example|explanation|evidence|quote|location"
    r"|recommendation|expected|actual|got|问题|建议|原因) ?[:：]",
    re.IGNORECASE,
)
_LEAD = re.compile(
    r"(?:(?:but|however|also|and|finally|additionally|first|second|third),? |但是?|另外，|此外，)",
    re.IGNORECASE,
)
_VERDICT_LEAD = re.compile(
    r"(?:[A-Z][A-Z_ ]{2,20}|Feedback|Critique|Issues?|Rejected|不通过)(?:[:：]| [-–—]) ?"
)


@dataclass(slots=True)
class _Item:
    indent: int
    text: str
    children: list["_Item"] = field(default_factory=list)


def points_in(feedback: str | None) -> tuple[str, ...]:
    """The complaints in one critique, in order. Feedback that was not recorded has none."""
    return tuple(remark.text for remark in remarks_in(feedback))


def remarks_in(feedback: str | None) -> tuple[Remark, ...]:
    return () if not feedback or is_hidden(feedback) else _remarks_in(window(feedback))


# A stuck loop gets the same feedback many times, and stop advice reads each again after every attempt.
@lru_cache(maxsize=256)
def _remarks_in(feedback: str) -> tuple[Remark, ...]:
    lines = (as_list(feedback) or feedback).splitlines()
    if len(lines) > _MOST_LINES:
        lines = [*lines[: _MOST_LINES // 2], "", *lines[-_MOST_LINES // 2 :]]
    parts = with_failures(
        [re.sub(r"\x1b\[[\d;]*m", "", line[: LONGEST_POINT * 20]).rstrip() for line in lines]
    )
    distinct: dict[str, Remark] = {}
    for remark in islice(_remarks(list(_blocks(parts))), 2 * MOST_POINTS):
        distinct.setdefault(remark.identity or remark.text, remark)
    return tuple(distinct.values())[:MOST_POINTS]


def _blocks(parts: list[str | Remark]) -> Iterator[str | Remark | _Item]:
    """Lines of prose, failures, and list items with what is nested in them. Fenced code quotes the draft, and goes."""
    open_items: list[_Item] = []
    in_code = after_blank = False
    for part in parts:
        if isinstance(part, Remark):
            if open_items and not after_blank and _DETAIL.match(part.text):
                open_items[-1].text += f" {part.text}"
            else:
                open_items = []
                yield part
            continue
        if part.lstrip().startswith("```"):
            in_code = not in_code and part.count("```") == 1
            continue
        for line in () if in_code else _INLINE_NUMBER.split(part) if _numbers_inline(part) else (part,):
            marker = None if _HEADING.match(line.strip()) else _ITEM.match(line)
            if marker:
                item = _Item(len(marker[1].expandtabs(4)), line[marker.end() :])
                # The details of an item are often set at its own depth: "1. Quote", then "- Issue: …".
                is_detail = bool(open_items) and _is_detail_of(item, open_items[0])
                while (
                    open_items
                    and open_items[-1].indent >= item.indent
                    and not (is_detail and len(open_items) == 1)
                ):
                    open_items.pop()
                if open_items:
                    open_items[-1].children.append(item)
                else:
                    yield item
                open_items = [*open_items[:8], item]
            elif open_items and line and (line[0] in " \t>" or _DETAIL.match(_plain(line))):
                open_items[-1].text += f" {line.strip(' >')}"
            else:
                open_items = [] if line else open_items
                yield line
            after_blank = not line


def _numbers_inline(line: str) -> bool:
    return bool(re.search(r"(?:^|[ (：。])1[.)、）]", line) and re.search(r"[ (；。]2[.)、）]", line))


def _is_detail_of(item: _Item, parent: _Item) -> bool:
    label = _DETAIL.match(_plain(item.text))
    return bool(label and label[0] not in _whole(parent) and not label[0].lower().startswith(("loc", "quo")))


def _plain(text: str) -> str:
    return _MARKUP.sub("", text.strip()).strip()


def _whole(item: _Item) -> str:
    return " ".join([_plain(item.text), *map(_whole, item.children[:10])])


def _remarks(blocks: list[str | Remark | _Item]) -> Iterator[Remark]:
    blocks = list(_with_values(_unwrapped(blocks)))
    body = [place for place, block in enumerate(blocks) if not isinstance(block, str)]
    last_break = max((place for place, block in enumerate(blocks[:-1]) if block == ""), default=len(blocks))
    is_skipping = False
    for place, block in enumerate(blocks):
        if isinstance(block, Remark):
            yield block
        elif isinstance(block, _Item):
            yield from () if is_skipping else _listed(block)
        elif line := _plain(block):
            if _HEADING.match(block.strip()) or (line[-1] in ":：" and len(words(line)) <= _HEADING_WORDS):
                is_skipping = complaints.heads_no_complaints(line)
            elif body and complaints.is_summing_up(line):
                continue
            elif not (
                is_skipping
                and (place == 0 or not isinstance(blocks[place - 1], _Item))
                and not complaints.names_a_fault(line)
            ):
                is_skipping = False
                is_aside = not body[0] < place < body[-1] if body else place > last_break
                yield from (
                    replace(remark, is_aside=is_aside) for remark in _prose(line, has_body=bool(body))
                )


def _unwrapped(blocks: list[str | Remark | _Item]) -> list[str | Remark | _Item]:
    """Join the lines of a sentence that was wrapped to a margin."""
    joined: list[str | Remark | _Item] = []
    for block in blocks:
        before = joined[-1] if joined else None
        is_cut = (
            isinstance(before, str)
            and len(before) > 60
            and before[0].isupper()
            and (before[-1].isalpha() or before[-1] == ",")
        )
        if is_cut and isinstance(block, str) and block[:1].islower():
            joined[-1] = f"{before} {block}"
        else:
            joined.append(block)
    return joined


def _with_values(blocks: list[str | Remark | _Item]) -> Iterator[str | Remark | _Item]:
    """A verifier puts its data on the line after a colon. The two are one point, in which every word counts."""
    said: list[str] = []
    place = 0
    while place <= len(blocks):
        lead, value = [*blocks[place : place + 2], None, None][:2]
        if (
            isinstance(lead, str)
            and isinstance(value, str)
            and lead.endswith((":", "："))
            and _is_value(value)
        ):
            *earlier, last = _sentences(_plain(lead)) or [""]
            if (
                not complaints.heads_no_complaints(last)
                and not complaints.is_instruction(last)
                and " " in last
            ):
                yield from earlier
                said += [last, value.strip()]
                place += 2
                continue
        if said:
            yield Remark.of(" ".join(said), point_key(" ".join(said)))
            said = []
        if lead is not None:
            yield lead
        place += 1


def _is_value(line: str) -> bool:
    bare = line.strip()
    return (
        bool(bare)
        and bare[0].isascii()
        and not bare[0].isupper()
        and bare[0] not in "*#"
        and bare[-1] not in ".:"
    )


def _listed(item: _Item) -> Iterator[Remark]:
    """An item with its details is one point. One that only names a group stands for the items in it."""
    title = _plain(item.text)
    is_group = bool(item.children) and not any(
        _DETAIL.match(_plain(child.text)) for child in item.children[:1]
    )
    if complaints.heads_no_complaints(title.partition(":")[0]) and (is_group or ":" in title):
        return
    if is_group and len(words(title)) <= _HEADING_WORDS and title[-1:] not in ".。":
        # The same words under "Introduction" and under "Conclusion" are two points.
        prefix = "" if complaints.is_bare_verdict(title) else f"{title.rstrip(':：')}: "
        for remark in (remark for child in item.children for remark in _listed(child)):
            yield Remark.of(prefix + remark.text, remark.identity and prefix + remark.identity)
    elif not complaints.is_summing_up(text := _whole(item)[:LONGEST_POINT]) and complaints.is_point(text):
        yield Remark.of(text, without_actual(text) if states_expectation(text) else None)


def _prose(line: str, *, has_body: bool) -> Iterator[Remark]:
    if (
        line.startswith(("|", "-->", "at "))
        or re.match(r"\d+ +\|", line)
        or (line[-1] not in ".!?;" and looks_like_code(line))
    ):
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
            yield Remark.of(sentence)


def _verdict_lead(sentence: str) -> re.Match[str] | None:
    lead = _VERDICT_LEAD.match(sentence)
    return lead if lead and complaints.is_bare_verdict(lead[0].replace("_", " ")) else None


def _sentences(line: str) -> list[str]:
    ends = [found.end() for found in _SENTENCE_END.finditer(line) if found["end"]]
    sentences: list[str] = []
    for start, end in zip([0, *ends], [*ends, len(line)], strict=True):
        sentence = line[start:end].strip(" ,，;；")[:LONGEST_POINT]
        is_clause = line.endswith((", ", "，"), 0, start)
        # "X, but Y" is one complaint, unless X is praise or a verdict.
        if sentences and (is_clause or _GOES_ON.match(sentence)) and complaints.is_point(sentences[-1]):
            sentences[-1] = f"{sentences[-1]}{',' * is_clause} {sentence}"[:LONGEST_POINT]
        elif sentence:
            sentences.append(sentence)
    return sentences
