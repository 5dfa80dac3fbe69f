import json
import os
import re

import pytest

from tests.support.model_server import INPUT_TOKENS, Reply

NAMES = ["Ada", "Bob", "Cyd", "Dov", "Eli", "Fay", "Gus", "Hal", "Ida", "Jon"]
NEW = "Give the family name too."


def model(request):
    """It gets a name right the second time if the task says "learns", and never if it says "stalls"."""
    said = json.dumps(request["messages"])
    tool = next((tool["function"]["name"] for tool in request.get("tools", ())), None)
    is_good = any(name.upper() in said for name in NAMES)
    if tool == "Validator":
        return Reply("", calls=[(tool, {"is_valid": is_good, "reason": "Use capitals."})])
    if tool == "Opinion":
        return Reply("", calls=[(tool, {"passed": is_good, "feedback": "The name should stand out more."})])
    name = next(name for name in NAMES if name in said)
    is_right = "knows" in said or ("learns" in said and '"assistant"' in said)
    person = {"name": name.upper() if is_right else name}
    if "judged" in said:
        return f"The person is called {person['name']}, I am told."
    return Reply("", calls=[(tool, person)]) if tool else json.dumps(person)


@pytest.fixture(autouse=True)
def scripted(server):
    server.answer = model


def reviews(episode):
    return episode.verdict, [attempt.passed for attempt in episode.attempts]


CONVERGED, STALLED, FIRST_TRY = ("converged", [False, True]), ("stalled", [False] * 3), ("first_try", [True])
EXPECTED = {
    "tools: Ada, who learns": CONVERGED,
    "tools: Bob, who stalls": STALLED,
    "tools: Cyd, who knows": FIRST_TRY,
    "json: Dov, who learns": CONVERGED,
    "fenced: Eli, who stalls": STALLED,
    "provider: Fay, who learns": CONVERGED,
    "patched: Gus, who learns": CONVERGED,
    "checked: Hal, who learns": CONVERGED,
    "judged: Ida, who learns": CONVERGED,
    "judged: Jon, who stalls": STALLED,
}


@pytest.mark.parametrize("how", ["in-turn", "at-once"])
def test_each_task_has_its_attempts_and_tokens(framework, server, how):
    expected = {task: found for task, found in EXPECTED.items() if how == "in-turn" or "tools" in task}
    framework.run("people.py", how, *expected)
    episodes = framework.episodes()
    assert {episode.task.partition(" Return the")[0]: reviews(episode) for episode in episodes} == expected
    assert sum(one.usage.input_tokens for one in episodes) == INPUT_TOKENS * len(server.requests)
    first = next(episode for episode in episodes if "Ada" in episode.task).attempts[0]
    assert (first.output, first.critiques[0].name) == ('{"name": "Ada"}', "validate Person")
    assert "Use capitals." in first.feedback


def test_the_program_is_unchanged_and_is_replayed_and_forked(framework, server):
    def sent():
        requests, server.requests = server.requests, []
        return re.sub(r"call_\d+", "", json.dumps(requests))

    tasks = ["in-turn", "checked: Hal, who learns", "json: Bob, who stalls", "judged: Ida, who learns"]
    alone, requests = framework.call(framework.python, framework.folder / "people.py", *tasks), sent()
    assert (framework.run("people.py", *tasks).out, sent()) == (alone.out, requests)
    episodes = framework.episodes()
    framework.cli("replay", episodes[0].id)
    assert not server.requests
    framework.cli("fork", episodes[0].id, "--at", "1:critique")
    assert len(server.requests) == 3
    for episode in episodes:
        server.requests.clear()
        framework.cli("fork", episode.id, "--at", "1:critique", "--output", NEW)
        assert NEW in server.requests[0]["messages"][-1]["content"]


def test_decorators_win_and_nothing_is_counted_twice(framework, server):
    framework.call(framework.python, framework.folder / "decorated.py")
    episodes = framework.episodes()
    assert [reviews(episode) for episode in episodes] == [CONVERGED, ("unknown", [False])]
    assert sum(one.usage.input_tokens for one in episodes) == INPUT_TOKENS * len(server.requests)


def test_an_unknown_version_warns_once_and_leaves_the_requests(framework):
    os.environ.pop("REFLECTRACE_STRICT", None)
    ran = framework.call(framework.python, framework.folder / "changed.py")
    assert (ran.out, ran.err.count("does not understand instructor")) == ("ADA\n", 1)
    [episode] = framework.episodes()
    assert episode.usage.input_tokens == 2 * INPUT_TOKENS
