"""Strips of text that are drawn to fit their width."""

from collections.abc import Callable, Sequence

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from reflectrace.render.columns import fitted
from reflectrace.render.diff.wrap import as_line, parts_of, wrapped
from reflectrace_tui.keys import commands
from reflectrace_tui.widgets.lines import as_strip

DOT = Text(" · ", "dim")


def spread(left: Text, right: Text, width: int) -> Text:
    """Put two texts at the ends of a line, shortening the left one if needed."""
    return Text.assemble(fitted(left, max(1, width - right.cell_len - 1)), " ", right)


def dotted(*parts: Text | str) -> Text:
    line = Text()
    for part in filter(None, parts):
        line = Text.assemble(line, DOT if line else "", part)
    return line


def fitting(parts: Sequence[Text], width: int) -> Text:
    """As many of the first parts as fit."""
    lines = (dotted(*parts[:count]) for count in range(len(parts), 0, -1))
    return next((line for line in lines if line.cell_len <= width), Text())


def paragraph(text: Text, width: int, most: int | None = None) -> list[Text]:
    """Wraps a safe text whose spans do not overlap."""
    return [as_line(line) for line in wrapped(parts_of(text), max(2, width), most)]


def clickable(text: Text, action: str) -> Text:
    """In a `Bar`, a click on the text runs the screen's action."""
    text.apply_meta({"action": action})
    return text


class Bar(Widget):
    """As high as the lines that `draw` gives for its width."""

    ALLOW_SELECT = False

    def __init__(self, draw: Callable[[int], list[Text]], id: str | None = None) -> None:
        super().__init__(id=id)
        self._draw = draw
        self._lines: list[Text] = []
        self._titles = (Text(), "")

    def set_titles(self, title: Text, subtitle: str = "") -> None:
        """The subtitle is markup, so it is no place for trace text."""
        if (title, subtitle) != self._titles:
            self._titles = self.border_title, self.border_subtitle = title, subtitle

    def redraw(self) -> None:
        before, self._lines = self._lines, self._draw(self.size.width or self.app.size.width)
        if [(line, line.style) for line in before] != [(line, line.style) for line in self._lines]:
            self.refresh(layout=len(before) != len(self._lines))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._lines = self._draw(width)
        return len(self._lines)

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        line = self._lines[y] if y < len(self._lines) else Text()
        return as_strip(self, line, self.size.width, self.rich_style)

    async def on_click(self, event: events.Click) -> None:
        if action := event.style.meta.get("action"):
            await self.app.run_action(action, self.screen)


class KeyBar(Bar):
    """The screen's main keys, as many as fit, and on the right those that work everywhere."""

    def __init__(self) -> None:
        super().__init__(self._keys)

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def _keys(self, width: int) -> list[Text]:
        own, general = list[Text](), list[Text]()
        # A key that a screen declares again keeps the place that it inherited, so the order is the screen's own.
        declared = {
            key.tooltip: index for index, key in enumerate(Binding.make_bindings(self.screen.BINDINGS))
        }
        ordered = sorted(commands(self.screen), key=lambda command: declared.get(command.binding.tooltip, -1))
        for command in ordered:
            if command.binding.show:
                label = Text.assemble((command.keys[0], "bold blue"), " ", command.binding.description)
                group = general if command.owner is self.app else own
                group.append(clickable(label, f"app.simulate_key({command.binding.key!r})"))
        right = Text("  ").join(general)
        while own and sum(label.cell_len + 2 for label in own) + right.cell_len > width:
            own.pop()
        return [spread(Text("  ").join(own), right, width)]
