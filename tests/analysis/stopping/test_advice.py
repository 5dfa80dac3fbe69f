import subprocess
import sys

import pytest

from reflectrace.analysis.stopping.policy import AgentPolicy, Forecast, Policy
from reflectrace.core.values import hidden
from reflectrace.model import Usage
from tests.analysis.stopping.loops import advice_on, failing, first_stop, scored

# The odds of a pass are 1 / failures², so the chances run 50%, 20%, 10%, 5.9%.
FADING = Forecast((0.0, -2.0, 0.0))
HOPEFUL = Forecast((0.0, 0.0, 0.0))


def policy_with(forecast, most_failures=9, **variants):
    return Policy(0.05, 0.08, {"coder": AgentPolicy(most_failures, forecast, variants)})


@pytest.mark.parametrize(
    ("attempts", "stop"),
    [
        pytest.param(failing("aaaaa", score=0.5), 3, id="repeats with a score"),
        pytest.param(failing("aaaaa"), 4, id="repeats with a bare fail"),
        pytest.param([{"output": "a"}] * 5, 3, id="repeats with no review"),
        pytest.param(failing("ababab", score=0), 4, id="oscillation"),
        pytest.param(failing([hidden("a")] * 5), 4, id="hidden repeats"),
        pytest.param(scored(1, 3, 2, 3, 1, 2, 3, 9), 7, id="no better score"),
        pytest.param(failing("aabbccdd"), None, id="single repeats"),
        pytest.param(failing("abcdefgh"), None, id="fresh drafts"),
        pytest.param(failing(map(hidden, "abcdefgh")), None, id="hidden fresh drafts"),
        pytest.param(failing([None] * 9, reflection="Try harder."), None, id="unknown outputs"),
        pytest.param(scored(*range(12)), None, id="rising score"),
        pytest.param([{"output": "a", "score": n} for n in range(6)], None, id="same output, rising score"),
    ],
)
def test_the_default_rule(attempts, stop):
    assert first_stop(attempts) == stop


@pytest.mark.parametrize(
    ("attempts", "reason"),
    [
        ([], "There is no attempt to judge yet."),
        (failing("ab"), "There is too little evidence that the loop is stuck."),
        (failing("aaaa"), "Attempts 2 to 4 repeat attempt 1."),
        (failing("abab", score=0), "Attempts 3 and 4 repeat attempts 1 and 2."),
        (scored(1, 7, 2, 3, 1, 2, 3), "Attempts 3 to 7 did not beat the 7 of attempt 2."),
        ([*failing("a"), {"output": "b", "passed": True}], "Attempt 2 passed."),
    ],
)
def test_the_reason_is_a_sentence(attempts, reason):
    assert advice_on(attempts).reason == reason


def complaints(*texts, **shared):
    return [
        {"output": f"draft {n}", "passed": False, "feedback": one, **shared} for n, one in enumerate(texts)
    ]


def tracebacks(error):
    frame = 'Traceback (most recent call last):\n  File "/tmp/tmpq{0}x7w2k9.py", line {0}, in <module>\n    run()\n'
    return [frame.format(n) + error for n in range(6)]


@pytest.mark.parametrize(
    ("attempts", "stop"),
    [
        pytest.param(complaints(*tracebacks("KeyError: 'city'")), 3, id="one crash in new files"),
        pytest.param(complaints(*tracebacks("AssertionError")), 4, id="an assert hides progress"),
        pytest.param(complaints(*["Expected a total of 12, but got 7."] * 6), 3, id="one wrong value"),
        pytest.param(complaints(*(f"Expected 12, but got {n}." for n in range(6))), None, id="new values"),
        pytest.param(complaints(*["1 test failed"] * 6), None, id="a bare verdict"),
        pytest.param(complaints(*["You have failed the task."] * 6), None, id="the critic's only message"),
        pytest.param(complaints("The tone is rude.", *["The summary is too long."] * 5), 5, id="prose"),
        pytest.param(complaints(*tracebacks("KeyError: 1")[:5], score=0), None, id="scores decide"),
        pytest.param(complaints(*[hidden("KeyError: 1")] * 6), None, id="hidden"),
    ],
)
def test_the_default_rule_on_the_same_complaint(attempts, stop):
    assert first_stop(attempts) == stop


def test_a_fresh_draft_after_the_same_complaints_gets_its_review():
    attempts = complaints(*tracebacks("KeyError: 'city'")[:3])
    assert advice_on(attempts).reason == "Attempts 1 to 3 failed with the same KeyError."
    assert not advice_on([*attempts, {"output": "another"}])


def test_a_policy_tells_a_crash_from_a_wrong_answer():
    policy = policy_with(Forecast(FADING.weights, (*FADING.weights, 0.0, 9.0)))
    assert first_stop(complaints(*tracebacks("AssertionError")), policy=policy) == 4
    assert first_stop(complaints(*tracebacks("KeyError: 1")), policy=policy) is None


