"""Loops to advise on and histories to learn from, built through the plain episode log."""

import random

from reflectrace.analysis.episode import analyse
from reflectrace.analysis.stopping.advice import advise
from reflectrace.importers.plain_log import episode_steps, fingerprint
from reflectrace.model import Usage


def episode_of(record):
    name = fingerprint(record)
    return analyse(name, episode_steps(record, name, 0))


def failing(outputs, **shared):
    """One failed attempt for each letter."""
    return [{"output": output, "passed": False, **shared} for output in outputs]


def scored(*scores):
    return [{"output": f"draft {n}", "score": score} for n, score in enumerate(scores)]


def advice_on(attempts, *, agent="coder", variant="v1", usage=None, **options):
    known = episode_of({"attempts": attempts}).attempts
    return advise(known, agent=agent, variant=variant, usage=usage or Usage(), **options)


def first_stop(attempts, **options):
    return next((n for n in range(1, len(attempts) + 1) if advice_on(attempts[:n], **options)), None)


def simulated(count, chance, *, agent="coder", variant="v1", seed=0, cap=8):
    """Episodes that fail at first. `chance(failures, repeating)` is that of the next attempt passing."""
    dice = random.Random(f"{agent}/{variant}/{seed}")
    records = []
    for task in range(count):
        repeating = dice.random() < 0.5
        attempts = failing(["draft 0"])
        while len(attempts) < cap and not attempts[-1]["passed"]:
            passed = dice.random() < chance(len(attempts), repeating)
            output = "draft 0" if repeating and not passed else f"draft {len(attempts)}"
            attempts.append({"output": output, "passed": passed})
        records.append(
            {
                "agent": agent,
                "variant": variant,
                "task": f"{seed}-{task}",
                "max_attempts": cap,
                "attempts": attempts,
            }
        )
    return records


def fading(failures, repeating):
    """Recovers early or never, and seldom once it repeats itself."""
    return 0.4 / failures**2 * (0.1 if repeating and failures > 1 else 1)


def steady(failures, repeating):
    return 0.35
