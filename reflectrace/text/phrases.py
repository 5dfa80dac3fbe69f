"""Small pieces of the sentences that explain verdicts and findings."""

from collections.abc import Iterable

from reflectrace.text.similarity import squeezed

# Longer lists of attempts end in "and N more".
_MOST_LISTED = 6


def attempts_phrase(indexes: Iterable[int]) -> str:
    """`attempt 2`, `attempts 3 and 5`, `attempts 3 to 7`."""
    numbers = sorted(set(indexes))
    if len(numbers) == 1:
        return f"attempt {numbers[0]}"
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"attempts {numbers[0]} to {numbers[-1]}"
    listed = [str(number) for number in numbers[:_MOST_LISTED]]
    last = f"{len(numbers) - _MOST_LISTED} more" if len(numbers) > _MOST_LISTED else listed.pop()
    return f"attempts {', '.join(listed)} and {last}"


def repeat_phrase(indexes: Iterable[int], *, nearly: bool = False) -> str:
    """`Attempt 2 repeats`, `Attempts 3 and 5 nearly repeat`."""
    subject = attempts_phrase(indexes).capitalize()
    return (
        f"{subject} {'nearly repeat' if nearly else 'repeat'}{'' if subject.startswith('Attempts') else 's'}"
    )


def score_phrase(score: float) -> str:
    return f"{score:.0f}" if abs(score) >= 1000 else f"{score:.3g}"


def quoted(text: str, width: int = 70) -> str:
    flat = squeezed(text[: width * 4])
    return f'"{flat}"' if len(flat) <= width else f'"{flat[: width - 1]}…"'
