"""docs/walkthrough.md is followed from top to bottom: its commands run, and print what it shows."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.paths import ROOT

PAGE = (ROOT / "docs" / "walkthrough.md").read_text(encoding="utf-8")
SET_UP, *BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.M | re.S)


def assert_shown(shown, printed):
    """The page shows parts of lines, in their order. `…` stands for what it leaves out."""
    parts = [re.escape(part.strip()) for part in re.split("[…\n]", shown) if part.strip()]
    assert re.search(".*?".join(parts), printed, re.S), f"The page shows:\n{shown}\nIt printed:\n{printed}"


def test_the_page_works_as_written(tmp_path, monkeypatch, cli):
    def run(command, code=0):
        program, *words = shlex.split(command)
        if program == "reflectrace" and words[0] != "run":
            ran = cli(*words)
            assert ran.code == code, ran.err
            return ran.out + ran.err
        words = [sys.executable if word == "python" else word for word in words]
        start = [sys.executable] if program == "python" else [sys.executable, "-m", program]
        ran = subprocess.run([*start, *words], capture_output=True, encoding="utf-8")
        assert ran.returncode == code, ran.stdout + ran.stderr
        return ran.stdout + ran.stderr

    assert SET_UP == ("sh", "pip install . pytest\ncd examples/support\n")
    clean = shutil.ignore_patterns(".*", "__pycache__")
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "support", tmp_path / "support", ignore=clean))
    del os.environ["REFLECTRACE_STORE"]
    # The reader has no other plugin, and those of the dev extra are slow to load.
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_PLUGINS="reflectrace_pytest")
    # Many projects fail a test that warns.
    os.environ["PYTEST_ADDOPTS"] = "-W error"
    agent, printed = Path("support.py"), {}
    before = agent.read_text(encoding="utf-8")

    *steps, (_, failure) = BLOCKS
    for language, block in steps:
        if language == "sh":
            command = block.splitlines()[0]
            printed[command] = "".join(map(run, block.splitlines()))
        elif language == "text":
            assert_shown(block, printed[command])
        elif language == "diff":
            old, new = (line[1:] for line in block.splitlines())
            assert old in before
            agent.write_text(before.replace(old, new), encoding="utf-8")
        else:
            Path(block.splitlines()[0].removeprefix("# ")).write_text(block, encoding="utf-8")

    agent.write_text(before, encoding="utf-8")
    assert_shown(failure, run(command, code=1))
    # The trial that `why` suggests runs as printed, here on one episode, and does not help.
    [suggested] = re.findall(r"reflectrace trial .*", printed["reflectrace why"])
    suggested = run(f"{suggested} --limit 1 --passed-sample 0 --yes")
    assert_shown("changed    0 of 1\nunchanged  0 of 1", suggested)
