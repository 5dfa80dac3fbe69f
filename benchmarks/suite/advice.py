"""How the time of `rt.should_stop()` grows with the loop. As a script, it is that loop: `advice.py SHAPE STORE`."""

import json
import random
import sys
import time
from statistics import median

from workloads import Texts

_SHAPES = ("decorated", "critic only", "requests only", "shuffled drafts")
_ATTEMPTS = (20, 200, 1000)
_DRAFT_BYTES = 5000
# One call is too short to time alone, so this many calls up to an attempt stand for it.
_CALLS, _EPISODES = 10, 3


def growth(scratch):
    from processes import run

    for shape in _SHAPES:
        first, *later = run("advice.py", shape, scratch / "advice").json
        ratios = [
            f"{took / first:.1f}x at {attempt:,}" for attempt, took in zip(_ATTEMPTS[1:], later, strict=True)
        ]
        yield (
            f"should_stop, against attempt {_ATTEMPTS[0]}",
            shape,
            f"{', '.join(ratios)} ({first * 1e3:.2f} ms)",
        )


def _agent(shape, store):
    import reflectrace as rt

    rt.configure(store=store)
    texts, chance = Texts(), random.Random(0)
    words = [word for word in texts(3 * _DRAFT_BYTES).split() if word.isalpha()]

    def write():
        rt.usage(model="gpt-4o-mini", input_tokens=1000, output_tokens=1000)
        if shape != "shuffled drafts":
            return texts(_DRAFT_BYTES)
        # The same words in another order are the dearest to tell from a repeat.
        chance.shuffle(words)
        return " ".join(words)[:_DRAFT_BYTES]

    def judge(draft):
        return "NOT APPROVED. " + texts(386)

    if shape != "requests only":
        judge = rt.critique(judge)
        write = write if shape == "critic only" else rt.generate(write)

    def episode():
        seconds = []
        with rt.episode(agent="advised"):
            for _ in range(_ATTEMPTS[-1]):
                judge(write())
                start = time.process_time()
                rt.should_stop()
                seconds.append(time.process_time() - start)
        return [sum(seconds[attempt - _CALLS : attempt]) / _CALLS for attempt in _ATTEMPTS]

    runs = [episode() for _ in range(_EPISODES)]
    print(json.dumps([median(times) for times in zip(*runs, strict=True)]))


if __name__ == "__main__":
    _agent(*sys.argv[1:])
