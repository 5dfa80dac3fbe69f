"""Outputs and memories of many shapes: a fork keeps their types, and never writes the real memory."""

import dataclasses
import json

import pytest

import reflectrace as rt
from tests.support.model_server import ask


@dataclasses.dataclass
class Note:
    text: str


@pytest.mark.parametrize(
    ("result", "output", "expected"),
    [
        (False, "true", True),
        ({"passed": False, "feedback": "old"}, "new", {"passed": False, "feedback": "new"}),
        ((False, "old"), "new", (False, "new")),
        ((False, ""), '[true, "new"]', (True, "new")),
        (False, "Some advice.", None),
        ({"ok": False, "issues": []}, "Some advice.", None),
    ],
)
def test_a_new_output_keeps_the_results_type_or_is_refused(result, output, expected, record):
    judge = rt.critique(lambda: result)
    solve = rt.episode(lambda: judge())
    _, origin = record(solve)
    if expected is None:
        with pytest.raises(rt.ReflectraceError, match="as JSON"):
            rt.fork(origin, "1:critique", output=output)
    else:
        with rt.fork(origin, "1:critique", output=output):
            assert solve() == expected


@pytest.mark.parametrize(
    ("output", "expected"), [("new", [False, "new"]), ('{"passed": true}', [True, "old"])]
)
def test_a_reply_in_json_stays_json(output, expected, client, server, record):
    judge = rt.critique(lambda: ask(client, "judge"))
    solve = rt.episode(lambda: list(json.loads(judge()).values()))
    server.will_say('{"passed": false, "feedback": "old"}')
    with rt.fork(record(solve)[1], "1:critique", output=output):
        assert solve() == expected


def test_a_step_that_stores_its_reply_and_returns_nothing(client, record):
    @rt.episode
    def solve():
        kept = []
        rt.generate(str)("draft"), rt.reflect(lambda: kept.append(ask(client, "why")))()
        return kept

    with rt.fork(record(solve)[1], "1:reflect", output="better"):
        assert solve() == ["better"]


def remembering(shape):
    held = {"mine": ["first"], "other": []}
    recall = rt.memory("read")(lambda key: shape(held[key]))
    remember = rt.memory("write")(lambda key, lesson: held[key].append(lesson))

    @rt.episode
    def solve():
        recall("mine"), recall("other"), remember("mine", rt.generate(str, name="learn")("recorded"))
        return [recall("mine"), recall("other")]

    return solve, held


@pytest.mark.parametrize(
    "shape",
    [
        list,
        tuple,
        "\n".join,
        lambda texts: {"lessons": list(texts)},
        lambda texts: [Note(text) for text in texts],
    ],
    ids=["list", "tuple", "text", "wrapped", "records"],
)
def test_the_forks_memory_has_the_shape_and_the_keys_of_the_real_one(shape, record):
    solve, held = remembering(shape)
    _, origin = record(solve)
    with rt.fork(origin, "1:learn", output="forked"):
        assert solve() == [shape(["first", "forked"]), shape([])]
    with rt.fork(origin, "1:learn", add_lesson="extra"):
        assert solve()[0] == shape(["first", "recorded", "extra"])
    assert held["mine"] == ["first", "recorded"]


@pytest.mark.parametrize("at", ["1:llm", "1:generate"])
def test_a_write_that_would_have_to_run_is_refused(at, client, record):
    held = []

    @rt.episode
    def solve():
        with rt.memory("write", replay="live"):
            held.append(ask(client, "distil"))
        rt.generate(str)("draft")

    with pytest.raises(rt.DivergenceError, match="real memory"), rt.fork(record(solve)[1], at):
        solve()
    assert len(held) == 1


def test_dropping_a_lesson_leaves_the_task_alone(client, server, record):
    recall, write = rt.memory("read")(lambda: ["use Python"]), rt.generate(ask)
    solve = rt.episode(lambda task: write(client, f"{task} {json.dumps(recall())}"))
    with rt.fork(record(solve, "Do not use Python 2.")[1], "1:generate", drop_lesson="use Python"):
        solve("Do not use Python 2.")
    assert server.requests[0]["messages"][0]["content"] == 'Do not use Python 2. [""]'