def test_an_attempt_that_has_only_begun_changes_nothing():
    for attempts in (failing("aaaa"), failing("aaa"), [{"output": "a", "passed": True}]):
        assert advice_on([*attempts, {}]) == advice_on(attempts)


def test_a_fresh_draft_after_repeats_gets_its_review():
    assert not advice_on([*failing("aaaa"), {"output": "b"}])
    assert advice_on([*failing("aaa"), {"output": "a"}])


def test_a_loop_that_goes_on_after_a_pass_is_judged_from_there():
    attempts = [*failing("abc"), {"output": "d", "passed": True}, *failing("e")]
    assert not advice_on(attempts, patience=2, policy=policy_with(FADING))


def test_the_outcome_counts_only_where_the_loop_has_no_review():
    assert advice_on([{"output": "a", "correct": True}]).reason == "Attempt 1 was correct."
    assert not advice_on([{"output": "a", "passed": False, "correct": True}])
    assert not advice_on([{"output": "a", "score": 0.2, "correct": True}])
    assert not advice_on([*failing("a"), {"output": "b", "correct": True}])


def test_the_cap_waits_for_the_last_review():
    assert not advice_on([*failing("ab"), {"output": "c"}], max_attempts=3)
    assert advice_on(failing("abc"), max_attempts=3).reason == "Attempt 3 is done, and max_attempts is 3."


@pytest.mark.parametrize(
    ("attempts", "stop"),
    [(scored(1, 2, 2, 3, 1, 3, 9), 6), (failing("abcde"), 3), ([{"output": one} for one in "abbccc"], 6)],
)
def test_patience_counts_attempts_without_gain(attempts, stop):
    assert first_stop(attempts, patience=2) == stop


def test_patience_replaces_the_default_rule_and_adds_to_a_policy():
    assert first_stop(failing("a" * 9), patience=6) == 7
    assert first_stop(failing("abcdefgh"), patience=6, policy=policy_with(FADING)) == 4
    assert first_stop(failing("abcdefgh"), patience=1, policy=policy_with(FADING)) == 2


def test_budgets_stop_when_reached_and_leave_the_default_rule_on():
    usage = Usage(900, 100, cost_usd=0.5)
    tokens, cost = advice_on([], usage=usage, max_tokens=1000), advice_on([], usage=usage, max_cost=0.0025)
    assert (tokens.stop, tokens.reason) == (
        True,
        "The episode has used 1,000 tokens, and max_tokens is 1,000.",
    )
    assert (cost.stop, cost.reason) == (True, "The episode has cost $0.50, and max_cost is $0.0025.")
    assert first_stop(failing("aaaaa"), usage=usage, max_tokens=1001, max_cost=0.51) == 4


@pytest.mark.parametrize("policy", [None, policy_with(FADING)])
def test_a_budget_that_cannot_be_checked_says_so(policy):
    advice = advice_on(failing("a"), max_cost=0.01, policy=policy)
    assert not advice
    assert advice.reason.endswith("max_cost cannot be checked, since no cost is known.")


def test_a_policy_gives_its_forecast():
    assert advice_on(failing("abcc"), policy=policy_with(FADING)).reason == (
        "After 4 failed attempts, 1 of them with a repeated output, this agent's history gives"
        " the next attempt a 5.88% chance to pass, and the policy stops below 8.00%."
    )


def test_a_policy_counts_reviewed_attempts_only():
    assert not advice_on([*failing("abc"), {"output": "d"}], policy=policy_with(FADING))
    assert advice_on([*failing("abcd"), {"output": "e"}], policy=policy_with(FADING))


def test_a_new_variant_gets_its_agents_forecast_and_a_new_agent_the_default_rule():
    policy = policy_with(FADING, v1=HOPEFUL)
    assert first_stop(failing("aaaaaa"), policy=policy) is None
    assert first_stop(failing("abcdef"), policy=policy, variant="v2") == 4
    assert advice_on(failing("aaaa"), policy=policy, agent="writer").reason == (
        "Attempts 2 to 4 repeat attempt 1. The policy does not know this agent."
    )


def test_the_default_rule_covers_what_a_policy_has_not_seen():
    assert first_stop(failing("a" * 9), policy=policy_with(HOPEFUL, most_failures=5)) == 6
    assert first_stop(scored(9, 1, 1, 1, 1, 1, 1), policy=policy_with(FADING)) == 6


def test_weights_for_feedback_are_used_only_when_there_is_feedback():
    policy = policy_with(Forecast(FADING.weights, (0.0, 0.0, 0.0, -9.0)))
    assert first_stop(failing("abcde", feedback="test_3 fails"), policy=policy) == 2
    assert first_stop(failing("abcde"), policy=policy) == 4


def test_advice_loads_nothing_heavy():
    code = "import sys, reflectrace.analysis.stopping.advice; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "duckdb", "rich"} & set(loaded.split())
