"""`reflectrace trial`, with real processes and a scripted model."""

import os
import shlex
import signal
import subprocess
import sys
import textwrap
import threading

import pytest

import reflectrace as rt
from reflectrace.rerun.reworded import recording_reworded_as

# At these prices, each of the server's replies costs a cent.
PRICES = '{"m": {"input": 50, "output": 250}}'
AGENT = """
    import os, sys, httpx2
    import reflectrace as rt

    def ask(prompt):
        body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
        response = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, timeout=60)
        return response.json()["choices"][0]["message"]["content"]

    @rt.tool
    def look_up(task):
        return "facts"

    @rt.generate
    def write(task):
        return ask(f"Be brief. {task} {look_up(task)}")

    @rt.critique
    def judge(draft):
        if draft == "deadly":
            os._exit(9)
        return "APPROVED" if draft == "good" else "NOT APPROVED"

    @rt.episode
    def solve(task):
        for _ in range(2):
            if judge(draft := write(task)) == "APPROVED":
                break
        return draft

    if __name__ == "__main__":
        for task in sys.argv[1:]:
            correct = solve(task.removeprefix("graded ")) == "right"
            if task.startswith("graded"):
                rt.outcome(correct, episode=rt.open_store().episodes()[0].id)
"""
FIX = ("--replace", "brief", "exact")


@pytest.fixture
def recorded(script, server):
    def answer(request):
        prompt = request["messages"][0]["content"]
        return "good" if ("exact" in prompt) != ("easy" in prompt) else "poor"

    def record(*tasks, prices=PRICES):
        os.environ["REFLECTRACE_PRICES"] = prices
        server.answer = answer
        script(AGENT, *tasks)
        server.requests.clear()
        return {episode.task: episode.id for episode in rt.open_store().episodes()}

    return record


def test_a_trial_stops_at_its_limit_and_goes_on_without_paying_again(recorded, server, cli, store_path):
    ids = recorded("a", "b", "easy")
    unasked = cli("trial", *FIX)
    assert (unasked.code, server.requests) == (2, [])
    for said in ("2 episodes, and 1 that had passed", "about $0.060", "run live: look_up", "add --yes"):
        assert said in unasked.err

    stopped = cli("trial", *FIX, "--yes", "--max-cost", "0.045", "--json").json
    assert (len(server.requests), stopped["cost_usd"]) == (3, pytest.approx(0.03))
    assert (stopped["episodes"], stopped["conclusion"], "limit" in stopped["stopped"]) == (1, "unclear", True)

    ended = cli("trial", *FIX, "--yes", "--jobs", 2)
    assert "with 3 forks done and $0.030 spent" in ended.err
    # One request for each fork of a stuck episode. Of the easy one, the changed fork makes two.
    assert len(server.requests) == 7
    said = " ".join(ended.out.split())
    assert "changed 2 of 2 2.0 $0.020 unchanged 0 of 2 2.0 $0.020 The result is unclear: +100 points" in said
    assert (
        "Of 1 episode that had passed, it broke 1, which may be chance. The whole trial cost $0.070." in said
    )
    unchanged, changed = said.partition("reflectrace diff ")[2].split()[:2]
    assert rt.open_store().episode(changed).origin == ids["easy"]
    assert "exact" in cli("diff", unchanged, changed).out + cli("show", changed, "--json").out
    assert list((store_path / "trials").iterdir()) == []


def test_edited_code_is_tried_from_the_start_behind_episodes_that_it_also_changes(
    recorded, server, cli, tmp_path
):
    ids = recorded("a", "b")
    old, new = tmp_path / "script_0.py", tmp_path / "edited.py"
    new.write_text(old.read_text().replace("brief", "exact"))
    same = cli("trial", "--yes", "--", sys.executable, old, "a", "b")
    assert (same.code, "--baseline" in same.err) == (2, True)
    baseline = shlex.join([sys.executable, str(old), "a", "b"])
    found = cli(
        "trial", ids["b"], "-y", "--json", "--baseline", baseline, "--", sys.executable, new, "a", "b"
    ).json
    assert (found["changed"]["passed"], found["unchanged"]["failed"], len(server.requests)) == (1, 1, 3)
    assert ["kinder critic" in found["notes"][0], "from attempt 1" in found["notes"][1]] == [True, True]


def test_a_crash_is_a_failure_and_an_episode_that_cannot_be_forked_is_named(recorded, server, tmp_path):
    ids = recorded("a", "b")
    server.answer = lambda request: "deadly" if "exact" in str(request) else "good"
    only_b = [sys.executable, tmp_path / "script_0.py", "b"]
    found = rt.trial(verdict="stuck", at=2, replace={"brief": "exact"}, command=only_b)
    assert (found.episodes, found.difference, found.changed.crashed, found.unchanged.passed) == (1, -1, 1, 1)
    assert [
        (one.episode, "no recording" in one.reason or "never ran" in one.reason) for one in found.left_out
    ] == [(ids["a"], True)]
    assert found.cost_usd == pytest.approx(0.02)


