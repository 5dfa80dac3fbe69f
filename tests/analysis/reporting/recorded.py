"""Short ways to fill a store for a report."""

import json

import reflectrace as rt
from tests.support.loops import diagnose, judge, write

RESULTS = {"P": True, "F": False, "?": None}
remember = rt.memory("write")(lambda lesson: None)
forget = rt.memory("delete")(lambda lesson: None)
recall = rt.memory("read")(lambda *lessons: list(lessons))


def logged(pattern, **about):
    """An episode of a plain log, from its results, such as "FFP"."""
    return {
        "attempts": [{"output": f"draft {at}", "passed": RESULTS[one]} for at, one in enumerate(pattern)],
        **about,
    }


def import_log(cli, tmp_path, episodes):
    path = tmp_path / "log.jsonl"
    lines = (json.dumps({"task": f"task {at}", **episode}) for at, episode in enumerate(episodes))
    path.write_text("\n".join(lines), encoding="utf-8")
    assert cli("import", path).code == 0


def attempts(pattern, *, priced=True, reasoning=None, model="m"):
    """Inside an episode. A draft costs 100 tokens and $0.01, a critique 50 and $0.005, a reflection 20 and $0.002."""
    for at, one in enumerate(pattern, 1):
        with rt.generate() as step:
            rt.usage(model, 80, 20, reasoning_tokens=reasoning, cost_usd=0.01)
            step.output = f"draft {at}"
        with rt.critique() as step:
            rt.usage("unpriced-critic", 40, 10, cost_usd=0.005 if priced else None)
            step.output = rt.Review(passed=RESULTS[one])
        if at < len(pattern):
            with rt.reflect() as step:
                rt.usage(model, 15, 5, cost_usd=0.002)
                step.output = f"Mend fault {at} in the next draft."


def paid(pattern, *, priced=True, reasoning=None, model="m", **options):
    with rt.episode(**{"agent": "coder", **options}) as episode:
        attempts(pattern, priced=priced, reasoning=reasoning, model=model)
    return episode.id


def taught(passed, *, reads=(), writes=None, **options):
    """One attempt with lessons in its prompt."""
    with rt.episode(**{"agent": "learner", **options}) as episode:
        recall(*reads)
        write("a draft")
        judge(rt.Review(passed=passed, feedback="The units are mixed up here."))
        if writes:
            remember(diagnose(writes))
    return episode.id
