"""How a loop ends: after a pass, or without a review."""

import pytest

import reflectrace as rt
from tests.support.loops import judge, loop


def messages(episode, kind):
    return [finding.message for finding in episode.findings if finding.kind == kind]


@pytest.mark.parametrize(
    ("reviews", "returns", "effect"),
    [
        ([True, False], "b", "That broke the result: attempt 2 failed."),
        ([True, False], "a", "The result stayed the same."),
        ([True, True], "b", "Attempt 2 passed too."),
        ([True], "b", "The trace does not show whether attempt 2 still passes."),
        ([rt.Review(True, 8), rt.Review(True, 9)], "b", "The score rose from 8 to 9."),
    ],
)
def test_what_going_on_after_a_pass_did(reviews, returns, effect):
    assert messages(loop("ab", reviews, returns), "continued_after_pass") == [
        f"Attempt 1 passed, and the loop went on for 1 more attempt. {effect}"
    ]


def test_only_the_attempts_after_the_pass_count_towards_its_cost(client, last):
    write = rt.generate(lambda: client.chat.completions.create(model="gpt-4o", messages=[]))
    with rt.episode():
        for review in (False, True, True, True):
            write(), judge(review)
    [message] = messages(last(), "continued_after_pass")
    assert "went on for 2 more attempts, which cost 240 tokens and $" in message


def test_a_last_draft_that_nobody_judged():
    assert messages(loop("ab", [False], "b"), "unreviewed_result") == [
        "Attempt 2 was returned, and was never reviewed. The last review was of attempt 1, which failed."
    ]


@pytest.mark.parametrize(
    ("drafts", "reviews", "returns"),
    [
        ("ab", [False, True], "b"),
        ("ab", [False], "a"),
        ("aa", [False], "a"),
        ("a", [], "a"),
        ("ab", [False], "c"),
    ],
    ids=["reviewed", "an earlier one", "the same text", "no critic", "something else"],
)
def test_these_results_are_not_unreviewed(drafts, reviews, returns):
    assert messages(loop(drafts, reviews, returns), "unreviewed_result") == []
