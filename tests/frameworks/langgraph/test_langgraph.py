import json
import os
from pathlib import Path

import pytest

from tests.support import teacher
from tests.support.model_server import INPUT_TOKENS, OUTPUT_TOKENS

EXAMPLE = Path(__file__).parents[3] / "examples" / "frameworks" / "langgraph_evaluator.py"
ENDINGS = {
    "good": ("first_try", (True,)),
    "slow": ("converged", (False, True)),
    "stuck": ("stalled", (False, False, False)),
}
NEW_FEEDBACK = "The feedback is to mention a kettle."


@pytest.fixture(autouse=True)
def scripted(server):
    server.answer = teacher.answer


def by_topic(framework):
    found = [episode for episode in framework.episodes() if not episode.rerun]
    topics = {episode.task.split()[-1].rstrip("."): episode for episode in found}
    assert len(topics) == len(found)
    return topics


def ending(episode):
    return episode.verdict, episode.results


def outline(episode):
    return [f"{step.name}:{step.kind}" for step in episode.steps if step.kind != "llm" and not step.role]


def assert_tokens_are_the_servers(episodes, server):
    sent = len(server.requests) * (INPUT_TOKENS + OUTPUT_TOKENS)
    assert sum(episode.usage.tokens for episode in episodes) == sent


def searches(framework):
    return (framework.work / "searches.txt").read_text().splitlines()


def test_each_loop_has_its_attempts_and_verdict_however_it_is_run(framework, server):
    graphs = ("evaluator", "code", "nested", "functional", "agent_in_a_graph")
    ways = ("invoke", "batch", "stream", "gather", "astream", "events")
    jobs = [(loop, way) for loop in graphs for way in ways]
    jobs += [(loop, way) for loop in ("agents", "chains") for way in ("invoke", "batch", "gather")]
    jobs += [("silent", "invoke"), ("logged", "invoke"), ("two_graphs", "invoke")]
    framework.run(
        "drive.py", *(f"{loop}:{way}:good{at},slow{at},stuck{at}" for at, (loop, way) in enumerate(jobs))
    )

    episodes = by_topic(framework)
    assert len(episodes) == 3 * len(jobs)
    assert_tokens_are_the_servers(episodes.values(), server)
    for at, (loop, way) in enumerate(jobs):
        for sort, expected in ENDINGS.items():
            episode = episodes[f"{sort}{at}"]
            assert (episode.status, *ending(episode)) == ("ok", *expected), (loop, way)
            assert episode.attempts[0].feedback or sort == "good"
            assert episode.attempts[-1].output == teacher.note(f"{sort}{at}", revised=True)
            if loop in graphs:
                assert episode.output == episode.attempts[-1].output, (loop, way)
            if loop != "chains":
                roles = [step for step in outline(episode) if step.endswith(("generate", "critique"))]
                assert roles == ["alpha:generate", "beta:critique"] * len(expected[1]), (loop, way)
    assert outline(episodes["good0"]) == outline(episodes["good18"]) == ["alpha:generate", "beta:critique"]
    assert (episodes["good0"].agent, episodes["good12"].agent) == ("drive", "desk")
    assert outline(episodes["good12"])[:4] == ["work:other", "alpha:generate", "tidy:other", "inner:other"]


def test_loops_that_state_no_pass_and_streams_that_are_left(framework, server):
    framework.run(
        "drive.py",
        "swapped:astream:slow1,stuck1",
        "reflexion:invoke:slow2,stuck2",
        "commands:invoke:slow3,stuck3",
        "evaluator:leave:slow4",
        "evaluator:leave_events:slow5",
        "saved:invoke:good6",
    )

    episodes = by_topic(framework)
    assert ending(episodes["slow1"]) == ("converged", (False, True, None))
    assert ending(episodes["stuck1"]) == ("stalled", (False, False, None))
    assert episodes["slow1"].task == "Write about slow1."
    assert ending(episodes["slow2"]) == ("unknown", (None, None, None))
    assert ending(episodes["stuck2"]) == ("stalled", (None, None, None))
    assert episodes["stuck2"].output == teacher.note("stuck2", revised=True)
    assert all(teacher.COMPLAINT in attempt.feedback for attempt in episodes["stuck2"].attempts)
    assert "feedback_dropped" not in episodes["stuck2"].finding_kinds
    assert "additional_kwargs" not in framework.cli("diff", episodes["slow2"].id).out
    tool = next(step for step in episodes["stuck2"].steps if step.kind == "tool")
    assert (tool.name, tool.input["search_queries"]) == ("AnswerQuestion", ["stuck2 0"])
    assert "Three pages mention stuck2 0." in tool.text
    assert (ending(episodes["slow3"]), ending(episodes["stuck3"])) == (ENDINGS["slow"], ENDINGS["stuck"])
    assert ending(episodes["good6"]) == ("unknown", (None,))
    for left in (episodes["slow4"], episodes["slow5"]):
        assert (left.status, left.verdict, left.results[0]) == ("ok", "unknown", False)
        assert all(step.status == "ok" for step in left.steps if step.kind != "llm")


