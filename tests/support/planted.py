"""Plain logs of noisy episodes, in which a cause can be planted. Stuck ones have three times the failed attempts."""

import random

BOILERPLATE = "The draft does not meet the house rules of our newsroom."
_PARTS = "opening ending headline caption tone structure middle example summary argument".split()
_FAULTS = "vague long abrupt repetitive confusing dull informal weak".split()
_PLACES = "Paris Lagos Lima Oslo Hanoi Quito".split()


def unsourced(chance, attempt):
    place, number = chance.choice(_PLACES), chance.randrange(900)
    attempt["feedback"] += f'\n- The claim about {place} in "row {number}" lacks a citation.'


def lost_search(chance, attempt):
    attempt["steps"][1]["text"] = f"Could not find [{chance.choice(_PLACES)} {chance.randrange(900)}]."


def logs(count, seed=0, plant=None, in_stuck=0.6, in_recovered=0.1, **named):
    chance = random.Random(seed)
    for number in range(count):
        stuck = number % 2 == 0
        planted = plant and chance.random() < (in_stuck if stuck else in_recovered)
        attempts = []
        for index in range(6 if stuck else chance.randint(1, 3)):
            points = [f"The {chance.choice(_PARTS)} is too {chance.choice(_FAULTS)}." for _ in range(2)]
            attempt = {
                "steps": [
                    {"kind": "action", "text": f"Search[topic {index}]"},
                    {"kind": "observation", "text": f"Page {index}."},
                ],
                "output": f"Draft {index} of story {number}.",
                "passed": False,
                "feedback": "\n".join(f"- {point}" for point in [BOILERPLATE, *points]),
            }
            if planted:
                plant(chance, attempt)
            attempts.append(attempt)
        attempts += [] if stuck else [{"output": f"The final story {number}.", "passed": True}]
        yield {"agent": "writer", "task": f"story {number}", "attempts": attempts, **named}
