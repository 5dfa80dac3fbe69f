"""A dark and a light theme. Each also says what the named colours of `reflectrace.render` look like."""

import os
from collections.abc import Collection

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

from reflectrace.core.errors import ReflectraceError


def _theme(
    name: str, background: str, panel: str, line: str, text: str, colours: str
) -> tuple[Theme, TerminalTheme]:
    red, green, yellow, blue, magenta, cyan = colours.split()
    theme = Theme(
        name,
        primary=blue,
        secondary=cyan,
        accent=magenta,
        success=green,
        warning=yellow,
        error=red,
        foreground=text,
        background=background,
        surface=background,
        panel=panel,
        dark=name == "dark",
        variables={"border-blurred": line, "scrollbar": line, "scrollbar-background": background},
    )
    named = [Color.parse(colour).rgb for colour in (background, *colours.split(), text)]
    return theme, TerminalTheme(named[0], named[-1], named)


DARK, DARK_COLOURS = _theme(
    "dark", "#14171f", "#1f2430", "#384055", "#d5dae6", "#f47c88 #8fd18a #e8c17a #7fb0ff #c9a0f5 #6fd0dc"
)
LIGHT, LIGHT_COLOURS = _theme(
    "light", "#fcfcfa", "#eceef2", "#c3c8d4", "#1c212b", "#c22a3a #1b7a34 #8f6200 #1c5fcc #8440c4 #0a7585"
)
# Draws in the terminal's own foreground and background.
COLOURLESS = "ansi-dark"


def starting_theme(available: Collection[str]) -> str:
    if named := os.environ.get("REFLECTRACE_THEME"):
        if named not in available:
            raise ReflectraceError(
                f'REFLECTRACE_THEME is "{named}", which is no theme: choose from {", ".join(sorted(available))}.'
            )
        return named
    # Some terminals give their colours as "foreground;background", in which 7 and 15 are white.
    return LIGHT.name if os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15") else DARK.name
