"""An episode that no function stands for, so that nothing tells us when it is over.

It is therefore ended as soon as that is likely, and opened again if its task turns out to go on.
"""

import time
from collections import deque
from dataclasses import replace

from reflectrace.analysis.loop.inference.episodes import Task
from reflectrace.analysis.loop.prompts import normalized
from reflectrace.capture import frames, settings, sinks, unseen
from reflectrace.capture.frames import Frame
from reflectrace.capture.recording import Recording, StepCall, new_id
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, hidden, strings_in
from reflectrace.integrations import process
from reflectrace.journal.packing import Packer
from reflectrace.model import Kind, Step

_RECENT_TEXTS = 16


class AutomaticEpisode:
    def __init__(self, root: Frame, opener: str | None, subject: str | None) -> None:
        self.root = root
        # None until its first request for text.
        self.task: Task | None = None
        # If it began with a marked step or an embedding: the name of that, and the first text that it was given.
        self.opener, self._subject = opener, subject
        # How many threads and asyncio tasks had their latest step in it.
        self.workers = 0
        # The bytes of its latest request, which is about what it keeps in memory for each of its last few.
        self.size = 0
        self.active_at = time.monotonic()
        self._results: deque[str] = deque(maxlen=_RECENT_TEXTS)
        self._running: set[str] = set()
        self._last: Step | None = None
        self._shown_as_running = True
        self._has_ended = False
        self._end_ns = root.step.start_ns
        root.recording.on_write = self._on_write

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    @property
    def is_shown_as_running(self) -> bool:
        return self._shown_as_running

    def _on_write(self, step: Step) -> None:
        """Takes no lock, since the garbage collector may end a step at any point."""
        if step.role == "episode":
            return
        self.active_at = time.monotonic()
        if step.status == "running":
            self._running.add(step.id)
            return
        if step.parent == self.root.step.id:
            self._last = step
        if step.kind != "llm":
            self._results.extend(strings_in(step.content.get("result")))
        self._running.discard(step.id)

    def knows(self, text: str) -> bool:
        """Whether the text has come up in this task: as its subject, in a prompt or reply, or as a step's result."""
        calls = self.task.recent if self.task else ()
        seen = [normalized(result) for result in (self._subject or "", *self._results)]
        seen += [said for call in calls for said in (*call.texts, *call.pieces)]
        wanted = normalized(text)
        return any(wanted in said for said in seen)

    def has_given(self, text: str) -> bool:
        return text in self._results

    def rename(self, name: str) -> None:
        self.root.attributes[attr.TASK] = name if self.root.recording.settings.content else hidden(name)
        self._shown_as_running = False  # so that `resume` writes the new name

    def resume(self) -> None:
        self.active_at = time.monotonic()
        if not self._shown_as_running:
            self._shown_as_running, self._has_ended = True, False
            self.root.recording.write(replace(self._record(), status="running"), {})

    def pause(self) -> None:
        """Show it as ended in the store. The live export, which cannot take that back, is not told yet."""
        recording = self.root.recording
        if self._shown_as_running and not recording.silent:
            journal = recording.sink if recording.director else sinks.journal_for(recording.settings.store)
            journal.write((self._ended(),), Packer(self.root.step.unit))
        # A finished request is only kept for a `usage()` that follows it, or for a warning.
        self.root.requests = [request for request in self.root.requests if attr.UNSEEN in request.attributes]
        if self._shown_as_running and recording.director is not None:
            recording.director.call_paused()
        self._shown_as_running = False

    def end(self, error: BaseException | None = None) -> None:
        if error is not None:
            self.root.fail(error)
        elif self._has_ended:
            return
        for write_so_far in list(self.root.streams.values()):
            write_so_far()
        unseen.warn_if_any(self.root)
        self._shown_as_running, self._has_ended = False, True
        content, self.root.content = self.root.recording.kept(self.root.content), {}
        self.root.recording.write(self._ended().but(content=content), content)

    def close(self, error: BaseException | None = None) -> None:
        """End it for good."""
        self.end(error)
        recording = self.root.recording
        # These refer back to the episode, which would otherwise stay in memory until a full collection.
        recording.on_write, self.root.requests = None, ()
        if recording.director is not None:
            recording.director.call_ended(self._ended())

    def _ended(self) -> Step:
        step, last = self._record(), self._last
        # A task whose last step failed did not run to its end, unless that was a critic's way to reject a draft.
        if last is not None and last.status == "error" and last.review is None:
            step.attributes = {attr.ERROR_TYPE: last.attributes[attr.ERROR_TYPE], **step.attributes}
        if attr.ERROR_TYPE in step.attributes:
            return replace(step, status="error")
        return replace(step, status="interrupted" if self._running else "ok")

    def _record(self) -> Step:
        """It ends with its last step. Of two records of a step, the store keeps the one that ends later."""
        self._end_ns = max(self._end_ns, (self._last and self._last.end_ns) or 0) + 1
        return replace(self.root.step, end_ns=self._end_ns, attributes=dict(self.root.attributes), content={})


class Undecided(Recording):
    """Holds back a marked step until the first request inside it shows which task it belongs to."""

    def __init__(self, kind: Kind, given: dict[str, object]) -> None:
        super().__init__(settings.current())
        self.joins_host = False
        self.kind, self.given = kind, given
        # A framework makes the request in a task of its own, which has no earlier steps to go by.
        self.worker = process.worker()
        self.episode: AutomaticEpisode | None = None
        # A name for the task, if the step begins one and knows a better name than its prompt would give.
        self.task: str | None = None
        # Stands in for the episode's own step, as the parent.
        step = Step(new_id(8), new_id(16), None, None, "other", "", frames.now())
        self.root = Frame(self, None, step)
        self.held: list[tuple[Step, dict[str, Json]]] = []

    def write(self, step: Step, new_content: dict[str, Json]) -> None:
        if self.episode is None:
            self.held.append((step, new_content))
            if self.on_write is not None:
                self.on_write(step)
            return
        root = self.episode.root
        parent = root.step.id if step.parent == self.root.step.id else step.parent
        moved = replace(step, trace_id=root.step.trace_id, episode_id=root.step.episode_id, parent=parent)
        root.recording.write(moved, new_content)

    def join(self, episode: AutomaticEpisode) -> None:
        recording = episode.root.recording
        self.episode, self.episode_id, self.director = episode, recording.episode_id, recording.director
        self.root.streams = episode.root.streams
        held, self.held, self.on_write = self.held, [], None
        for step, content in held:
            self.write(step, content)
        if self.director is not None:
            # These have begun already, so a replay can only check them, as it does a `with` block.
            for step in {step.id: step for step, _ in held}.values():
                self.director.stand_in(StepCall(self, step, None, False, True))
