"""The texts and agents that every side is measured on. Standard library only: peers import this too."""

import random
import sysconfig
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

ROUNDS = 10
SPANS_AN_EPISODE = 3 * ROUNDS + 1


@cache
def _corpus():
    """Python's documentation and source: real prose and code, which compress and mask as real traces do."""
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(topics.values()) * 4 + "".join(path.read_text("utf-8", "replace") for path in library)


class Texts:
    def __init__(self, seed=0):
        self._random, self._count = random.Random(seed), 0

    def __call__(self, size):
        """Never the same twice, so that no side gains from having seen it."""
        self._count += 1
        start = self._random.randrange(len(_corpus()) - size)
        return f"{self._count} {_corpus()[start : start + size]}"[:size]


def resending_agent(texts, episode, generate, tool, critique, rounds=ROUNDS):
    """A loop that resends its whole history to each draft and critique, under any tracer's decorators."""

    @generate
    def write(messages):
        return texts(1000)

    @tool
    def look_up(query):
        return texts(800)

    @critique
    def judge(messages):
        return "NOT APPROVED. " + texts(386)

    @episode
    def solve(task):
        messages = [{"role": "system", "content": texts(1500)}]
        for number in range(rounds):
            messages.append({"role": "assistant", "content": (draft := write(messages))})
            messages.append({"role": "tool", "content": look_up(f"query {number}")})
            messages.append({"role": "user", "content": judge(messages)})
        return draft

    return solve
