"""What a replay or fork compared, what it took on trust, and what it let go live."""

from collections import Counter
from dataclasses import dataclass, field

from reflectrace.text.phrases import counted


@dataclass(slots=True, kw_only=True)
class Checked:
    """The counts of one run. They grow while it runs."""

    # Model requests that matched a recorded one, and were answered from the recording.
    requests_compared: int = 0
    # Recorded model requests that were not: those inside a step that was served whole, and those never captured.
    requests_not_compared: int = 0
    # Steps that gave their recorded result without running, and by name those that are no tool or memory.
    steps_served: int = 0
    unchecked_steps: dict[str, int] = field(default_factory=dict)
    # Steps that ran for real, by name: those with `replay="live"`, and those past the point of a fork.
    live_steps: dict[str, int] = field(default_factory=dict)
    live_requests: int = 0
    # Of those, in a fork that edits prompts: the edited ones, and those left alone because their kind was not known.
    requests_edited: int = 0
    requests_of_unknown_kind: int = 0
    # Connections and gRPC methods that carried something which reflectrace cannot read.
    live_connections: int = 0
    # The kinds of text that differed from the recording and were let pass.
    varying: list[str] = field(default_factory=list)
    # Workers in other processes took part, and what they did is not in these counts.
    partial: bool = False

    def __str__(self) -> str:
        summary = f"Compared {counted(self.requests_compared, 'request')} with the recording"
        if self.steps_served:
            summary += f", and took the results of {counted(self.steps_served, 'step')} from it"
        lines = [f"{summary}."]
        if self.unchecked_steps:
            lines.append(f"Not run, and matched by their arguments only: {_names(self.unchecked_steps)}.")
        if self.requests_not_compared:
            lines.append(f"Not compared: {counted(self.requests_not_compared, 'recorded request')}.")
        if live := self._live():
            lines.append(f"Ran live: {'; '.join(live)}.")
        if self.requests_edited:
            lines.append(f"Edited the prompt of {counted(self.requests_edited, 'request')}.")
        if self.varying:
            lines.append(f"Treated as varying: {', '.join(self.varying)}.")
        if self.partial:
            lines.append("What workers in other processes did is not counted.")
        return "\n".join(lines)

    def _live(self) -> list[str]:
        parts = []
        if self.live_requests:
            parts.append(counted(self.live_requests, "model request"))
        if self.live_steps:
            parts.append(f"{counted(sum(self.live_steps.values()), 'step')} ({_names(self.live_steps)})")
        if self.live_connections:
            parts.append(f"{counted(self.live_connections, 'connection')} that reflectrace cannot read")
        return parts


def saw_every_call(checked: Checked) -> bool:
    """Whether "the same calls" can be said of a replay that did not diverge."""
    unseen = checked.unchecked_steps, checked.requests_not_compared, checked.live_steps
    return not (any(unseen) or checked.live_connections or checked.partial)


def count(names: dict[str, int], name: str) -> None:
    names[name] = names.get(name, 0) + 1


def _names(counts: dict[str, int]) -> str:
    return ", ".join(
        name if times == 1 else f"{name} {times} times" for name, times in Counter(counts).most_common()
    )
