"""Two stories for a writer and a critic to work on, and what their recordings must show in any framework."""

import json

from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS

CONVERGES, STALLS = TASKS = "A detective story set on a ferry.", "A ghost story set in a bakery."
FEEDBACK = "The outline has no ending. Say how the case is closed."
RULE = "Keep to the facts."
NEW_FEEDBACK = "Let the cat find the missing key."
_GOOD = "and at dawn the cook confesses"


def topic_in(prompt):
    """That of the latest task, since a team may remember an earlier one."""
    return max(("ferry", "bakery"), key=prompt.rfind)


def draft_after(prompt):
    topic = topic_in(prompt)
    draft = f"Something goes missing on the {topic}, and everyone there has a reason to lie"
    is_mended = NEW_FEEDBACK in prompt or (topic == "ferry" and FEEDBACK in prompt)
    return f"{draft}, {_GOOD}." if is_mended else f"{draft}."


def is_good(prompt):
    return _GOOD in prompt.rpartition("Something goes missing")[2]


def steps_of(episode, kind):
    return [step for step in episode.steps if step.kind == kind]


def assert_both_loops(framework, server, *, drafts, critic, stalled_attempts=3):
    """`drafts` has the names of the first draft's step and, if that is another, of the second's."""
    episodes = framework.episodes()
    assert sorted(episode.task for episode in episodes) == sorted(TASKS)
    converged, stalled = sorted(episodes, key=lambda episode: TASKS.index(episode.task))
    assert (converged.verdict, converged.attempt_count) == ("converged", 2)
    assert (stalled.verdict, stalled.attempt_count) == ("stalled", stalled_attempts)
    assert [attempt.passed for attempt in converged.attempts] == [False, True]
    assert [step.name for step in steps_of(converged, "generate")] == [drafts[0], drafts[-1]]
    assert is_good(steps_of(converged, "generate")[-1].text)
    assert [step.name for step in steps_of(converged, "critique")] == [critic] * 2
    assert FEEDBACK in steps_of(converged, "critique")[0].review.feedback
    tokens = sum(episode.input_tokens + episode.output_tokens for episode in episodes)
    assert tokens == len(server.requests) * (INPUT_TOKENS + OUTPUT_TOKENS)
    return converged, stalled


def replays(framework, server, episode):
    """With no request and no call of a tool. The test programs' tools note each of theirs in a file."""
    requests, tool_calls = len(server.requests), framework.work / "tool_calls"
    tool_calls.unlink(missing_ok=True)
    framework.cli("replay", episode.id)
    assert (len(server.requests), tool_calls.exists()) == (requests, False)


def have_the_rule(requests):
    return [RULE in json.dumps(request) for request in requests]


def forks_at_a_critique(framework, server, stalled):
    """With new feedback and an instruction for the writer, and with no change."""
    server.requests.clear()
    framework.cli(
        "fork", stalled.id, "--at", "1:critique", "--output", NEW_FEEDBACK, "--add-instruction", RULE
    )
    assert have_the_rule(server.requests) == [True, False]
    assert NEW_FEEDBACK in json.dumps(server.requests[0])
    server.requests.clear()
    framework.cli("fork", stalled.id, "--at", "2:critique")
    assert len(server.requests) == 3
