"""The lessons in a recorded value that a memory step was given or gave."""

from reflectrace.core.values import TYPE, VALUE, Json, plain, text_of

# What the text of a lesson is called, as an argument or a field, the likeliest first.
LESSON_NAMES = (
    "new new_text new_lesson lesson lessons reflection reflections insight text content page_content note"
    " memory memories entry value document documents results"
).split()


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
