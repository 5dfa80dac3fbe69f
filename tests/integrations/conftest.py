import subprocess
import sys
import textwrap

import pytest

import reflectrace as rt
from reflectrace.integrations import instrumentation
from tests.support import plain_agent


@pytest.fixture(autouse=True)
def _not_instrumented_afterwards(store_path):
    yield
    instrumentation.start(None)


@pytest.fixture
def poet(server):
    """The functions of the plain agent, in this process."""
    server.answer = plain_agent.answer
    exec(plain_agent.SOURCE, names := vars(sys.modules.setdefault("poet", type(sys)("poet"))))
    names["__file__"] = "poet.py"
    yield sys.modules["poet"]
    names["CLIENT"].close()
    del sys.modules["poet"]


@pytest.fixture
def episodes():
    """Gives a function that ends the open episodes, and reads all real ones, the oldest first."""

    def read():
        rt.flush()
        with rt.open_store() as store:
            found = [store.episode(summary.id) for summary in reversed(store.episodes())]
        return [episode for episode in found if episode.rerun is None]

    return read


@pytest.fixture
def write(tmp_path, monkeypatch, server):
    """Writes a program into the working folder, beside the plain agent, which is `poet.py`."""
    monkeypatch.chdir(tmp_path)
    server.answer = plain_agent.answer
    (tmp_path / "poet.py").write_text(
        f"{plain_agent.SOURCE}\nTASKS = {plain_agent.TASKS}\n", encoding="utf-8"
    )

    def writing(name, source):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(source), encoding="utf-8")

    return writing


@pytest.fixture
def start_run():
    """Starts `reflectrace run -- python ARGUMENTS` as a process of its own, with pipes."""
    started = []

    def start(*arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "reflectrace", "run", "--", sys.executable, *arguments]
        started.append(subprocess.Popen(command, encoding="utf-8", start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            process.terminate()
            process.communicate()
