"""Points, findings and signals take work in proportion to the number of attempts."""

import random
import sys

from reflectrace.analysis.causes.signals import signals_of
from reflectrace.analysis.episode import analyse
from reflectrace.analysis.loop.attempts import read_loop
from reflectrace.analysis.loop.findings import detect_findings
from reflectrace.analysis.loop.lineage import Lineage, trace_lineage
from reflectrace.analysis.loop.points import follow_points, following
from reflectrace.importers.plain_log import episode_steps
from reflectrace.model import LessonUse

PASSAGE = "the sentence that no revision ever touches"


def lines_run(function, *arguments):
    """Lines count each turn of a comprehension, which calls do not."""
    count = 0

    def trace(frame, event, value):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        result = function(*arguments)
    finally:
        sys.settrace(before)
    return count, result


def long_loop(attempts):
    """Each critique has a point that stays, one that comes and goes, and a new one that quotes every later draft."""
    choose = random.Random(attempts)

    def prose(length):
        return " ".join("".join(choose.choices("bcdfgh", k=7)) for _ in range(length))

    def attempt(number):
        points = ["The growth figure has no source.", f'"{PASSAGE}" lacks {prose(6)}.']
        points += ["The title is dull."] if number % 2 else []
        feedback = "\n".join(f"- {point}" for point in points)
        return {
            "output": f"{PASSAGE} {prose(20)}",
            "passed": False,
            "feedback": feedback,
            "reflection": prose(8),
        }

    return episode_steps({"attempts": [attempt(number) for number in range(attempts)]}, "e" * 32, 0)


def test_four_times_the_attempts_take_four_times_the_work(monkeypatch):
    # With the real limits, only a loop that is too long for a test gets far past them.
    monkeypatch.setattr(following, "REWORDING_LOOKBACK", 5)
    monkeypatch.setattr(following, "PASSAGE_LOOKAHEAD", 3)

    def work(attempts):
        steps = long_loop(attempts)
        loop = read_loop(steps)
        on_points, points = lines_run(follow_points, loop.attempts)
        on_findings, findings = lines_run(detect_findings, loop, trace_lineage(loop, ()), points)
        on_signals, _ = lines_run(signals_of, analyse("e" * 32, steps), loop.tree)
        assert len(points) == attempts + 2
        assert len(points[1].passage_kept_in) == 3
        assert "repeated_point" in {finding.kind for finding in findings}
        return on_points, on_findings, on_signals

    # The first use compiles the patterns.
    work(10)
    for short, long in zip(work(60), work(240), strict=True):
        assert long < 4.6 * short


def test_saving_all_lessons_again_takes_no_work_for_the_earlier_saves():
    def work(saves):
        loop = read_loop(long_loop(1))
        uses = tuple(
            LessonUse(f"{save}{half}", f"{save}{half}", "write", f"step {save}")
            for save in range(saves)
            for half in "ab"
        )
        return lines_run(detect_findings, loop, Lineage((), uses, ()), ())[0]

    work(10)
    assert work(800) < 4.6 * work(200)
