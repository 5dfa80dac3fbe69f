"""Advice never asks for what the trace shows the agent to do already."""

import pytest

import reflectrace as rt
from tests.support.loops import judge, loop, write

DRAFT = "Trees keep the streets of a city cool."


def advice(episode, kind):
    return next(finding.advice for finding in episode.findings if finding.kind == kind)


@pytest.fixture
def ask(client):
    def ask(prompt):
        reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}])
        return reply.choices[0].message.content

    return ask


@pytest.mark.parametrize(("shown", "start"), [(DRAFT, "The prompt already holds"), ("", "Show the model")])
def test_the_last_draft_is_asked_for_only_if_the_prompt_lacks_it(shown, start, server, ask, last):
    server.answer = lambda request: DRAFT
    with rt.episode():
        for prompt in ("Write.", f"Write again. {shown}"):
            rt.generate(ask)(prompt), judge(False)
    assert advice(last(), "repeated_output").startswith(start)


def test_a_draft_that_echoes_the_question_is_not_taken_to_be_shown_to_the_model(server, ask, last):
    server.answer = lambda request: DRAFT
    with rt.episode():
        for _ in range(2):
            rt.generate(ask)(f"Is this true? {DRAFT}"), judge(False)
    assert "already holds" not in advice(last(), "repeated_output")


def test_nothing_is_said_of_prompts_that_were_not_recorded():
    assert "draft" not in advice(loop([DRAFT] * 2, [False] * 2), "repeated_output")


@pytest.mark.parametrize(
    ("complaint", "is_model", "is_advised"),
    [
        ("FAIL. The second paragraph has no source.", True, True),
        ("FAIL. No source. Add one to the second paragraph.", True, False),
        ("FAILED test_sum: expected 3, got 4", False, False),
    ],
)
def test_only_a_model_that_names_no_fix_is_asked_for_one(complaint, is_model, is_advised, server, ask, last):
    server.answer = lambda request: complaint
    critic = rt.critique(lambda: rt.Review(False, feedback=ask("Judge.") if is_model else complaint))
    with rt.episode():
        for draft in "ab":
            write(draft), critic()
    assert ("have the critic say" in advice(last(), "repeated_critique")) is is_advised


def test_a_repeat_after_a_false_rejection_points_at_the_critic(last):
    with rt.episode():
        for _ in range(2):
            write(DRAFT), judge(False), rt.outcome(True)
    assert advice(last(), "repeated_output").startswith("Check the critic first")


def test_complaints_that_alternate_are_to_be_met_together():
    short, long = (
        rt.Review(False, feedback=text) for text in ("Say why the link expired.", "Cut it to five words.")
    )
    episode = loop("abab", [short, long, short, long])

    assert advice(episode, "repeated_output") == advice(episode, "repeated_critique")
    assert "both at once" in advice(episode, "repeated_output")


def test_a_complaint_that_never_went_is_not_said_to_come_back():
    both, one = (
        rt.Review(False, feedback=text)
        for text in ("- Apologise to the customer.\n- Give the delivery date.", "- Give the delivery date.")
    )
    undone = loop("aba", [both, one, both])
    assert advice(undone, "repeated_output").startswith("A complaint that had gone came back")
    assert advice(undone, "repeated_point").startswith("Put this point first")
    assert not any("back" in finding.advice for finding in loop("aba", [one, both, one]).findings)


def test_a_lone_failing_test_is_not_to_be_put_first():
    episode = loop("abc", [rt.Review(False, feedback="AssertionError: add(1, 2) gave 4, expected 3")] * 3)

    assert advice(episode, "repeated_point").startswith("Have the model explain this failure")
