"""Replies in the formats that judge prompts ask for, in several languages."""

import pytest

from reflectrace.reviews import read_review


@pytest.mark.parametrize(
    ("text", "passed", "score"),
    [
        ('{"grade": "not helpful"}', False, None),
        ('{"verdict": 1, "reason": "It is in the passage."}', True, None),
        ("LABEL: hallucinated", False, None),
        ("The sum is off by ten.\nGRADE: I", False, None),
        ("Grade: C", None, None),
        ("Grade: C+ (77/100)", None, 77),
        ("It is brief, as asked.\nY", True, None),
        ("The student's solution is wrong.", False, None),
        ("Assessment: Helpful, though it skips the price.", None, None),
        ("Rating: ★★☆☆☆", None, 2),
        ("A thin reply. [[4]]", None, 4),
        ("得分：6分\n结果：未通过", False, 6),
        ("判定：合格", True, None),
        ("Bewertung: 6,5 von 10\nUrteil: abgelehnt", False, 6.5),
        ("Note : 15/20", None, 15),
        ("Resultado: APROBADO, pero corrige la fecha", None, None),
        ("¿Aprobado?", None, None),
        ("Bestanden: nein", False, None),
        ("Noch nicht APPROVED, die Quelle fehlt.", False, None),
        ('{"оценка": 3, "принято": false}', False, 3),
        ("Ritmo: 9/10\nRima: 1/10\nValutazione complessiva: 3/10", None, 3),
        ("Clarity: 9/10\nAccuracy: 1/10\n总分：3/10", None, 3),
        # The last label means "overall", in a language that has no table.
        ("Uwazi: 9/10\nUsahihi: 1/10\nJumla: 3/10", None, None),
        ("明快さ: 9/10\nまとめ: 4/10", None, None),
        ("Quality: 5/5\nAccuracy: 1/5", None, 3),
        ("Hallucination: no\nDepth: poor", None, None),
        ("Verdict — \\boxed{No}", False, None),
        ("Vividness: 9/10\nHook: 1/10\nPace: 2/10", None, 4),
    ],
)
def test_verdict_and_score(text, passed, score):
    review = read_review(text)
    assert (review.passed, review.score) == (passed, score)
