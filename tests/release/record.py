"""Write the files of a release: `python -m tests.release.record FOLDER`, with that release installed.

Run it once for each new format. The files of an earlier release are never written again.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import reflectrace as rt
from tests.release import agent
from tests.release.surface import whole_surface
from tests.support.loops import judge, write
from tests.support.model_server import ModelServer


def answer(request):
    """Rain is right at the second try, and fog never is."""
    prompt = json.dumps(request)
    if "Grade:" in prompt:
        return json.dumps({"score": 9 if "autumn" in prompt else 4, "reason": "It is judged by its season."})
    if "What should change?" in prompt:
        return "Say which time of the year it is."
    if "fog" in prompt:
        return "Fog lies on the river."
    return "Rain drums on autumn leaves." if "time of the year" in prompt else "Rain drums on leaves."


def point_clients_at(server):
    server.answer = answer
    os.environ.update(OPENAI_BASE_URL=f"{server.url}/v1", OPENAI_API_KEY="unused")
    os.environ.update(ANTHROPIC_BASE_URL=server.url, ANTHROPIC_API_KEY="unused")


def _run(*arguments):
    subprocess.run([sys.executable, "-m", "reflectrace", *map(str, arguments)], check=True)


def _record_history(episodes):
    """For `tune`: loops that repeat a draft never recover, and the others do."""
    for number in range(episodes):
        with rt.episode(agent="drill", task=f"task {number}"):
            tries = 5 if number % 2 else 2 + number % 3
            for attempt in range(1, tries + 1):
                write("the same" if number % 2 else f"draft {attempt}")
                judge(number % 2 == 0 and attempt == tries)


def main(folder, scratch):
    # Started from a prompt, as far as the store can tell, so that no command of this machine is kept in it.
    sys.ps1 = ">>> "
    store = scratch / "store"
    rt.configure(store=store)
    for variant in ("v1", "v2"):
        rt.configure(variant=variant)
        agent.solve("rain"), agent.solve("fog")
    _record_history(10)
    _run("export", "--agent", "poet", "-o", folder / "export.jsonl")
    _run("export", "--agent", "poet", "--format", "otlp-json", "-o", folder / "export.otlp.jsonl")
    _run("export", "--variant", "v1", "--task", "rain", "-o", folder / "recording.jsonl")
    (folder / "traces.duckdb.gz").write_bytes(gzip.compress((store / "traces.duckdb").read_bytes(), mtime=0))
    rt.configure(store=scratch / "history")
    _record_history(300)
    _run("tune", "-o", folder / "policy.json")
    rt.configure(store=scratch / "unread", variant="unread")
    agent.solve("fog")
    [journal] = (scratch / "unread" / "journal").glob("*.jsonl")
    (folder / "journal.jsonl").write_bytes(journal.read_bytes())
    rt.configure(store=store, variant="")
    lines = whole_surface(folder / "recording.jsonl", scratch)
    (folder / "surface.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    with ModelServer() as running, tempfile.TemporaryDirectory() as temporary:
        point_clients_at(running)
        main(Path(sys.argv[1]), Path(temporary))
