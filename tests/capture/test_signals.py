"""An exception that a signal handler raises reaches the agent wherever it lands, and recording goes on."""

import ast
import builtins
import dis
import functools
import json
import linecache
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

import reflectrace as rt
from reflectrace.capture import blocks, frames, sinks
from reflectrace.core import signals
from reflectrace.core.import_lock import importing
from reflectrace.journal import records
from reflectrace.journal.packing import Unpacker

OURS = (str(Path(rt.__file__).parent), "<reflectrace>")
TEXT = "a text that is long enough to be stored apart from its step"


class TimeLimitError(TimeoutError, ValueError, TypeError, RecursionError):
    """Of every class that our code catches for reasons of its own."""


@pytest.fixture
def handle():
    """Gives a function that sets the handler of SIGINT, the one signal that every system has."""
    before = signal.getsignal(signal.SIGINT)
    yield functools.partial(signal.signal, signal.SIGINT)
    signal.signal(signal.SIGINT, before)


def expire(*_):
    raise TimeLimitError


def restores_itself(number, frame):
    signal.signal(number, signal.SIG_IGN)
    expire()


def deletes_its_arguments(number, frame):
    del number, frame
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    expire()


class Limit:
    def __call__(self, number, frame):
        expire()

    def method(self, seconds, number, frame, *, kind=TimeLimitError):
        raise kind


@pytest.mark.parametrize(
    "handler",
    [
        expire,
        restores_itself,
        deletes_its_arguments,
        lambda number, frame: expire(),
        Limit(),
        functools.partial(Limit().method, 3),
        functools.partial(Limit().method, 3, kind=KeyError),
        signal.default_int_handler,
    ],
)
def test_every_sort_of_handler(handler, handle, warnings, last):
    handle(handler)
    step = rt.tool(lambda: 1, output=lambda result: signal.raise_signal(signal.SIGINT))
    with pytest.raises((TimeLimitError, KeyError, KeyboardInterrupt)), rt.episode():
        step()
    assert [step.status for step in last().steps] == ["error", "error"]
    assert warnings() == []


def test_a_stop_iteration_that_lands_in_a_generator(handle):
    handle(functools.partial(Limit().method, 3, kind=StopIteration))
    step = rt.tool(lambda: 1, output=lambda result: list(signal.raise_signal(signal.SIGINT) for _ in "a"))  # noqa: C400
    with pytest.raises(StopIteration):
        step()


@pytest.mark.parametrize("busy", [(Path, "open"), (json, "loads")])
def test_a_time_limit_that_ends_while_a_policy_is_read(busy, handle, tmp_path, monkeypatch):
    handle(expire)
    (policy := tmp_path / "policy.json").write_text("{}")
    with rt.episode(), monkeypatch.context() as patch:
        patch.setattr(*busy, lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(TimeLimitError):
            rt.should_stop(policy=policy)


def test_the_same_function_is_no_handler_when_it_is_only_called(handle):
    handle(expire)
    with signals.suppress(TimeLimitError):
        expire(2, None)
    with pytest.raises(TimeLimitError), signals.suppress(TimeLimitError):
        signal.raise_signal(signal.SIGINT)


def test_a_fault_of_ours_while_the_agent_handles_a_time_limit_only_warns(handle, warnings):
    handle(expire)
    try:
        signal.raise_signal(signal.SIGINT)
    except TimeLimitError:
        assert rt.tool(lambda: 1, output=lambda result: 1 / 0)() == 1
    assert len(warnings()) == 1


@dataclass
class Draft:
    text: str
    parts: tuple = (1, {"a": [2.5]})


@rt.critique(draft="draft")
def judge(draft):
    return {"score": 0.5}


@rt.tool
def fail():
    raise LookupError


@rt.generate
def words(first):
    yield first
    yield Draft(TEXT)


@rt.generate
async def later():
    return TEXT


@rt.generate
async def words_later():
    yield TEXT


def run(coroutine):
    with suppress(StopIteration):
        coroutine.send(None)


async def read_later():
    async for _ in words_later():
        pass


def failing():
    with suppress(LookupError):
        fail()


def block():
    with rt.plan() as step:
        step.input = step.output = TEXT


REPLY = {"choices": [{"message": {"role": "assistant", "content": TEXT}}], "object": "chat.completion"}
CLIENT = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json=REPLY)))

WORK = {
    "text": functools.partial(rt.generate(lambda text: text), TEXT),
    "call": lambda: judge(Draft(TEXT)),
    "error": failing,
    "generator": lambda: list(words(TEXT)),
    "coroutine": lambda: run(later()),
    "async generator": lambda: run(read_later()),
    "block": block,
    "episode": functools.partial(rt.episode(lambda task: task), TEXT),
    "review": lambda: rt.review(score=0.5, feedback=TEXT),
    "request": lambda: CLIENT.post(
        "http://127.0.0.1/v1/chat/completions", json={"model": "m", "messages": []}
    ),
}


