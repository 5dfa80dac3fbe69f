import pytest

import reflectrace as rt
from tests.support.model_server import ask

HINT = "Think of the capital."


@pytest.fixture
def agent(client, server):
    """A Reflexion loop whose model answers well only given the hint, or if it is the large one."""

    def answer(request):
        prompt = request["messages"][0]["content"]
        if prompt.startswith("Reflect"):
            return f"Lesson {prompt.count('Lesson') + 1}."
        return "Paris" if HINT in prompt or request["model"] == "large" else "Lyon"

    server.answer = answer
    rt.configure(prices={"*": (10_000, 0)})
    memory = []

    @rt.memory("read")
    def recall():
        return list(memory)

    @rt.memory("write")
    def remember(lesson):
        memory.append(lesson)

    @rt.critique
    def judge(draft):
        return rt.Review(passed=draft == "Paris", feedback="No.")

    @rt.episode
    def solve():
        feedback = ""
        for _ in range(3):
            lessons = recall()
            review = judge(draft := rt.generate(ask, name="write")(client, f"Where? {feedback} {lessons}"))
            if review.passed:
                break
            feedback = review.feedback
            with rt.reflect():
                lesson = ask(client, f"Reflect. {lessons}")
            remember(lesson)
        return draft

    solve.memory = memory
    return solve


def prompts(server):
    return [request["messages"][0]["content"] for request in server.requests]


def test_a_better_critique(agent, server, record, capsys, cli):
    _, origin = record(agent)
    with rt.fork(origin, "2:critique", output=HINT) as run:
        assert "live" in capsys.readouterr().err
        assert agent() == "Paris"
    assert prompts(server) == ["Reflect. ['Lesson 1.']", f"Where? {HINT} ['Lesson 1.', 'Lesson 2.']"]
    assert agent.memory == ["Lesson 1.", "Lesson 2.", "Lesson 3."]
    fork = rt.open_store().episode(run.episode_id)
    assert (fork.rerun, fork.origin, fork.verdict, fork.attempts[1].feedback) == (
        "fork",
        origin,
        "converged",
        HINT,
    )
    assert (fork.cost_usd, fork.input_tokens, fork.attempts[0].usage.cost_usd) == (pytest.approx(2), 200, 0)
    assert "+ Paris" in cli("diff", origin, fork.id).out

    server.requests.clear()
    with rt.replay(fork.id):
        assert agent() == "Paris"
    assert server.requests == []
    with rt.fork(fork.id, "3:write", output="Nice"):
        assert agent() == "Nice"


def test_the_output_of_a_block_goes_in_as_the_models_reply(agent, server, record):
    with rt.fork(record(agent)[1], "1:reflect", output=HINT):
        assert agent() == "Paris"
    assert prompts(server) == [f"Where? No. ['{HINT}']"]


@pytest.mark.parametrize("output", ["true", '{"passed": true}', {"passed": True}, rt.Review(passed=True)])
def test_fields_or_a_whole_value_as_the_output(output, agent, server, record):
    with rt.fork(record(agent)[1], "1:judge", output=output) as run:
        assert agent() == "Lyon"
    assert (server.requests, rt.open_store().episode(run.episode_id).verdict) == ([], "first_try")


def test_a_new_text_for_a_streamed_reply(client, server, record):
    write = rt.generate(
        lambda: "".join(
            part.choices[0].delta.content or ""
            for part in client.chat.completions.create(model="m", messages=[], stream=True)
        )
    )
    solve = rt.episode(lambda: write())
    server.will_say("short one")
    with rt.fork(record(solve)[1], "1:generate", output="a much longer text"):
        assert solve() == "a much longer text"


def test_another_model(agent, server, record):
    with rt.fork(record(agent)[1], 3, model="large") as run:
        assert agent() == "Paris"
    assert [request["model"] for request in server.requests] == ["large"]
    models = [step.model for step in rt.open_store().episode(run.episode_id).steps if step.kind == "llm"]
    assert models == [*["gpt-4o-mini"] * 4, "large"]


def test_no_reflection(agent, server, record):
    with rt.fork(record(agent)[1], 3, drop_reflection=True):
        agent()
    assert prompts(server)[0] == "Where? No. ['Lesson 1.']"


@pytest.mark.parametrize("at", ["3", "3:write"])
def test_one_lesson_less(at, agent, server, record):
    _, origin = record(agent)
    lesson_id = rt.open_store().episode(origin).lessons[0].lesson_id
    with rt.fork(origin, at, drop_lesson=lesson_id[:6]):
        agent()
    assert ("Lesson 1." in prompts(server)[0], "Lesson 2." in prompts(server)[0]) == (False, True)


def test_the_real_memory_only_when_asked(agent, record):
    with rt.fork(record(agent)[1], 3, write_memory=True):
        agent()
    assert len(agent.memory) == 4


def test_a_trial_of_a_new_lesson(agent, record):
    trial = rt.fork(record(agent)[1], 2, add_lesson=HINT).trial(agent, runs=5)
    assert (trial.changed.passed, trial.unchanged.passed, trial.unchanged.failed, trial.difference) == (
        5,
        0,
        5,
        1,
    )
    assert trial.interval == pytest.approx((0.3855, 1), abs=1e-3)
    assert (trial.cost_usd, len(agent.memory)) == (pytest.approx(5 * 1 + 5 * 4), 3)


def test_the_code_may_change_from_the_fork_on_and_not_before(client, server, record):
    write = rt.generate(ask)
    solve = rt.episode(
        lambda prompts: [(write(client, one), rt.review(passed=False)) for one in prompts] and None, task="t"
    )
    _, origin = record(solve, "ab")
    with rt.fork(origin, 2):
        solve("axy")
    assert prompts(server) == ["x", "y"]
    with pytest.raises(rt.DivergenceError, match=r"\[-a-\]"), rt.fork(origin, 2):
        solve("xb")
    with pytest.raises(rt.DivergenceError, match="never reached"), rt.fork(origin, 2):
        solve("a")
    assert len(server.requests) == 2


def test_a_change_that_the_changed_code_gives_nothing_to_act_on_is_said(record, warnings):
    recall, write = rt.memory("read")(lambda: ["old"]), rt.generate(str)
    solve = rt.episode(lambda reads: [write("draft"), reads and recall()], task="t")
    with rt.fork(record(solve, True)[1], 1, add_lesson=HINT):
        solve(False)
    assert "changed nothing" in warnings()[0]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"at": 9}, "from 1 to 3"),
        ({"at": "zzzz"}, "no step"),
        ({"at": 2, "output": "x"}, "2:critique"),
        ({"at": 1, "drop_reflection": True}, "No reflection"),
        ({"drop_lesson": "Lesson"}, "3 lessons"),
        ({"drop_lesson": "unheard of"}, "no lesson"),
        ({"at": "3:remember", "add_lesson": HINT}, "reads no memory from that point on. Fork it earlier"),
        ({"at": "3:remember", "model": "large"}, "no captured request from that point on. Fork it earlier"),
        ({"at": "3:remember", "drop_lesson": "Lesson 1"}, "in no memory read or captured prompt"),
        ({"drop_lesson": "Lesson 3"}, "in no memory read or captured prompt"),
        ({"add_lesson": HINT, "write_memory": True}, "leave out --write-memory"),
        ({"add_lesson": " "}, "is empty"),
        ({"model": ""}, "is empty"),
    ],
)
def test_a_change_that_makes_no_sense_is_refused(options, said, agent, record):
    with pytest.raises(rt.ReflectraceError, match=said), rt.fork(record(agent)[1], **options):
        pytest.fail("the fork started")
