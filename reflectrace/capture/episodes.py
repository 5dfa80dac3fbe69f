"""The start of an episode: its labels, its id, and whether it continues an earlier call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from reflectrace.capture import definitions, interception, randomness, settings
from reflectrace.capture.arguments import Arguments
from reflectrace.capture.frames import Frame
from reflectrace.capture.interception import Identity
from reflectrace.capture.recording import History, Recording, new_id, series_history
from reflectrace.capture.specs import FAILED, Picker, Spec, run_option
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.numbers import count
from reflectrace.core.values import Json, digest, hidden, known, text_of
from reflectrace.recorded.credentials import MASK
from reflectrace.recorded.snapshot import Snapshots
from reflectrace.recorded.tasks import task_digest

Label: TypeAlias = str | int | Picker | None

_PROCESS = new_id(8)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EpisodeSpec(Spec):
    agent: Label = None
    variant: Label = None
    task: Label = None
    series: Label = None
    max_attempts: int | Picker | None = None
    labels: Mapping[str, object] | Picker | None = None
    # No call stands for it. Thousands may be open at once, and each may be ended and opened again.
    is_automatic: bool = False

    def open(self, parent: Frame | None, name: str, arguments: Arguments) -> Frame | None:
        recording = Recording(settings.current(), new_id(16), None if self.is_automatic else History())
        recording.joins_host = not self.is_automatic

        def option(key: str) -> Json:
            given = getattr(self, key)
            value = run_option(key, lambda: arguments.hand_to(given)) if callable(given) else given
            return None if value is FAILED else recording.snapshots.take(value)

        agent = _label(option("agent")) or recording.snapshots.text(name)
        variant = _label(option("variant")) or recording.snapshots.take(recording.settings.variant)
        identity = (self, arguments.owner, agent, variant)
        if parent and any(around.identity == identity and around.running for around in parent.outwards()):
            return None  # the function has called itself, and the episode goes on
        given = recording.snapshots.arguments(arguments.given())
        task, series = _label(option("task")) or task_digest(given), _label(option("series"))
        rerun = {}
        if interception.session is not None:
            rerun = interception.session.adopt_episode(
                recording, parent, Identity(agent, variant, task, series, given)
            )
        elif series is not None:
            recording.episode_id = digest(repr((series, agent, variant, self._own_task(task, arguments))), 16)
            recording.history = series_history(recording.episode_id)
        own = option("labels")
        labels = recording.snapshots.take(recording.settings.labels) | (own if isinstance(own, dict) else {})
        about: dict[str, Any] = {
            attr.AGENT: agent,
            attr.VARIANT: variant,
            attr.TASK: task if recording.settings.content else hidden(task),
            attr.SERIES: series,
            attr.FUNCTION: arguments.signature.function,
            attr.MAX_ATTEMPTS: count(option("max_attempts")),
            attr.NO_CONTENT: None if recording.settings.content else True,
            **{attr.LABEL_PREFIX + key: _label(value) for key, value in labels.items()},
            attr.AUTOMATIC: self.is_automatic or None,
            **(interception.automatic.episode_attributes(recording) if interception.automatic else {}),
            **rerun,
        }
        content = {"input": given} if given else {}
        if arguments.signature.is_method and recording.settings.content:
            with faults.guarded("record the object of an episode's method"):
                content |= known({"owner": definitions.owner_of(arguments, recording.settings.mask)})
        states = randomness.current() if recording.settings.content and not self.is_automatic else None
        frame = Frame.open(
            recording, parent, "other", agent, role="episode", attributes=about, content=content
        )
        frame.identity, frame.random_states = identity, states
        return frame

    def _own_task(self, task: str | None, arguments: Arguments) -> object:
        """What tells the tasks of a series apart, where the recorded task does not."""
        if task is None and arguments.owner is not None:
            faults.warn_once(
                "reflectrace found no task for a series, so it groups the calls on one object",
                "give task= beside series=",
            )
            return _PROCESS, arguments.owner
        if task is None or MASK not in task:
            return task
        given = (
            run_option("task", lambda: arguments.hand_to(pick)) if callable(pick := self.task) else self.task
        )
        return Snapshots(mask=str).take(arguments.given() if given is None else given)


def _label(value: Json) -> str | None:
    return task_digest({"": value}) if isinstance(value, dict | list) else text_of(value)
