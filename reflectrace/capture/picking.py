"""Pick what matters out of recorded values: a reply's text, the lessons in a record, a task's name."""

from reflectrace.core.values import TYPE, VALUE, Json, digest, is_opaque, plain, text_of
from reflectrace.providers.messages import reply_text

# What the text of a lesson is called, as an argument or a field, the likeliest first.
LESSON_NAMES = (
    *("new", "new_text", "new_lesson", "lesson", "lessons", "reflection", "reflections", "insight", "text"),
    *(
        "content",
        "page_content",
        "note",
        "memory",
        "memories",
        "entry",
        "value",
        "document",
        "documents",
        "results",
    ),
)
_TASK_WIDTH = 100


def unwrapped(value: Json) -> str | None:
    """The text of a completion or a message object; None for any other value."""
    if not isinstance(value, dict) or VALUE in value:
        return None
    if "choices" in value or value.get("object") == "response" or ("role" in value and "content" in value):
        return reply_text(plain(value))
    if str(value.get(TYPE)).endswith(("Message", "MessageChunk")) and "content" in value:
        return reply_text({"role": "assistant", "content": plain(value["content"])})
    return None


def lessons_in(value: Json) -> list[str]:
    if isinstance(value, dict) and value.get(TYPE) in ("tuple", "set", "frozenset", "deque"):
        value = value[VALUE]
    if isinstance(value, list):
        return [text for item in value for text in _lessons_of_record(item)]
    return _lessons_of_record(value)


def _lessons_of_record(record: Json) -> list[str]:
    if isinstance(record, dict) and record.get(TYPE) == "tuple":
        # A search result with its score, or a key with its text.
        return sorted(lessons_in(record), key=len)[-1:]
    if isinstance(record, dict) and (name := next((name for name in LESSON_NAMES if record.get(name)), None)):
        return lessons_in(record[name])
    if isinstance(record, list):
        return lessons_in(record)
    empty = isinstance(record, dict) and not any(plain(item) for key, item in record.items() if key != TYPE)
    text = text_of(record) if isinstance(record, str | dict) and not empty else None
    return [text] if text and text.strip() else []


def task_digest(arguments: dict[str, Json]) -> str | None:
    """Readable, and different for different arguments even where they start alike."""
    whole = " · ".join(text for value in arguments.values() if (text := _flat(value)))
    flat = " ".join(whole[: _TASK_WIDTH * 10].split())
    if len(flat) <= _TASK_WIDTH and len(whole) <= _TASK_WIDTH * 10:
        return flat or None
    return f"{flat[: _TASK_WIDTH - 11]}… #{digest(whole, 4)}"


def _flat(value: Json) -> str:
    if value is None or is_opaque(value):
        return ""
    if isinstance(value, dict) and VALUE in value:
        return _flat(value[VALUE])
    if isinstance(value, dict):
        return ", ".join(
            f"{key}: {text}" for key, item in value.items() if key != TYPE and (text := _flat(item))
        )
    return ", ".join(filter(None, map(_flat, value))) if isinstance(value, list) else str(value)
