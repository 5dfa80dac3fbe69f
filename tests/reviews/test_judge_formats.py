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


@pytest.mark.parametrize(
    ("text", "passed", "score"),
    [
        ("- [ ] Approved\n- [x] Needs changes", False, None),
        ("- [x] Approved\n- [ ] Needs changes", True, None),
        ("☐ PASS ☑ FAIL", False, None),
        ("APPROVED\n- [ ] Rename the variable some day", True, None),
        ("NOT\nAPPROVED", False, None),
        ("I checked whether it rhymes or not\nAPPROVED", True, None),
        ("PASSED = 0", None, None),
        ("Yes. The summary contains a hallucination.", None, None),
        ("RateLimitError: 429", None, None),
        ("irrelevant", False, None),
        ("<correctness>correct</correctness>", True, None),
        ("Result: 3 of 5 tests passed", False, None),
        ("[[ ## passed ## ]]\nFalse\n\n[[ ## score ## ]]\n0.4\n\n[[ ## completed ## ]]", False, 0.4),
        ("Clarity: 8/10\nAccuracy: 4/10\nAll in all: 5/10", None, 5),
        ("Clarity: 8/10\nAccuracy: 4/10\nHolistic score: 5/10", None, 5),
        ("Clarity: 8/10\nAccuracy: 4/10\nSummary: 5/10", None, 5),
        ("Score: 7/10\nSummary: 3 of the claims lack a source.", None, 7),
        ("4.0\nIt names the same figures, at greater length.", None, 4),
        ("On a scale of 1 to 10, I would give it a 6.", None, 6),
    ],
)
def test_boxes_broken_lines_and_other_names_for_the_total(text, passed, score):
    review = read_review(text)
    assert (review.passed, review.score) == (passed, score)
