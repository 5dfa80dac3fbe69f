"""The review of a critique step, whether a decorator recorded it or it was imported."""

import re
from dataclasses import replace

from reflectrace.core import attributes as attr
from reflectrace.core.numbers import number
from reflectrace.core.values import TYPE, VALUE, Json, first, known, strings_in, text_of
from reflectrace.model import Review
from reflectrace.providers.replies import reply_in, run_output, thinking_in
from reflectrace.reviews import read_review
from reflectrace.reviews.drafts import last_text, state_in
from reflectrace.text.thinking import without_thinking


def review_in(result: Json, given: Json, pass_at: float | None) -> Review:
    """`given` is the critique's input. A critic in a graph returns a state: its fields count before its message."""
    if isinstance(output := run_output(result), dict) and output is not result:
        review = review_in(output, given, pass_at)
        # A prediction's reasoning decides nothing, and may be the only explanation.
        return replace(review, feedback=review.feedback or "\n".join(thinking_in(result)) or None)
    value, fields, words = _split_state(result, given)
    if isinstance(value, str):
        value = words
    review = read_review(fields if fields and words is not None and "messages" in value else value, pass_at)
    if not words:
        return review
    if review.passed is None and review.score is None and value != words and not reply_in(value):
        review = read_review(words, pass_at)
    # A lone field, such as a verdict, is feedback only if it was read as that.
    is_lone_field = bool(fields) and last_text(value) is None
    return review if is_lone_field else replace(review, feedback=review.feedback or without_thinking(words))


def words_in(result: Json, given: Json) -> str | None:
    """What the critic said, if that is one text: the result, a message, or the only field."""
    words = _split_state(result, given)[2]
    return words and without_thinking(words)


def says(pattern: re.Pattern[str], result: Json, given: Json, feedback: str | None) -> bool:
    """Whether the pattern of `--pass` is in what the critic said."""
    value, fields, words = _split_state(result, given)
    texts = [text_of(value) if words is None else without_thinking(words)]
    if fields and (words is None or "messages" in value):
        # The task and the draft pass through a state unchanged, and may quote the word for a pass.
        # A critic may also say the same twice, so its feedback and a verdict of a word or two stay.
        own = {
            key: item
            for key, item in fields.items()
            if item != first(state_in(given), key)
            or item == feedback
            or len(str(item).split(maxsplit=2)) <= 2
        }
        texts = [words, text_of(own or None), *strings_in(list(own.values()))]
    return any(pattern.search(text) for text in texts if text is not None)


def review_attributes(review: Review) -> dict[str, Json]:
    scores = {attr.SCORES_PREFIX + name: number(score) for name, score in (review.scores or {}).items()}
    return known({attr.PASSED: review.passed, attr.SCORE: number(review.score), **scores})


def _split_state(result: Json, given: Json) -> tuple[Json, dict[str, Json], str | None]:
    """The state, its fields other than the messages, and the critic's words."""
    value = state_in(run_output(result))
    if not isinstance(value, dict):
        return value, {}, last_text(value) or (value if isinstance(value, str) else None)
    fields = {key: item for key, item in value.items() if key not in ("messages", TYPE)}
    # A node may return the whole state, in which the history that it was handed ends with the draft.
    states = [state_in(given), *(given.values() if isinstance(given, dict) else ())]
    if (
        fields
        and value.get("messages")
        and any(value["messages"] == first(state, "messages") for state in states)
    ):
        value = fields
    words = last_text(value)
    if words is None and len(fields) == 1 and isinstance(only := next(iter(fields.values())), str):
        words = None if VALUE in value else only
    return value, fields, words
