"""Read the layout of feedback: its lines of prose, its nested lists, and the failures among them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from reflectrace.analysis.loop.points.failures import with_failures
from reflectrace.analysis.loop.points.records import as_list
from reflectrace.analysis.loop.points.remark import Remark
from reflectrace.text.similarity import words

_MOST_LINES = 1000
# Of one item, this many nested items are read, down to this depth.
_MOST_DETAILS, _DEEPEST = 10, 8
# A line of at most this many words that introduces a list is its heading.
_HEADING_WORDS = 6

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ITEM = re.compile(
    r"(\s*+)(?:[-*+•–] +|(?:Issue|Problem|Point|问题) ?#?\d{1,3}[:：.] ?|\(?\d{1,3}[.)] +|\(?[a-z]\) +"
    r"|\d{1,3}[、．）]|\d{1,3}\.(?=[^\x00-\x7f])|[（(]\d{1,3}[）)]|[一二三四五六七八九十]、)"
)
_INLINE_NUMBER = re.compile(
    r"(?:(?<=[.:;!?] )|(?<=[。：；]))(?=\(?\d{1,2}(?:[.)] [A-Za-z]|[、）]|\. ?[^\x00-\x7f]))"
)
_HEADING = re.compile(
    r"#{1,6}(?: |$)|\*\*[^*]{0,60}[^*.。]\*\*[:：]?$|[\[【<]/?[^\]】>]{1,30}[\]】>]$|[-=*_ ]{3,}$"
)
_UNDERLINE = re.compile(r"[-=]{3,}$")
_TABLE = re.compile(r"^\|.*\n\|[-:| ]+\n((?:\|.*(?:\n|$))+)", re.MULTILINE)
_MARKUP = re.compile(
    r"(?<![\w*)])\*\*(?=\S)|(?<=\S)\*\*(?![\w*(])|(?<=[^\x00-\x7f])\*\*|^[#> ]+|</?[a-z_]{3,20}>(?=$|[A-Z])"
)
# The label of a line that belongs to the item above it.
_DETAIL = re.compile(
    r"(?:issue|problem|fix|suggest\w+(?: fix)?|why|reason|severity|impact|example|explanation|evidence|quote|location"
    r"|recommendation|expected|actual|got|问题|建议|原因) ?[:：](?=.)",
    re.IGNORECASE,
)
_PLACE = re.compile("location|quote", re.IGNORECASE)


@dataclass(slots=True)
class Item:
    indent: int
    text: str
    is_numbered: bool
    children: list["Item"] = field(default_factory=list)


# A line of prose, a failure, or an item of a list.
Block = str | Remark | Item


def blocks_in(feedback: str) -> list[Block]:
    text = as_list(feedback) or _COLOUR.sub("", feedback)
    lines = (_TABLE.sub(_table_as_list, text) if "\n|" in text else text).splitlines()
    if len(lines) > _MOST_LINES:
        lines = [*lines[: _MOST_LINES // 2], "", *lines[-_MOST_LINES // 2 :]]
    return _unwrapped(list(_blocks(with_failures([line.rstrip() for line in lines]))))


def is_heading(line: str, text: str) -> bool:
    """`text` is the line without its markup."""
    return bool(_HEADING.match(line.strip())) or (text.endswith((":", "：")) and is_title(text))


def is_title(text: str) -> bool:
    return len(words(text)) <= _HEADING_WORDS and not text.endswith((".", "。", "!"))


def is_detail(item: Item) -> bool:
    return bool(_DETAIL.match(plain(item.text)))


def plain(text: str) -> str:
    text = text.strip()
    return (_MARKUP.sub("", text) if "**" in text or "<" in text else text.lstrip("#> ")).strip()


def whole(item: Item) -> str:
    return " ".join([plain(item.text), *map(whole, item.children[:_MOST_DETAILS])])


def _table_as_list(table: re.Match[str]) -> str:
    rows = ([cell.strip() for cell in row.split("|")] for row in table[1].splitlines())
    return "".join(f"- {': '.join(cell for cell in row if cell and not cell.isdigit())}\n" for row in rows)


def _blocks(parts: list[str | Remark]) -> Iterator[Block]:
    """Lines of prose, failures, and list items with what is nested in them. Fenced code quotes the draft, and goes."""
    open_items: list[Item] = []
    in_code = after_blank = False
    for part in parts:
        if isinstance(part, Remark):
            if open_items and not after_blank and _DETAIL.match(part.text):
                open_items[-1].text += f" {part.text}"
            else:
                open_items = []
                yield part
            continue
        if "```" in part and part.lstrip().startswith("```"):
            in_code = not in_code and part.count("```") == 1
            continue
        for line in () if in_code else _INLINE_NUMBER.split(part) if _numbers_inline(part) else (part,):
            if (marker := _ITEM.match(line)) and not _HEADING.match(line.strip()):
                item = Item(
                    len(marker[1].expandtabs(4)), line[marker.end() :], any(map(str.isdigit, marker[0]))
                )
                # The details of an item are often set at its own depth: "1. Quote", then "- Issue: …".
                belongs = bool(open_items) and _is_detail_of(item, open_items[0])
                while (
                    open_items
                    and open_items[-1].indent >= item.indent
                    and not (belongs and len(open_items) == 1)
                ):
                    open_items.pop()
                if open_items:
                    open_items[-1].children.append(item)
                else:
                    yield item
                open_items = [*open_items[:_DEEPEST], item]
            elif open_items and line and (line[0] in " \t>" or _DETAIL.match(plain(line))):
                open_items[-1].text += f" {line.strip(' >')}"
            else:
                open_items = [] if line else open_items
                yield line
            after_blank = not line


def _numbers_inline(line: str) -> bool:
    return "2" in line and all(
        re.search(mark, line) for mark in (r"[ (；。]2[.)、）]", r"(?:^|[ (：。])1[.)、）]")
    )


def _is_detail_of(item: Item, parent: Item) -> bool:
    label = _DETAIL.match(plain(item.text))
    if not label or _PLACE.match(label[0]) or (not _PLACE.match(plain(parent.text)) and item.is_numbered):
        return False
    is_labelled = parent.is_numbered or _DETAIL.match(plain(parent.text))
    return bool(is_labelled) and len(parent.children) < _MOST_DETAILS and label[0] not in whole(parent)


def _unwrapped(blocks: list[Block]) -> list[Block]:
    """Join the lines of a sentence that was wrapped to a margin, and a heading with its underline."""
    joined: list[Block] = []
    for block in blocks:
        before = joined[-1] if joined else None
        if not (before and block and isinstance(before, str) and isinstance(block, str)):
            joined.append(block)
        elif _UNDERLINE.match(block):
            joined[-1] = f"# {before}" if is_title(before) else before
        elif block[0].islower() and _is_cut(before):
            joined[-1] = f"{before} {block}"
        else:
            joined.append(block)
    return joined


def _is_cut(line: str) -> bool:
    return len(line) > 60 and line[0].isupper() and (line[-1].isalpha() or line[-1] == ",")
