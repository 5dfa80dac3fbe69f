"""Steps without the agent's text. Digests take its place, so the analysis can still find exact repeats."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, hidden, is_digest, text_of
from reflectrace.model import Episode, Step
from reflectrace.text.similarity import is_complaint

# Other instrumentations put prompts under names of their own, so only these are known to hold none.
_NAMES = {
    *(attr.OPERATION, attr.PROVIDER, attr.REQUEST_MODEL, attr.RESPONSE_MODEL, attr.RESPONSE_ID),
    *(attr.FINISH_REASONS, attr.SERVER, attr.ERROR_TYPE, attr.MEMORY_OPERATION, attr.OPENINFERENCE_KIND),
    *(attr.AGENT, attr.VARIANT, attr.SERIES, attr.RERUN, attr.ORIGIN, attr.FORKED_AT),
}


def without_content(episode: Episode) -> Episode:
    """For encoding as spans or records: the steps and findings are stripped, the attempts are not."""
    return replace(
        episode,
        steps=tuple(map(without_text, episode.steps)),
        # A finding's message may quote a critique or a lesson.
        findings=tuple(replace(finding, message="") for finding in episode.findings),
    )


def for_export(content: Mapping[str, Json]) -> dict[str, Json]:
    """Without a method's object. The user did not ask to record that, and only this store can replay it alone."""
    return {key: value for key, value in content.items() if key != "owner"}


def digest_of(value: Json) -> Json:
    return value if is_digest(value) else hidden(value)


def without_text(step: Step) -> Step:
    # A model may have chosen the names of a review's dimensions, so only their mean stays.
    attributes = {
        key: value
        for key, value in step.attributes.items()
        if _is_plain(key, value) and not key.startswith(attr.SCORES_PREFIX)
    }
    if step.review and step.review.score is not None:
        attributes[attr.SCORE] = step.review.score
    if attr.TASK in step.attributes:
        attributes[attr.TASK] = digest_of(step.attributes[attr.TASK])
    if step.role == "episode":
        attributes[attr.NO_CONTENT] = True
    return replace(step, attributes=attributes, content=content_digests(step.content, digest_of))


def _is_plain(key: str, value: Any) -> bool:
    return isinstance(value, int | float) or key in _NAMES or key.startswith(attr.LABEL_PREFIX)


def content_digests(content: Mapping[str, Json], hide: Callable[[Json], Json] = hidden) -> dict[str, Json]:
    digests = {key: hide(value) for key, value in content.items() if key != "traceback"}
    if "lessons" in content:
        lessons = content["lessons"] if isinstance(content["lessons"], list) else ()
        digests["lessons"] = [hide(lesson) for lesson in lessons if isinstance(lesson, str)]
    # A digest has no words to count, so feedback too short to be a complaint is left out here.
    feedback = content.get("feedback")
    if not is_digest(feedback) and not is_complaint(text_of(feedback)):
        digests.pop("feedback", None)
    return digests
