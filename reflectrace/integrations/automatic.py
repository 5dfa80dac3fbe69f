"""Put what happens outside any episode into automatic ones, one for each task."""

import os
import sys
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from reflectrace.analysis.loop.inference.calls import Call
from reflectrace.analysis.loop.inference.episodes import MOST_OPEN_TASKS, Task, TaskFinder
from reflectrace.capture import interception, settings, sinks, steps, unseen
from reflectrace.capture.arguments import NO_ARGUMENTS, Arguments
from reflectrace.capture.episodes import EpisodeSpec
from reflectrace.capture.frames import Frame
from reflectrace.capture.interception import Asked, Identity, Route
from reflectrace.capture.posts import Posts
from reflectrace.capture.recording import Recording
from reflectrace.capture.specs import Spec
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.errors import DivergenceError
from reflectrace.core.values import Json, first, strings_in
from reflectrace.integrations import process
from reflectrace.integrations.episode import AutomaticEpisode, Undecided
from reflectrace.integrations.options import Options
from reflectrace.model import Step
from reflectrace.providers.api import FOLLOW_UP
from reflectrace.providers.messages import Message
from reflectrace.providers.registry import ModelRequest
from reflectrace.recorded.snapshot import Snapshots

# An episode with no step for this long ends. A later request of its task opens it again, until it is forgotten.
IDLE_S, FORGOTTEN_S = 120.0, 3600.0
# The oldest tasks are forgotten sooner when their latest requests add up to more than this.
MOST_BYTES = 32 * 1024 * 1024
_TICK_S = 1.0
# Of a step's arguments, this many texts are looked at to find its task.
_MOST_TEXTS = 8
_DRAFTING = ("plan", "generate")


