"""A step's content with no text in it, and still enough for the analysis to find exact repeats."""

from collections.abc import Callable, Mapping

from reflectrace.core.values import Json, hidden, text_of
from reflectrace.text.similarity import is_complaint


def content_digests(
    content: Mapping[str, Json], is_digest: Callable[[Json], bool] = lambda _: False
) -> dict[str, Json]:
    """A value for which `is_digest` holds stays as it is."""

    def digest_of(value: Json) -> Json:
        return value if is_digest(value) else hidden(value)

    digests = {key: digest_of(value) for key, value in content.items() if key != "traceback"}
    if "lessons" in content:
        lessons = content["lessons"] if isinstance(content["lessons"], list) else ()
        digests["lessons"] = [digest_of(lesson) for lesson in lessons if isinstance(lesson, str)]
    # A digest has no words to count, so feedback too short to be a complaint is left out here.
    feedback = content.get("feedback")
    if not is_digest(feedback) and not is_complaint(text_of(feedback)):
        digests.pop("feedback", None)
    return digests
