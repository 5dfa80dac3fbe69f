import json

import pytest

from reflectrace.analysis.loop.points import error_class, point_key, points_in

LONG, SOURCE = "The opening is too long.", "The growth figure has no source."


@pytest.mark.parametrize(
    "feedback",
    [
        f"{LONG} {SOURCE}",
        f"{LONG}\n{SOURCE}",
        f"1. {LONG}\n2) {SOURCE}",
        f"Issues: 1. {LONG} 2. {SOURCE}",
        f"NOT APPROVED: {LONG} {SOURCE} Score: 4/10",
        f"Good effort overall! The tone is friendly. {LONG} {SOURCE} Please revise and resubmit.",
        f"Here are my thoughts on the draft:\n\n* {LONG}\n\n* {SOURCE}\n\nLet me know if you have questions.",
        f"## Strengths\n- Covers the history\n\n## Weaknesses\n- {LONG}\n- {SOURCE}\n\n**Verdict:** it drags",
        f"- **What works**\n  - The examples\n- **Problems**\n  - {LONG}\n  - {SOURCE}",
        f"Review of the Quarterly Update\n===\n{LONG}\n```\ntotal = 3\n```\n{SOURCE}",
        f"{LONG} {SOURCE}\nGive your corrected answer as YAML. Keys are written in lower case.",
        f"The essay discusses our sales. {LONG} {SOURCE}\n\nHere is a revised version:\n\nSales did not fall.",
        f"Strengths: the examples.\n{LONG} {SOURCE}",
        f"| # | Problem |\n|---|---|\n| 1 | {LONG} |\n| 2 | {SOURCE} |",
        f'{LONG}\n```json\n{{"title": "Our big year"}}\n```\n{SOURCE}',
        f"Issue 1: {LONG}\nIssue 2: {SOURCE}",
        f"It was checked by us. {LONG} {SOURCE} Rewrite the draft taking this into account. Keep the language.",
        f"<issues>\n<issue>{LONG}</issue>\n<issue>{SOURCE}</issue>\n</issues>\n<verdict>FAIL</verdict>",
        json.dumps({"passed": False, "strengths": ["Covers the history"], "issues": [LONG, SOURCE]}),
        f"```json\n{json.dumps({'issues': [{'severity': 'high', 'text': LONG}, {'id': 2, 'text': SOURCE}]})}\n```",
    ],
)
def test_the_same_two_points_in_any_layout(feedback):
    assert points_in(feedback) == (LONG, SOURCE)


@pytest.mark.parametrize(
    "feedback",
    [
        None,
        "",
        "Answer is INCORRECT",
        "The draft still needs some work before it can be approved.",
        "This does not meet the requirements. Try again.",
        "VERDICT: REVISE\nScore: 3/10\nClarity: 4/5",
        "### Summary\n\n**Findings:**",
        "Great job! The structure is clear and the examples are well chosen. I found no errors.",
        "The essay has a strong thesis and flows nicely.",
        "The machine-generated answer is mostly correct, but it could be improved.",
        "- Facts: 5/5, all check out\n- [x] Under the word limit",
        '- Location: "x is not odd"\n  - Issue: Correct - this needs no proof.',
        "DEBUG: rows=3\nApplying 0001_initial... OK\ntotal = 7",
        "Nice work on the introduction.",
        "The function correctly handles empty input.",
        "2 failed, 3 passed in 0.12s",
        "Please address all the issues above and return only the revised text.",
        "Do not include any explanation.",
        "不通过。文章结构清晰，语言流畅。请根据以上意见修改。",
    ],
)
def test_verdicts_headings_praise_and_instructions_are_no_points(feedback):
    assert points_in(feedback) == ()


@pytest.mark.parametrize(
    "point",
    [
        "Too long.",
        "Timeout",
        "Correct the date.",
        "The caller passes a string to range.",
        "Instructions: step 3 is unclear.",
        "no error handling",
        "Needs more tests.",
        "return type is wrong",
        "Test 3 failed.",
        "The answer should be 42.",
        "Make the conclusion clear.",
        "Cite the survey.",
        "Return an empty list for empty input.",
        "The tone is not friendly.",
        "The date is right but the city is wrong.",
        "Wrong colour",
        "Fix the date of the treaty.",
        "Incomplete conclusion.",
        'The phrase "it works. Really" is vague, e.g. for a newcomer.',
        "The loop skips the last row. This makes the total too low.",
        "第二段缺少数据来源。",
    ],
)
def test_what_is_one_point(point):
    assert points_in(point) == (point,)


def test_an_item_keeps_its_details_and_its_group():
    assert points_in(
        '- **Location:** "hence x is even"\n    - **Issue:** This is asserted. No proof follows.\n'
        "- Abstract\n  - Too long\n- Appendix\n  - Too long"
    ) == (
        'Location: "hence x is even" Issue: This is asserted. No proof follows.',
        "Abstract: Too long",
        "Appendix: Too long",
    )


