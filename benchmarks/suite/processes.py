"""Run things in processes of their own, with nothing leaving this machine, and measure them."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).parent
_QUIET = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "NO_PROXY": "127.0.0.1",
}
_DROPPED = (
    "REFLECTRACE_",
    "OTEL_",
    "LOGFIRE_",
    "LANGFUSE_",
    "PHOENIX_",
    "MLFLOW_",
    "PYTHONDONTWRITEBYTECODE",
)


@dataclass
class Ran:
    seconds: float
    peak_mb: float | None
    out: str
    cpu_seconds: float | None = None

    @property
    def json(self):
        return json.loads(self.out.splitlines()[-1])


def run(*command, python=sys.executable, keep=True):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(_DROPPED)
    } | _QUIET
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            [python, *map(str, command)],
            stdout=out if keep else subprocess.DEVNULL,
            stderr=err,
            env=environment,
            cwd=HERE,
        )
        peak, cpu_seconds = _wait(process)
        seconds = time.perf_counter() - start
        out.seek(0), err.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{err.read().decode()[-3000:]}")
        return Ran(seconds, peak, out.read().decode(), cpu_seconds)


def _wait(process):
    """Its peak memory in MB and its CPU time, where the system tells."""
    if not hasattr(os, "wait4"):
        process.wait()
        return None, None
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), usage.ru_utime + usage.ru_stime


def cli(*arguments):
    return run("-m", "reflectrace", *arguments, keep=False)


def quickest(jobs, rounds):
    """Each job's least time, with the jobs taking turns so that a busy moment falls on all alike."""
    times = [[job() for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, map(min, zip(*times, strict=True)), strict=True))


def bytes_in(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


@contextmanager
def sink():
    """An endpoint that takes whatever it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
