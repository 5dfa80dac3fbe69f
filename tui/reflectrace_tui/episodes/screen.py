"""The first screen: filter and sort the episodes, and open one."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from reflectrace.analysis.causes.episode import causes_of
from reflectrace.analysis.causes.signals import Signal
from reflectrace.render.episode.blocks import Block
from reflectrace.render.episode.listing import task_title, totals_parts
from reflectrace.render.episode.overview import episode_blocks
from reflectrace.store.interface import Order
from reflectrace.store.selection import Selection
from reflectrace_tui.episodes.notes import READING, evidence_lines
from reflectrace_tui.episodes.table import ORDERS, EpisodeTable
from reflectrace_tui.episodes.window import Listing, Window
from reflectrace_tui.jobs import Job
from reflectrace_tui.keys import key
from reflectrace_tui.running.trial import TrialOffer
from reflectrace_tui.screen import Subject
from reflectrace_tui.source import Source
from reflectrace_tui.tab import FILTER_KEY, TabScreen
from reflectrace_tui.why.proof import proof_in
from reflectrace_tui.widgets.bars import Bar, fitting
from reflectrace_tui.widgets.picker import Picker


def _values(source: Source, episode_id: str) -> Iterator[Block]:
    episode = source.episode(episode_id)
    return episode_blocks(episode, causes_of(episode))


class EpisodesScreen(TabScreen):
    AUTO_FOCUS = "EpisodeTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter,right,l", "open", "Open the episode, step by step", bar="open"),
        key("d", "diff", "Diff its attempts, or the marked episodes", bar="diff"),
        key("w", "sort('worst')", "Go to the worst stuck loop", bar="worst first"),
        FILTER_KEY,
        key("s", "choose_order", "Sort", bar="sort"),
        key("m", "mark", "Mark the episode, for a diff or a trial", bar="mark"),
        key("T", "trial", "Trial: try a change on many episodes", bar="trial"),
        key("escape", "clear", "Clear the marks, or else the filter"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.table = EpisodeTable(self.ui.clock)
        self._evidence = Bar(self._draw_evidence, id="evidence")
        # The listing that the table shows, which lags behind the one asked for while a query runs.
        self._shown: Listing | None = None
        # The action of a key that was pressed before its row had loaded.
        self._deferred_action: str | None = None
        # Where the filter's causes show in the highlighted episode, and the episode and causes that this is for.
        self._proof: Signal | None = None
        self._proof_of: tuple[str, Sequence[str]] | None = None
        self._proving = Job(self, "find the step that shows the cause", self._no_proof)

    @property
    def _listing(self) -> Listing:
        return Listing(self.ui.source, self.ui.selection, self.table.order)

    def compose_tab(self) -> ComposeResult:
        yield self.table
        yield self._evidence

    def figures(self, width: int) -> Text:
        totals = self.table.window.totals
        return fitting(totals_parts(totals, running_sign="● "), width) if totals else Text()

    def subject(self) -> Subject | None:
        if (episode := self.table.highlighted) is None:
            return None
        source, marked = self.ui.source, self.table.marked
        trial = TrialOffer(f"{len(marked)} marked", Selection(ids=marked)) if marked else None
        return Subject(episode.id, partial(_values, source, episode.id), trial=trial)

    def refresh_if_stale(self) -> None:
        super().refresh_if_stale()
        self.table.keep_ages()
        self._redraw()

    def reload(self) -> None:
        table, listing = self.table, self._listing
        if not self.ui.polled:
            return
        if self.ui.version is None:
            self.loading_job.run(Window, partial(self._show_new_listing, listing))
        elif listing != self._shown:
            self.loading_job.run(
                partial(listing.around, 0), partial(self._show_new_listing, listing), self._redraw
            )
        else:
            anchor = table.highlighted.id if table.highlighted else None
            middle = table.top + table.page_height // 2
            self.loading_job.run(
                partial(listing.reload_around, middle, anchor, table.cursor),
                lambda found: self._loaded(*found),
            )

    def _show_new_listing(self, listing: Listing, window: Window) -> None:
        self._shown = listing
        self.table.start_over(window)
        self._loaded(window)

    def _loaded(self, window: Window, shift: int = 0) -> None:
        self.fail("")
        self.table.show(window, shift)
        self._redraw()
        self._fetch_rows_in_view()
        self._run_deferred_action()

    def _run_deferred_action(self) -> None:
        action, self._deferred_action = self._deferred_action, None
        if action and self.table.count and self.is_active:
            self.call_next(self.run_action, action)

    def _find_proof(self) -> bool:
        """Look for the filter's causes in the highlighted episode, unless that is done. True while it goes on."""
        episode, causes = self.table.highlighted, self._shown.selection.causes if self._shown else ()
        wanted = (episode.id, causes) if episode and causes else None

        def found(proof: Signal | None) -> None:
            self._proof = proof if wanted == self._proof_of else None
            self._evidence.redraw()
            self._run_deferred_action()

        if wanted != self._proof_of:
            self._proof, self._proof_of = None, wanted
            if wanted:
                self._proving.run(partial(proof_in, self.ui.source, *wanted), found)
        return wanted is not None and self._proving.busy

    def _no_proof(self, problem: str) -> None:
        self._deferred_action = None
        self.say(problem, failed=True)

    def _fetch_rows_in_view(self) -> None:
        table, height = self.table, self.table.page_height
        if self.loading_job.busy or self._shown != self._listing:
            return
        if not table.window.covers(table.top - height, table.top + 2 * height):
            around = partial(self._listing.around, table.top + height // 2, table.window.totals)
            self.loading_job.run(around, self._loaded)

    def _redraw(self) -> None:
        table, episode = self.table, self.table.highlighted
        searching = self.loading_job.busy and self._shown != self._listing
        self.set_class(not table.count, "-empty")
        title = "loading…" if searching else ORDERS[table.order][0]
        marked = f"◆ {len(table.marked)} marked, d diffs · " if table.marked else ""
        labels = (title, f"{marked}{table.cursor + 1:,} of {table.count:,}")
        if (table.border_title, table.border_subtitle) != labels:
            table.border_title, table.border_subtitle = labels
        self._evidence.set_titles(
            task_title(episode) if episode else Text(), episode.id[:8] if episode else ""
        )
        self._find_proof()
        self._evidence.redraw()
        self.redraw_frame()

    def _draw_evidence(self, width: int) -> list[Text]:
        episode, quote = self.table.highlighted, self._proof.quote if self._proof else ""
        return evidence_lines(episode, width, self._evidence.size.height or 1, quote) if episode else []

    def why_empty(self, width: int) -> list[Text]:
        return READING if self._shown is None else self.no_match(width)

    def on_cursor_view_moved(self) -> None:
        self._redraw()

    def on_cursor_view_chosen(self) -> None:
        self.action_open()

    def on_episode_table_scrolled(self) -> None:
        self._fetch_rows_in_view()

    def on_episode_table_sorted(self, event: EpisodeTable.Sorted) -> None:
        self.action_sort(event.order)

    def filter_changed(self) -> None:
        if self._shown != self._listing:
            self.table.place(0)
            self.reload()

    def action_clear(self) -> None:
        if self.table.marked:
            self._set_marks([])
        elif self.ui.return_to:
            tab, text = self.ui.return_to
            self.ui.set_filter(text)
            self.app.switch_mode(tab)
        else:
            self.set_filter("")

    def action_sort(self, order: Order) -> None:
        self.table.order = order
        self.table.place(0)
        self.reload()

    def action_choose_order(self) -> None:
        orders = list(ORDERS)
        rows = [Text(name) for name, _ in ORDERS.values()]
        current = orders.index(self.table.order)
        self.app.push_screen(Picker("Sort", rows, lambda index: self.action_sort(orders[index]), current))

    def action_mark(self) -> None:
        if episode := self.table.highlighted:
            others = [marked_id for marked_id in self.table.marked if marked_id != episode.id]
            self._set_marks(others if episode.id in self.table.marked else [*others, episode.id])

    def _set_marks(self, episode_ids: list[str]) -> None:
        self.table.marked = episode_ids
        self.table.refresh()
        self._redraw()

    def _must_wait(self, action: str) -> bool:
        """Defer the action while rows load: `w` then `d` must open the worst loop, not the row shown until then."""
        if self._shown != self._listing or (self.table.count and not self.table.highlighted):
            self._deferred_action = None if self.problem else action
            return True
        return False

    def action_open(self) -> None:
        """At the step that shows the cause, if the filter names one."""
        if self._must_wait("open") or (episode := self.table.highlighted) is None:
            return
        if self._find_proof():
            self._deferred_action = "open"
        else:
            self.ui.open_episode(episode.id, step_id=self._proof.step if self._proof else None)

    def action_diff(self) -> None:
        if self._must_wait("diff") or (episode := self.table.highlighted) is None:
            return
        ids = list(dict.fromkeys([*self.table.marked[-2:], episode.id]))[:2]
        if len(ids) == 1 and episode.attempt_count < 2:
            self.say("This episode has no second attempt. To diff it with another episode, mark it with m.")
        else:
            self.ui.open_diff(*ids)
