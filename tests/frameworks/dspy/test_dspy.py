import json
import os
import re
import shutil
from collections import Counter

import pytest

from tests.support.model_server import INPUT_TOKENS, Reply

CAPITALS = {"Peru": "Lima", "Cuba": "Havana", "Mali": "Bamako", "Iran": "Tehran", "Togo": "Lome"}
CAPITALS |= {"Fiji": "Suva", "Laos": "Vientiane", "Oman": "Muscat", "Italy": "Rome"}
ADVICE, NEW = "Answer with the name and nothing else.", "Leave out every verb."


class Model:
    """It gets an answer right the second time if the question says "learns", and never if it says "stalls"."""

    def __init__(self):
        self.drafts = Counter()

    def __call__(self, request):
        system, said = request["messages"][0]["content"], json.dumps(request["messages"][1:])
        wanted = re.findall(
            r"\d\. `(\w+)`", system.partition("Your output fields")[2].partition("Output format")[0]
        )
        country = next(name for name in CAPITALS if name in said)
        values = {
            "plan": "I recall it.",
            "discussion": "It is too wordy.",
            "topic": "Geography of states",
        }
        values |= {"advice": json.dumps({"predict": ADVICE, "self": ADVICE}), "next_thought": "I will see."}
        values |= {"passed": "I believe" not in said, "feedback": ADVICE}
        turns = sum(message["role"] == "tool" for message in request["messages"])
        if "answer" in wanted or turns == 2:
            self.drafts[country] += 1
            is_right = "knows" in said or ("learns" in said and self.drafts[country] > 1)
            values["answer"] = ("" if is_right else "I believe that the city is ") + CAPITALS[country]
        calls = [("look_up", {"country": country.lower()}), ("look_up", {"country": country})]
        calls.append(("submit", {"answer": values.get("answer")}))
        text = "\n".join(f"<{name}>\n{values[name]}\n</{name}>" for name in wanted)
        return Reply(text, calls=[calls[turns]] if "tools" in request else ())


@pytest.fixture(autouse=True)
def scripted(server, tmp_path):
    server.answer = Model()
    os.environ["DSPY_CACHEDIR"] = str(tmp_path / "cache")


def reviews(episode):
    return episode.verdict, [attempt.passed for attempt in episode.attempts]


def named(episode, kind):
    return [step.name for step in episode.steps if step.kind == kind]


CONVERGED, STALLED = ("converged", [False, True]), ("stalled", [False] * 3)
EXPECTED = {
    "refine: Peru, which learns": CONVERGED,
    "refine: Cuba, which stalls": STALLED,
    "best: Mali, which learns": CONVERGED,
    "best: Iran, which stalls": STALLED,
    "judged: Togo, which learns": CONVERGED,
    "pipeline: Fiji, which learns": CONVERGED,
    "own: Laos, which learns": CONVERGED,
    "own: Oman, which stalls": STALLED,
    "plain: Italy, which knows": ("unknown", [None]),
}


def without_ids(requests):
    return re.sub(r"call_\d+", "", json.dumps(requests))


def by_task(episodes):
    return {episode.task.removesuffix(" · none"): reviews(episode) for episode in episodes}


@pytest.mark.parametrize("how", ["threads", "async"])
def test_each_task_has_its_attempts_and_tokens(framework, server, how):
    framework.run("answers.py", how, *EXPECTED)
    episodes = framework.episodes()
    assert (by_task(episodes), len(episodes)) == (EXPECTED, len(EXPECTED))
    assert sum(one.usage.input_tokens for one in episodes) == INPUT_TOKENS * len(server.requests)
    refined = next(episode for episode in episodes if "Peru" in episode.task)
    first, second = refined.attempts
    assert (first.score, first.reflection, second.score, second.output) == (1 / 7, ADVICE, 1, "Lima")
    assert (named(refined, "generate"), named(refined, "critique")) == (
        ["ChainOfThought"] * 2,
        ["brevity"] * 2,
    )


def test_cached_replies_cost_nothing_and_are_replayed_without_the_cache(framework, server, tmp_path):
    for _ in range(2):
        server.requests.clear()
        framework.run("answers.py", "in-turn", *EXPECTED)
    episodes = framework.episodes()
    fresh, cached = episodes[: len(EXPECTED)], episodes[len(EXPECTED) :]
    assert by_task(fresh) == by_task(cached) == EXPECTED
    assert {(episode.usage.input_tokens, episode.usage.cost_usd) for episode in cached} == {(0, 0)}
    framework.cli("replay", fresh[7].id)
    shutil.rmtree(tmp_path / "cache")
    framework.cli("replay", cached[0].id)
    assert not server.requests


def test_the_prompts_are_as_without_us_and_a_replay_runs_no_tool(framework, server, tmp_path):
    tasks = ["in-turn", "react: Cuba, which learns", "refine: Peru, which learns"]
    alone = framework.call(framework.python, framework.folder / "answers.py", *tasks)
    requests, server.requests, server.answer = server.requests, [], Model()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "tools_ran").unlink()
    assert framework.run("answers.py", *tasks).out == alone.out
    assert without_ids(server.requests) == without_ids(requests)
    episode = framework.episodes()[0]
    assert reviews(episode) == CONVERGED
    tools = [(step.name, step.input, step.output) for step in episode.steps if step.kind == "tool"]
    once = [("look_up", {"country": "cuba"}, None), ("look_up", {"country": "Cuba"}, "It lies on a river.")]
    assert tools == once * 2
    framework.cli("replay", episode.id)
    assert (len(server.requests), (tmp_path / "tools_ran").read_text()) == (len(requests), "xxxx")


def test_a_fork_takes_another_reward_or_other_advice(framework, server):
    framework.run("answers.py", "in-turn", "refine: Peru, which learns")
    [episode] = framework.episodes()
    server.requests.clear()
    framework.cli("fork", episode.id, "--at", "1:critique", "--output", "1.0")
    assert not server.requests
    framework.cli("fork", episode.id, "--at", "1:reflect", "--output", NEW)
    assert NEW in server.requests.pop()["messages"][-1]["content"]
    framework.cli("fork", episode.id, "--at", "1:critique", "--model", "gpt-4o")
    assert [request["model"] for request in server.requests] == ["gpt-4o"] * 2


def test_a_loop_of_the_programs_own_is_forked_at_its_judge(framework, server):
    framework.run("answers.py", "in-turn", "own: Peru, which learns")
    [episode] = framework.episodes()
    server.requests.clear()
    framework.cli("fork", episode.id, "--at", "1:critique", "--output", NEW)
    assert NEW in server.requests[0]["messages"][-1]["content"]


def test_beside_decorators_and_another_tracer_nothing_is_doubled(framework, server):
    framework.call(framework.python, framework.folder / "decorated.py")
    [episode] = framework.episodes()
    assert (episode.agent, reviews(episode)) == ("solve", ("first_try", [True]))
    assert (named(episode, "tool"), named(episode, "critique")) == (["look_up"] * 2, ["brevity"])
    assert episode.usage.input_tokens == INPUT_TOKENS * len(server.requests)


def test_an_unknown_version_warns_once_and_leaves_the_requests(framework, server):
    os.environ.pop("REFLECTRACE_STRICT", None)
    ran = framework.call(framework.python, framework.folder / "changed.py")
    assert (ran.out, ran.err.count("does not understand dspy")) == ("Lima\n", 1)
    assert sum(len(named(episode, "llm")) for episode in framework.episodes()) == len(server.requests) == 3
