"""A decorated callable is, to its callers and to `inspect`, the one that was written."""

import asyncio
import copy
import functools
import inspect
import pickle
import random
import typing

import openai
import pydantic
import pytest

import reflectrace as rt

DECORATORS = [
    rt.episode,
    rt.plan,
    rt.generate,
    rt.critique,
    rt.reflect,
    rt.tool,
    rt.memory("read"),
    rt.attempt,
]


def search(query: str, /, limit: int = 3, *terms: str, exact: bool = False, **more: int) -> list[str]:
    """Look something up."""
    return [query]


@rt.tool
def module_level(x):
    return x + 1


class Adder:
    def __init__(self, amount):
        self.amount = amount

    def __call__(self, x: int) -> int:
        return x + self.amount


@pytest.mark.parametrize("decorate", DECORATORS)
def test_signature_docstring_and_hints_are_unchanged(decorate):
    traced = decorate(search)
    assert inspect.signature(traced) == inspect.signature(search)
    assert (traced.__name__, traced.__doc__, traced.__module__) == ("search", search.__doc__, __name__)
    assert typing.get_type_hints(traced) == typing.get_type_hints(search)


def test_a_tool_schema_is_unchanged():
    def lookup(city: str, days: int = 2) -> str:
        """The weather."""

    schema = pydantic.TypeAdapter(lookup).json_schema()
    assert pydantic.TypeAdapter(rt.tool(lookup)).json_schema() == schema
    assert schema["required"] == ["city"]


@pytest.mark.parametrize("decorate", DECORATORS)
def test_the_very_value_and_the_very_exception_come_through(decorate):
    value, error = object(), KeyError("gone")

    def fails():
        raise error

    assert decorate(lambda: value)() is value
    with pytest.raises(KeyError) as raised:
        decorate(fails)()
    assert raised.value is error
    assert error.__context__ is None


def test_each_sort_of_function_stays_its_sort():
    async def coroutine(): ...
    def generator():
        yield

    async def async_generator():
        yield

    checks = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    for function in (search, coroutine, generator, async_generator, functools.partial(coroutine)):
        assert [check(rt.tool(function)) for check in checks] == [check(function) for check in checks]


def test_methods_of_every_kind_in_either_order(last):
    class Agent:
        @rt.episode
        def run(self, task):
            return [self.inner(task), self.outer(task), self.static(task), self.cached(task)]

        @classmethod
        @rt.tool
        def inner(cls, x):
            return cls.__name__

        @rt.tool
        @classmethod
        def outer(cls, x):
            return cls.__name__

        @rt.tool
        @staticmethod
        def static(x):
            return x

        @rt.tool
        @functools.cache  # noqa: B019
        def cached(self, x):
            return x * 2

    assert Agent().run("a") == ["Agent", "Agent", "a", "aa"]
    assert Agent.cached.cache_info().misses == 1
    episode = last()
    assert (episode.agent, episode.task) == ("Agent.run", "a")
    assert [step.input for step in episode.steps[1:]] == [{"x": "a"}] * 4


def test_callable_objects_and_partials_keep_their_attributes(last):
    adder, partial = rt.tool(Adder(2)), rt.tool(functools.partial(search, "cats"))
    adder.amount = 5
    with rt.episode():
        assert (adder(1), partial(limit=1)) == (6, ["cats"])
    assert isinstance(adder, Adder)
    assert partial.args == ("cats",)
    assert inspect.signature(adder) == inspect.signature(Adder(2))
    assert [(step.name, step.input) for step in last().steps[1:]] == [
        ("Adder", {"x": 1}),
        ("search", {"limit": 1}),
    ]


async def test_an_object_with_an_async_call_is_traced_until_it_is_done(last):
    class Slow:
        async def __call__(self):
            await asyncio.sleep(0)
            return "late"

    with rt.episode():
        assert await rt.generate(Slow())() == "late"
    assert last().attempts[0].output == "late"


async def test_an_async_function_behind_a_plain_decorator(last):
    async def work():
        module_level(1)
        return "late"

    with rt.episode():
        assert await rt.generate(lambda: work())() == "late"
    _, draft, tool = last().steps
    assert (draft.output, tool.parent) == ("late", draft.id)


def test_decorated_things_pickle_and_copy():
    assert pickle.loads(pickle.dumps(module_level)) is module_level
    assert pickle.loads(pickle.dumps(rt.tool(Adder(2))))(1) == 3
    assert copy.deepcopy(rt.tool(Adder(2)))(1) == 3


def test_a_wrong_call_raises_its_own_type_error():
    with pytest.raises(TypeError, match="missing 1 required positional argument"):
        module_level()


def test_seeded_random_numbers_are_unchanged(client):
    def draws(decorate):
        random.seed(1)
        return decorate(lambda: [decorate(random.random)() for _ in range(3)])()

    assert draws(rt.episode) == draws(lambda function: function)


def test_clients_and_self_are_not_looked_into(last):
    rt.episode(lambda client, task: None)(openai.OpenAI(api_key="hunter-two"), "a task")
    episode = last()
    assert episode.steps[0].input == {"client": "<OpenAI>", "task": "a task"}
    assert episode.task == "a task"


def test_type_checkers_see_the_original_signature(tmp_path):
    from mypy import api

    source = tmp_path / "typed.py"
    source.write_text(
        "import reflectrace as rt\n"
        "@rt.generate\ndef a(x: int) -> str: return ''\n"
        "@rt.critique(pass_at=1)\nasync def b(x: int, *, y: str = '') -> bool: return True\n"
        "reveal_type(a)\nreveal_type(b)\n"
    )
    report = api.run([str(source), "--config-file=", "--follow-imports=silent", "--no-error-summary"])[0]
    assert "def (x: int) -> str" in report.replace("builtins.", "")
    assert "def (x: int, *, y: str =) -> typing.Coroutine[Any, Any, bool]" in report.replace("builtins.", "")


def test_disabled_leaves_functions_alone_and_writes_nothing(monkeypatch, store_path):
    monkeypatch.setenv("REFLECTRACE_DISABLED", "1")
    assert rt.generate(search) is search
    with rt.episode() as block:
        block.output = module_level(1)
        rt.review(passed=True)
        rt.outcome(correct=True)
        rt.usage(model="m", input_tokens=1, output_tokens=1)
        assert (rt.episode_id(), bool(rt.should_stop()), rt.best(default="mine")) == (None, False, "mine")
    assert not store_path.exists()


def test_an_agent_that_asks_for_no_advice_loads_no_analysis_of_loops(script):
    ran = script("""
        import sys
        import reflectrace as rt
        rt.episode(rt.critique(lambda: rt.Review(passed=True)))()
        print(*sys.modules)
    """)
    loaded = set(ran.out.split())
    assert "reflectrace.capture.steps" in loaded
    assert not {"reflectrace.analysis.loop.attempts", "reflectrace.reviews.reader"} & loaded


def test_importing_and_recording_load_nothing_heavy(script):
    ran = script("""
        import sys
        import reflectrace as rt
        rt.episode(rt.should_stop)()
        print(*sorted({name.partition(".")[0] for name in sys.modules}))
    """)
    assert not {"duckdb", "textual", "rich", "openai", "grpc", "genai_prices", "numpy", "rapidfuzz"} & set(
        ran.out.split()
    )
    assert "reflectrace" in ran.out.split()
