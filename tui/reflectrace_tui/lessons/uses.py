"""The steps at which a lesson was written and recalled."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.text import Text

from reflectrace.analysis.loop.lineage import EarlierLesson
from reflectrace.analysis.reporting.lessons import Lesson
from reflectrace.analysis.reporting.recalls import recalls_of
from reflectrace.model import Episode
from reflectrace.render import marks
from reflectrace.render.episode.listing import task_title
from reflectrace.store.selection import Selection
from reflectrace_tui.source import Source
from reflectrace_tui.widgets.lines import CursorView

# Each is read whole. The list of episodes can show the rest.
MOST_EPISODES = 30
# Long enough to get past the stock openings of reflections.
_PHRASE_CHARACTERS = 120
_WORDS = {"write": "written", "update": "updated", "delete": "deleted"}


@dataclass(frozen=True, slots=True)
class Use:
    words: str
    episode_id: str
    task: str
    attempt: int | None
    step_id: str | None
    # Of a recall: how the attempt went, and whether the lesson reached its prompt.
    passed: bool | None = None
    in_prompt: bool | None = None


def phrase_of(lesson: Lesson) -> str:
    """A phrase to search for. It avoids quotes, backslashes and line breaks, which JSON or the filter would escape."""
    return max(re.split(r'["\\\x00-\x1f]|\s{2,}', lesson.text), key=len)[:_PHRASE_CHARACTERS].strip()


def uses_of(source: Source, selection: Selection, lesson: Lesson) -> list[Use]:
    """Its origin, and then the newest episodes that hold it. For worker threads only."""
    containing = replace(selection, search=(*selection.search, phrase_of(lesson)), reruns=False)
    origin = [lesson.source.episode] if lesson.source else []
    with source.reading() as reader:
        ids = [*origin, *(episode.id for episode in reader.summaries(containing, "newest", MOST_EPISODES))]
        episodes = list(reader.episodes(Selection(ids=ids))) if ids else []
    episodes.sort(key=lambda episode: ids.index(episode.id))
    earlier = [
        EarlierLesson(episode.id, use.step, use.text)
        for episode in episodes
        for use in episode.lessons
        if use.lesson_id == lesson.id and use.operation == "write"
    ]
    uses = [use for episode in episodes for use in _uses_in(episode, lesson.id, earlier)]
    return sorted(uses, key=lambda use: not lesson.source or use.step_id != lesson.source.step)


def _uses_in(episode: Episode, lesson_id: str, earlier: Sequence[EarlierLesson]) -> Iterator[Use]:
    attempts, task = {step.id: step.attempt for step in episode.steps}, task_title(episode).plain
    own = [use for use in episode.lessons if use.lesson_id == lesson_id]
    for use in own:
        if use.operation != "read":
            yield Use(_WORDS[use.operation], episode.id, task, attempts[use.step], use.step)
    lesson_steps = {use.step for use in own} | {lesson.step for lesson in earlier}
    informed = (
        edge.target for edge in episode.lineage if edge.relation == "informs" and edge.source in lesson_steps
    )
    # The step that was sent the lesson says more than the one that read it.
    steps = {attempts.get(step): step for step in [*(use.step for use in own), *reversed(list(informed))]}
    for recall in recalls_of(episode, [lesson for lesson in earlier if lesson.episode_id != episode.id]):
        if recall.lesson_id == lesson_id:
            step = steps.get(recall.attempt)
            yield Use("recalled", episode.id, task, recall.attempt, step, recall.passed, recall.in_prompt)


class UseList(CursorView):
    ONE_CLICK = HIGHLIGHT_NEEDS_FOCUS = True

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self.border_title = "where it was written and recalled"
        self.uses: Sequence[Use] = ()

    @property
    def highlighted(self) -> Use | None:
        return self.uses[self.cursor] if self.uses else None

    def show(self, uses: Sequence[Use], note: str = "") -> None:
        was, self.uses, self.border_subtitle = self.highlighted, uses, note
        self.set_count(len(uses))
        self.place(uses.index(was) if was in uses else 0)

    def draw(self, index: int, width: int) -> Text:
        use = self.uses[index]
        recalled = use.words == "recalled"
        return Text.assemble(
            self.pointer(index) if self.has_focus else " ",
            (f"{use.words:<9}", "" if recalled else "cyan"),
            marks.result_marks([use.passed]) if recalled else " ",
            (f" {use.episode_id[:8]} ", "dim"),
            f"attempt {use.attempt}  " if use.attempt else "",
            ("in no prompt  " if use.in_prompt is False else "", "yellow"),
            use.task,
        )
