"""The keys that act on what is under the cursor, on every screen: copy it, export it, or run it again."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import SuspendNotSupported
from textual.binding import BindingType

from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode
from reflectrace.render.episode.blocks import Block, as_document
from reflectrace.render.episode.tree import fork_of
from reflectrace.render.text import one_line
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import counted
from reflectrace_tui.exporting import CHOICES, export
from reflectrace_tui.jobs import Job
from reflectrace_tui.keys import key
from reflectrace_tui.live_screen import LiveScreen
from reflectrace_tui.pager import page
from reflectrace_tui.running.dialog import RunDialog
from reflectrace_tui.running.form import Form
from reflectrace_tui.running.single import ForkForm, ReplayForm
from reflectrace_tui.running.trial import TrialForm, TrialOffer, stuck_among
from reflectrace_tui.source import Source
from reflectrace_tui.widgets.picker import Picker

# An action on an episode or a step is a key here, and a method of `TraceScreen` that reads `subject`.
CURSOR_KEYS = (
    key("y", "copy", "Copy the main value"),
    key("c", "choose_value", "Choose a value to copy"),
    key("Y", "copy_id", "Copy the episode's id"),
    key("o", "page", "Open the values in $PAGER"),
    key("E", "export", "Export the episode to a file"),
    key("R", "run_replay", "Replay: run it again against its recording"),
    key("F", "fork", "Fork: change something here and go on live"),
    key("T", "trial", "Trial: try a change on many episodes"),
    key("O", "origin", "Go to the origin of a replay or fork"),
    key("D", "diff_origin", "Diff a replay or fork with its origin"),
)


@dataclass(frozen=True, slots=True)
class Subject:
    """What is under the cursor. `values` is called in a worker."""

    episode_id: str | None
    values: Callable[[], Iterable[Block]]
    step_id: str | None = None
    attempt: int | None = None
    # What `T` offers first, before the filter's stuck episodes and this one.
    trial: TrialOffer | None = None


class TraceScreen(LiveScreen):
    BINDINGS: ClassVar[list[BindingType]] = [*CURSOR_KEYS]

    def __init__(self) -> None:
        super().__init__()
        self._fetching = Job(self, "read the value", partial(self.say, failed=True))
        self._exporting = Job(self, "export the episode", partial(self.say, failed=True))

    def subject(self) -> Subject | None:
        raise NotImplementedError

    def _episode_at_cursor(self) -> str | None:
        subject = self.subject()
        if subject and not subject.episode_id:
            self.say("No episode is under the cursor.")
        return subject.episode_id if subject else None

    def action_copy_id(self) -> None:
        if episode_id := self._episode_at_cursor():
            self.app.copy_to_clipboard(episode_id)
            self.say(f"Copied the id {episode_id}.")

    def action_export(self) -> None:
        if episode_id := self._episode_at_cursor():
            rows = [Text.assemble(f"{row.format.name:<14}", (row.purpose, "dim")) for row in CHOICES]

            def chosen(index: int) -> None:
                write = partial(export, self.ui.source, episode_id, CHOICES[index])
                self._exporting.run(write, lambda path: self.say(f"Wrote {path}"))

            self.app.push_screen(Picker("Export to the working folder", rows, chosen))

    def action_run_replay(self) -> None:
        if episode_id := self._episode_at_cursor():
            self.ask_to_run(partial(ReplayForm, self.ui.source, episode_id))

    def action_fork(self) -> None:
        if (episode_id := self._episode_at_cursor()) and (at := self.subject()):
            self.ask_to_run(partial(ForkForm, self.ui.source, episode_id, at.step_id, at.attempt))

    def action_trial(self) -> None:
        if self.ui.version is None:
            self.say("There are no episodes yet to try a change on.")
            return
        subject, name = self.subject(), "stuck in the filter" if self.ui.filter_text else "all stuck"
        offers = [subject.trial] if subject and subject.trial else []
        offers.append(TrialOffer(name, stuck_among(self.ui.selection)))
        if subject and subject.episode_id:
            offers.append(TrialOffer("this one", Selection(ids=[subject.episode_id])))
        self.ask_to_run(partial(TrialForm, self.ui.source, offers))

    def ask_to_run(self, make: Callable[[], Form]) -> None:
        def made(form: Form) -> None:
            if self.is_active:
                self.app.push_screen(RunDialog(form, self.ui.open_diff))

        # Now, since a screen that is behind a dialog keeps its messages.
        self.app.clear_notifications()
        self._fetching.run(make, made)

    def action_origin(self) -> None:
        self._with_origin(lambda rerun, origin: self.ui.open_episode(origin, step_id=fork_of(rerun)[0]))

    def action_diff_origin(self) -> None:
        self._with_origin(lambda rerun, origin: self.ui.open_diff(origin, rerun.id))

    def _with_origin(self, use: Callable[[Episode, str], None]) -> None:
        def fetched(found: tuple[Episode, str]) -> None:
            if self.is_active:
                use(*found)

        if episode_id := self._episode_at_cursor():
            self._fetching.run(partial(with_origin, self.ui.source, episode_id), fetched)

    def action_copy(self) -> None:
        self._with_values(lambda values: self._copy(max(values, key=lambda block: block.main)))

    def action_choose_value(self) -> None:
        def choose(values: list[Block]) -> None:
            rows = [Text.assemble(block.heading[0], "  ", (one_line(block.text), "dim")) for block in values]
            self.app.push_screen(Picker("Copy", rows, lambda index: self._copy(values[index])))

        self._with_values(choose)

    def action_page(self) -> None:
        self._with_values(lambda values: self.open_pager(as_document(values)))

    def open_pager(self, text: str) -> None:
        problem = ""
        try:
            with self.app.suspend():
                # Caught in here, since Textual takes the terminal back only if the block ends well.
                try:
                    page(text)
                except ReflectraceError as error:
                    problem = str(error)
        except SuspendNotSupported:
            problem = "This terminal cannot be handed to a pager."
        if problem:
            self.say(problem, failed=True)

    def _with_values(self, use: Callable[[list[Block]], None]) -> None:
        def fetched(values: list[Block]) -> None:
            if values:
                use(values)
            else:
                self.say("No value was recorded here.")

        if subject := self.subject():
            self._fetching.run(
                lambda: [block for block in subject.values() if block.title and block.text], fetched
            )

    def _to_clipboard(self, text: str) -> None:
        self.app.copy_to_clipboard(text.encode(errors="replace").decode())

    def _copy(self, value: Block) -> None:
        self._to_clipboard(value.text)
        self.say(f"Copied {one_line(value.title, 40)}: {counted(len(value.text), 'character')}.")


def with_origin(source: Source, episode_id: str) -> tuple[Episode, str]:
    """A replay or fork, and the id of the episode that it ran again."""
    episode = source.episode(episode_id)
    if not episode.origin:
        raise ReflectraceError("This episode is no replay or fork, so it has no origin.")
    with source.reading() as reader:
        if not reader.known_ids([episode.origin]):
            raise ReflectraceError(f"Its origin, episode {episode.origin[:8]}, is not in this store.")
    return episode, episode.origin
