"""A name for an episode's task, made of the arguments that it was called with."""

from reflectrace.core.values import TYPE, VALUE, Json, digest, is_opaque

_TASK_WIDTH = 100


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
