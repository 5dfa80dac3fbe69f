"""All of `make bench`: `python benchmarks/suite [PART...]`. docs/performance.md has the method and the figures."""

import argparse
import os
import sys
import tempfile
from functools import cache
from pathlib import Path

import advice
import against_peers
import causes
import growth
import receiving
import running

parser = argparse.ArgumentParser(prog="python benchmarks/suite")
parser.add_argument(
    "parts",
    nargs="*",
    help="calls, imports, stores, agent, growth, long, advice, why, start-up, requests, serve (default: all)",
)
parser.add_argument(
    "--spans", type=int, default=1_000_000, help="the largest store; a million needs 5 GB of disk"
)
parser.add_argument(
    "--peers", type=Path, default=Path(sys.prefix) / "peers", help="where the peers are installed"
)
options = parser.parse_args()

with tempfile.TemporaryDirectory(prefix="reflectrace-bench-") as folder:
    scratch, pythons = Path(folder), cache(lambda: against_peers.environments(options.peers))
    backends = Path(os.environ.get("BACKENDS") or Path(__file__).parents[3] / "shared" / "bin")
    parts = {
        "calls": lambda: against_peers.calls(pythons(), scratch),
        "imports": lambda: against_peers.imports(pythons()),
        "stores": lambda: against_peers.stores(pythons(), scratch, backends / "phoenix"),
        "agent": lambda: growth.agent(scratch),
        "growth": lambda: growth.store(scratch, options.spans),
        "long": lambda: growth.long_episode(scratch),
        "advice": lambda: advice.growth(scratch),
        "why": lambda: causes.growth(scratch),
        "start-up": lambda: running.start_up(scratch),
        "requests": lambda: running.growth(scratch),
        "serve": lambda: receiving.serve(scratch),
    }
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()}")
    for part in options.parts or parts:
        for measure, side, figure in parts[part]():
            print(f"{measure:<46} {side:<34} {figure}", flush=True)
