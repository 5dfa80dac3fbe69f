"""Tools, memory, and steps with no request are served without running."""

import asyncio
import collections
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import subprocess
import sys

import numpy
import pydantic
import pytest

import reflectrace as rt
from reflectrace.recorded.rebuild import NotRebuiltError, rebuild
from tests.support.model_server import ask


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass(frozen=True, slots=True)
class Page:
    title: str
    tags: tuple


class Found(pydantic.BaseModel):
    pages: list[Page]
    colour: Colour


class QuotaError(Exception):
    def __init__(self, *, left):
        super().__init__("quota")
        self.left = left

    def __str__(self):
        return f"{self.left} left"


class Handle:
    def __init__(self):
        self.name, self._state = "a", 1


def once(function, decorate=rt.tool):
    """A step that fails the test if it runs a second time."""
    runs = []

    def step(*arguments):
        assert not runs
        runs.append(True)
        return function(*arguments)

    return decorate(step)


@pytest.mark.parametrize(
    "value",
    [
        {"a": [1, 2.5, None, True], "$rt": "x"},
        (1, ("b", {2})),
        {1: "a"},
        collections.Counter("aab"),
        collections.namedtuple("Pair", "a b")(1, 2),
        Found(pages=[Page("t", ("x",))], colour=Colour.RED),
        rt.Review(passed=False, scores={"a": 1.0}, feedback="no"),
        [b"bytes", 2**80, float("inf"), decimal.Decimal("1.10"), pathlib.Path("a/b")],
        [datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC), datetime.timedelta(days=-1, seconds=5.5)],
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_come_back_as_their_types(value, record):
    tool = once(lambda: value)
    solve = rt.episode(lambda: tool())
    with rt.replay(record(solve)[1]):
        again = solve()
    assert (again, repr(again)) == (value, repr(value))


def test_arrays_processes_and_classes_defined_in_a_function(record):
    @dataclasses.dataclass
    class Local:
        array: object
        ran: object

    tool = once(lambda: Local(numpy.array([1, 2]), subprocess.CompletedProcess(["x"], 1, "out")))
    solve = rt.episode(lambda: tool())
    with rt.replay(record(solve)[1]):
        again = solve()
    assert (type(again), again.array.sum(), again.ran.stdout) == (Local, 3, "out")


@pytest.mark.parametrize(
    "error",
    [
        KeyError("k"),
        FileNotFoundError(2, "No such file", "a.txt"),
        QuotaError(left=3),
        json.JSONDecodeError("bad", "{", 1),
        subprocess.TimeoutExpired(["x"], 5),
    ],
    ids=lambda error: type(error).__name__,
)
def test_errors_come_back_as_their_types(error, record):
    def fail():
        raise error

    tool, caught = once(fail), []

    @rt.episode
    def solve():
        try:
            tool()
        except Exception as raised:
            caught.append(raised)

    with rt.replay(record(solve)[1]):
        solve()
    assert (type(caught[1]), str(caught[1]), vars(caught[1])) == (type(error), str(error), vars(error))


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("a " * 10**6, "was cut"),
        ({"password": "hunter-22"}, "was redacted"),
        (Handle(), "cannot be rebuilt"),
        (iter([]), "not recorded"),
        ({(1, 2): 3}, "whose keys"),
    ],
    ids=range(5),
)
def test_what_cannot_be_served_names_its_step_and_can_run_live(value, said, record):
    def solve(**options):
        with rt.episode(agent="a"):
            rt.tool(lambda: value, name="fetch", **options)()

    _, episode_id = record(solve)
    with pytest.raises(rt.DivergenceError, match=rf"tool fetch \(step .*{said}"), rt.replay(episode_id):
        solve()
    with rt.replay(episode_id):
        solve(replay="live")


@pytest.mark.parametrize(
    "name", ["this:Anything", "subprocess:Popen", "os:system", "builtins:eval", "threading:Thread"]
)
def test_a_trace_cannot_import_or_construct_what_it_names(name):
    for value in ({"$rt.type": name, "args": ["x"]}, {"$rt.type": name, "$rt.value": "x"}):
        with pytest.raises(NotRebuiltError):
            rebuild(value)
    assert "this" not in sys.modules


def test_a_step_with_no_captured_request_is_served_whole(record):
    def unknown_client():
        rt.usage(model="gpt-4o", input_tokens=10, output_tokens=2)
        return "a draft"

    write, judge = once(unknown_client, rt.generate), once(lambda: rt.review(score=0.5), rt.critique)
    remember = once(lambda lesson: None, rt.memory("write"))
    solve = rt.episode(lambda: (write(), judge(), remember("a lesson"), rt.best())[-1])
    _, episode_id = record(solve)
    with rt.replay(episode_id) as run:
        assert solve() == "a draft"
    again = rt.open_store().episode(run.episode_id)
    assert (again.scores, again.cost_usd, [step.kind for step in again.steps[1:3]]) == (
        (0.5,),
        0,
        ["generate", "llm"],
    )


