"""How the time to compare and lay out a diff grows with its size. Run: python benchmarks/diff.py"""

import json
import random
from collections.abc import Callable
from time import process_time
from typing import Any

from reflectrace.analysis.diff import diff_attempts, similarity_grid
from reflectrace.analysis.episode import analyse
from reflectrace.importers.plain_log import episode_steps
from reflectrace.model import Episode
from reflectrace.render.diff.comparison import render_comparison

GROWTH = 10
chance = random.Random(0)
WORDS = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 8))) for _ in range(5000)]
# Word frequencies fall off as they do in English, so unrelated texts still share their commonest words.
WEIGHTS = [1 / rank for rank in range(1, len(WORDS) + 1)]
Attempts = list[dict[str, Any]]


def words(count: int) -> list[str]:
    return chance.choices(WORDS, WEIGHTS, k=count)


def edited(items: list[Any], new: Callable[[], Any]) -> list[Any]:
    """One item in a hundred is replaced, dropped or followed by another."""
    return [
        result
        for item in items
        for result in ([item] if chance.random() > 0.01 else chance.choice([[new()], [], [item, new()]]))
    ]


def drafts(
    unit: Callable[[], Any], join: Callable[[Any], str], *, related: bool
) -> Callable[[int], Attempts]:
    def make(size: int) -> Attempts:
        left = [unit() for _ in range(size * 500 // len(join([unit() for _ in range(500)]).encode()))]
        right = edited(left, unit) if related else [unit() for _ in left]
        return [{"output": join(left)}, {"output": join(right)}]

    return make


def runs(call: Callable[[], str], *, related: bool) -> Callable[[int], Attempts]:
    def turn() -> list[dict[str, str]]:
        texts = {"thought": " ".join(words(20)), "action": call(), "observation": " ".join(words(60))}
        return [{"kind": kind, "text": text} for kind, text in texts.items()]

    def make(size: int) -> Attempts:
        left = [turn() for _ in range(size // 2)]
        right = edited(left, turn) if related else [turn() for _ in left]
        return [{"steps": [step for one in side for step in one]} for side in (left, right)]

    return make


def sentence() -> str:
    return " ".join(words(12)) + chance.choice([". ", ". ", ". ", ".\n\n"])


def statement() -> str:
    return "    {} = {}({}, {})\n".format(*words(4))


def search() -> str:
    return f"Search[{' '.join(words(3))}]"


CASES = {
    "prose, edited": (drafts(sentence, "".join, related=True), 200_000),
    "prose, unrelated": (drafts(sentence, "".join, related=False), 200_000),
    "one line of two words, edited": (
        drafts(lambda: chance.choice(["yes", "no"]), " ".join, related=True),
        200_000,
    ),
    "Chinese, unrelated": (
        drafts(lambda: chr(chance.randint(0x4E00, 0x5200)), "".join, related=False),
        200_000,
    ),
    "code, edited": (drafts(statement, "".join, related=True), 200_000),
    "code, unrelated": (drafts(statement, "".join, related=False), 200_000),
    "JSON, edited": (drafts(lambda: {"name": search(), "tags": words(3)}, json.dumps, related=True), 200_000),
    "steps, edited": (runs(search, related=True), 2000),
    "steps, unrelated": (runs(search, related=False), 2000),
    "steps, one call throughout": (runs(lambda: "Poll[job]", related=False), 2000),
}


def episode(attempts: Attempts) -> Episode:
    return analyse("benchmark", episode_steps({"attempts": attempts}, "benchmark", 0))


def seconds(attempts: Attempts) -> float:
    run = episode(attempts)
    start = process_time()
    render_comparison(diff_attempts(run, 1, 2), width=160)
    return process_time() - start


def main() -> None:
    print(f"{'case':<32}{'size':>9}{'seconds':>9}{f'at {GROWTH}x':>9}{'ratio':>7}")
    for name, (make, size) in CASES.items():
        small, large = seconds(make(size)), seconds(make(size * GROWTH))
        print(f"{name:<32}{size:>9,}{small:>9.2f}{large:>9.2f}{large / small:>7.1f}", flush=True)
    for count, length in ((10, 35_000), (1000, 300)):
        run = episode([{"output": " ".join(words(length))} for _ in range(count)])
        start = process_time()
        similarity_grid(run)
        print(f"grid of {count:,} attempts of {length:,} words: {process_time() - start:.2f} s")


if __name__ == "__main__":
    main()
