"""Through rotel, a real collector, which checks what it is sent and passes it on to a backend of ours."""

import os
import socket
import subprocess
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

import reflectrace as rt
from reflectrace.analysis.episode import analyse
from reflectrace.spans.decoding import step_of
from reflectrace.spans.encoding import episode_spans
from tests.exporters.agents import run_poet, stored
from tests.exporters.backends import Backend, dead_port, wait_until
from tests.importers.traces import episodes, serving

pytestmark = pytest.mark.skipif(not find_spec("rotel"), reason="rotel is installed on Linux only")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def rotel(url):
    """Gives its port for each protocol."""
    with dead_port() as grpc_port, dead_port() as http_port:
        ports = {"grpc": grpc_port, "http/protobuf": http_port, "http/json": http_port}
    options = {
        "otlp-grpc-endpoint": f"127.0.0.1:{grpc_port}",
        "otlp-http-endpoint": f"127.0.0.1:{http_port}",
        "otlp-exporter-endpoint": url,
        "otlp-exporter-protocol": "http",
        "batch-timeout": "10ms",
    }
    agent = Path(find_spec("rotel").origin).with_name("rotel-agent")
    command = [agent, "start", *(f"--{name}={value}" for name, value in options.items())]
    with subprocess.Popen(command, env={}, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: listens(grpc_port) and listens(http_port))
            yield ports
        finally:
            process.kill()


@pytest.fixture(scope="module")
def collector():
    with Backend() as backend, rotel(backend.url) as ports:
        yield backend, ports


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf", "http/json"])
def test_an_episode_passes_through_unchanged(collector, cli, client, server, protocol, compression):
    backend, ports = collector
    backend.requests.clear()
    settings = {
        "ENDPOINT": f"http://127.0.0.1:{ports[protocol]}",
        "PROTOCOL": protocol,
        "COMPRESSION": compression,
    }
    os.environ.update({f"OTEL_EXPORTER_OTLP_{name}": value for name, value in settings.items()})
    rt.configure(otlp=True)
    episode = stored(run_poet(client, server))
    rt.flush()
    assert backend.wait_for(12) == list(episode_spans(episode))
    assert cli("export", "--otlp", "env", "--resend").code == 0
    assert analyse(episode.id, map(step_of, backend.wait_for(24)[12:])) == episode


def test_an_episode_reaches_another_store_through_it(cli, poet, tmp_path):
    with serving(tmp_path / "other") as running, rotel(running.url) as ports:
        assert cli("export", "--otlp", f"grpc://127.0.0.1:{ports['grpc']}").code == 0
        assert wait_until(lambda: episodes(tmp_path / "other")) == [poet]
