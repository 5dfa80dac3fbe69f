"""Facts that are stated in a line of the loop, where there is no function to decorate."""

import re
from collections.abc import Mapping

from reflectrace.capture import frames, interception, reported, settings
from reflectrace.capture.frames import Frame
from reflectrace.capture.interception import recording_for
from reflectrace.capture.recording import Recording
from reflectrace.capture.specs import record_review, truth
from reflectrace.core import attributes as attr
from reflectrace.core import faults
from reflectrace.core.faults import guarded
from reflectrace.core.numbers import count, number
from reflectrace.core.values import text_of
from reflectrace.model import Review
from reflectrace.providers.usage import Tokens

_EPISODE_ID = re.compile(r"[0-9a-f]{32}")


def _is_on() -> bool:
    return frames.current.get() is not None or not settings.disabled()


def episode_id() -> str | None:
    """The id of the episode that is running here, or None."""
    frame = frames.current.get()
    return frame.recording.episode_id if frame else None


def review(
    passed: bool | None = None,
    score: float | None = None,
    feedback: str | None = None,
    *,
    scores: Mapping[str, float] | None = None,
) -> None:
    """Record a review of the latest draft. Inside a critique, this is that critique's review."""
    with guarded("record a review"):
        if not _is_on():
            return
        parent = interception.parent_for_note()
        known = {name: real for name, value in (scores or {}).items() if (real := number(value)) is not None}
        recording = recording_for(parent)
        words = feedback if isinstance(feedback, str | None) else text_of(recording.snapshots.take(feedback))
        given = Review(truth(passed), number(score), known or None, words)
        if parent is not None and parent.step.kind == "critique" and parent.running:
            parent.reviews = [*parent.reviews, given]
            return
        frame = Frame.open(recording, parent, "critique", "review", brief=True)
        record_review(frame, given)
        if "feedback" in frame.content:
            frame.content["result"] = frame.content["feedback"]
        frame.end()


def outcome(correct: bool | None, episode: str | None = None) -> None:
    """Record the truth from outside the loop, such as hidden tests or a gold answer.

    Args:
        correct: Whether the current attempt is right.
        episode: A whole id, as `episode_id()` gives it, to grade that episode's result at any later time.
    """
    with guarded("record an outcome"):
        parent = frames.current.get()
        if not _is_on():
            return
        if episode is None:
            parent = interception.parent_for_note()
        if episode is None and (parent is None or parent.recording.episode_id is None):
            faults.warn_once(
                "reflectrace cannot tell what outcome() grades", "outside an episode, pass episode="
            )
        if episode is None:
            frame = Frame.open(recording_for(parent), parent, "other", "outcome", role="outcome", brief=True)
        elif not _EPISODE_ID.fullmatch(episode := str(episode).strip().lower()):
            faults.warn_once("reflectrace ignores outcome(episode=)", "give all 32 digits of the id")
            return
        else:
            own = parent is not None and episode == episode_id()
            recording = recording_for(parent) if own else Recording(settings.current(), episode)
            if not own and interception.session is not None:
                interception.session.adopt(recording)
            flag = {attr.OF_RESULT: True}
            frame = Frame.open(
                recording,
                parent if own else None,
                "other",
                "outcome",
                role="outcome",
                attributes=flag,
                brief=True,
            )
        frame.attributes[attr.CORRECT] = truth(correct)
        frame.end()


def usage(
    model: str | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    *,
    cache_read_tokens: int | None = None,
    cache_write_tokens: int | None = None,
    reasoning_tokens: int | None = None,
    cost_usd: float | None = None,
    provider: str | None = None,
) -> None:
    """Record one request to a model that is not captured by itself.

    Input tokens include the cached ones, and output tokens the reasoning ones. Without `cost_usd`, the cost
    comes from the price table.
    """
    with guarded("record usage"):
        if _is_on():
            parent = interception.parent_for_note()
            tokens = Tokens(
                count(input_tokens),
                count(output_tokens),
                count(cache_read_tokens),
                count(cache_write_tokens),
                count(reasoning_tokens),
            )
            reported.from_usage_call(recording_for(parent), parent, model, provider, tokens, number(cost_usd))
