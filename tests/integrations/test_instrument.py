"""`rt.instrument`: tasks become episodes, and rules mark functions."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import reflectrace as rt
from reflectrace.analysis.loop.inference.calls import Call
from reflectrace.analysis.loop.inference.episodes import TaskFinder
from reflectrace.capture import interception
from reflectrace.integrations import automatic
from reflectrace.providers.messages import Message
from tests.support.model_server import Reply, ask

TOPICS = [f"fog number {number} at sea" for number in range(6)]
SAME = "The same grey line, every time."


def same_for_all(request):
    return "NOT APPROVED. It is grey." if "editor" in request["messages"][0]["content"] else SAME


def assert_one_stalled_episode_each(episodes):
    assert sorted((one.task, one.status, one.verdict, one.attempt_count) for one in episodes) == [
        (f"Write a line about {topic}.", "ok", "stalled", 4) for topic in TOPICS
    ]


@pytest.mark.parametrize("workers", [1, 3])
def test_threads_with_the_same_drafts_and_critiques(poet, server, episodes, workers):
    server.answer = same_for_all
    rt.instrument()
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(poet.solve, TOPICS))
    assert_one_stalled_episode_each(episodes())


@pytest.mark.parametrize(
    "wrap", [lambda request: request, asyncio.create_task], ids=["awaited", "a task each"]
)
async def test_asyncio_with_the_same_drafts_and_critiques(poet, server, episodes, wrap):
    server.answer = same_for_all
    rt.instrument()

    async def chat(system, prompt):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        reply = await wrap(client.chat.completions.create(model="gpt-4o-mini", messages=messages))
        return reply.choices[0].message.content

    async def solve(topic):
        again = ""
        for _ in range(4):
            draft = await chat("You are a poet.", f"Write a line about {topic}.{again}")
            again = f"\nDraft: {draft}\nNotes: " + await chat(
                "You are an editor.", f"Judge this line: {draft}"
            )

    async with openai.AsyncOpenAI() as client:
        await asyncio.gather(*map(solve, TOPICS))
    assert_one_stalled_episode_each(episodes())


def test_tasks_with_the_same_draft_are_judged_in_the_order_of_their_replies():
    def asking(system, prompt):
        return Call(
            {"messages": [{"role": "system", "content": system}, {"role": "user", "content": prompt}]}
        )

    finder = TaskFinder()
    tasks = [finder.assign(asking("You are a poet.", f"Write about {topic}."), None) for topic in TOPICS[:2]]
    for order in (tasks, tasks[::-1]):
        for task in order:
            finder.answered(task, task.recent[-1], Message("assistant", SAME))
        assert [finder.assign(asking("You are an editor.", f"Judge: {SAME}"), None) for _ in order] == order
        for task in tasks:
            finder.answered(task, task.recent[-1], Message("assistant", "NOT APPROVED. It is grey."))
            assert finder.assign(asking("You are a poet.", f"{task.question} Not this: {SAME}"), None) is task


def test_a_batch_that_goes_stage_by_stage(poet, server, episodes):
    server.answer = lambda request: same_for_all(request).replace(
        SAME, request["messages"][1]["content"][19:40]
    )
    rt.instrument()
    drafts = notes = [None] * len(TOPICS)
    for _ in range(4):
        drafts = list(map(poet.write, TOPICS, drafts, notes))
        notes = list(map(poet.judge, drafts))
    assert_one_stalled_episode_each(episodes())


def test_a_marked_check_finds_its_draft_in_a_batch_and_in_its_replay(poet, server, episodes):
    check = rt.critique(lambda draft: "drums" in draft, name="check")

    def batch():
        drafts = [poet.write(topic, None, None) for topic in ("rain", "snow", "rain drums")]
        return list(map(check, drafts))

    rt.instrument()
    assert batch() == [False, False, True]
    assert [one.results for one in episodes()] == [(False,), (False,), (True,)]
    with rt.replay(episodes()[0].id) as replay:
        assert batch() == [False, False, True]
    assert replay.checked.steps_served == 1


async def test_an_asyncio_task_goes_on_in_a_thread(poet, server, episodes):
    server.answer = same_for_all
    lookup, check = rt.tool(lambda topic: None, name="lookup"), rt.critique(lambda draft: False, name="check")
    rt.instrument()

    async def solve(topic):
        lookup(topic)
        draft = None
        for _ in range(4):
            check(draft := await asyncio.to_thread(poet.write, topic, draft, "No."))

    await asyncio.gather(*map(solve, TOPICS))
    assert_one_stalled_episode_each(episodes())


def test_a_retry_after_an_error_stays_in_its_task(client, server, episodes):
    rt.instrument(agent="asker")
    server.will_say(Reply(status=429), "Paris.", Reply(status=400))
    ask(client, "What is the capital of France?")
    with pytest.raises(openai.BadRequestError):
        ask(client, "How tall is Everest?")
    assert [(one.agent, one.status, one.span_count) for one in episodes()] == [
        ("asker", "ok", 3),
        ("asker", "error", 2),
    ]


def test_an_idle_episode_ends_and_opens_again(poet, episodes, last):
    rt.instrument()
    draft = poet.write("rain", None, None)
    interception.automatic.end_idle(time.monotonic() + automatic.IDLE_S + 1)
    assert last().status == "ok"
    poet.judge(draft)
    assert last().status == "running"
    assert [one.results for one in episodes()] == [(False,)]


def test_rules_mark_functions_that_exist_and_a_second_call_takes_them_off(poet, episodes):
    plain = poet.judge
    rt.instrument(
        kinds=["episode=poet.solve", "generate=write", "critique=jud*"], passes="sound", variant="odd"
    )
    poet.solve("snow")
    rt.instrument()
    rt.configure(variant="")
    [episode] = episodes()
    assert poet.judge is plain
    assert (episode.task, episode.variant, episode.results) == ("snow", "odd", (True,) * 4)
    assert {step.name for step in episode.steps if step.kind in ("generate", "critique")} == {
        "write",
        "judge",
    }
    assert not any(attempt.inferred for attempt in episode.attempts)


def test_marked_steps_find_their_task(poet, episodes):
    rt.instrument(kinds=["generate=write", "critique=judge"])
    threads = [threading.Thread(target=poet.solve, args=[topic]) for topic in TOPICS]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_one_stalled_episode_each(episodes())


@pytest.mark.parametrize(
    ("options", "critiques"),
    [
        ({"pass_at": 8}, ["Score: 4/10. Too plain.", "Score: 9/10. Good."]),
        ({"passes": "👍"}, ["Too plain.", "👍"]),
    ],
)
def test_what_passes_can_be_stated(poet, server, episodes, options, critiques):
    rt.instrument(**options)
    server.will_say("Rain falls on the roof.", critiques[0], "Rain drums on the roof.", critiques[1])
    draft = poet.write("rain", None, None)
    poet.judge(poet.write("rain", draft, poet.judge(draft)))
    assert [(one.results, one.verdict) for one in episodes()] == [((False, True), "converged")]


def test_a_decorated_episode_wins(poet, episodes):
    rt.instrument()
    rt.episode(poet.solve)("rain")
    assert [(one.agent, one.task, one.verdict) for one in episodes()] == [("solve", "rain", "converged")]


def test_a_secret_is_not_in_the_task(client, episodes):
    rt.instrument()
    ask(client, f"{'Long words. ' * 20}My key is sk-proj-{'a1B2' * 12} you see.")
    [episode] = episodes()
    assert "a1B2" not in repr(episode)


@pytest.mark.parametrize("options", [{"kinds": "judge"}, {"passes": "("}, {"pass_at": "high"}])
def test_bad_options_change_nothing(options):
    with pytest.raises(rt.ReflectraceError):
        rt.instrument(**options)
    assert interception.automatic is None
    assert "REFLECTRACE_RUN" not in os.environ
