import pytest

from reflectrace.reviews import read_review


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("Score: 7/10", 7),
        ("**Score:** 7.5 / 10. The ending is weak.", 7.5),
        ("Score (1-10): 6", 6),
        ("score=0.85", 0.85),
        ("Score: 85%", 85),
        ("Score: -1", -1),
        ("Score 7/10", 7),
        ("85%", 85),
        ("7", 7),
        ("7/10", 7),
        ("8 out of 10", 8),
        ("6/10 - the ending is weak", 6),
        ("PASS (9/10)", 9),
        ("I would give it an 8 out of 10.", 8),
        ("I'd rate this essay 6/10 because it rambles.", 6),
        ("It earns a score of 4.", 4),
        ("The overall score is 72.", 72),
        ("Rating: [[8]]", 8),
        ("The reply is thorough. [RESULT] 4", 4),
        ("<score>3</score>", 3),
        ("## Score\n9/10", 9),
        ("Previous score: 4/10\nScore: 6/10\nConfidence: 9/10", 6),
        ("Reviewed on 3/10/2025.\nScore: 5", 5),
    ],
)
def test_a_score_keeps_its_scale(text, score):
    review = read_review(text)
    assert (review.score, review.scores, review.feedback) == (score, None, text)


@pytest.mark.parametrize(
    "text",
    [
        "The meeting was on 3/10.",
        "Date: 3/10",
        "Sent: 3/10",
        "3/10/2025",
        "Use 1/2 cup of sugar.",
        "8 out of 10 dentists is a claim that needs a source.",
        "Sales grew by 85%.",
        "3/5 tests passed",
        "Attempt 2/5",
        "The essay says the film has a rating of 8.1, which is outdated.",
        "Total: 3",
        "Score: 7-8",
        "Score: 12/10",
        "Score: 3/10\nScore: 8/10",
        "To reach a score of 9, add examples.",
        "I would give it 9/10 if it had sources.",
        "1. Shorten it.",
        "Confidence score: 0.9",
        "It returns [[1]] for an empty grid.",
    ],
)
def test_other_numbers_are_no_scores(text):
    review = read_review(text)
    assert (review.score, review.scores) == (None, None)


@pytest.mark.parametrize(
    "text",
    [
        "Clarity: 4/5\nWit: 2/5",
        "Clarity: 4/5, Wit: 2/5",
        "1. **Clarity** (4/5): easy to follow\n2. **Wit** (2/5): flat",
        "- Clarity - 4/5\n- Wit - 2/5",
        "### Clarity\nEasy to follow.\nScore: 4/5\n### Wit\nFlat.\nScore: 2/5",
        "| Criterion | Weight | Score |\n|---|---|---|\n| Clarity | 1 | 4 |\n| Wit | 3 | 2 |",
    ],
)
def test_dimensions_give_their_mean(text):
    review = read_review(text)
    assert (review.score, review.scores) == (3, {"Clarity": 4, "Wit": 2})


def test_a_total_outranks_its_dimensions():
    scores = {"Ease of saying": 4, "Ease of spelling": 5, "Fit to title": 5, "Mood": 3, "Familiarity": 5}
    lines = [f"* {name}: It has 2 parts, and is fine. {score}/5" for name, score in scores.items()]
    review = read_review("\n\n".join([*lines, "* Total score: 22/25"]))
    assert (review.passed, review.score, review.scores) == (None, 22, scores)


@pytest.mark.parametrize(
    ("value", "passed"),
    [
        (8, True),
        (7.9, False),
        ("Score: 8/10", True),
        ("Clarity: 9/10\nTone: 5/10", False),
        ("Score: 9/10\nNOT APPROVED", False),
        ({"passed": True, "score": 2}, True),
        ("Score: 6/10\nThe answer is correct.", False),
        ({"score": 9, "issues": ["a typo"]}, True),
        ("Shorten it.", None),
    ],
)
def test_pass_at_judges_a_score_unless_a_verdict_is_stated(value, passed):
    assert read_review(value, pass_at=8).passed is passed
