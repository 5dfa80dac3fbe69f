import json
import os

import pytest

from tests.support.cloud_server import CloudServer, Say
from tests.support.teams import (
    CONVERGES,
    FEEDBACK,
    NEW_FEEDBACK,
    TASKS,
    assert_both_loops,
    draft_after,
    is_good,
    replays,
    steps_of,
    topic_in,
)

EXIT = Say("", call=("exit_loop", {}))


def model(request):
    text, told = json.dumps(request), json.dumps(request["systemInstruction"])
    if "You read" in told:
        passed = is_good(told if "Document" in told else text)
        if "Document" not in told:
            return Say(
                json.dumps({"grade": "pass" if passed else "fail", "feedback": "" if passed else FEEDBACK})
            )
        return Say(FEEDBACK) if not passed else EXIT if "exit_loop" in told else Say("No major issues found.")
    if "You refine" in told:
        return EXIT if "No major issues" in told else Say(draft_after(told))
    if "night shift" not in text:
        return Say("", call=("lookup", {"topic": topic_in(told)}))
    return Say(draft_after(told))


@pytest.fixture
def gemini():
    os.environ.update(GOOGLE_API_KEY="unused", GOOGLE_GENAI_USE_VERTEXAI="false", NO_GCE_CHECK="true")
    with CloudServer() as running:
        running.answer = model
        yield running


@pytest.mark.parametrize("how", ["plain", "history,streamed,together,otel", "critic_exits,sync", "decorated"])
def test_a_loop_agent_that_converges_and_one_that_stalls(framework, gemini, how):
    framework.run("story.py", gemini.url, how, *TASKS)
    converged, _ = assert_both_loops(
        framework, gemini, drafts=["alpha", "gamma"], critic="beta", stalled_attempts=4
    )
    lookup, exit_loop = steps_of(converged, "tool")
    assert (lookup.name, lookup.input["topic"], exit_loop.name) == ("lookup", "ferry", "exit_loop")
    assert lookup.output == {"fact": "ferry has a night shift"}
    if how in ("plain", "decorated"):
        # The critic's instructions hold what the first tool wrote to the state, and the second ends the loop.
        replays(framework, gemini, converged)


def test_a_workflow(framework, gemini):
    framework.run("story.py", gemini.url, "graph,together", *TASKS)
    converged, _ = assert_both_loops(framework, gemini, drafts=["alpha"], critic="beta")
    routes = [step.content["result"] for step in converged.steps if step.name == "epsilon"]
    assert routes == [{"route": "again"}, {"route": "done"}]
    replays(framework, gemini, converged)


def test_a_fork_at_a_critique(framework, gemini):
    framework.call(framework.python, framework.folder / "story.py", gemini.url, "after", *TASKS)
    stalled = framework.episodes()[1]
    gemini.requests.clear()
    framework.cli("fork", stalled.id, "--at", "1:critique", "--output", NEW_FEEDBACK)
    assert len(gemini.requests) == 3
    assert NEW_FEEDBACK.encode() in gemini.requests[0].body


def test_a_tool_s_exception_reaches_the_caller(framework, gemini):
    gemini.will_say(Say("", call=("lookup", {"topic": "nothing"})))
    ran = framework.call(framework.python, framework.folder / "story.py", gemini.url, "before", CONVERGES)
    assert ran.out == "LookupError('nothing')\n"
    [episode] = framework.episodes()
    assert (episode.status, steps_of(episode, "tool")[0].status) == ("error", "error")


def test_a_version_that_lacks_a_hook_gives_one_warning_and_plain_requests(framework, gemini):
    os.environ.pop("REFLECTRACE_STRICT", None)
    ran = framework.call(framework.python, framework.folder / "story.py", gemini.url, "changed", CONVERGES)
    assert ran.err.count("does not understand google-adk") == 1
    assert is_good(ran.out)
    kinds = [step.kind for episode in framework.episodes() for step in episode.steps]
    assert (kinds.count("llm"), kinds.count("tool")) == (len(gemini.requests), 0)


def test_loops_that_end_in_other_ways(framework, gemini):
    poor, good = draft_after(CONVERGES), draft_after(CONVERGES + FEEDBACK)
    leaves = Say("", call=("leave", {"reason": "The story is finished."}))
    gemini.will_say(poor, FEEDBACK, good, "Off to the printer.", leaves, "I have left the loop.")
    gemini.will_say(poor, good, poor)
    framework.run("other_loops.py", gemini.url)
    *loops, left = framework.episodes()
    assert [(episode.verdict, episode.results) for episode in loops] == [("converged", (False, True))] * 2
    assert [episode.agent for episode in loops] == ["pipeline", "flow"]
    assert (left.status, left.verdict) == ("ok", "unknown")