def test_an_outcome_that_the_script_records_judges_before_the_critic(recorded):
    recorded("graded a")
    found = rt.trial(replace={"brief": "exact"})
    assert (found.changed.passed, found.pairs[0].changed.judged_by) == (0, "outcome")
    assert rt.open_store().episode(found.pairs[0].changed.id).verdict == "converged"


@pytest.mark.skipif(os.name == "nt", reason="sends a signal")
def test_an_interrupted_fork_is_run_again_and_is_no_crash(recorded, server, cli):
    recorded("a")
    answer, asked, release = server.answer, threading.Event(), threading.Event()

    def slow_without_the_change(request):
        if "exact" not in str(request):
            asked.set(), release.wait(60)
        return answer(request)

    server.answer = slow_without_the_change
    command = [sys.executable, "-m", "reflectrace", "trial", *FIX, "--yes"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        assert asked.wait(60)
        os.killpg(process.pid, signal.SIGINT)
        assert ("goes on from here" in process.communicate()[1], process.returncode) == (True, 130)
    release.set()
    found = cli("trial", *FIX, "--yes", "--json").json
    assert (len(server.requests), found["unchanged"]["crashed"], found["cost_partial"]) == (3, 0, True)


def test_what_cannot_be_tried_is_refused_before_anything_runs(recorded, server, cli):
    recorded("a", prices="{}")
    for arguments, said in [
        ((), "needs a change"),
        (("--replace", "absent", "x"), "would change nothing"),
        ((*FIX, "--max-cost", "1"), "m has no known price"),
        ((*FIX, "--max-cost", "inf"), "in US dollars, not inf"),
        ((*FIX, "--agent", "other"), "No episode that failed"),
        (("--baseline", "python 'x"), "no closing quotation"),
    ]:
        refused = cli("trial", "--yes", *arguments)
        assert (refused.code, said in refused.err, server.requests) == (2, True, []), refused.err
    assert "kinder critic proves nothing" in cli("trial", "--at", "1:critique", "--output", "APPROVED").err


UNMARKED = """
    import os, sys, httpx2

    for task in sys.argv[1:]:
        messages = [{"role": "user", "content": f"Answer in brief: {task}"}]
        for _ in range(3):
            body = {"model": "m", "messages": messages}
            response = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, timeout=60)
            messages.append(response.json()["choices"][0]["message"])
            if "metres" in messages[-1]["content"]:
                break
            messages.append({"role": "user", "content": "The test failed: a unit is missing. Fix it."})
"""


def test_an_unmarked_loop_with_a_code_critic_is_tried_with_its_first_prompt_edited(server, script, tmp_path):
    old, new = tmp_path / "agent.py", tmp_path / "edited.py"
    old.write_text(textwrap.dedent(UNMARKED))
    new.write_text(old.read_text().replace("in brief", "with its unit"))
    server.answer = lambda request: "It is 42 metres" if "with its unit" in str(request) else "It is about 42"
    tasks = ["How far does the ball fly?", "What depth has the well?"]
    subprocess.run(
        [sys.executable, "-m", "reflectrace", "run", "--", sys.executable, old, *tasks], check=True
    )
    server.requests.clear()
    # The edited script gets the recorded arguments.
    found = rt.trial(limit=1, at=1, command=[sys.executable, new])
    assert (found.changed.passed, found.unchanged.failed, found.pairs[0].changed.judged_by) == (
        1,
        1,
        "early_end",
    )
    assert ["well" in str(request) for request in server.requests] == [True] * 4


def test_prices_that_the_main_block_sets_hold_in_the_forks(script, server):
    server.answer = lambda request: "poor"
    script(
        AGENT.replace("        for task in", f"        rt.configure(prices={PRICES})\n        for task in"),
        "a",
    )
    assert rt.trial(replace={"brief": "exact"}).cost_usd == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("prompt", "taken", "episode"),
    [
        ("Think hard, then work out 3 - 2", (), "b"),
        ("Think hard, then work out 2 - 3", ("a",), None),
        ("Solve this: 7 - 2", (), None),
    ],
)
def test_a_reworded_prompt_is_never_taken_for_another_task(prompt, taken, episode):
    recorded = {"a": "Solve this: 2 - 3", "b": "Solve this: 3 - 2", "c": "Solve this: 4 - 5"}
    assert recording_reworded_as(prompt, recorded, taken) == episode


def test_a_lone_recording_is_known_by_most_of_its_words():
    recorded = {"a": "Solve this problem, step by step, and give the unit: how far does the ball fly?"}
    assert recording_reworded_as(recorded["a"].replace("Solve", "With care, work out"), recorded, ()) == "a"
    assert recording_reworded_as("Name the capital of Peru.", recorded, ()) is None
