"""Each folder here runs a framework's agents in the environment that its `requirements.txt` pins."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import reflectrace as rt
from tests.conftest import Ran

ENVIRONMENTS = Path(sys.prefix) / "frameworks"
NO_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}


class Framework:
    """Runs the programs that lie beside a test, and the command line on what they recorded."""

    def __init__(self, folder, work):
        self.folder, self.work = folder, work
        environment = ENVIRONMENTS / folder.name
        self.python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        assert self.python.exists(), "`make test-frameworks` sets up this environment"

    def call(self, *command, code=0):
        done = subprocess.run(
            list(map(str, command)), cwd=self.work, capture_output=True, encoding="utf-8", timeout=300
        )
        assert done.returncode == code, done.stdout + done.stderr
        return Ran(done.returncode, done.stdout, done.stderr)

    def cli(self, *arguments, code=0):
        return self.call(self.python, "-m", "reflectrace", *arguments, code=code)

    def run(self, program, *arguments, options=(), code=0):
        return self.cli("run", *options, "--", self.python, self.folder / program, *arguments, code=code)

    def episodes(self):
        """The oldest first."""
        with rt.open_store() as store:
            found = sorted(store.episodes(), key=lambda summary: summary.started_at)
            return [store.episode(summary.id) for summary in found]


@pytest.fixture
def framework(request, tmp_path, server):
    os.environ.update(NO_TELEMETRY)
    return Framework(request.path.parent, tmp_path)
