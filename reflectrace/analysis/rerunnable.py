"""Which episodes can be run again, and at which of their steps they can be forked."""

from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from reflectrace.model import Episode, Step


def why_not_replayable(episode: Episode) -> str | None:
    """Completes "Episode 3f2a ...". None where the recording does not rule out a replay or fork."""
    call = next((step for step in episode.steps if step.role == "episode"), None)
    if call is not None and attr.SOURCE in call.attributes:
        return (
            "was imported from another instrumentation's trace, which does not hold the exact requests and"
            " results, so no code can be run against it. Record it with `reflectrace run` or @rt.episode."
        )
    if call is None or attr.UNTIMED in call.attributes:
        return "was not recorded by @rt.episode or `reflectrace run`, so no code can be run against it."
    if any(attr.NO_CONTENT in step.attributes for step in episode.steps):
        return "has no text to replay: it was recorded, exported or imported without its text."
    return None


def check_replayable(episode: Episode) -> None:
    if reason := why_not_replayable(episode):
        raise ReflectraceError(f"Episode {episode.id[:8]} {reason}")


def check_whole(episode: Episode) -> None:
    """For a replay, which needs the recording to its end."""
    if episode.status == "running":
        raise ReflectraceError(f"Episode {episode.id[:8]} is still running: wait for it to end.")


def is_stated(step: Step) -> bool:
    """Whether `review()` or `usage()` recorded the step. It is then no call, and cannot be replayed or changed."""
    return "input" not in step.content and (
        step.kind == "llm" or (step.kind, step.name) == ("critique", "review")
    )


def why_not_forkable(step: Step) -> str | None:
    """Completes "Step 7fb10b ...". None for a step at which a fork can start."""
    if step.role in ("episode", "attempt"):
        return f"stands for a whole {step.role}"
    if attr.SOURCE in step.attributes:
        return "was recorded by another instrumentation, and a fork cannot see it"
    if attr.UNSEEN in step.attributes:
        return "is a request through a client that reflectrace cannot read, answer or change"
    if step.role == "outcome" or is_stated(step):
        stated_by = step.role or ("usage" if step.kind == "llm" else "review")
        return f"only states a result, through rt.{stated_by}(), and is no call that a fork could change"
    return None


def can_fork_at(step: Step) -> bool:
    return why_not_forkable(step) is None


def check_forkable(episode: Episode, step: Step) -> None:
    """The error names the step around this one, or else the nearest that would do."""
    if (reason := why_not_forkable(step)) is None:
        return
    calls = [other for other in episode.steps if can_fork_at(other)]
    around = [other for other in calls if other.id == step.parent]
    later = [other for other in calls if other.start_ns >= step.start_ns]
    nearest = next(iter(around or later or calls[::-1]), None)
    advice = (
        f"The nearest that can be forked at is {nearest.id[:6]}." if nearest else "The episode made no call."
    )
    raise ReflectraceError(f"Step {step.id[:6]} {reason}. {advice}")
