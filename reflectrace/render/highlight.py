"""Colour the code and JSON in a text. Only the terminal's named colours are used, so any theme suits."""

import re
from collections.abc import Iterator

from rich.syntax import Syntax

from reflectrace.analysis.diff.content import document
from reflectrace.render.diff.wrap import Styled
from reflectrace.render.text import safe
from reflectrace.text.similarity import looks_like_code

# Lexers manage about 500 KB a second. A longer text is shown plain, so that it is shown at once.
MOST_HIGHLIGHTED = 100_000
# Some of their patterns are quadratic in the length of a line, and hold the interpreter while they run.
LONGEST_LINE = 5_000

_OPENING = re.compile(r"\s*(`{3,}+|~{3,}+)\s*+([\w+#-]*+)[^`]*")
_STYLES = {
    ("Comment",): "dim italic",
    ("Keyword",): "magenta",
    ("Keyword", "Constant"): "yellow",
    ("Literal", "Number"): "yellow",
    ("Literal", "String"): "green",
    ("Name", "Builtin"): "cyan",
    ("Name", "Class"): "blue",
    ("Name", "Decorator"): "blue",
    ("Name", "Exception"): "red",
    ("Name", "Function"): "blue",
    ("Name", "Tag"): "blue",
    ("Operator", "Word"): "magenta",
    ("Generic", "Error"): "bold red",
    ("Generic", "Traceback"): "dim",
}


def highlighted(text: str, language: str | None = None) -> list[Styled]:
    """The text made safe, in styled parts. Without a `language`, it is guessed."""
    text = safe(text).replace("\t", "    ")
    if len(text) > MOST_HIGHLIGHTED or max(map(len, text.split("\n"))) > LONGEST_LINE:
        return [(text, "")]
    if language is None and document(text) is not None:
        language = "json"
    if language is None and ("```" in text or "~~~" in text):
        return list(_with_fences(text))
    return _lexed(text, language or _guess(text))


def _guess(code: str) -> str:
    if document(code) is not None:
        return "json"
    if not looks_like_code(code):
        return ""
    if code.lstrip().upper().startswith(("SELECT ", "WITH ")):
        return "sql"
    return "javascript" if code.count(";\n") + code.count("{\n") > code.count(":\n") else "python"


def _with_fences(text: str) -> Iterator[Styled]:
    fence, language, code = "", "", list[str]()
    for line in text.splitlines(keepends=True):
        if not fence:
            if opening := _OPENING.fullmatch(line):
                fence, language = opening.groups()
            yield line, "dim" if opening else ""
        elif line.strip().startswith(fence):
            yield from _lexed("".join(code), language or _guess("".join(code)))
            yield line, "dim"
            fence, code = "", []
        else:
            code.append(line)
    yield from _lexed("".join(code), language or _guess("".join(code)))


def _lexed(code: str, language: str) -> list[Styled]:
    lexer = Syntax("", language).lexer if language and code else None
    if lexer is None:
        return [(code, "")]
    parts = [
        (text, _STYLES.get(tuple(token[:2])) or _STYLES.get(tuple(token[:1]), ""))
        for _, token, text in lexer.get_tokens_unprocessed(code)
    ]
    # A lexer may drop what it does not understand, and the text matters more than its colours.
    return parts if "".join(text for text, _ in parts) == code else [(code, "")]