class Interrupter:
    """A profiler or tracer that sends a signal at the first place in our code which it has not tried yet.

    Python runs a handler when a function starts or resumes, after a call of a built-in, and between the rounds of
    a loop. The profiler sees the first two, and the tracer every line.
    """

    def __init__(self):
        self.tried = set()
        self.place = None

    def profile(self, frame, event, argument):
        code = frame.f_code
        # A generator that is only being closed reports a call too, and runs no handler.
        starts = event == "call" and dis.opname[code.co_code[frame.f_lasti]] == "RESUME"
        # No Python code can guard the instant at which `with` calls `__exit__`.
        if event == "c_return" or (starts and code is not blocks.Marker.__exit__.__code__):
            self._try(frame, frame.f_back.f_code)

    def trace(self, frame, event, argument):
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
        # These lines lie between two protected ranges, where Python takes care to run no handler.
        if event == "line" and not re.match(r"with |try:|return \w+$|if \w+ is None:|.*\.release\(\)", line):
            self._try(frame, None)
        return self.trace

    def _try(self, frame, caller):
        code = frame.f_code
        if (
            code.co_filename.startswith(OURS)
            and (place := (id(code), frame.f_lasti, id(caller))) not in self.tried
        ):
            self.tried.add(place)
            self.place = f"{code.co_filename}:{frame.f_lineno}, from {frame.f_back.f_code.co_name}"
            signal.raise_signal(signal.SIGINT)


def is_free(lock):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: lock.acquire(blocking=False) and not lock.release()).result()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="`Interrupter` knows where Python 3.11 runs handlers")
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(("name", "hook"), [*((name, "profile") for name in WORK), ("text", "trace")])
def test_a_signal_at_every_place_in_turn(name, hook, handle, warnings, store_path):
    handle(expire)
    work, interrupter, lost, unsound = WORK[name], Interrupter(), [], []
    install = getattr(sys, f"set{hook}")
    with rt.episode(task="outer"):
        work()  # so that nothing is imported under the profiler
        around, journal = frames.current.get(), sinks.journal_for(str(store_path))
        while True:
            interrupter.place = None
            if name == "episode":
                journal.close()  # so that the journal's files are opened under the profiler too
            try:
                install(getattr(interrupter, hook))
                work()
                install(None)
            except TimeLimitError:
                if frames.current.get() is not around:
                    unsound.append(interrupter.place)
                    frames.current.set(around)
            else:
                if interrupter.place is None:
                    break
                lost.append(interrupter.place)
        rt.tool(lambda: TEXT, name="after")()
    assert len(interrupter.tried) > 50
    assert (lost, unsound, warnings()) == ([], [], [])
    assert is_free(journal._mutex)
    assert is_free(importing)
    texts, steps = {}, {}
    for path in sorted((store_path / "journal").glob("*.jsonl")):
        lines = [json.loads(line) for line in path.read_bytes().splitlines() if line]
        assert not lines or records.is_header(lines[0])
        for line in filter(records.is_record, lines):
            (steps if "span" in line else texts)[line.get("span") or line["key"]] = records.checked(line)
    assert [step["name"] for step in steps.values() if step["status"] == "running"] == []
    contents = {step["name"]: Unpacker(texts).unpack(step.get("content", {})) for step in steps.values()}
    assert contents["after"] == {"result": TEXT}
    assert set(re.findall(r"'\$rt': '(\w+)'", str(steps))) <= texts.keys()


def test_no_handler_on_the_agents_side_can_swallow_one():
    """Each `except` of a built-in class raises again or asks `signals`, and `contextlib.suppress` is not used."""
    root = Path(rt.__file__).parent
    folders = ("capture", "integrations", "providers", "recorded", "reviews")
    paths = [root / "journal/writer.py", *(path for name in folders for path in (root / name).rglob("*.py"))]
    # No time limit raises these.
    built_in = set(dir(builtins)) - {
        "StopIteration",
        "StopAsyncIteration",
        "ImportError",
        "UnicodeDecodeError",
    }
    careless = []
    for path in paths:
        source = path.read_text(encoding="utf-8")
        # That file runs before reflectrace can be imported.
        if path.name == "sitecustomize.py" or not re.search(r"except |suppress", source):
            continue
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ExceptHandler):
                caught = set(re.findall(r"\w+", ast.unparse(node.type))) & built_in
                if caught and not re.search(r"let_through\(|faults\.report\(|raise$", ast.unparse(node)):
                    careless.append(f"{path}:{node.lineno}")
            elif isinstance(node, ast.Name) and node.id == "suppress":
                careless.append(f"{path}:{node.lineno}")
    assert careless == []
