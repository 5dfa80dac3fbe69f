"""Where one can jump to from a row: along its lineage or, from the episode's own row, to its causes and findings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType

from reflectrace.model import Relation, Step
from reflectrace.render import marks
from reflectrace.render.episode.listing import task_title
from reflectrace.render.episode.outline import step_summary
from reflectrace.render.episode.why import proof_of
from reflectrace.render.text import one_line
from reflectrace.store.selection import Selection
from reflectrace_tui.episode.timeline import Row, Timeline
from reflectrace_tui.keys import key
from reflectrace_tui.source import Source
from reflectrace_tui.widgets.lines import CursorView

# A lesson may be recalled by thousands of episodes. This many are named by their task, and the rest by id.
_MOST_NAMED = 200
# The next letter, g, goes to the top of a pane.
_LETTERS = "abcdef"
# How a relation reads from its source and from its target, and whether the source is the later of the two.
_WORDS: dict[Relation, tuple[str, str, bool]] = {
    "judges": ("judges", "judged by", True),
    "revises": ("revises", "revised by", True),
    "informs": ("informs", "informed by", False),
    "derives_from": ("comes from", "kept by", True),
    "recalls": ("recalls", "recalled by", True),
}


@dataclass(frozen=True, slots=True)
class Link:
    words: str
    backward: bool
    episode_id: str
    step_id: str


class Links:
    def __init__(self, timeline: Timeline, source: Source) -> None:
        """Reads the store, so it is made in a worker."""
        self._episode = episode = timeline.episode
        self._causes, self._complaints = timeline.causes, timeline.complaints
        self._steps = {step.id: step for step in episode.steps}
        self._from: defaultdict[str, list[Link]] = defaultdict(list)
        for edge in dict.fromkeys(episode.lineage):
            active, passive, later = _WORDS[edge.relation]
            if not edge.source_episode:
                link = Link(active, later, edge.target_episode or episode.id, edge.target)
                self._from[edge.source].append(link)
            if not edge.target_episode:
                link = Link(passive, not later, edge.source_episode or episode.id, edge.source)
                self._from[edge.target].append(link)
        others = {link.episode_id: None for links in self._from.values() for link in links}
        others.pop(episode.id, None)
        self._tasks: Mapping[str, str | None] = {}
        if others:
            with source.reading() as reader:
                found = reader.summaries(Selection(ids=list(others)[:_MOST_NAMED]))
            self._tasks = {episode.id: task_title(episode).plain for episode in found}

    def of(self, row: Row) -> list[Link]:
        if row.section is None:
            return list(self._faults())
        step = row.step or (row.attempt.draft if row.attempt else None)
        if step is None:
            return []
        # The edges of a model request are those of the step that it was made for.
        owner = step.parent if step.kind == "llm" and step.id not in self._from else step.id
        return sorted(dict.fromkeys(self._from.get(owner or "", ())), key=lambda link: not link.backward)

    def _faults(self) -> Iterator[Link]:
        episode = self._episode
        places: dict[str, str | None] = {}
        for cause in self._causes:
            places.setdefault(cause.kind, proof_of(episode, cause))
        ended = [step for step in episode.steps if step.status == episode.status != "ok" and not step.role]
        if ended and "error" not in places:
            places[{"running": "running now", "error": "last error"}.get(episode.status, "died in")] = ended[
                -1
            ].id
        for finding in episode.findings:
            places.setdefault(finding.kind, next(iter(finding.steps), None))
        return (Link(words, False, episode.id, step) for words, step in places.items() if step)

    def label(self, link: Link, width: int) -> Text:
        step = self._steps.get(link.step_id) if link.episode_id == self._episode.id else None
        task = one_line(self._tasks.get(link.episode_id) or "", 80)
        place = Text.assemble((f"episode {link.episode_id[:8]} ", "cyan"), task)
        if step:
            place = _place(step, self._complaints.get(step.id))
        return Text.assemble(link.words.ljust(width), (" ← " if link.backward else " → ", "dim"), place)


def _place(step: Step, feedback: str | None) -> Text:
    attempt = f"attempt {step.attempt}, " if step.attempt else ""
    name = (one_line(step.name, 40), marks.KIND_STYLES[step.kind])
    return Text.assemble(attempt, name, "  ", (step_summary(step, 80, feedback=feedback).plain, "dim"))


class LinkList(CursorView):
    """While it has the focus, a letter follows the link that it stands beside."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key(letter, f"screen.jump({number})", "Follow the link with this letter")
        for number, letter in enumerate(_LETTERS)
    ]
    ONE_CLICK = HIGHLIGHT_NEEDS_FOCUS = True

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.source: Links | None = None
        self.links: list[Link] = []
        self._words_cells = 0

    def display_row(self, row: Row) -> bool:
        """Whether the links are other than they were."""
        links = self.source.of(row) if self.source else []
        if changed := links != self.links:
            self.links, self._words_cells = links, max((len(link.words) for link in links), default=0)
            self.set_count(len(links))
            self.place(0)
        self.border_title = "lineage" if row.section else "go to"
        self.set_class(bool(links), "-filled")
        return changed

    def draw(self, index: int, width: int) -> Text:
        assert self.source is not None
        return Text.assemble(
            self.pointer(index) if self.has_focus else " ",
            (f"{_LETTERS[index : index + 1]:<2}" if self.has_focus else "  ", "bold blue"),
            self.source.label(self.links[index], self._words_cells),
        )
