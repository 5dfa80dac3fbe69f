"""Trace text made safe for a terminal: escapes and control characters are shown, never obeyed."""

import re

from rich.text import Text

# C0 but for tab and newline, DEL, C1, the marks that reorder text, line separators, and lone surrogates.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029\ud800-\udfff]")


def _visible(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def safe(text: str) -> str:
    return _CONTROL.sub(_visible, text.replace("\r\n", "\n"))


def literal(text: str, style: str = "") -> Text:
    """The only way in which trace text should reach Rich or Textual: a `str` would be read as markup."""
    return Text(safe(text), style)


def one_line(text: str, width: int = 200) -> str:
    flat = safe(" ".join(text[: width * 8].split()))
    return flat if len(flat) <= width and len(text) <= width * 8 else flat[: width - 1] + "…"
