"""A call, an import, and storing spans: reflectrace beside logfire, langfuse, Phoenix and MLflow."""

import json
import os
import socket
import subprocess
import sys
import time
import venv
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from processes import HERE, bytes_in, cli, quickest, run, sink
from workloads import SPANS_AN_EPISODE

# reflectrace loads its modules when the first name is used, so the import alone would flatter it.
_MODULES = {"phoenix": "phoenix.otel", "reflectrace": "reflectrace; reflectrace.generate"}
_TIMED_IMPORT = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"
_PHOENIX_URL = "http://127.0.0.1:26006"
_OUR_EPISODES = 1000


def environments(folder):
    """Each side's interpreter. A peer is installed the first time."""
    pythons = {"reflectrace": sys.executable}
    for name, *packages in (line.split() for line in (HERE / "peers.txt").read_text().splitlines()[1:]):
        python = pythons[name] = folder / name / ("Scripts" if os.name == "nt" else "bin") / "python"
        if not (folder / name / "ready").exists():
            print(f"Installing {name}", file=sys.stderr)
            venv.create(folder / name, with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
            (folder / name / "ready").touch()
    return pythons


def calls(pythons, scratch):
    with sink() as url:
        rounds = [
            {
                name: run("side.py", name, "call", scratch / f"call-{name}-{n}", url, python=python).json
                for name, python in pythons.items()
            }
            for n in range(2)
        ]
    for name in pythons:
        plain, traced = (min(one[name][key] for one in rounds) for key in ("plain", "traced"))
        yield (
            "A decorated call, against a plain SDK span",
            name,
            f"{traced / plain:.1f}x ({traced * 1e6:.0f} µs)",
        )


def imports(pythons):
    def timed(module, python):
        return lambda: run("-c", _TIMED_IMPORT.format(module), python=python).json

    jobs = {name: timed(_MODULES.get(name, name), python) for name, python in pythons.items()}
    seconds = quickest({"sdk": timed("opentelemetry.sdk.trace", sys.executable), **jobs}, rounds=7)
    for name in pythons:
        yield (
            "Import, against the SDK's",
            name,
            f"{seconds[name] / seconds['sdk']:.1f}x ({seconds[name] * 1e3:.0f} ms)",
        )


def stores(pythons, scratch, phoenix_command):
    run("ours.py", "record", scratch / "ours", _OUR_EPISODES)
    seconds = cli("status", "--store", scratch / "ours").seconds
    found = {"reflectrace": (_OUR_EPISODES * SPANS_AN_EPISODE, seconds, bytes_in(scratch / "ours"))}
    stored = run("side.py", "mlflow", "store", scratch / "mlflow", "", python=pythons["mlflow"]).json
    found["mlflow"] = stored["spans"], stored["seconds"], bytes_in(scratch / "mlflow")
    if phoenix_command.is_file():
        found["phoenix"] = _phoenix_store(phoenix_command, pythons["phoenix"], scratch / "phoenix")
    else:
        print(f"Phoenix's store is left out: there is no {phoenix_command}.", file=sys.stderr)
    best = max(spans / seconds for name, (spans, seconds, _) in found.items() if name != "reflectrace")
    for name, (spans, seconds, _) in found.items():
        yield (
            "Spans stored a second, against the best peer",
            name,
            f"{spans / seconds / best:.1f}x ({spans / seconds:,.0f})",
        )
    for name, (spans, _, size) in found.items():
        yield "Disk bytes a span", name, f"{size / spans:,.0f}"


def _phoenix_store(command, python, folder):
    folder.mkdir()
    with _phoenix(command, folder):
        empty = bytes_in(folder)
        sent = run("side.py", "phoenix", "store", folder, _PHOENIX_URL, python=python).json
        start = time.perf_counter()
        _until(lambda: _phoenix_spans() >= sent["spans"])
        seconds = sent["seconds"] + time.perf_counter() - start
    return sent["spans"], seconds, bytes_in(folder) - empty


def _phoenix_spans():
    query = json.dumps({"query": "{ projects { edges { node { recordCount } } } }"}).encode()
    found = json.loads(_fetch("/graphql", query))["data"]["projects"]["edges"]
    return sum(edge["node"]["recordCount"] for edge in found)


def _fetch(path, body=None):

    request = Request(_PHOENIX_URL + path, body, {"content-type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
        return response.read()


def _until(done):
    deadline = time.monotonic() + 900
    while time.monotonic() < deadline:
        with suppress(OSError):
            if done():
                return
        time.sleep(0.25)
    sys.exit("Phoenix did not answer in time.")


@contextmanager
def _phoenix(command: Path, folder):
    with socket.create_server(("127.0.0.1", 26006)):
        pass  # raises if the port is someone else's
    process = subprocess.Popen([command, folder], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        _until(lambda: _fetch("/healthz"))
        yield
    finally:
        process.terminate()
        process.wait()