def test_a_numbered_item_is_no_detail_of_the_one_before():
    assert points_in(f"1. **Depth**: {LONG}\n- Fix: Halve it.\n2. **Evidence**: {SOURCE}") == (
        f"Depth: {LONG} Fix: Halve it.",
        f"Evidence: {SOURCE}",
    )


def test_chinese():
    expected = ("第二段缺少数据来源。", "结尾太仓促。")
    assert points_in("文章结构清晰，但第二段缺少数据来源。结尾太仓促。") == (
        "第二段缺少数据来源。",
        "结尾太仓促。",
    )
    assert points_in("优点：\n1、例子贴近生活\n问题：\n1、第二段缺少数据来源。\n2、结尾太仓促。") == expected


PYTEST = """\
=================================== FAILURES ===================================
___________________________________ test_sum ___________________________________
    def test_sum():
>       assert total([1, 2]) == 3
E       assert 2 == 3
tests/test_cart.py:4: AssertionError
________________________________ test_tax[a b] _________________________________
E       KeyError: 'rate'
"""
SUMMARY = """\
FAILED tests/test_cart.py::test_sum - assert 2 == 3
FAILED tests/test_cart.py::test_tax[a b] - KeyError: 'rate'
2 failed, 1 passed in 0.03s"""
UNITTEST = """\
FAIL: test_sum (cart.Tests.test_sum)
----------------------------------------------------------------------
Traceback (most recent call last):
  File "/tmp/x1y2/cart.py", line 9, in test_sum
    self.assertEqual(total([1, 2]), 3)
AssertionError: 2 != 3

Ran 2 tests in 0.001s

FAILED (failures=1)"""


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (PYTEST + SUMMARY, tuple(SUMMARY.splitlines()[:2])),
        (PYTEST, ("FAILED test_sum - assert 2 == 3", "FAILED test_tax[a b] - KeyError: 'rate'")),
        (
            "1 validation error for User\nage\n  Field required [type=missing, input_value={}, input_type=dict]\n"
            "    For further information visit https://example.org/missing",
            ("age: Field required [type=missing, input_value={}, input_type=dict]",),
        ),
        (
            '1 validation error: [{"loc": ["age"], "msg": "Field required", "input": "x"}]\n\n'
            "Fix the errors and try again.",
            ("age – Field required",),
        ),
        (UNITTEST, ("FAIL: test_sum (cart.Tests.test_sum) - AssertionError: 2 != 3",)),
        (
            "Tests passed:\nassert f(1) == 1\n\nTests failed:\nassert f(2) == 4 # output: 3",
            ("assert f(2) == 4 # output: 3",),
        ),
        (
            'Traceback (most recent call last):\n  File "a.py", line 2, in f\n    x[3]\n    ~^^^\nIndexError: no',
            ("IndexError: no at `x[3]`",),
        ),
        (
            "error[E0308]: mismatched types\n --> src/main.rs:4:5\n  |\n4 |     x\n  |     ^",
            ("error[E0308]: mismatched types",),
        ),
        (
            "The plan is invalid. This move is blocked:\ngo a b\nThe wall is:\n(wall a b)",
            ("This move is blocked: go a b The wall is: (wall a b)",),
        ),
    ],
)
def test_what_programs_print(output, expected):
    assert points_in(output) == expected


def test_huge_feedback_is_read_at_both_ends_and_its_points_are_capped():
    assert points_in(f"{LONG}\n" + "ok\n" * 1_000_000 + SOURCE) == (LONG, SOURCE)
    assert len(points_in("\n".join(f"- Row {number} has no unit." for number in range(900)))) == 100


def test_a_key_drops_only_what_differs_between_runs():
    assert point_key('File "/tmp/tmpab12cd34.py", line 7: <A at 0x7f3a2c>') == point_key(
        r'File "C:\Users\me\AppData\Local\Temp\tmpzz_9xq1w.py", line 31: <A at 0x1b>'
    )
    assert point_key("/tmp/a1b2/in.csv is missing") == point_key("/tmp/c3d4/in.csv is missing")
    assert point_key("/tmp/a1b2/in.csv is missing") != point_key("/tmp/a1b2/out.csv is missing")
    assert point_key("mask 0xff in column 3") == "mask 0xff in column 3"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("KeyError: 'a'\n\nDuring handling, another occurred:\n\njson.JSONDecodeError: x", "JSONDecodeError"),
        ("error[E0308]: mismatched types", "E0308"),
        ("assert f(1) == 2", "AssertionError"),
        ("The run timed out", "Timeout"),
        ("A Critical Error in step 2", None),
    ],
)
def test_error_class(text, expected):
    assert error_class(text) == expected
