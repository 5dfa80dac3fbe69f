import collections
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib

import numpy
import orjson
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reflectrace as rt
from reflectrace.core.values import plain
from reflectrace.recorded.snapshot import Limits, Snapshots


def recorded(value):
    return plain(Snapshots().take(value))


@dataclasses.dataclass(slots=True)
class Point:
    x: int
    hidden: str = dataclasses.field(default="no", repr=False)


class Model(pydantic.BaseModel, extra="allow"):
    name: str
    key: pydantic.SecretStr = pydantic.SecretStr("swordfish")


class Colour(enum.Enum):
    RED = "red"


class Touchy:
    def __init__(self):
        self.shown, self._private = 1, 2

    def __repr__(self):
        raise AssertionError

    __str__ = __iter__ = __len__ = __bool__ = __getattr__ = __eq__ = __repr__

    @property
    def costly(self):
        raise AssertionError


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (float("nan"), "nan"),
        (2**70, str(2**70)),
        ("a\0b", "a\0b"),
        ("lone \ud800", "lone \\ud800"),
        (b"text", "text"),
        ((1, {2}), [1, [2]]),
        ({1: "a", "1": "b", None: "c"}, {"1": "a", "1'": "b", "None": "c"}),
        ({"$rt": "x", "$rt.value": "y"}, {"$rt": "x", "$rt.value": "y"}),
        (Point(1), {"x": 1}),
        (Model(name="n", more=2), {"name": "n", "key": "<SecretStr>", "more": 2}),
        (collections.namedtuple("Pair", "a b")(1, 2), {"a": 1, "b": 2}),
        (collections.defaultdict(list, a=[1]), {"a": [1]}),
        (Colour.RED, "red"),
        (numpy.array([[1, 2]]), [[1, 2]]),
        (numpy.float32(0.5), 0.5),
        (numpy.bool_(True), True),
        (datetime.date(2026, 1, 2), "2026-01-02"),
        (decimal.Decimal("1.10"), "1.10"),
        (pathlib.PurePosixPath("a/b"), "a/b"),
        (ValueError("why"), {"args": ["why"]}),
        (len, "<builtin_function_or_method>"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_from_the_store_readable(value, expected, last):
    rt.episode(lambda value: value)(value)
    [step] = last().steps
    assert (step.input, step.output) == ({"value": expected}, expected)


def test_none_of_a_values_own_code_runs():
    assert recorded([Touchy()]) == [{"shown": 1}]


def test_iterators_and_files_are_not_consumed(tmp_path):
    (tmp_path / "file").write_text("line")
    with (tmp_path / "file").open() as file:
        assert rt.tool(lambda *sources: [list(one) for one in sources])(
            iter([1]), (n for n in [2]), file
        ) == [[1], [2], ["line"]]


def test_a_value_is_recorded_as_it_was_at_the_call(last):
    @rt.generate
    def write(messages):
        messages[0]["content"] = "changed inside"
        return messages

    with rt.episode():
        write([{"content": "first"}]).append("added later")
    step = last().steps[1]
    assert (step.input, step.output) == (
        {"messages": [{"content": "first"}]},
        [{"content": "changed inside"}],
    )


def test_cycles_and_depth_are_cut_visibly():
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(10_000):
        deep = [deep]
    assert recorded(cycle) == ["[cut: cycle]"]
    assert json.dumps(recorded(deep)) == "[" * 32 + '"[cut: nested deeper than 32]"' + "]" * 32


def test_a_value_that_multiplies_is_bounded():
    value = ["x"]
    for _ in range(25):
        value = [value] * 10
    assert len(orjson.dumps(Snapshots().take(value))) < 1_000_000


def test_a_long_text_keeps_its_ends_and_differs_by_its_middle():
    one, other = (recorded(f"start {'a ' * 10**6}{middle}{'z ' * 10**6} end") for middle in "12")
    assert one.startswith("start a")
    assert one.endswith("z  end")
    assert "[cut: 3,000,011 characters" in one
    assert len(one) < Limits().text + 100
    assert one != other


@pytest.mark.parametrize(
    ("value", "note"),
    [
        (list(range(10**6)), "more items]"),
        (dict.fromkeys(range(10**5)), "more keys]"),
        (["word " * 100_000 + str(n) for n in range(50)], "[cut: "),
        (10**100_000, "[cut: integer of 332,193 bits"),
        (bytes(range(256)) * 10, "[cut: 2,560 bytes"),
        (numpy.zeros((3000, 3000)), "[cut: float64 array of shape (3000, 3000)"),
        ({"url": "data:image/png;base64," + "aB3+" * 500_000}, "[cut: image/png data"),
        ("see data:image/png;base64," + "aB3+" * 1000 + " above", "see [cut: image/png data"),
        ("aB3+" * 10_000, "[cut: base64 data"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_large_values_are_cut_visibly(value, note):
    text = json.dumps(recorded(value))
    assert note in text
    assert len(text) < Limits().characters * 1.1


_TEXT = st.text(st.characters(codec=None, exclude_categories=()))
_LEAVES = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), _TEXT, st.binary(), st.complex_numbers(), st.decimals(),
    st.datetimes(), st.uuids(), st.fractions(), st.builds(object), st.functions(), st.from_type(type),
    st.builds(Touchy),
)  # fmt: skip
_KEYS = st.one_of(
    _TEXT,
    st.integers(),
    st.sampled_from(["$rt", "$rt.type", "$rt.value", "password", "usage", "choices", "content", "role"]),
    st.tuples(st.integers()),
)
ANY_VALUE = st.recursive(
    _LEAVES,
    lambda inner: st.one_of(
        st.lists(inner), st.tuples(inner, inner), st.dictionaries(_KEYS, inner), st.builds(Point, inner),
        st.frozensets(_KEYS), st.iterables(inner, max_size=2),
    ),
    max_leaves=12,
)  # fmt: skip


def test_any_value_can_be_captured_by_every_kind_of_step():
    steps = [
        decorate(lambda value: value)
        for decorate in (
            rt.generate,
            rt.critique(draft="value"),
            rt.reflect,
            rt.tool,
            rt.memory("read"),
            rt.memory("write"),
        )
    ]
    solve, calls = rt.episode(lambda value: [step(value) is value for step in steps]), []

    @given(ANY_VALUE)
    def check(value):
        calls.append(solve(value))

    check()
    assert all(map(all, calls))
    assert rt.open_store().sql("SELECT count(*), count(*) FILTER (status = 'ok') FROM steps") == [
        (7 * len(calls),) * 2
    ]
