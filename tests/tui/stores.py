"""Episodes with fixed ids and times, written to a real journal."""

from datetime import UTC, datetime
from itertools import count

from reflectrace.core import attributes as attr
from reflectrace.core.values import digest
from reflectrace.journal.packing import Packer
from reflectrace.journal.writer import Journal
from reflectrace.model import Step

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
MEDIAN = "def median(xs):\n    xs = sorted(xs)\n    return xs[len(xs) // 2]"
MEDIAN_2 = "def median(xs):\n    xs = sorted(xs)\n    return (xs[len(xs) // 2 - 1] + xs[len(xs) // 2]) / 2"
LESSON = "Search for the director and not for the film."


def id_of(task):
    return digest(task, 16)


def step(kind, name, *inner, attributes=None, status="ok", **content):
    return kind, name, inner, attributes or {}, status, content


def request(*messages, reply):
    body = {"model": "small", "messages": [{"role": role, "content": text} for role, text in messages]}
    usage = {attr.REQUEST_MODEL: "small", attr.INPUT_TOKENS: 80, attr.OUTPUT_TOKENS: 20, attr.COST: 0.001}
    result = {"choices": [{"message": {"role": "assistant", "content": reply}}]}
    return step("llm", "chat small", attributes=usage, input=body, result=result, output=reply)


def draft(text, *messages):
    return step("generate", "write", *([request(*messages, reply=text)] if messages else []), result=text)


def review(passed, feedback=None, score=None, **scores):
    found = {attr.PASSED: passed, attr.SCORE: score, **{attr.SCORES_PREFIX + k: v for k, v in scores.items()}}
    known = {name: value for name, value in found.items() if value is not None}
    return step("critique", "judge", attributes=known, feedback=feedback)


def memory(operation, *lessons):
    return step("memory", operation, attributes={attr.MEMORY_OPERATION: operation}, lessons=list(lessons))


def episode(task, *steps, minutes_ago=0, agent="writer", status="ok"):
    """The clock moves a tenth of a second at each start and end."""
    ticks, own_id, made = count(int(NOW.timestamp() - minutes_ago * 60) * 10**9, 10**8), id_of(task), []

    def add(parent, kind, name, inner, attributes, status, content, role=None):
        start = next(ticks)
        own = digest(f"{own_id}{start}")
        for child in inner:
            add(own, *child)
        end = None if status == "running" else next(ticks)
        made.append(
            Step(own, own_id, parent, own_id, kind, name, start, end, status, role, attributes, content)
        )

    about = {attr.TASK: task, attr.AGENT: agent}
    add(None, *step("other", "solve", *steps, attributes=about, status=status), role="episode")
    return made


def write(store, *episodes):
    journal = Journal(store)
    for steps in episodes:
        journal.write(steps, Packer(steps[0].episode_id))
    journal.close()


def _oscillating():
    history, steps = [("system", "Write Python."), ("user", "Write median(xs).")], []
    even, odd = "median([1, 2, 3, 4]) gave 3, expected 2.5", "median([1, 2, 3]) gave 1.5, expected 2"
    for code, feedback, score in [(MEDIAN, even, 0.6), (MEDIAN_2, odd, 0.4)] * 2:
        steps += [draft(code, *history), review(False, feedback, score)]
        history += [("assistant", code), ("user", feedback)]
    return episode("Write median(xs)", *steps, minutes_ago=30, agent="coder")


def ordinary():
    ask = "Where was the director of Stalker born?"
    traceback = (
        'Traceback (most recent call last):\n  File "agent.py", line 7, in fetch\nTimeoutError: no reply'
    )
    failed = {"attributes": {attr.ERROR_TYPE: "TimeoutError"}, "error": "no reply", "traceback": traceback}
    return [
        episode(
            "Stalker's director",
            step("tool", "search", input={"query": "Stalker"}, result="A 1979 film."),
            draft("Moscow", ("user", ask)),
            review(False, "That is the wrong city."),
            step("reflect", "diagnose", result=LESSON),
            memory("write", LESSON),
            step("tool", "search", input={"query": "Andrei Tarkovsky"}, result="Born in Zavrazhye."),
            draft("Zavrazhye", ("user", f"{ask}\n{LESSON}")),
            review(True),
            minutes_ago=120,
            agent="react",
        ),
        _oscillating(),
        episode(
            "Release note",
            draft("Offline mode is here.", ("user", "Write a release note.")),
            review(False, "Say what it does.", clarity=8, brevity=9),
            draft("We are thrilled to announce a new offline mode.", ("user", "Say what it does.")),
            review(False, "Too wordy.", clarity=6, brevity=3),
            minutes_ago=20,
        ),
        episode("Weather", step("tool", "fetch", status="error", **failed), minutes_ago=10, status="error"),
        episode(
            "Solaris's director",
            memory("read", LESSON),
            draft("Zavrazhye", ("user", f"Where was the director of Solaris born?\n{LESSON}")),
            review(True),
            minutes_ago=5,
            agent="react",
        ),
    ]
