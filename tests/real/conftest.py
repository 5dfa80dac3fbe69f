"""Real backends and a real browser. A test whose counterpart is missing is skipped.

`make test-real` builds Jaeger 2 with Go, which takes some minutes the first time. `JAEGER_2` names another build.
`BACKENDS` names a folder with two programs, `phoenix` and `jaeger` (1.31), that run those servers in the foreground
on the ports below. `chromium` must be on the PATH. `SCREENSHOTS` names a folder for a picture of each UI.
"""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.exporters.backends import wait_until
from tests.support.paths import SHARED

BACKENDS = Path(os.environ.get("BACKENDS") or SHARED / "bin")
# `make test-real` builds it in the virtual environment.
JAEGER_2 = Path(os.environ.get("JAEGER_2") or Path(sys.prefix, "jaeger2", "jaeger"))
# The first start installs the backend.
START_S = 900


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
        return response.read()


@contextmanager
def started(command, ports, ready_path, folder):
    if not (program := command[0]).is_file():
        pytest.skip(f"There is no {program}: see tests/real/conftest.py.")
    for port in ports:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                pytest.fail(f"Port {port} is in use, and {program.name} needs it.")
    url, log = f"http://127.0.0.1:{ports[0]}", folder / "log.txt"

    def ready():
        assert process.poll() is None, log.read_text()[-2000:]
        try:
            return fetch(url + ready_path)
        except OSError:
            return None

    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        wait_until(ready, START_S)
        yield url
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def phoenix(tmp_path_factory):
    """Its UI, its REST API and OTLP/HTTP are at this URL; OTLP/gRPC is on port 24317."""
    folder = tmp_path_factory.mktemp("phoenix")
    with started([BACKENDS / "phoenix", folder], (26006, 24317), "/healthz", folder) as url:
        yield url


@pytest.fixture(scope="session")
def jaeger_ui(tmp_path_factory):
    """Jaeger 1.31, for its UI: Jaeger 2 has only a placeholder page when it is built as a Go module."""
    folder = tmp_path_factory.mktemp("jaeger")
    with started([BACKENDS / "jaeger", folder], (26686,), "/", folder) as url:
        yield url


@pytest.fixture(scope="session")
def jaeger(tmp_path_factory):
    """Jaeger 2. Its query API is at this URL; jaeger.yaml has its other ports."""
    command = [JAEGER_2, "--config", Path(__file__).with_name("jaeger.yaml")]
    ports = (26786, 26785, 24417, 24418)
    with started(command, ports, "/api/v3/services", tmp_path_factory.mktemp("jaeger2")) as url:
        yield url


@pytest.fixture
def page(request, tmp_path):
    """A page that reaches only the loopback address. Its last state is saved in `SCREENSHOTS`, if that is set."""
    playwright = pytest.importorskip(
        "playwright.sync_api", reason="Playwright is missing: use `make test-real`."
    )
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH.")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
        opened = browser.new_page(viewport={"width": 1600, "height": 1000})
        yield opened
        opened.screenshot(path=Path(os.environ.get("SCREENSHOTS", tmp_path), f"{request.node.name}.png"))
        browser.close()