def test_any_step_can_opt_to_be_served(client, record):
    judge = once(lambda: ask(client, "judge"), rt.critique(replay="recorded"))
    solve = rt.episode(lambda: judge())
    with rt.replay(record(solve)[1]):
        assert solve() == "ok"


def test_generators_and_async_steps(record):
    ran = []

    @rt.generate
    def words():
        ran.append(1)
        yield from ("one ", "two")

    @rt.tool
    async def pages():
        ran.append(2)
        yield Page("a", ())
        yield "b"

    @rt.tool
    async def slow():
        ran.append(3)
        await asyncio.Event().wait()

    later = rt.tool(lambda: asyncio.sleep(0, ran.append(4) or "late"))

    @rt.episode
    async def solve():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(slow(), 0.05)
        return [list(words()), [page async for page in pages()], await later()]

    result, episode_id = record(lambda: asyncio.run(solve()))
    with rt.replay(episode_id):
        assert asyncio.run(solve()) == result == [["one ", "two"], [Page("a", ()), "b"], "late"]
    assert sorted(ran) == [1, 2, 3, 4]


def test_other_arguments_or_another_result_diverge(record):
    tool = once(lambda query: 1)
    solve = rt.episode(lambda query, result: tool(query) and result, task="t")
    _, episode_id = record(solve, "cats", "x")
    with pytest.raises(rt.DivergenceError, match=r"\[-cats-\]\{\+dogs\+\}"), rt.replay(episode_id):
        solve("dogs", "x")
    with pytest.raises(rt.DivergenceError, match="another result"), rt.replay(episode_id):
        solve("cats", "y")


def test_a_tool_block_is_not_run_unless_it_opts_to(record):
    ran = []

    def solve(**options):
        with rt.episode(agent="a"), rt.tool("send", **options):
            ran.append(True)

    _, episode_id = record(solve)
    with pytest.raises(rt.DivergenceError, match="cannot be skipped"), rt.replay(episode_id):
        solve()
    assert len(ran) == 1
    with rt.replay(episode_id):
        solve(replay="live")
    assert len(ran) == 2


def test_other_episodes_and_steps_outside_any_are_served_or_refused(client, server):
    server.answer = lambda request: request["messages"][0]["content"].upper()
    load = once(lambda: ["a", "b", "c"], rt.memory("read"))
    solve = rt.episode(lambda task: ask(client, task))

    def main():
        return [solve(task) for task in load()]

    main(), server.requests.clear()
    store = rt.open_store()
    episode_id = store.episodes(task="b")[0].id
    with rt.replay(episode_id):
        assert main() == ["A", "B", "C"]
        with pytest.raises(rt.DivergenceError, match="no recording"):
            solve("d")
    assert ([(one.task, one.rerun) for one in store.episodes()][:2], server.requests) == (
        [("b", "replay"), ("c", None)],
        [],
    )
    with pytest.raises(rt.DivergenceError, match="never ran"), rt.replay(episode_id):
        solve("a")


def test_a_series_and_an_episode_inside_it(client, server):
    helper = rt.episode(lambda text: ask(client, text), agent="helper")
    trial = rt.episode(
        lambda task, series: rt.generate(ask)(client, helper(task)),
        task=lambda task: task,
        series=lambda series: series,
    )

    def main(series, trials=2):
        return [trial(task, series) for _ in range(trials) for task in "ab"]

    server.will_say(*"12345678")
    assert main("monday") == list("2468")
    episode_id = rt.open_store().episodes(task="a", agent="<lambda>")[0].id
    with rt.replay(episode_id) as run:
        assert main("tuesday") == list("2468")
    assert rt.open_store().episode(run.episode_id).attempt_count == 2
    with pytest.raises(rt.DivergenceError, match="never asked"), rt.replay(episode_id):
        main("tuesday", trials=1)


def test_what_cannot_be_replayed_is_refused_before_anything_runs(record, tmp_path):
    (tmp_path / "log.jsonl").write_text('{"attempts": []}')
    rt.configure(content=False)
    _, episode_id = record(rt.episode(lambda: None))
    for source, said in (
        (episode_id, "without its text"),
        (tmp_path / "log.jsonl", "not recorded by"),
        ("gone.jsonl", "nor a file"),
        ("", "Name an"),
    ):
        with pytest.raises(rt.ReflectraceError, match=said):
            rt.replay(source)