class AutomaticEpisodes:
    """A worker is a thread or an asyncio task. Its current episode is that of its latest step."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._attributes = options.attributes()
        self.forget_all()

    def forget_all(self) -> None:
        """A forked child starts afresh: the episodes so far are its parent's."""
        self._lock = threading.RLock()
        self._finder = TaskFinder()
        # The least recently used first.
        self._open: OrderedDict[AutomaticEpisode, None] = OrderedDict()
        self._by_task: dict[Task, AutomaticEpisode] = {}
        self._current: dict[Any, AutomaticEpisode] = {}
        self._size = 0
        # Replies wait here for the lock, since the garbage collector may end a request at any point.
        self._replies: deque[tuple[Task, Call, Message, str | None]] = deque()
        self._thread = threading.local()
        self._is_watched = False

    def episode_attributes(self, recording: Recording) -> dict[str, Any]:
        self.options.note("episode", str(recording.sink.store), str(recording.episode_id))
        return self._attributes

    def route(
        self, asked: ModelRequest, parent: Frame | None, send: Callable[[Frame], Route | None]
    ) -> Route | None:
        waiting = parent.recording if parent and isinstance(parent.recording, Undecided) else None
        if (parent is not None and waiting is None) or settings.disabled():
            return send(parent) if parent else None
        call = Call(asked.body)
        with self._lock:
            episode = waiting.episode if waiting else None
            if asked.target.operation in ("embeddings", FOLLOW_UP) or not call.messages:
                given = {"input": first(asked.body, "input", "content", "inputText", "prompt")}
                episode, task = (
                    episode or self._episode_for_step(asked.target.operation, given, waiting),
                    None,
                )
            else:
                episode = self._episode_for_request(call, asked, waiting)
                task = episode.task
            self._enter(episode, waiting)
            self._size += len(asked.http.body) - episode.size
            episode.size = len(asked.http.body)
            route = send(parent or episode.root)
            self._forget_the_oldest()
        if route is not None:
            self.sending().add(route.exchange.frame)
        if route is not None and task is not None:
            route.exchange.frame.on_message = partial(self._on_reply, task, call)
        return route

    def parent_for_step(self, spec: Spec, name: str, arguments: Arguments) -> Frame:
        given = arguments.given()
        with self._lock:
            current = self._source_of(given, spec.kind in _DRAFTING) or self._current.get(process.worker())
            director = current and current.root.recording.director
            # A replay has to know a step's episode before it can serve the step from the recording.
            if current and director and given:
                recorded = current.root.recording.snapshots.arguments(given)
                if director.expects(spec.kind, name, recorded):
                    return self._enter(current).root
            if spec.kind in ("tool", "memory"):
                return self._enter(self._episode_for_step(name, given)).root
        waiting = Undecided(spec.kind, given)
        waiting.on_write = partial(self._on_held_step, waiting)
        return waiting.root

    def prepare_to_serve(self, parent: Frame, spec: Spec, name: str, arguments: Arguments) -> None:
        """A tool cannot wait for the first request to show its episode, so the recordings have to show it."""
        waiting, session = parent.recording, interception.session
        has_effects = spec.replay == "recorded" or (spec.replay is None and spec.kind in ("tool", "memory"))
        if not (has_effects and session and isinstance(waiting, Undecided) and waiting.episode is None):
            return
        asked = Asked(spec.kind, name, waiting.snapshots.arguments(arguments.given()))
        held = (Asked(step.kind, step.name, step.content.get("input")) for step, _ in waiting.held)
        outermost = next(held, asked)
        with self._lock:
            episode = self._source_of(waiting.given, waiting.kind in _DRAFTING, waiting)
            episode = episode or self._current.get(waiting.worker)
            director = episode and episode.root.recording.director
            goes_on = director and director.expects(*outermost)
            is_expected = director and goes_on and director.expects(*asked)
            opening = None if is_expected else session.opening_with(outermost, asked)
            if opening is None and not goes_on and not (director and director.spends):
                # Its director will refuse the call, and can say how that differs from the recorded one.
                opening = session.opening_with(outermost, outermost)
            if opening is not None:
                episode = self._start(opening.opener, opening.given, waiting, opening.task)
            if episode is None:
                raise DivergenceError(f"The code called {name}, and no recording begins with such a call.")
            self._enter(episode, waiting)

    def parent_if_continued(self, given: dict[str, Any]) -> Frame | None:
        """The current episode, if a step is given one of its results, and nothing that has not come up in it."""
        texts = _texts_in(given)
        with self._lock:
            current = self._current.get(process.worker())
            if current and any(map(current.has_given, texts)) and all(map(current.knows, texts)):
                return self._enter(current).root
        return None

    def resume(self, waiting: Undecided, call_ids: list[str]) -> None:
        """Join the episode in which the model asked for these tool calls. They will run before any request."""
        with self._lock:
            if source := self._source_of({"calls": call_ids}, False, waiting):
                self._enter(source, waiting)

    def parent_for_note(self) -> Frame:
        with self._lock:
            return self._enter(self._current.get(process.worker()) or self._start(None, {})).root

    def writing(self, data: bytes | bytearray | memoryview) -> None:
        if self.sending():
            return
        posts = vars(self._thread).setdefault("posts", Posts())
        if posts.is_for_a_model(data) and not settings.disabled():
            unseen.add(self.parent_for_note(), unseen.HTTP)

    def sending(self) -> set[Frame]:
        requests = self._thread.requests = {
            request for request in getattr(self._thread, "requests", ()) if request.running
        }
        return requests

    def _on_held_step(self, waiting: Undecided, step: Step) -> None:
        """A step that made no request that we could read is placed by its arguments."""
        if step.parent == waiting.root.step.id and step.status != "running":
            with self._lock:
                episode = self._episode_for_step(step.name, waiting.given, waiting, step.kind in _DRAFTING)
                self._enter(episode, waiting)

    def _on_reply(self, task: Task, call: Call, reply: Message, reply_id: str | None) -> None:
        self._replies.append((task, call, reply, reply_id))

    def _take_replies(self) -> None:
        while self._replies:
            self._finder.answered(*self._replies.popleft())

    def _source_of(
        self, given: dict[str, Any], drafts: bool, waiting: Undecided | None = None
    ) -> AutomaticEpisode | None:
        """The episode whose reply a step is given. A step that drafts may be given a lesson from another task."""
        self._take_replies()
        current = self._current.get(_worker(waiting))
        task = None if drafts else self._finder.source_of(_texts_in(given), current.task if current else None)
        return self._by_task.get(task) if task else None

    def _episode_for_request(
        self, call: Call, asked: ModelRequest, waiting: Undecided | None
    ) -> AutomaticEpisode:
        self._take_replies()
        current = self._current.get(_worker(waiting))
        episode = waiting.episode if waiting else None
        if episode is None or episode.task is None:
            task = self._finder.assign(call, current.task if current else None)
            if task in self._by_task:
                return episode or self._by_task[task]
            # Neither a critique nor a reflection begins a task.
            follows = waiting is not None and waiting.kind in ("critique", "reflect")
            follows = follows or (current is not None and self._is_retry_in_a_fork(current, task))
            episode = episode or (current if current and (follows or current.task is None) else None)
            if episode is None or episode.task is None:
                return self._begin(task, episode, asked, waiting)
            self._finder.close(task)
        episode.task.recent.append(call)
        return episode

    def _is_retry_in_a_fork(self, current: AutomaticEpisode, task: Task) -> bool:
        """With its feedback taken out, a revision looks like a new run of the task. The recordings tell them apart."""
        director, session, about = (
            current.root.recording.director,
            interception.session,
            current.root.attributes,
        )
        if not (session and director and director.spends and current.task):
            return False
        run = Identity(about[attr.AGENT], about.get(attr.VARIANT), task.name, None, {"prompt": task.question})
        return task.opening.has_task_of(current.task.opening) and not session.awaits(run)

    def _begin(
        self, task: Task, episode: AutomaticEpisode | None, asked: ModelRequest, waiting: Undecided | None
    ) -> AutomaticEpisode:
        """`episode` is one that the steps before the task's first request have opened."""
        # Masked before it is shortened, since half of a secret is no longer recognised.
        name = waiting.task if waiting else None
        name = name or Task(Call(Snapshots(settings.current().mask).take(asked.body))).name
        if episode is None:
            try:
                episode = self._start(None, {"prompt": task.question}, waiting, name)
            except BaseException:
                self._finder.close(task)
                raise
        elif name is not None:
            episode.rename(name)
        episode.task, self._by_task[task] = task, episode
        return episode

    def _episode_for_step(
        self, name: str, given: dict[str, Any], waiting: Undecided | None = None, drafts: bool = False
    ) -> AutomaticEpisode:
        """By default the current one, unless that began with this very step, which now has another subject."""
        if source := self._source_of(given, drafts, waiting):
            return source
        current = self._current.get(_worker(waiting))
        if current is None:
            return self._start(name, given, waiting)
        if current.opener == name and (drafts or current.task is not None):
            subject = _subject_of(given)
            if subject is not None and not current.knows(subject):
                return self._start(name, given, waiting)
        return current

    def _start(
        self,
        opener: str | None,
        given: dict[str, Any],
        waiting: Undecided | None = None,
        task: str | None = None,
    ) -> AutomaticEpisode:
        agent = self.options.agent or process.name()
        spec = EpisodeSpec(kind="other", role="episode", agent=agent, task=task, is_automatic=True)
        call = steps.start(spec, agent, Arguments(NO_ARGUMENTS.signature, (), given), None)
        if call is None:
            raise RuntimeError("the episode could not be started")
        try:
            if waiting is not None:
                call.frame.step = replace(call.frame.step, start_ns=waiting.root.step.start_ns)
            episode = AutomaticEpisode(call.frame, opener, _subject_of(given))
            self._open[episode] = None
        except BaseException as interruption:  # nobody else knows of it yet, and would end it
            call.cut_short(interruption)
            raise
        if not self._is_watched:
            self._is_watched = True
            process.at_exit(self._exit)
            threading.Thread(target=self._watch, name="reflectrace-episodes", daemon=True).start()
        return episode

    def _enter(self, episode: AutomaticEpisode, waiting: Undecided | None = None) -> AutomaticEpisode:
        worker = _worker(waiting)
        if (before := self._current.get(worker)) is not episode:
            if before is None and worker is process.worker():
                process.when_done(worker, self.leave)
            self.leave(worker)
            self._current[worker] = episode
            episode.workers += 1
        if episode in self._open:
            self._open.move_to_end(episode)
        episode.resume()
        if waiting is not None and waiting.episode is None:
            waiting.join(episode)
        return episode

    def job(self) -> AbstractContextManager[None]:
        return process.job(self.leave)

    def leave(self, worker: object = None) -> None:
        """The worker has finished, or has turned to another task."""
        with faults.guarded("end an episode"), self._lock:
            if episode := self._current.pop(worker or process.worker(), None):
                episode.workers -= 1
                if not episode.workers and not episode.is_busy:
                    episode.pause()

    def _forget_the_oldest(self) -> None:
        for task in self._finder.overdue():
            self._close(self._by_task[task])
        while len(self._open) > MOST_OPEN_TASKS or self._size > MOST_BYTES:
            idle = (episode for episode in self._open if not episode.is_busy and not episode.workers)
            if (oldest := next(idle, None)) is None:
                return
            self._close(oldest)

    def _close(self, episode: AutomaticEpisode, error: BaseException | None = None) -> None:
        del self._open[episode]
        self._size -= episode.size
        if episode.task is not None:
            self._finder.close(episode.task)
            del self._by_task[episode.task]
        if episode.workers:
            self._current = {worker: own for worker, own in self._current.items() if own is not episode}
        episode.close(error)

    def _watch(self) -> None:
        while self._is_watched:
            time.sleep(_TICK_S)
            with faults.guarded("end an idle episode"):
                self.end_idle(time.monotonic())

    def end_idle(self, now: float) -> None:
        with self._lock:
            for worker in [worker for worker in self._current if process.is_done(worker)]:
                self.leave(worker)
            for episode in [episode for episode in self._open if not episode.is_busy]:
                if now - episode.active_at > FORGOTTEN_S:
                    self._close(episode)
                elif now - episode.active_at > IDLE_S:
                    episode.end()
                elif not episode.workers:
                    episode.pause()

    def flush(self) -> None:
        with self._lock:
            for episode in [episode for episode in self._open if not episode.is_busy]:
                episode.end()

    def close_all(self, error: BaseException | None = None) -> None:
        """`error` has ended the program, and with it the tasks that were being worked on."""
        with faults.guarded("end its episodes"), self._lock:
            episodes, self._is_watched = list(self._open), False
            for episode in episodes:
                was_cut_short = episode.is_shown_as_running or episode is episodes[-1]
                self._close(episode, error if was_cut_short else None)

    def _exit(self) -> None:
        if self._open:
            error = process.uncaught_error()
            # A divergence has failed its own request, which may belong to none of the open episodes.
            self.close_all(None if isinstance(error, DivergenceError) else error)
            # The live export may have done its own waiting at exit already.
            if live := sys.modules.get("reflectrace_exporters.otlp.live"):
                live.flush()


def _worker(waiting: Undecided | None) -> Any:
    return waiting.worker if waiting else process.worker()


def _texts_in(given: dict[str, Any]) -> list[str]:
    recorded: Json = Snapshots(mask=str).arguments(given) if given else None
    return list(islice((text for text in strings_in(recorded) if text.strip()), _MOST_TEXTS))


def _subject_of(given: dict[str, Any]) -> str | None:
    return next(iter(_texts_in(given)), None)


def _after_fork() -> None:
    if isinstance(interception.automatic, AutomaticEpisodes):
        interception.automatic.forget_all()


def _flush() -> None:
    if isinstance(interception.automatic, AutomaticEpisodes):
        interception.automatic.flush()


sinks.before_flush.append(_flush)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
