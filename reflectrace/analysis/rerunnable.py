"""Which episodes can be run again, and at which of their steps they can be forked."""

from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode, Step


def check_replayable(episode: Episode) -> None:
    calls = [step for step in episode.steps if step.role == "episode"]
    name = f"Episode {episode.id[:8]}"
    if not calls or attr.UNTIMED in calls[0].attributes:
        raise ReflectraceError(f"{name} was not recorded by @rt.episode, so no code can be run against it.")
    if attr.NO_CONTENT in calls[0].attributes:
        raise ReflectraceError(
            f"{name} was recorded without its text: record it again without content=False."
        )


def is_stated(step: Step) -> bool:
    """Whether `review()` or `usage()` recorded the step. It is then no call, and cannot be replayed or changed."""
    return "input" not in step.content and (
        step.kind == "llm" or (step.kind, step.name) == ("critique", "review")
    )


def can_fork_at(step: Step) -> bool:
    return step.role is None and not is_stated(step)
