"""Without their decorators, agents get the same attempts and verdicts. benchmarks/agreement.py measures all of them."""

import pytest

import reflectrace as rt
from tests.integrations import corpus

# Those whose tasks are the hardest to tell apart.
HARD = ("plan_execute", "reflexion", "evaluator_optimizer", "stored_validation")
VERDICTS = ("first_try", "converged", "converged", "oscillating", "churning", "stalled", "stalled")


@pytest.mark.parametrize("name", HARD)
def test_a_batch_in_turn(name, server, store_path):
    agent = corpus.AGENTS[name]
    server.answer = corpus.script_for(name)
    rt.instrument(agent=name, pass_at=agent.pass_at)
    corpus.run_batch(name, marked=False, at_once=False)
    rt.flush()

    expected = [
        [(len(drafts[: agent.rounds]), verdict)]
        for (drafts, _), verdict in zip(agent.courses, VERDICTS, strict=True)
    ]
    if name in ("reflexion", "stored_validation"):
        expected[0] = [(1, "unknown")]  # a critic that is code leaves no trace of a pass
    if name == "reflexion":
        expected[5:] = [
            [(8, "stalled")]
        ] * 2  # the second run starts with the lessons of the first, as a retry would
    assert list(corpus.results_in(store_path).values()) == expected


@pytest.mark.parametrize("name", corpus.NO_LOOPS)
def test_what_is_no_loop_has_one_attempt_and_no_alarm(name, server, episodes):
    server.answer = corpus.script_for(name)
    rt.instrument(agent=name)
    corpus.run_batch(name, marked=False, at_once=True)
    assert {(one.attempt_count, one.verdict, one.findings) for one in episodes()} == {(1, "unknown", ())}
