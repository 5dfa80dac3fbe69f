"""Ask before a replay, fork or trial, show its progress, and go on to its result."""

import re
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import ModalScreen
from textual.timer import Timer
from textual.widget import Widget
from textual.widgets import Input, Label, TextArea

from reflectrace.render.document.parts import Paragraph
from reflectrace.render.document.terminal import part_lines
from reflectrace.render.text import literal, safe
from reflectrace_tui.jobs import Job
from reflectrace_tui.running.boxes import ChoiceBox, NumberBox, TextBox, box_for
from reflectrace_tui.running.form import Ending, Form, Run, Values
from reflectrace_tui.running.result import TrialDialog
from reflectrace_tui.widgets.bars import Bar, spread

# A pause in typing this long works out the terms again.
_TYPING_S = 0.3
_PROGRESS_S = 0.5
# Quitting waits this long for a stopped run to put its accounts in order.
_STOPPING_S = 10
_BAR_CELLS = 20
_MOST_PROBLEM_LINES = 40


class RunDialog(ModalScreen[None], inherit_bindings=False):
    """It starts only a run whose terms are on screen. Nothing that it started outlives it."""

    DEFAULT_CSS = """
    /* Not centred, or the boxes would jump as the text under them changes. */
    RunDialog { align: center top; background: $background 60%; }
    RunDialog.-tall > VerticalScroll { margin-top: 4; max-height: 85%; }
    RunDialog > VerticalScroll {
        width: 110; max-width: 100%; height: auto; max-height: 100%; scrollbar-size-vertical: 1;
        border: round $primary 70%; border-title-color: $foreground; border-title-style: bold;
        border-subtitle-color: $foreground; background: $background;
    }
    RunDialog TextBox {
        height: auto; max-height: 26vh; scrollbar-size-vertical: 1; padding: 0; background: $background;
        border: round $border-blurred; border-title-color: $foreground;
    }
    RunDialog TextBox:focus { border: round $primary; }
    RunDialog Horizontal { height: 1; padding: 0 1; }
    RunDialog Label { color: $foreground 60%; }
    RunDialog NumberBox { width: 8; margin: 0 2 0 1; background: $panel; }
    RunDialog ChoiceBox:focus { background: $primary 22%; }
    RunDialog ChoiceBox:ansi:focus { background: transparent; text-style: reverse; }
    RunDialog #terms { margin-top: 1; }
    RunDialog #status { dock: bottom; }
    """
    AUTO_FOCUS = "TextBox, ChoiceBox"
    BINDINGS: ClassVar[list[BindingType]] = [
        # Without priority, so that it acts only after the letters typed before it have reached their box.
        Binding("ctrl+r,enter", "run"),
        Binding("escape,q,ctrl+c", "leave"),
        Binding("ctrl+o", "diff"),
        Binding("ctrl+q", "app.quit"),
        Binding("tab", "app.focus_next"),
        Binding("shift+tab", "app.focus_previous"),
        # The boxes have their own uses for these.
        Binding("ctrl+y", "copy", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
    ]

    def __init__(self, form: Form, open_diff: Callable[[str, str], None]) -> None:
        super().__init__()
        self._form, self._open_diff = form, open_diff
        self._boxes = {field.name: box_for(field) for field in form.fields}
        self._frame = VerticalScroll(can_focus=False)
        self._frame.border_title = literal(form.title)
        self._status, self._terms = Bar(self._draw_status, id="status"), Bar(self._draw_terms, id="terms")
        self._preparing = Job(self, "prepare the run", self._refused)
        self._working = Job(self, "run it", lambda problem: self._ended(Ending(problem, failed=True)))
        self._watching = Job(self, "read the progress", lambda problem: None)
        self._copying = Job(self, "make the command", partial(self._say, failed=True))
        self._typing: Timer | None = None
        # The run whose terms are shown and the values that it was made of, or else why there is none.
        self._ready: tuple[Run, Values] | None = None
        self._refusal = ""
        self._last_prepared: Values = {}
        self._run: Run | None = None
        self._began, self._is_stopping = 0.0, False
        self._progress: tuple[float | None, str] = None, ""
        self._failure: Ending | None = None
        self._focused_before: Widget | None = None

    def compose(self) -> ComposeResult:
        with self._frame:
            yield from (box for box in self._boxes.values() if not isinstance(box, NumberBox))
            if numbers := [field for field in self._form.fields if field.is_number]:
                with Horizontal():
                    for field in numbers:
                        yield from (Label(field.label), self._boxes[field.name])
            yield from (self._terms, self._status)

    def on_mount(self) -> None:
        self.set_interval(_PROGRESS_S, self._watch)
        self._prepare()
        self._redraw()

    def on_unmount(self) -> None:
        if self._run:
            self._run.stop()
            self._run.ended.wait(_STOPPING_S)

    @property
    def _values(self) -> Values:
        return {name: box.value for name, box in self._boxes.items()}

    @on(TextArea.Changed)
    @on(Input.Changed)
    @on(ChoiceBox.Changed)
    def _edited(self) -> None:
        if self._typing:
            self._typing.stop()
        self._typing = self.set_timer(_TYPING_S, self._prepare_if_edited)

    def _prepare_if_edited(self) -> None:
        if not self._run and self._last_prepared != self._values:
            self._failure = None
            self._prepare()

    def _prepare(self, agreed: Run | None = None) -> None:
        """With `agreed`, start it at once if it has the risk of that run."""
        self._last_prepared = values = self._values

        def prepared(run: Run) -> None:
            self._ready, self._refusal = (run, values), ""
            if agreed and agreed.risk == run.risk and values == self._values:
                self._start(run)
            self._redraw()

        self._preparing.run(partial(self._form.prepare, values), prepared, self._redraw)

    def _refused(self, problem: str) -> None:
        # Many refusals name an option of the command line. An indented line is a whole command.
        if re.search(r"^\S.*[ `]--[ a-z]", problem, re.MULTILINE):
            problem += "\nTo add an option or a command, copy this one with ctrl+y and run it in a shell."
        self._ready, self._refusal = None, problem
        self._redraw()

    @on(Input.Submitted)
    def action_run(self) -> None:
        if self._run:
            return
        if self._ready and self._ready[1] == self._values and not self._preparing.busy:
            self._start(self._ready[0])
        else:
            self._prepare(self._ready[0] if self._ready else None)

    def _start(self, run: Run) -> None:
        self._run, self._ready, self._failure = run, None, None
        self._began, self._is_stopping, self._progress = monotonic(), False, (None, "Starting")
        self._focused_before = self.focused
        for box in self._boxes.values():
            box.disabled = True
        self._working.run(run.carry_out, self._ended)
        self._redraw()

    def _watch(self) -> None:
        def read(progress: tuple[float | None, str]) -> None:
            self._progress = progress
            self._status.redraw()

        if self._run and not self._watching.busy:
            self._watching.run(self._run.progress, read)

    def _ended(self, ending: Ending) -> None:
        self._run = None
        # The command palette may have been opened meanwhile.
        while self.app.screen is not self:
            self.app.pop_screen()
        if ending.failed:
            self._failure = ending
            for box in self._boxes.values():
                box.disabled = False
            self.set_focus(self._focused_before)
            self._prepare()
            self._redraw()
        else:
            self.dismiss()
        if ending.trial:
            self.app.push_screen(TrialDialog(ending.trial, ending.titles, self._open_diff))
        elif ending.diff and not ending.failed:
            self._open_diff(*ending.diff)
            self._say(ending.said)

    def action_leave(self) -> None:
        if self._run:
            self._run.stop()
            self._is_stopping = True
            self._redraw()
        elif self.is_active:
            self.dismiss()

    def action_diff(self) -> None:
        if self._failure and self._failure.diff:
            self._open_diff(*self._failure.diff)

    def action_copy(self) -> None:
        def made(line: str) -> None:
            self.app.copy_to_clipboard(line)
            self._say(f"Copied: {line}")

        self._copying.run(partial(self._form.command, self._values), made)

    def action_page(self, pages: int) -> None:
        self._frame.scroll_relative(y=pages * (self._frame.size.height - 1), animate=False)

    def _say(self, message: str, *, failed: bool = False) -> None:
        self.app.clear_notifications()
        self.notify(safe(message), severity="error" if failed else "information", timeout=8, markup=False)

    def _redraw(self) -> None:
        has_text = any(isinstance(box, TextBox) for box in self._boxes.values())
        keys = {
            "ctrl+r" if has_text else "enter": "run",
            "ctrl+o": "diff" if self._failure and self._failure.diff else "",
            "tab": "next field" if len(self._boxes) > 1 else "",
            "ctrl+y": "copy command",
            "esc": "close",
        }
        shown = [(name, does) for name, does in ({"esc": "stop"} if self._run else keys).items() if does]
        self._frame.border_subtitle = "  ".join(f"[b $primary]{name}[/] {does}" for name, does in shown)
        self._status.redraw()
        self._terms.redraw()

    def _draw_terms(self, width: int) -> list[Text]:
        run = self._run or (self._ready[0] if self._ready else None)
        failure = (
            _lines(f"✗ {self._failure.said}", "red", width)[:_MOST_PROBLEM_LINES] if self._failure else []
        )
        terms = _lines("\n".join(run.terms), "", width) if run else _lines(self._refusal, "yellow", width)
        return [*failure, Text(), *terms] if failure else terms

    def _draw_status(self, width: int) -> list[Text]:
        if not self._run:
            return [Text("Working out what it takes…" if self._preparing.busy else "", "dim")]
        share, sentence = self._progress
        done = round(_BAR_CELLS * (share or 0))
        bar = Text.assemble(("━" * done, "blue"), ("·" * (_BAR_CELLS - done), "dim"))
        said = literal("Stopping" if self._is_stopping else sentence, "bold")
        left = Text.assemble(Text("●", "blue") if share is None else bar, " ", said)
        return [spread(left, Text(f"{monotonic() - self._began:.0f} s", "dim"), width)]


def _lines(text: str, style: str, width: int) -> list[Text]:
    return list(part_lines([_paragraph(line, style) for line in text.splitlines()], width))


def _paragraph(line: str, style: str) -> Paragraph:
    """An indented line is a command or a quote."""
    if line.startswith("  "):
        return Paragraph(line.strip(), "cyan", indented=True)
    return Paragraph(line, "yellow" if line.startswith("! ") else style)
