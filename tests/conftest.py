import gc
import logging
import os
import signal
import subprocess
import sys
import textwrap

import certifi
import pytest
from hypothesis import HealthCheck, settings

import reflectrace as rt
from reflectrace.core import faults
from tests.support.commands import Ran, exit_code_of
from tests.support.model_server import ModelServer
from tests.support.quick_stores import take_shortcuts

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

_OURS = ("REFLECTRACE_", "OPENAI_", "ANTHROPIC_", "OTEL_")
_TERMINAL = ("COLUMNS", "NO_COLOR", "FORCE_COLOR")


def pytest_sessionstart():
    gc.set_threshold(50_000)  # as the first command that a test runs would set it
    # A shell makes a background job ignore Ctrl-C, and so the commands that the tests interrupt would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """What has been imported stays to the end, so the garbage collector need not walk it again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _one_trusted_certificate(tmp_path_factory):
    """Each new client loads the trusted certificates, which takes 50 ms, and no test reaches a public host."""
    end = "-----END CERTIFICATE-----"
    file = tmp_path_factory.mktemp("tls") / "trusted.pem"
    file.write_text(f"{certifi.contents().partition(end)[0]}{end}\n", encoding="ascii")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(file))
        yield


@pytest.fixture(autouse=True)
def store_path(tmp_path):
    """Each test records into a store of its own, and any fault of ours raises."""
    before = dict(os.environ)
    for name in before:
        if name.startswith(_OURS) or name in _TERMINAL:
            del os.environ[name]
    path = tmp_path / "store"
    os.environ.update(REFLECTRACE_STORE=str(path), REFLECTRACE_STRICT="1", NO_PROXY="127.0.0.1")
    yield path
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(autouse=True)
def _quick_stores(request):
    with pytest.MonkeyPatch.context() as patch:
        if "cold_store" not in request.fixturenames:
            take_shortcuts(patch)
        yield


@pytest.fixture
def cold_store():
    """The test creates its stores and connections as a user's process does, without `quick_stores.py`."""


@pytest.fixture
def warnings(monkeypatch, caplog):
    """As users run it: faults warn. Gives a function that returns the warnings so far."""
    monkeypatch.delenv("REFLECTRACE_STRICT")
    monkeypatch.setattr(faults, "_warned", set())
    return lambda: [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.fixture
def last():
    """Gives a function that reads the newest episode back from the store."""

    def read():
        with rt.open_store() as store:
            return store.episode("last")

    return read


@pytest.fixture
def cli(capsys):
    """The command line, in this process."""

    def run(*arguments):
        capsys.readouterr()
        return Ran(exit_code_of(*arguments), *capsys.readouterr())

    return run


@pytest.fixture
def script(tmp_path):
    """Runs source code in a real process. With `wait=False`, gives the running `Popen`."""
    started = []

    def run(source, *arguments, wait=True, code=0):
        path = tmp_path / f"script_{len(started)}.py"
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [sys.executable, path, *map(str, arguments)], cwd=tmp_path, encoding="utf-8", **pipes
        )
        started.append(process)
        if not wait:
            return process
        out, err = process.communicate(timeout=120)
        assert process.returncode == code, err
        return Ran(process.returncode, out, err)

    yield run
    for process in started:
        if process.poll() is None:
            process.kill()
            process.communicate()


@pytest.fixture
def server():
    """A model API on the loopback address. The `OPENAI_*` and `ANTHROPIC_*` variables point at it."""
    with ModelServer() as running:
        os.environ.update(OPENAI_BASE_URL=f"{running.url}/v1", OPENAI_API_KEY="unused")
        os.environ.update(ANTHROPIC_BASE_URL=running.url, ANTHROPIC_API_KEY="unused")
        yield running


@pytest.fixture
def client(server):
    import openai

    with openai.OpenAI() as opened:
        yield opened
