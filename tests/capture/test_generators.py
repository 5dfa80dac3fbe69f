import asyncio
import gc
import inspect
from functools import partial, wraps

import pytest

import reflectrace as rt


@rt.tool
def inner():
    return 1


@rt.tool
def consumer():
    return 2


def parents(episode):
    names = {step.id: step.name for step in episode.steps}
    return [(step.name, names.get(step.parent)) for step in episode.steps[1:]]


def test_send_throw_and_the_return_value(last):
    @rt.generate
    def talk():
        got = yield "a"
        try:
            yield got
        except KeyError:
            yield "caught"
        return "the end"

    with rt.episode():
        running = talk()
        assert [next(running), running.send("b"), running.throw(KeyError())] == ["a", "b", "caught"]
        with pytest.raises(StopIteration) as stop:
            next(running)
    assert stop.value.value == last().attempts[0].output == "the end"


def test_steps_inside_keep_their_parent_and_the_consumers_do_not(last):
    @rt.generate
    def words():
        with rt.plan(name="block"):
            yield "one "
            inner()
        yield "two"
        inner()

    with rt.episode(agent="root"):
        for _ in words():
            consumer()
    episode = last()
    assert sorted(parents(episode)) == sorted(
        [
            ("words", "root"),
            ("block", "words"),
            ("inner", "block"),
            ("inner", "words"),
            *[("consumer", "root")] * 2,
        ]
    )
    assert episode.attempts[0].output == "one two"


def test_an_early_break_ends_the_step_and_runs_the_cleanup(last):
    @rt.generate
    def words():
        try:
            yield from ("one ", "two")
        finally:
            inner()

    with rt.episode(agent="root"):
        for _ in words():
            break
        consumer()
    episode = last()
    assert parents(episode) == [("words", "root"), ("inner", "words"), ("consumer", "root")]
    assert (episode.steps[1].status, episode.steps[1].output) == ("ok", "one ")


def test_an_error_inside_comes_through_and_is_recorded(last):
    @rt.generate
    def words():
        yield "one"
        raise ValueError("no more")

    with rt.episode(), pytest.raises(ValueError, match="no more"):
        list(words())
    assert last().steps[1].error == "ValueError: no more"


def test_a_generator_that_ignores_close_fails_as_it_would_have():
    @rt.tool
    def stubborn():
        try:
            yield 1
        except GeneratorExit:
            yield 2

    running = stubborn()
    next(running)
    with pytest.raises(RuntimeError, match="ignored GeneratorExit"):
        running.close()


def test_a_secret_that_is_split_over_chunks_is_masked(last):
    with rt.episode():
        list(rt.generate(lambda: (yield from ("key sk-abc", "DEF1234567890", "abcdef end")))())
    assert last().attempts[0].output == "key [masked] end"


async def test_asend_athrow_and_parents(last):
    @rt.generate
    async def talk():
        got = yield "a"
        inner()
        try:
            yield got
        except KeyError:
            yield "c"

    async with rt.episode(agent="root"):
        running = talk()
        assert await anext(running) == "a"
        consumer()
        assert [await running.asend("b"), await running.athrow(KeyError())] == ["b", "c"]
        assert [item async for item in running] == []
    episode = last()
    assert parents(episode) == [("talk", "root"), ("inner", "talk"), ("consumer", "root")]
    assert episode.attempts[0].output == "abc"


async def test_closed_from_another_task(last, caplog):
    @rt.generate
    async def words():
        try:
            with rt.plan(name="block"):
                yield "one"
        finally:
            await asyncio.sleep(0)
            inner()

    async with rt.episode(agent="root"):
        running = words()
        await anext(running)
        await asyncio.create_task(running.aclose())
        consumer()
    assert parents(last()) == [
        ("words", "root"),
        ("block", "words"),
        ("inner", "words"),
        ("consumer", "root"),
    ]
    assert {step.status for step in last().steps} == {"ok"}
    assert not caplog.records


@pytest.mark.parametrize("dropped", [True, False])
def test_left_unfinished_it_is_closed_once_by_the_event_loop(dropped, caplog, last):
    cleaned, kept = [], []

    @rt.generate
    async def words():
        try:
            yield "one"
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    @rt.episode
    async def main():
        kept.append(words())
        await anext(kept[0])
        if dropped:
            kept.clear()
            gc.collect()
            while not cleaned:
                await asyncio.sleep(0)

    asyncio.run(main())
    assert cleaned == [True]
    assert not caplog.records
    assert last().steps[1].status == "ok"


def test_a_break_just_before_the_program_ends_is_no_error(last):
    @rt.generate
    async def words():
        for word in "abc":
            yield word

    @rt.episode
    async def main():
        async for word in words():
            if word == "b":
                break

    asyncio.run(main())
    step = last().steps[1]
    assert (step.status, step.output, step.attributes["reflectrace.stream.abandoned"]) == ("ok", "ab", True)


async def test_being_cancelled_in_the_middle_of_an_item_is_an_error(last):
    @rt.generate
    async def words():
        yield await asyncio.Future()

    with rt.episode(), pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await anext(words())
    assert last().steps[1].error == "CancelledError"


def every_sort(a, b=2, /, c=3, *locals, d, e=5, **more):
    yield a, b, c, locals, d, e, more


async def asynchronous(a, b=2):
    yield a


class Speaker:
    def __call__(self, a):
        yield a


@pytest.mark.parametrize(
    "function", [every_sort, asynchronous, Speaker(), Speaker().__call__, partial(every_sort, c=1)]
)
def test_wrong_arguments_raise_at_the_call(function):
    traced = rt.generate(function)
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'a'"):
        traced()
    for test in (inspect.isgeneratorfunction, inspect.isasyncgenfunction, inspect.signature):
        assert test(traced) == test(function)


def test_right_arguments_arrive_and_defaults_are_not_recorded(last):
    traced = rt.generate(every_sort)
    assert inspect.isfunction(traced)
    assert list(traced(1, 7, 8, 9, d=4, a=0)) == [(1, 7, 8, (9,), 4, 5, {"a": 0})]
    with rt.episode():
        assert list(traced(1, d=4, c=0)) == [(1, 2, 0, (), 4, 5, {})]
    assert last().steps[1].content["input"] == {"a": 1, "c": 0, "d": 4}


def test_a_decorator_underneath_may_take_other_arguments_than_it_claims():
    @wraps(every_sort)
    def supplied():
        yield from every_sort(1, d=4)

    assert next(rt.generate(supplied)())[0] == 1


def test_an_option_that_takes_anything_gets_keywords_as_keywords(last):
    with rt.episode():
        list(rt.generate(every_sort, output=lambda *args, **kwargs: kwargs["c"])(1, 2, c="given", d=4))
    assert last().steps[1].output == "given"


def test_an_episode_that_is_a_generator_does_not_hold_its_consumer(last):
    @rt.episode
    def run():
        yield rt.episode_id()

    [(inside, outside)] = [(inside, rt.episode_id()) for inside in run()]
    assert (inside, outside) == (last().id, None)
