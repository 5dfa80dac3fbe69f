"""Separate the thinking that a model wrote into its text from the answer that follows it."""

import re
from functools import cache

_TAG = (
    r"(?:\w{1,10}:)?(?:think|thinking|thoughts?|thought_process|reasoning(?:_content)?|scratch_?pad"
    r"|(?:inner|internal)_(?:monologue|thoughts?)|chain[_-]of[_-]thought)"
)
_HARMONY_START = r"(?:<\|start\|>assistant)?<\|channel\|>"
# Patterns for what opens and what closes the thinking.
_MARKERS = (
    (rf"<{_TAG}(?: [^<>\n]{{0,100}})?>", rf"</{_TAG}>"),
    (rf"\[{_TAG}\]", rf"\[/{_TAG}\]"),  # Mistral
    ("◁think▷", "◁/think▷"),  # Kimi
    (r"<\|(?:begin_of|start)_(?:thought|thinking)\|>", r"<\|end_(?:of_)?(?:thought|thinking)\|>"),
    (rf"<\|{_TAG}\|>", rf"<\|/{_TAG}\|>|<\|end\|><\|begin\|>assistant<\|content\|>"),  # Solar
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    ("<unused94>thought", "<unused95>"),  # MedGemma
    ("here are my reasoning steps:", r"\[begin final response\]"),  # Apriel
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    # gpt-oss, also from a server that has dropped the special tokens and left their words.
    (
        rf"{_HARMONY_START}(?:analysis|commentary)<\|message\|>",
        rf"(?:<\|end\|>\s{{0,4}})?{_HARMONY_START}final(?: ?<\|constrain\|>\w{{1,20}})?<\|message\|>|assistantfinal",
    ),
    ("here is my thought process:", "here is my response:"),  # Granite
    (r"thinking\.\.\.\n", r"\.\.\.done thinking\."),  # Ollama's command line
)
# These end in ways that much else does, so their end alone tells nothing.
_BLOCKS = (("```think(?:ing)?\n", r"\n```(?!\w)"), ('<details type="reasoning"[^<>]{0,100}>', "</details>"))
_OPENED = (*_MARKERS, *_BLOCKS)
_ANSWER_TOKENS = r"<\|(?:(?:begin|end)_of_solution|(?:start|end)_response|return|end)\|>"
# Around a marker that is only mentioned: a word or an opening quote before it, and the sentence going on after it.
_MENTION_BEFORE = r"(?:[\w,:=] +|(?:^|[\s(=])[\"'`(])\Z"
_MENTION_AFTER = r"[\"'`](?!\w|``)|[.,;:)]| [a-z]"
# Bounds the work on a text that is made of markers.
_MOST_BLOCKS = 20


@cache
def _compiled(source: str, flags: int = re.IGNORECASE) -> re.Pattern[str]:
    return re.compile(source, flags)


_ANY_OPENING = r"\s*+(?:" + "|".join(f"({opening})" for opening, _ in _OPENED) + ")"
_ANY_CLOSING = "|".join(f"({closing})" for _, closing in _MARKERS)
# How every closing marker starts. Trying all of them at each character takes ten times as long.
_CLOSING_START = r"(?=[<\[◁]|assistantf|here is my r|\.\.\.d)"


def split_thinking(text: str) -> tuple[list[str], str]:
    """The blocks of thinking at the start of the text, and the rest. That is empty if the thinking was cut off."""
    blocks: list[str] = []
    while len(blocks) < _MOST_BLOCKS and (found := _opened(text) or (None if blocks else _unopened(text))):
        block, text = found
        blocks.append(block.strip())
    if not blocks:
        return [], text
    # The first line's indentation is part of an answer in code.
    answer = _compiled(_ANSWER_TOKENS).sub("", text)
    return blocks, _compiled(r"\A(?:\s*\n| +)").sub("", answer).rstrip()


def without_thinking(text: str) -> str:
    """The answer. A text that has none stays whole, so that two cut-off replies do not look alike."""
    return split_thinking(text)[1] or text


def without_any_thinking(text: str) -> str:
    """For finding a verdict: thinking is dropped wherever it starts, since a verdict in it is not final."""
    text, kept = split_thinking(text)[1], []
    for _ in range(_MOST_BLOCKS):
        if not (opening := _compiled(_ANY_OPENING.removeprefix(r"\s*+")).search(text)):
            break
        found = _opened(text[opening.start() :])
        if found is None or (not found[1] and _is_after_words(text, opening.start())):
            kept.append(text[: opening.end()])
            text = text[opening.end() :]
        else:
            kept.append(text[: opening.start()] + "\n")
            text = found[1]
    return "".join([*kept, text]).strip()


def _opened(text: str) -> tuple[str, str] | None:
    """The block that the text opens with, and what follows it."""
    opening = _compiled(_ANY_OPENING).match(text)
    if opening is None or opening.lastindex is None:
        return None
    closing = _compiled(_OPENED[opening.lastindex - 1][1]).search(text, opening.end())
    if closing is None:
        return text[opening.end() :], ""
    if _sentence_goes_on(text, opening.end()) and _sentence_goes_on(text, closing.end()):
        return None
    return text[opening.end() : closing.start()], text[closing.end() :]


def _unopened(text: str) -> tuple[str, str] | None:
    """Many chat templates put the opening marker into the prompt, so the reply has only the closing one."""
    if not _may_hold_a_closing(text):
        return None
    closing = _compiled(f"{_CLOSING_START}(?:{_ANY_CLOSING})").search(text)
    if closing is None or closing.lastindex is None:
        return None
    before = text[: closing.start()]
    is_quoted = (
        before.count("```") % 2
        or _is_after_words(text, closing.start())
        or _sentence_goes_on(text, closing.end())
        or _compiled(_MARKERS[closing.lastindex - 1][0]).search(before)
    )
    return None if is_quoted else (before, text[closing.end() :])


def _may_hold_a_closing(text: str) -> bool:
    """A quick test, since every draft comes through here. One character is found ten times as fast as several."""
    has_end_tag = "/" in text and (("<" in text and "</" in text) or "[/" in text or "◁/" in text)
    return has_end_tag or ("|" in text and "|>" in text) or "assistantfinal" in text


def _is_after_words(text: str, position: int) -> bool:
    return bool(_compiled(_MENTION_BEFORE).search(text[max(0, position - 20) : position]))


def _sentence_goes_on(text: str, position: int) -> bool:
    return bool(_compiled(_MENTION_AFTER, 0).match(text, position))
