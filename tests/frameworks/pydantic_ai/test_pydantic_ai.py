import json
import os
import re

import pytest

from tests.support.model_server import INPUT_TOKENS, Reply

SHOPS = ["bakery", "garage", "florist", "dairy", "cinema", "library", "tannery", "brewery", "forge", "mill"]
NEW = "Mention the rye loaves."


def model(request):
    """A writer that gets it right the second time if its task says "learns", and never if it says "stalls"."""
    messages, whole = request["messages"], json.dumps(request["messages"])
    tools = [tool["function"]["name"] for tool in request.get("tools", ())]
    if "opinion of a slogan" in whole:
        passed = "best" in whole
        verdict = {"passed": passed, "feedback": "Fine." if passed else "It is far too dull, liven it up."}
        return Reply("", calls=[("final_result", verdict)])
    shop = next(shop for shop in SHOPS if shop in whole)
    said = [message for message in messages if message["role"] == "assistant"]
    if "look_up" in tools and len(said) < 2:
        return Reply("", calls=[("look_up", {"shop": shop.title() if said else shop})])
    drafts = len(said) - 2 * ("look_up" in tools)
    if "chats" in whole and not drafts:
        return "Let me think about that for a while."
    if "knows" in whole or (drafts and "stalls" not in whole and ("both" not in whole or "dull" in whole)):
        text = f"The best {shop} in town"
    elif "both" in whole and drafts:
        text = f"A {shop} of some kind"
    else:
        text = (
            f"Come to our {shop}!"
            if "look_up" in tools
            else f"A {shop} that has been here for many long years"
        )
    if tools:
        return Reply("", calls=[("final_result", {"text": text})])
    return json.dumps({"text": text}) if "response_format" in request else text


@pytest.fixture(autouse=True)
def scripted(server):
    server.answer = model


def reviews(episode):
    return episode.verdict, [attempt.passed for attempt in episode.attempts]


def named(episode, kind):
    return [step.name for step in episode.steps if step.kind == kind]


CONVERGED, STALLED = ("converged", [False, True]), ("stalled", [False] * 3)
EXPECTED = {
    "tool: a bakery that learns": CONVERGED,
    "tool: a garage that stalls": STALLED,
    "native: a florist that learns": CONVERGED,
    "function: a dairy that learns": CONVERGED,
    "iterated: a cinema that stalls": STALLED,
    "streamed: a library that knows": ("first_try", [True]),
    "plain: a tannery that knows": ("unknown", [None]),
    "judged: a brewery that learns": CONVERGED,
    "judged: a forge that stalls": STALLED,
    "both: a mill that learns": CONVERGED,
}


@pytest.mark.parametrize("how", ["in-turn", "at-once"])
def test_each_task_has_its_attempts_and_tokens(framework, server, how):
    framework.run("slogans.py", how, *EXPECTED)
    episodes = {episode.task: episode for episode in framework.episodes()}
    assert {task: reviews(episode) for task, episode in episodes.items()} == EXPECTED
    assert sum(one.usage.input_tokens for one in episodes.values()) == INPUT_TOKENS * len(server.requests)
    assert named(episodes["iterated: a cinema that stalls"], "critique") == ["brief"] * 3
    both = episodes["both: a mill that learns"]
    assert (named(both, "generate"), named(both, "critique")) == (["beta"] * 2, ["other"] * 2)


def test_a_judge_alone_passes_no_draft_and_text_in_place_of_the_tool_is_rejected(framework):
    framework.run("slogans.py", "in-turn", "opinion: on a dull slogan", "tool: a bakery that chats")
    assert [reviews(episode) for episode in framework.episodes()] == [("unknown", [None]), CONVERGED]


def test_the_agent_sends_and_gets_what_it_would_without_us(framework, server):
    def sent():
        requests, server.requests = server.requests, []
        return re.sub(r"call_\d+", "", json.dumps(requests))

    tasks = ["in-turn", "equipped: a dairy that learns", "tool: a garage that stalls"]
    alone, requests = framework.call(framework.python, framework.folder / "slogans.py", *tasks), sent()
    assert framework.run("slogans.py", *tasks).out == alone.out
    assert sent() == requests


def test_tools_are_recorded_and_served_and_a_fork_gives_new_feedback(framework, server):
    framework.run("slogans.py", "in-turn", "equipped: a bakery that learns")
    [episode] = framework.episodes()
    assert reviews(episode) == CONVERGED
    assert episode.attempts[0].feedback == "Do not shout."
    tools = [(step.name, step.input, step.output) for step in episode.steps if step.kind == "tool"]
    assert tools == [
        ("look_up", {"shop": "bakery"}, None),
        ("look_up", {"shop": "Bakery"}, {"founded": 1901}),
    ]
    server.requests.clear()
    framework.cli("replay", episode.id)
    assert not server.requests
    for at in ("1:critique", "1:Slogan", "2:critique"):
        framework.cli("fork", episode.id, "--at", at, "--output", NEW)
        assert NEW in server.requests.pop()["messages"][-1]["content"]
    assert (framework.work / "tools_ran").read_text() == "xx"


def test_a_tool_that_waited_for_approval_is_served(framework):
    framework.run("slogans.py", "in-turn", "approved: a bakery that knows")
    [episode] = framework.episodes()
    framework.cli("replay", episode.id)
    assert (framework.work / "tools_ran").read_text() == "xx"


def test_run_sync_keeps_the_name_that_pydantic_ai_gives_the_agent(framework):
    framework.run("slogans.py", "sync", "a bakery that learns", "a garage that learns")
    found = [(reviews(episode), named(episode, "other")[1:]) for episode in framework.episodes()]
    assert found == [(CONVERGED, ["alpha"])] * 2


def test_a_loop_with_a_judge_is_replayed_and_forked(framework, server):
    framework.run("slogans.py", "in-turn", "both: a bakery that learns")
    [episode] = framework.episodes()
    server.requests.clear()
    framework.cli("replay", episode.id)
    assert not server.requests
    framework.cli("fork", episode.id, "--at", "1:critique")
    assert len(server.requests) == 3
    framework.cli("fork", episode.id, "--at", "1:critique", "--output", NEW)
    assert server.requests[3]["messages"][-1]["content"] == NEW


def test_beside_decorators_and_another_tracer_nothing_is_doubled(framework, server):
    framework.call(framework.python, framework.folder / "decorated.py")
    [episode] = framework.episodes()
    assert (episode.agent, reviews(episode)) == ("solve", ("first_try", [True]))
    assert named(episode, "tool") == ["look_up"] * 2
    assert episode.usage.input_tokens == INPUT_TOKENS * len(server.requests)


def test_an_unknown_version_warns_once_and_leaves_the_requests(framework):
    os.environ.pop("REFLECTRACE_STRICT", None)
    ran = framework.call(framework.python, framework.folder / "changed.py")
    assert ran.out == "The best bakery in town\n"
    assert ran.err.count("does not understand pydantic-ai") == 1
    [episode] = framework.episodes()
    assert len(named(episode, "llm")) == 2
    assert "brief" not in named(episode, "critique")
