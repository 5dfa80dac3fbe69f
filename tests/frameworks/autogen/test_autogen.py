import json
import os

import pytest

from reflectrace.core.attributes import CUT_OFF
from tests.support.model_server import Reply
from tests.support.teams import (
    CONVERGES,
    FEEDBACK,
    TASKS,
    assert_both_loops,
    draft_after,
    forks_at_a_critique,
    is_good,
    replays,
    steps_of,
    topic_in,
)


def model(request):
    told, *messages = request["messages"]
    if "archive" in told["content"]:
        return "The archive knows of a night shift there."
    if "feedback" in told["content"]:
        return "APPROVE" if is_good(messages[-1]["content"]) else FEEDBACK
    # The team may remember earlier tasks.
    text = json.dumps(messages[max(at for at, said in enumerate(messages) if said["content"] in TASKS) :])
    if "night shift" not in text:
        return Reply("", calls=[("lookup", {"topic": topic_in(text)})])
    return draft_after(text)


@pytest.fixture(autouse=True)
def _scripted(server):
    server.answer = lambda request: model({"messages": [{"content": None} | m for m in request["messages"]]})


@pytest.mark.parametrize(
    "how", ["plain", "reset,streamed", "together,otel", "runtime,together", "decorated,runtime,reset"]
)
def test_a_loop_that_converges_and_one_that_stalls(framework, server, how):
    framework.run("story.py", how, *TASKS)
    episodes = assert_both_loops(framework, server, drafts=["alpha"], critic="beta")
    assert [CUT_OFF in episode.steps[0].attributes for episode in episodes] == [False, True]
    [tool] = steps_of(episodes[0], "tool")
    assert (tool.name, tool.input) == ("lookup", {"topic": "ferry"})
    assert tool.output == {"fact": "ferry has a night shift"}
    if how in ("plain", "reset,streamed", "runtime,together"):
        replays(framework, server, episodes[1])


def test_a_team_that_remembers_a_stalled_task(framework, server):
    framework.call(framework.python, framework.folder / "story.py", "before", *reversed(TASKS))
    assert_both_loops(framework, server, drafts=["alpha"], critic="beta")


def test_a_fork_at_a_critique(framework, server):
    framework.run("story.py", "reset", *TASKS)
    forks_at_a_critique(framework, server, framework.episodes()[1])


def test_an_agent_as_a_tool(framework, server):
    server.will_say(Reply("", calls=[("delta", {"task": "ferry"})]))
    framework.call(framework.python, framework.folder / "story.py", "after", CONVERGES)
    [episode] = framework.episodes()
    assert (episode.verdict, episode.attempt_count) == ("converged", 2)
    [tool] = steps_of(episode, "tool")
    assert (tool.name, tool.output) == ("delta", "The archive knows of a night shift there.")
    replays(framework, server, episode)


def test_a_failed_request_reaches_the_caller(framework, server):
    server.will_say(Reply("no", status=400))
    assert framework.run("story.py", "plain", CONVERGES).out == "BadRequestError\n"
    assert [episode.status for episode in framework.episodes()] == ["error"]


def test_a_version_that_lacks_a_hook_gives_one_warning_and_plain_requests(framework, server):
    os.environ.pop("REFLECTRACE_STRICT", None)
    ran = framework.call(framework.python, framework.folder / "story.py", "changed", CONVERGES)
    assert ran.err.count("does not understand autogen-agentchat") == 1
    assert is_good(ran.out)
    kinds = [step.kind for episode in framework.episodes() for step in episode.steps]
    assert (kinds.count("llm"), kinds.count("tool")) == (len(server.requests), 0)


def test_other_teams(framework, server):
    def answer(request):
        text = json.dumps(request)
        if "role play game" in text:
            return "beta" if text.count("alpha: Something") > text.count("beta: The outline") else "alpha"
        if "Print a number" in text:
            return "```python\nprint(2)\n```"
        return model(request) if "Provide feedback" in text else draft_after(text)

    server.answer = answer
    framework.run("other_teams.py")
    *loops, coding = framework.episodes()
    assert [(episode.verdict, episode.attempt_count) for episode in loops] == [("converged", 2)] * 4
    assert {step.name for episode in loops for step in steps_of(episode, "critique")} == {"beta"}
    assert [step.input for step in steps_of(coding, "tool")] == [{"code": ["print(2)\n"]}]
    replays(framework, server, coding)
