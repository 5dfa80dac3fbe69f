import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflectrace.recorded.snapshot import Snapshots
from reflectrace.reviews import read_review

NAMES = st.sampled_from(
    "passed failed total score scores clarity verdict status issues feedback result choices message role content "
    "type tool_calls candidates parts parsed object output returncode severity name messages".split()
)
PIECES = st.sampled_from(
    [
        *'{}[]":|/\n -*?,.(',
        "PASS",
        "NOT ",
        "Score",
        "7",
        "10",
        "```",
        "<think>",
        "</a>",
        "<a>",
        "ai",
        "|---|\n",
    ]
)
TEXTS = st.lists(PIECES, max_size=12).map("".join) | st.text(max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: (
        st.lists(inner, max_size=4) | st.tuples(inner, inner) | st.dictionaries(NAMES, inner, max_size=4)
    ),
    max_leaves=12,
)


@pytest.fixture(autouse=True, scope="module")
def _strict():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REFLECTRACE_STRICT", "1")
        yield


@settings(derandomize=True, max_examples=300, deadline=None)
@given(VALUES)
def test_any_value_gives_a_well_formed_review(value):
    review = read_review(Snapshots().take(value), pass_at=5)
    assert review.passed is None or type(review.passed) is bool
    assert review.score is None or math.isfinite(review.score)


@pytest.mark.parametrize(
    "piece", [" ", "\n", "9", "a: ", "<a>", '{"a":', "[", "|", "*", "1/", "not ", "PASS, "]
)
def test_a_verdict_is_found_before_a_megabyte_of_noise(piece):
    assert read_review("Verdict: FAIL\n\n" + piece * (1_000_000 // len(piece))).passed is False


def test_a_verdict_is_found_after_a_long_text():
    assert read_review("It goes on.\n" * 80_000 + "APPROVED").passed is True


def test_checks_beyond_the_limit_cannot_pass():
    assert read_review([True] * 10_000 + [False]).passed is None
