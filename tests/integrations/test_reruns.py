"""Replay and fork of episodes whose loop is inferred: automatic ones, and those with only `@rt.episode`."""

import json
from dataclasses import replace

import pytest

import reflectrace as rt
from reflectrace.capture import interception
from reflectrace.integrations import instrumentation
from reflectrace.rerun.prepared import Prepared
from reflectrace.rerun.session import Session
from tests.analysis.loop.inference import agents
from tests.analysis.loop.inference.agents import POEMS
from tests.support.model_server import Reply, ask
from tests.support.plain_agent import TASKS

TASK = "Write a line about rain."


@pytest.fixture(params=["automatic", "decorated"])
def record(request, client, server, episodes):
    """Gives the recorded episode, and a function that runs the agent again."""

    def recording(agent, replies, *more):
        def run():
            agent(lambda prompt: ask(client, prompt), TASK, *more)

        run = rt.episode(run) if request.param == "decorated" else run
        if request.param == "automatic":
            rt.instrument()
        server.will_say(*replies)
        run()
        [episode] = episodes()
        instrumentation.start(None)
        server.requests.clear()
        return episode, run

    return recording


def prompts(server):
    return [[message["content"] for message in request["messages"]] for request in server.requests]


def test_a_replay_asks_nothing_and_gives_the_same_loop(record, server):
    episode, run = record(agents.rebuilt_prompt, [POEMS[0], "NOT APPROVED. Too dark.", POEMS[1], "APPROVED"])
    with rt.replay(episode.id) as replay:
        run()
    again = rt.open_store().episode(replay.episode_id)
    assert (again.status, again.verdict, again.origin) == ("ok", "converged", episode.id)
    assert (replay.checked.requests_compared, server.requests, interception.automatic) == (4, [], None)


def test_another_prompt_diverges(record, server, monkeypatch):
    episode, run = record(agents.resent_history, [POEMS[0], "APPROVED"])
    monkeypatch.setattr(
        agents, "said", lambda role, text: {"role": role, "content": text.replace("strict", "kind")}
    )
    with pytest.raises(rt.DivergenceError, match=r"\[-strict-\]\{\+kind\+\}"), rt.replay(episode.id):
        run()
    assert server.requests == []


@pytest.mark.parametrize(
    ("critique", "output", "sent"),
    [
        ("NOT APPROVED. Too dark.", "NOT APPROVED. Add a drum.", "NOT APPROVED. Add a drum."),
        (agents.as_json(False, "Too dark."), "Add a drum.", agents.as_json(False, "Add a drum.")),
        (
            agents.as_json(False, "Too dark."),
            {"feedback": "Add a drum."},
            agents.as_json(False, "Add a drum."),
        ),
    ],
)
def test_a_fork_at_an_inferred_critique_changes_its_reply(record, server, critique, output, sent):
    episode, run = record(agents.rebuilt_prompt, [POEMS[0], critique] * 4)
    server.will_say(POEMS[2], "APPROVED")
    with rt.fork(episode.id, at="2:critique", output=output) as fork:
        run()
    assert prompts(server)[0][0].endswith(f"An editor says: {sent}")
    assert rt.open_store().episode(fork.episode_id).results == (False, False, True)
    assert (fork.checked.live_requests, fork.checked.live_connections) == (2, 0)


def test_a_fork_without_its_reflection_stays_one_episode(record, server):
    episode, run = record(
        agents.separate_reflection,
        [POEMS[0], "NOT APPROVED. Too dark.", "I failed, so I will add light.", POEMS[1], "APPROVED"],
    )
    server.will_say(POEMS[2], "APPROVED")
    with rt.fork(episode.id, at=2, drop_reflection=True) as fork:
        run()
    assert prompts(server)[0] == [f"{TASK}\n"]
    assert [one.output for one in rt.open_store().episode(fork.episode_id).attempts] == [POEMS[0], POEMS[2]]


def test_new_feedback_of_code_stays_in_a_history(record, server):
    episode, run = record(agents.tests_in_history, POEMS[:1] * 4, lambda draft: False)
    server.will_say(POEMS[1], POEMS[2])
    with rt.fork(episode.id, at="2:critique", output='Error: say "drum".'):
        run()
    first, last = "AssertionError: got 0, expected 9", "AssertionError: got 2, expected 9"
    assert [prompt[2::2] for prompt in prompts(server)] == [
        [first, 'Error: say "drum".'],
        [first, 'Error: say "drum".', last],
    ]


def test_new_feedback_of_code_goes_into_one_rebuilt_prompt_and_its_retry(record, server):
    def agent(ask, task):
        draft = ask(task)
        for _ in range(2):
            draft = ask(f"{task}\nThis is wrong:\n{draft}\nFailed: it is too long.\nFix it.")

    episode, run = record(agent, POEMS[:1] * 3)
    server.will_say(Reply(status=429), POEMS[0], POEMS[1])
    with rt.fork(episode.id, at="1:critique", output="Use five words."):
        run()
    changed, retried, later = (prompt[0] for prompt in prompts(server))
    assert changed.split() == retried.split() == f"{TASK} {POEMS[0]} Use five words.".split()
    assert later.endswith("Failed: it is too long.\nFix it.")


def test_a_fork_in_a_batch_serves_the_other_tasks_and_an_export_replays(
    poet, server, episodes, cli, tmp_path
):
    rt.instrument()
    results = list(map(poet.solve, TASKS))
    middle = episodes()[1]
    server.requests.clear()
    with rt.fork(middle.id, at=4, model="gpt-4o"):
        assert list(map(poet.solve, TASKS)) == results
    assert [(request["model"], "snow" in json.dumps(request)) for request in server.requests] == [
        ("gpt-4o", True)
    ] * 2

    assert cli("export", middle.id, "-o", tmp_path / "snow.jsonl").code == 0
    with rt.replay(tmp_path / "snow.jsonl", store=tmp_path / "other") as replay:
        poet.solve(TASKS[1])
    assert (replay.checked.requests_compared, len(server.requests)) == (8, 2)


def test_the_other_tasks_of_the_recorded_command_take_no_reads_of_their_own(poet, episodes, monkeypatch):
    tasks = [f"rain on roof {number}" for number in range(8)]
    rt.instrument()
    results = list(map(poet.solve, tasks))
    session = Session(replace(Prepared(episodes()[0].id, None, (), False).plan, same_command=True))
    reads, read = [], session._read
    monkeypatch.setattr(session, "_read", lambda ask: reads.append(ask) or read(ask))

    session.start()
    try:
        assert list(map(poet.solve, tasks)) == results
    finally:
        session.stop()

    assert len(reads) < len(tasks) - 1
