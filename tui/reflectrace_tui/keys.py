"""Keys are declared once. The bar at the bottom, the help and the command palette are all read from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen


def key(keys: str, action: str, meaning: str, *, bar: str = "", opens_box: bool = False) -> Binding:
    """Declare a key. With `bar`, the first of `keys` is shown under that name in the bar at the bottom."""
    # A key that opens a box must act before the keys behind it are routed, or fast typing loses letters.
    return Binding(keys, action, bar or meaning, show=bool(bar), priority=opens_box, tooltip=meaning)


TABS = ("Episodes", "Report", "Lessons", "Why")
TAB_KEYS = tuple(
    key(str(number), f"app.tab({name!r})", f"Go to the {name} tab") for number, name in enumerate(TABS, 1)
)


@dataclass(frozen=True, slots=True)
class Command:
    owner: DOMNode
    binding: Binding
    keys: list[str]


def commands(screen: Screen[Any]) -> Iterator[Command]:
    """What can be done on the screen now, with all the keys of each action together."""
    found: dict[tuple[int, str], Command] = {}
    for owner, binding, _, meaning in screen.active_bindings.values():
        if meaning:
            command = found.setdefault((id(owner), meaning), Command(owner, binding, []))
            command.keys.append(screen.app.get_key_display(binding))
    return iter(found.values())
