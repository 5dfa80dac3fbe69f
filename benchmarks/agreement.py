"""Take the decorators off agents, record them with `reflectrace run`, and compare: `python benchmarks/agreement.py`."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import reflectrace as rt
from tests.integrations import corpus
from tests.support.model_server import ModelServer

ORDERS = ("in-turn", "at-once")


def record(name, order, *options, marked=False):
    server.answer, pass_at = corpus.script_for(name), corpus.AGENTS[name].pass_at
    store = Path(tempfile.mkdtemp(dir=folder), "store")
    environment = {
        **os.environ,
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "unused"),
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "ANTHROPIC_BASE_URL": server.url,
        "NO_PROXY": "127.0.0.1",
        "REFLECTRACE_STORE": str(store),
    }
    options += ("--pass-at", str(pass_at)) if pass_at else ()
    run = [] if marked else [sys.executable, "-m", "reflectrace", "run", *options, "--"]
    command = [sys.executable, corpus.__file__, name, "marked" if marked else "plain", order]
    subprocess.run([*run, *command], env=environment, check=True, capture_output=True)
    return store


@cache
def decorated(name):
    return corpus.results_in(record(name, ORDERS[0], marked=True))


def compare(title, options_by_agent):
    counts = Counter()
    for (name, options), order in product(options_by_agent.items(), ORDERS):
        found = corpus.results_in(record(name, order, *options))
        for task, [(attempts, verdict)] in decorated(name).items():
            if found.get(task) == [(attempts, verdict)]:
                counts["agree"] += 1
            else:
                counts["unknown" if found.get(task) == [(attempts, "unknown")] else "wrong"] += 1
                print(f"  {name}, {order}, task {task}: {attempts} {verdict}, found {found.get(task)}")
    print(f"{title}: of {counts.total()} tasks, {dict(counts)}", flush=True)


def count_alarms():
    counts = Counter()
    for name, order in product(corpus.NO_LOOPS, ORDERS):
        with rt.open_store(record(name, order)) as store:
            for one in store.episodes():
                is_quiet = one.attempt_count == 1 and not one.stuck and not one.finding_kinds
                counts["one attempt and no alarm" if is_quiet else "alarm"] += 1
    print(f"No loops: of {counts.total()} episodes, {dict(counts)}")


with ModelServer() as server, tempfile.TemporaryDirectory() as folder:
    loops, checks = corpus.EXAMPLES | corpus.OTHER_LOOPS, corpus.CODE_CRITICS
    compare("Code, marked", {name: ("--kind", f"critique={check}") for name, check in checks.items()})
    compare("Code", dict.fromkeys(checks, ()))
    compare("A model", {name: () for name in loops if name not in checks})
    count_alarms()
