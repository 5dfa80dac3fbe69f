"""How `why` grows with the episodes, and whether it still finds the one cause that is planted in them."""

import json
import random

from processes import cli, run
from workloads import Texts

_PLANTED = "The figure for {} has no source."


def _episode(number, chance, texts):
    """Half are stuck. Each critique has four points of real prose that no other has, and so has each lesson."""
    stuck = chance.random() < 0.5
    planted = chance.random() < (0.4 if stuck else 0.1)
    attempts = []
    for _ in range(6 if stuck else chance.randint(1, 3)):
        points = [f"It is wrong that {' '.join(texts(110).split())}" for _ in range(4)]
        if planted:
            points[chance.randrange(4)] = _PLANTED.format(chance.randint(1900, 2020))
        found = texts(200) if chance.random() < 0.8 else f"Could not find [{texts(20)}]."
        attempts.append(
            {
                "steps": [
                    {"kind": "action", "text": f"Search[{number}]"},
                    {"kind": "observation", "text": found},
                ],
                "output": texts(300),
                "passed": False,
                "feedback": "\n".join(f"- {point}" for point in points),
                "reflection": f"I should have known that {' '.join(texts(150).split())}",
            }
        )
    last = [] if stuck else [{"output": texts(300), "passed": True}]
    return {"agent": "writer", "task": f"task {number}", "attempts": attempts + last}


def growth(scratch, sizes=(2_500, 5_000, 10_000)):
    chance, texts = random.Random(0), Texts()
    store, log, stored = scratch / "causes", scratch / "causes.jsonl", 0
    for size in sizes:
        log.write_text("".join(json.dumps(_episode(n, chance, texts)) + "\n" for n in range(stored, size)))
        cli("import", log, "--store", store)
        stored = size
        ran = min(
            (run("-m", "reflectrace", "why", "--json", "--store", store) for _ in range(3)),
            key=lambda ran: ran.seconds,
        )
        clear = [cause["id"] for cause in json.loads(ran.out)["causes"] if cause["evidence"] == "clear"]
        used = "" if ran.peak_mb is None else f", {ran.cpu_seconds:.2f} s of CPU, {ran.peak_mb:.0f} MB"
        yield "why", f"{size:,} episodes", f"{ran.seconds:.2f} s{used}; clear: {', '.join(clear)}"
