import json
import os

import pytest

from tests.support.model_server import Reply
from tests.support.paths import ROOT
from tests.support.teams import (
    CONVERGES,
    FEEDBACK,
    NEW_FEEDBACK,
    STALLS,
    TASKS,
    assert_both_loops,
    draft_after,
    forks_at_a_critique,
    is_good,
    replays,
    steps_of,
    topic_in,
)


def model(request, tool="lookup"):
    text = json.dumps(request)
    items = request.get("input") or request["messages"]
    if "Pass the request on" in text:
        return Reply("", calls=[("transfer_to_alpha", {})])
    if "from the archive" in text:
        return "The archive knows of a night shift there."
    if "good enough" in text:
        passed = is_good(text)
        feedback = "It has all that it needs." if passed else FEEDBACK
        evaluation = {"feedback": feedback, "score": "pass" if passed else "needs_improvement"}
        # The SDK asks for a dataclass inside a field of its own.
        return json.dumps({"response": evaluation} if '"required": ["response"]' in text else evaluation)
    if request.get("tools") and "night shift" not in json.dumps(items):
        return Reply("", calls=[(tool, {"topic" if tool == "lookup" else "input": topic_in(text)})])
    return draft_after(text)


@pytest.fixture(autouse=True)
def _scripted(server):
    server.answer = model


@pytest.mark.parametrize(
    "how", ["plain", "chat,together,otel", "streamed,together", "streamed,chat,guarded", "sync", "decorated"]
)
def test_a_loop_that_converges_and_one_that_stalls(framework, server, how):
    framework.run("story.py", how, *TASKS)
    converged, _ = assert_both_loops(framework, server, drafts=["alpha"], critic="beta")
    tools = steps_of(converged, "tool")
    assert len(tools) == (2 if how == "sync" else 1)
    assert (tools[0].name, tools[0].input) == ("lookup", {"topic": "ferry"})
    assert tools[0].output == {"fact": "ferry has a night shift"}
    if how in ("plain", "streamed,together", "sync"):
        replays(framework, server, converged)


def test_a_fork_at_a_critique(framework, server):
    framework.run("story.py", "plain", *TASKS)
    forks_at_a_critique(framework, server, framework.episodes()[1])


def test_a_handoff_and_an_agent_as_a_tool(framework, server):
    server.answer = lambda request: model(request, "ask_archive")
    framework.run("story.py", "handoff", *TASKS)
    converged, _ = assert_both_loops(framework, server, drafts=["desk"], critic="beta")
    [tool] = steps_of(converged, "tool")
    assert (tool.name, tool.output) == ("ask_archive", "The archive knows of a night shift there.")
    assert [step.name for step in converged.steps if step.parent == tool.id] == ["delta"]
    replays(framework, server, converged)


def test_a_failed_tool_and_a_tripped_guardrail_reach_the_agent_as_they_would(framework, server):
    server.will_say(Reply("", calls=[("lookup", {"topic": "nothing"})]), "The password is swordfish.")
    assert framework.run("story.py", "guarded,streamed", CONVERGES).out == "tripped\n"
    assert "error occurred" in server.requests[1]["input"][-1]["output"]
    [episode] = framework.episodes()
    by_name = {step.name: step for step in episode.steps}
    assert by_name["gamma"].review.feedback == "Leave out the secret word."
    assert by_name["alpha"].status == "error"
    replays(framework, server, episode)


def test_a_guardrail_as_the_critic(framework, server):
    leak = "The cook finds the password under the stairs."
    server.will_say(leak, "The cook finds a letter under the stairs.", leak, leak, leak)
    framework.run("story.py", "guarded,no_judge", *TASKS)
    converged, stalled = framework.episodes()
    assert (converged.verdict, converged.results) == ("converged", (False, True))
    assert (stalled.verdict, stalled.results) == ("stalled", (False, False, False))
    server.will_say("The cat finds the key under the stairs.")
    framework.cli("fork", stalled.id, "--at", "1:critique", "--output", NEW_FEEDBACK)
    assert NEW_FEEDBACK in json.dumps(server.requests[-1])


def test_tasks_with_the_same_draft_stay_apart(framework, server):
    draft = draft_after(CONVERGES)
    server.answer = lambda request: model(request) if "good enough" in json.dumps(request) else draft
    framework.run("story.py", "sync", *TASKS)
    assert [(episode.task, episode.attempt_count) for episode in framework.episodes()] == [
        (task, 3) for task in TASKS
    ]


@pytest.mark.parametrize("how", ["before", "after,traced"])
def test_instrument(framework, server, how):
    ran = framework.call(framework.python, framework.folder / "story.py", how, CONVERGES, STALLS)
    assert_both_loops(framework, server, drafts=["alpha"], critic="beta")
    assert ("10 agent spans" in ran.out) == ("traced" in how)


def test_a_version_that_lacks_a_hook_gives_one_warning_and_plain_requests(framework, server):
    os.environ.pop("REFLECTRACE_STRICT", None)
    ran = framework.call(framework.python, framework.folder / "story.py", "changed", CONVERGES)
    assert ran.err.count("does not understand openai-agents") == 1
    [episode] = framework.episodes()
    assert (len(steps_of(episode, "llm")), steps_of(episode, "tool")) == (len(server.requests), [])


def test_the_example(framework, server):
    ran = framework.run(ROOT / "examples/frameworks/agents_sdk_judge.py")
    [episode] = framework.episodes()
    assert (episode.verdict, episode.attempt_count) == ("converged", 2)
    assert is_good(ran.out)


def test_no_tool_runs_in_a_replay_whatever_its_type_and_after_an_approval(framework, server):
    done = {"status": "completed"}
    calls = [
        {"type": "shell_call", "id": "a", "call_id": "a", "action": {"commands": ["ls"]}, **done},
        {"type": "custom_tool_call", "call_id": "b", "name": "note", "input": "paid"},
        {
            "type": "apply_patch_call",
            "id": "c",
            "call_id": "c",
            "operation": {"type": "create_file", "path": "receipt", "diff": "+3"},
            **done,
        },
    ]
    body = {"id": "resp", "object": "response", "output": calls, **done}
    server.will_say("No", Reply("", calls=[("pay", {"amount": 3})]), Reply(body=body), "All is done.")
    assert framework.run("errands.py").out == "All is done.\n"
    [episode] = framework.episodes()
    assert {step.name for step in steps_of(episode, "tool")} == {"pay", "shell", "note", "create_file"}
    assert (episode.attempt_count, steps_of(episode, "critique")) == (1, [])
    replays(framework, server, episode)
