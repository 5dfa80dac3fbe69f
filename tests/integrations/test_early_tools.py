"""A step may call a tool before its first request has shown which task it works on."""

import pytest

import reflectrace as rt
from tests.support.model_server import ask

TOPICS = ["fog over the harbour", "snow in the orchard"]


@pytest.fixture
def ran():
    return []


def agent(client, server, ran, *, query):
    server.answer = lambda request: f"Line number {len(server.requests)} of the poem."

    @rt.tool
    def search(words):
        ran.append(words)
        return f"source {len(ran)}"

    @rt.generate
    def write(topic, draft):
        return ask(client, f"Write about {topic}. Use {search(query(topic))}. Before: {draft}")

    check = rt.critique(lambda draft: False, name="check")

    def solve(topic):
        check(draft := write(topic, None))
        check(draft := write(topic, draft))
        return draft

    return lambda: [solve(topic) for topic in TOPICS]


@pytest.mark.parametrize("query", [str, lambda topic: "news"], ids=["its task", "the same for all"])
@pytest.mark.parametrize("which", [0, 1])
def test_a_replay_serves_it(client, server, episodes, ran, query, which):
    program = agent(client, server, ran, query=query)
    rt.instrument()
    drafts = program()
    assert [one.attempt_count for one in episodes()] == [2, 2]
    with rt.replay(episodes()[which].id) as replay:
        assert program() == drafts
    assert (len(ran), len(server.requests), replay.checked.requests_compared) == (4, 4, 2)


def test_a_replay_refuses_one_that_was_not_recorded(client, server, episodes, ran):
    rt.instrument()
    agent(client, server, ran, query=str)()
    with pytest.raises(rt.DivergenceError, match="search"), rt.replay(episodes()[0].id):
        agent(client, server, ran, query=str.upper)()
    assert len(ran) == 4


def test_a_fork_runs_it_only_after_its_point(client, server, episodes, ran):
    program = agent(client, server, ran, query=str)
    rt.instrument()
    program()
    with rt.fork(episodes()[0].id, at=2):
        program()
    assert ran[4:] == TOPICS[:1]


def test_a_step_that_only_calls_tools_may_come_first(client, server, episodes, ran):
    search = rt.tool(lambda topic: ran.append(topic) or "a source", name="search")
    gather = rt.plan(lambda topic: search(topic), name="gather")

    def program():
        return [ask(client, f"Write about {topic}. Use {gather(topic)}.") for topic in TOPICS]

    rt.instrument()
    program()
    with rt.replay(episodes()[1].id):
        program()
    assert (ran, len(server.requests)) == (TOPICS, 2)
