import doctest
import json
import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from fractions import Fraction

import numpy as np
import pytest
from pydantic import BaseModel

from reflectrace.model import Review
from reflectrace.recorded.snapshot import Snapshots
from reflectrace.reviews import read_review

WHY = "Cite the second claim."


class Grade(Enum):
    GOOD = "pass"
    BAD = "needs_improvement"
    NUMBERED = 1


@dataclass
class Judgement:
    is_good_enough: bool
    critique: str


class Evaluation(BaseModel):
    grade: Grade
    quality_score: float
    suggestions: list[str]


def read(value):
    return read_review(Snapshots().take(value))


@pytest.mark.parametrize(
    ("value", "review"),
    [
        (None, Review()),
        (True, Review(True)),
        (np.False_, Review(False)),
        (0, Review(score=0)),
        (Decimal("7.5"), Review(score=7.5)),
        (Fraction(3, 4), Review(score=0.75)),
        (float("nan"), Review()),
        (10**400, Review()),
        ({"scores": {"a": 1e308, "b": 1e308}}, Review()),
        (object(), Review()),
        (Grade.GOOD, Review(True)),
        (Grade.NUMBERED, Review()),
        ((False, WHY), Review(False, feedback=WHY)),
        ((WHY, 6, False), Review(False, 6, feedback=WHY)),
        (("FAIL", WHY), Review(False, feedback=WHY)),
        ((Grade.BAD, WHY), Review(False, feedback=WHY)),
        ((True, "The first try was REJECTED"), Review(True, feedback="The first try was REJECTED")),
        ((False, WHY, (True, False)), Review(False, feedback=WHY)),
        ((1, "1 failed in 0.1s"), Review(False, feedback="1 failed in 0.1s")),
        ((3, 5), Review()),
        ([False, WHY], Review(False, feedback=WHY)),
        (namedtuple("Result", "feedback is_passing")(WHY, False), Review(False, feedback=WHY)),
        (Judgement(False, WHY), Review(False, feedback=WHY)),
        (Evaluation(grade=Grade.BAD, quality_score=4, suggestions=[WHY]), Review(False, 4, feedback=WHY)),
        ([], Review(True)),
        ([WHY, "Cut the title."], Review(False, feedback=f"{WHY}\nCut the title.")),
        ([{"line": 3, "message": WHY}], Review(False, feedback=WHY)),
        ([{"severity": "minor", "message": WHY}], Review(feedback=WHY)),
        ([True, True], Review(True)),
        ([{"criterion": "a", "met": True, "reason": WHY}], Review(True, feedback=WHY)),
        ([{"criterion": "a", "holds": True, "reason": WHY}], Review(feedback=WHY)),
        (
            [{"name": "a", "passed": True}, {"name": "b", "passed": False, "error": WHY}],
            Review(False, feedback=WHY),
        ),
        ({"evaluation": {"passed": False, "feedback": WHY}, "success": True}, Review(False, feedback=WHY)),
        ({"draft": "APPROVED", "feedback": WHY, "tokens": 9, "confidence": 0.9}, Review(feedback=WHY)),
        ({"reflection": {"missing": WHY, "superfluous": ""}}, Review(feedback=WHY)),
        ({"score": "7/10", "max_score": 10}, Review(score=7)),
        ({"passed": 3, "total": 5}, Review(False)),
        (doctest.TestResults(failed=0, attempted=3), Review(True)),
    ],
)
def test_values(value, review):
    assert read(value) == review


@pytest.mark.parametrize(
    "name", "passed all_passed is_passing isApproved meets_criteria is_sufficient valid success ok".split()
)
@pytest.mark.parametrize("flag", [True, False])
def test_flags(name, flag):
    assert read({name: flag}).passed is flag


@pytest.mark.parametrize("name", "needs_revision has_errors should_retry revision_needed rejected".split())
@pytest.mark.parametrize("flag", [True, False])
def test_negative_flags(name, flag):
    assert read({name: flag}).passed is not flag
    assert read({name: "yes" if flag else "no"}).passed is (not flag)


@pytest.mark.parametrize(
    ("record", "passed"),
    [
        ({"score": "pass"}, True),
        ({"binary_score": "no"}, False),
        ({"passed": True, "has_errors": True, "issues": ["a typo"]}, True),
        ({"passed": True, "needs_revision": True}, None),
        ({"passed": None, "feedback": WHY}, None),
        ({"passed": 4, "failed": 0}, True),
        ({"passed": 4, "failed": 1}, False),
        ({"passed": 0, "failed": 0}, None),
        ({"passed": 4}, None),
        ({"passed": False, "failed": 0, "total": 3}, False),
        ({"approved": True, "improvements_needed": [WHY]}, True),
        ({"approved": False, "improvements_needed": WHY}, False),
        ({"failures": [], "errors": [], "testsRun": 0}, None),
        ({"retry": 2}, None),
        ({"valid": True, "concise": False}, None),
        ({"passed": ["a"], "failed": []}, True),
        ({"verdict": "borderline", "issues": []}, None),
        ({"verdict": Grade.NUMBERED}, None),
        ({"status": "success", "score": 2}, None),
        ({"status": "ok", "issues": [WHY]}, None),
        ({"issues": []}, True),
        ({"issues": [WHY]}, False),
        ({"issues": [WHY], "score": 9}, None),
        ({"error": "rate limit"}, None),
        ({"error": "no", "iterations": 2}, True),
        ({"error": "yes", "iterations": 1}, False),
        ({"feedback": "APPROVED"}, True),
        ({"checks": {"facts": True, "tone": False}}, False),
        ({"test_a": True, "test_b": True}, True),
        ({"is_funny": True}, None),
    ],
)
def test_verdict_of_a_record(record, passed):
    assert read(record).passed is passed


@pytest.mark.parametrize(
    "record",
    [
        {"clarity": 4, "wit": 2, "word_count": 3, "year": 2024},
        {"clarity_score": 4, "wit_score": 2},
        {"scores": {"clarity": 4, "wit": "2/5"}},
        {"clarity": {"score": 4}, "wit": {"score": 2}},
        {"criteria": [{"name": "clarity", "score": 4}, {"name": "wit", "score": 2}]},
    ],
)
def test_scores_by_dimension(record):
    assert read(record) == Review(score=3, scores={"clarity": 4, "wit": 2})
    assert read({**record, "overall_score": 5}).score == 5


@pytest.mark.parametrize(
    "frame",
    ["{}", "```json\n{}\n```", "Here is my review: {}\nThanks.", '<think>{{"passed": true}}</think>{}'],
)
def test_json_in_text(frame):
    why = 'Say "why",\nand when.'
    body = json.dumps({"passed": False, "clarity": {"score": 4, "comment": why}}, indent=1)
    assert read(frame.format(body)) == Review(False, 4, {"clarity": 4}, why)


@pytest.mark.parametrize(
    ("program", "passed", "feedback"),
    [("pass", True, None), ("exit('too slow')", False, "too slow"), ("print('REJECTED')", None, "REJECTED")],
)
def test_a_finished_process(program, passed, feedback):
    review = read(vars(subprocess.run([sys.executable, "-c", program], capture_output=True)))
    assert (review.passed, review.feedback and review.feedback.strip()) == (passed, feedback)