def test_a_replay_asks_nothing_and_runs_no_tool(framework, server):
    jobs = ("agent_in_a_graph:events:slow1", "reflexion:gather:slow2,stuck2", "agents:batch:slow3,stuck3")
    framework.run("drive.py", *jobs, "functional:stream:slow4", "code:invoke:slow5", "evaluator:leave:slow6")
    episodes, before = by_topic(framework), (len(server.requests), searches(framework))
    tool = next(step for step in episodes["slow1"].steps if step.kind == "tool")
    assert (tool.name, tool.input, tool.text) == ("search", {"query": "slow1"}, "Three pages mention slow1.")

    # A replay runs the whole program, so all its episodes have to be answered.
    framework.cli("replay", episodes["stuck3"].id)

    assert ending(framework.episodes()[-1]) == ENDINGS["stuck"]
    assert (len(server.requests), searches(framework)) == before


@pytest.mark.parametrize("loop", ["swapped", "evaluator", "code", "reflexion"])
def test_a_fork_gives_the_writer_other_feedback(framework, server, loop):
    framework.run("drive.py", f"{loop}:invoke:stuck1")
    [origin], before = framework.episodes(), len(server.requests)

    framework.cli("fork", origin.id, "--at", "1:critique", "--output", NEW_FEEDBACK)

    first_live = json.dumps(server.requests[before])
    assert NEW_FEEDBACK in first_live
    assert origin.attempts[0].feedback.splitlines()[0].removeprefix("missing: ") not in first_live
    assert framework.episodes()[-1].attempt_count == 3


def test_a_plain_fork_goes_live_at_the_critique(framework, server):
    framework.run("drive.py", "agent_in_a_graph:invoke:slow1")
    before = len(server.requests)

    framework.cli("fork", "last", "--at", "2:critique")

    assert (len(server.requests), len(searches(framework))) == (before + 1, 4)
    assert ending(framework.episodes()[-1]) == ENDINGS["slow"]


def test_a_resumed_thread_is_the_same_episode_and_a_new_question_is_not(framework, server):
    framework.run("threads.py", "memory")

    episodes = by_topic(framework)
    assert list(episodes) == ["slow1", "good2", "slow3", "good4"]
    assert ending(episodes["slow1"]) == ending(episodes["slow3"]) == ENDINGS["slow"]
    assert episodes["slow1"].attempts[0].feedback == "Name a case, please."
    assert ending(episodes["good2"]) == ending(episodes["good4"]) == ("unknown", (None,))
    assert all(step.status == "ok" for episode in episodes.values() for step in episode.steps)

    before = (len(server.requests), searches(framework))
    framework.cli("replay", episodes["slow1"].id)
    assert (len(server.requests), searches(framework)) == before


def test_another_process_resumes_the_episode(framework):
    framework.run("threads.py", "pause")
    framework.run("threads.py", "resume", "Name a case, please.")
    framework.run("threads.py", "resume", "yes")

    [episode] = framework.episodes()
    assert (episode.task, *ending(episode)) == ("slow1", *ENDINGS["slow"])
    assert episode.output == teacher.note("slow1", revised=True)
    assert not list(Path(os.environ["REFLECTRACE_STORE"], "paused").iterdir())


def test_a_pause_is_no_error_with_decorators_alone(framework, server):
    framework.call(framework.python, framework.folder / "only_decorators.py")

    assert len(server.requests) == 1
    for episode in framework.episodes():
        assert ending(episode) == ENDINGS["good"]
        assert [step.status for step in episode.steps if step.kind == "critique"] == ["ok", "ok"]


@pytest.mark.parametrize("when", ["early", "late"])
def test_beside_decorators_and_another_tracer(framework, server, when):
    done = framework.call(framework.python, framework.folder / "beside.py", when)

    assert (done.out, done.err) == ("division by zero\n", "")
    episodes = by_topic(framework)
    assert_tokens_are_the_servers(episodes.values(), server)
    assert ending(episodes["slow1"]) == ENDINGS["slow"]
    assert episodes["slow2"].attempt_count == 3
    assert outline(episodes["good3"]) == ["LangGraph:other", "alpha:generate", "beta:critique"]
    assert outline(episodes["good4"]) == ["drafting:generate", "search:tool", "Shelf:tool", "beta:critique"]
    assert episodes["good4"].output == teacher.note("good4", revised=False)
    assert outline(episodes["good5"]) == ["write:generate"]
    assert episodes["good6"].status == "error"


def test_another_version_gets_one_warning_and_plain_requests(framework):
    os.environ.pop("REFLECTRACE_STRICT", None)

    done = framework.call(framework.python, framework.folder / "changed.py")

    assert (done.out, done.err.count("does not understand langgraph")) == ("funny\n", 1)
    [episode] = framework.episodes()
    assert ending(episode) == ENDINGS["slow"]
    assert "alpha:generate" not in outline(episode)


def test_the_example(framework, server):
    review = {"feedback": "Say what is baked.", "approved": False}
    server.will_say(
        "Come on in.", json.dumps(review), "Warm bread, daily.", '{"feedback": "", "approved": true}'
    )

    assert framework.run(EXAMPLE).out == "Warm bread, daily.\n"

    [episode] = framework.episodes()
    assert (episode.task, episode.output) == ("Write a tagline for a bakery.", "Warm bread, daily.")
    assert ending(episode) == ENDINGS["slow"]
    assert outline(episode) == ["write:generate", "edit:critique"] * 2
