import pytest

from reflectrace.analysis.loop.points import follow_points
from reflectrace.model import Attempt


def raised(*critiques):
    attempts = [Attempt(index, passed=False, feedback=text) for index, text in enumerate(critiques, 1)]
    return [point.attempts for point in follow_points(attempts)]


def crash(name, line, source, error="AssertionError"):
    frame = f'File "/tmp/{name}.py", line {line}, in <module>'
    return f"Traceback (most recent call last):\n  {frame}\n    {source}\n{error}"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The introduction lacks a citation.", "The intro is still missing a citation."),
        (
            "The function does not handle empty input.",
            "The function still doesn't handle an empty input list.",
        ),
        ("The 40% figure has no source.", "Add a source for the 40% figure."),
        ("The conclusion is too abrupt.", "The conclusion still feels abrupt."),
        (
            "The second paragraph gives no source for its claim.",
            "No source is given for the claim in the second paragraph.",
        ),
        (
            "The tone is too informal for a legal notice.",
            "As I said before, the tone is too casual for a legal notice.",
        ),
        (
            "The summary omits the refund deadline.",
            "The refund deadline is still not mentioned in the summary.",
        ),
        ("The essay never defines inflation.", "You still have not defined inflation."),
        ("Line 12: `total` is never used.", "Line 15: `total` is never used."),
        (
            "- The query ignores cancelled orders. Filter them out.",
            "- The query ignores cancelled orders. Revenue is inflated.",
        ),
        (
            '"a paradigm shift in synergy for all" is empty jargon.',
            'The phrase "a paradigm shift in synergy for all" remains jargon.',
        ),
        ("第二段缺少数据来源。", "第二段仍然没有给出数据来源。"),
        ("- Clarity (3/5): Sentences are too long.", "- Clarity (2/5): Sentences are too long."),
        ("mean([1, 2]) gave 1, expected 1.5", "mean([1, 2]) gave 3, expected 1.5"),
        ("结尾太仓促。", "结尾还是过于仓促。"),
        (crash("tmpab12cd34", 9, "assert f(1) == 2"), crash("tmpqrstuvwx", 14, "assert f(1) == 2")),
        (
            crash("a1", 2, "g(x)", "TypeError: <A at 0x7f01>"),
            crash("b2", 3, "g(y)", "TypeError: <A at 0x7f99>"),
        ),
        ("assert f(3) == 9 # Output: 6", "assert f(3) == 9 # Output: None"),
        ("Test 0: expected '3', got ''", "Test 0: expected '3', got '4'"),
        ("FAILED t.py::test_a - assert 1 == 2", "FAILED t.py::test_a - assert 5 == 2"),
        ("test_total failed: expected 3 but got 1", "test_total failed: expected 3 but got 2"),
        ("app.py:3:1: F401 `os` imported but unused", "app.py:8:1: F401 `os` imported but unused"),
    ],
)
def test_the_same_point(first, second):
    assert raised(first, second) == [(1, 2)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The introduction lacks a citation.", "The conclusion lacks a citation."),
        (
            "The budget section gives no source for its main cost claim.",
            "The staffing section gives no source for its main cost claim.",
        ),
        ("Paragraph 2 is too long.", "Paragraph 3 is too long."),
        ("Line 2 is too long.", "Line 3 is too long."),
        ("The essay is too long.", "The essay is too short."),
        ("Add the table of results.", "Remove the table of results."),
        ("The function does not handle empty input.", "The function does not handle negative input."),
        ("`parse_header` has no docstring.", "`parse_footer` has no docstring."),
        (
            "The claim about Paris is unsupported by the cited report.",
            "The cited report leaves the claim about Rome unsupported.",
        ),
        ("Block A must be moved before block B.", "Block B must be moved before block A."),
        ("The total should be 40.", "The total should be -40."),
        (
            "- The budget has no source. Readers will doubt the whole report without one.",
            "- The timeline has no source. Readers will doubt the whole report without one.",
        ),
        (
            "- The chart lacks a legend. This must be fixed before we send it to the board.",
            "- Revenue is double counted. This must be fixed before we send it to the board.",
        ),
        ('"we will leverage our many synergies" is vague.', '"results may perhaps vary somewhat" is vague.'),
        (
            '"we will leverage our many synergies" is vague.',
            '"we will leverage our many synergies" has a typo.',
        ),
        ("第二段缺少数据来源。", "第三段缺少数据来源。"),
        ("引言部分缺少数据来源。", "结论部分缺少数据来源。"),
        (
            "- Location: Methods\n  - Issue: No source is given.",
            "- Location: Results\n  - Issue: No source is given.",
        ),
        ("文章太长。", "文章太短。"),
        (crash("a1", 9, "assert f(1) == 2"), crash("a1", 9, "assert f(2) == 2")),
        (
            crash("a1", 9, "x", "NameError: name 'x' is not defined"),
            crash("a1", 9, "y", "NameError: name 'y' is not defined"),
        ),
        ('assert f("a # b") == 1', 'assert f("a # c") == 1'),
        ("Test 0: expected '3', got ''", "Test 1: expected '3', got ''"),
        ("FAILED t.py::test_a[1] - assert 1 == 2", "FAILED t.py::test_a[2] - assert 1 == 2"),
        ("This move is blocked:\ngo a i", "This move is blocked:\ngo i a"),
    ],
)
def test_different_points(first, second):
    assert raised(first, second) == [(1,), (2,)]


def test_small_rewordings_do_not_lead_from_one_thing_to_another():
    assert raised(
        "The introduction lacks a dated source.",
        "It lacks a dated source.",
        "The conclusion lacks a dated source.",
    ) == [(1, 2), (3,)]


def test_words_that_close_every_critique_are_no_point():
    closing = "\n\nRemember that the audience is a class of ten-year-olds."
    assert raised(*(text + closing for text in ("The title is dull.", "It is too long."))) == [(1,), (2,)]


@pytest.mark.parametrize(
    "closing", ["\n\nThe moon's distance is wrong.", "\nCite the survey.", "\n\nCite the survey."]
)
def test_a_complaint_that_closes_every_critique_is_one(closing):
    assert raised(*(text + closing for text in ("The title is dull.", "It is too long."))) == [
        (1,),
        (1, 2),
        (2,),
    ]


def test_rules_that_follow_every_failure_are_no_points():
    rules = "\nFix the code so that all tests pass. Do not rename the function. Output only Python."
    assert raised(f"KeyError: 'a'{rules}", f"KeyError: 'b'{rules}") == [(1,), (2,)]


def test_a_verdict_that_opens_every_critique_is_no_point():
    assert raised("The route is invalid. It skips Oslo.", "The route is invalid. Rome is closed.") == [
        (1,),
        (2,),
    ]


def test_the_only_complaint_is_never_taken_for_a_template():
    assert raised(*["REJECTED\n\nThe title is dull."] * 2) == [(1, 2)]
