"""Record the sample traces again, by running the examples on the tasks in cases/. It needs a checkout.

    python sample_traces/record.py scripted [EXAMPLE...]
    python sample_traces/record.py real-model [EXAMPLE...]    with OPENAI_* set for the model

A case with `replies` is scripted, and any other goes to the real model.
`langgraph_support` is scripted by rules, and needs `langgraph` and `langchain-openai`.
"""

import argparse
import importlib
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from collections import deque
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import openai

import reflectrace as rt

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent
EXAMPLES = sorted(path.stem for path in (HERE / "cases").glob("*.toml"))
UNEDITED = "langgraph_support"
TRIED_EPISODES = 6
# Made-up rates, in US dollars per million tokens.
EXAMPLE_PRICES = {
    "smollm2-360m": {"input": 1.0, "output": 4.0, "cache_read": 0.25},
    "scripted": {"input": 3.0, "output": 12.0},
}
# The usual rule of thumb for English. Scripted replies have no tokenizer behind them.
CHARACTERS_PER_TOKEN = 4
# A scripted reply takes about as long as a hosted model's would, so that timelines have a shape.
FIRST_TOKEN_S, TOKEN_S = 0.2, 0.01
TRACEBACK_FILE = re.compile(r'(?<=File ")[^"<]+(?=", line \d)')


class ScriptedModel(HTTPServer):
    """Answers chat requests from `replies`: a text as it is, a table as JSON, a number as that HTTP error."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies: deque[str | dict | int] = deque()
        self.ran_dry = False
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.ran_dry |= not self.server.replies
        reply = self.server.replies.popleft() if self.server.replies else 400
        if isinstance(reply, int):
            self._send(reply, {"error": {"message": self.responses[reply][0]}})
            return
        text = reply if isinstance(reply, str) else json.dumps(reply)
        read = estimated_tokens("".join(message["content"] for message in request["messages"]))
        written = estimated_tokens(text)
        time.sleep(FIRST_TOKEN_S + written * TOKEN_S)
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        about = {"id": "scripted", "object": "chat.completion", "created": int(time.time())}
        self._send(200, {**about, "model": request["model"], "choices": [choice], "usage": usage})

    def _send(self, status: int, body: dict) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments: object) -> None:
        """The progress lines are enough."""


def estimated_tokens(text: str) -> int:
    return math.ceil(len(text) / CHARACTERS_PER_TOKEN)


def read_cases(example: str, source: str) -> list[dict]:
    cases = tomllib.loads((HERE / "cases" / f"{example}.toml").read_text(encoding="utf-8"))["case"]
    return [case for case in cases if ("replies" in case) == (source == "scripted")]


def run_cases(example: str, cases: list[dict], scripted: ScriptedModel | None) -> None:
    solve = importlib.import_module(f"examples.{example}").solve
    for number, case in enumerate(cases, 1):
        print(f"{example} {number}/{len(cases)}", file=sys.stderr)
        if scripted:
            scripted.replies.extend(case.pop("replies"))
        try:
            solve(**case)
        except (openai.RateLimitError, openai.LengthFinishReasonError) as error:
            print(f"  ended in {type(error).__name__}, and is kept", file=sys.stderr)
        finally:
            if scripted and (scripted.replies or scripted.ran_dry):
                sys.exit(f"The replies of scripted case {number} of {example} do not match its requests.")


def run_unedited(store: Path) -> None:
    """Two variants under `reflectrace run`, and between them a trial of the second one's change."""
    url = importlib.import_module("examples.support.scripted_model").serve()
    environment = os.environ | {"OPENAI_BASE_URL": url, "LANGSMITH_TRACING": "false"}
    tickets = (HERE / "cases" / f"{UNEDITED}.txt").read_text(encoding="utf-8").splitlines()
    tried = [ticket for ticket in tickets if "refund" in ticket.lower()][-TRIED_EPISODES:]
    agent = [sys.executable, f"examples/frameworks/{UNEDITED}.py"]
    # The UI's list shows no labels, so the name says that these are scripted.
    run = ["run", "--agent", "scripted_support", "--variant"]
    trial = ["trial", "--task", "refund", "--add-instruction", "Refunds take 5 days.", "--yes", "--jobs", "6"]
    for command in (
        [*run, "baseline", "--", *agent, *tickets],
        [*trial, "--limit", str(TRIED_EPISODES), "--passed-sample", "0", "--", *agent, *tried],
        [*run, "with-policy", "--", *agent, "--with-policy", *tickets],
    ):
        reflectrace = [sys.executable, "-m", "reflectrace", "--store", str(store)]
        subprocess.run([*reflectrace, *command], cwd=CHECKOUT, env=environment, check=True)


def relative(path: str) -> str:
    """From the import root that holds the file, so that no folder of this machine is named."""
    roots = [root for root in map(Path, sys.path) if root.is_absolute() and Path(path).is_relative_to(root)]
    nearest = max(roots, key=lambda root: len(root.parts), default=Path(path).parent)
    return Path(path).relative_to(nearest).as_posix()


def without_paths(value: object) -> object:
    if isinstance(value, dict):
        return {key: without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_paths(item) for item in value]
    return TRACEBACK_FILE.sub(lambda found: relative(found[0]), value) if isinstance(value, str) else value


def export(store: Path, target: Path) -> None:
    raw = store.with_suffix(".jsonl")
    command = ["export", "--store", str(store), "--format", "reflectrace", "-o", str(raw)]
    ran = subprocess.run([sys.executable, "-m", "reflectrace", *command], capture_output=True, text=True)
    if ran.returncode:
        sys.exit(ran.stderr)
    records = (without_paths(json.loads(line)) for line in raw.read_bytes().splitlines())
    lines = (json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n" for record in records)
    target.write_bytes("".join(lines).encode())
    print(f"Wrote {target}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", choices=["scripted", "real-model"])
    parser.add_argument(
        "examples", nargs="*", metavar="EXAMPLE", help=f"of {', '.join(EXAMPLES)}, {UNEDITED}"
    )
    parser.add_argument("--into", type=Path, default=HERE, metavar="FOLDER", help="instead of sample_traces/")
    options = parser.parse_args()
    if not (CHECKOUT / "examples" / "reflexion.py").exists():
        parser.error("the examples are missing: run this from a checkout of reflectrace")
    known = [*EXAMPLES, UNEDITED] if options.source == "scripted" else EXAMPLES
    if unknown := set(options.examples) - set(known):
        parser.error(f"there is no {options.source} example {min(unknown)}: choose from {', '.join(known)}")

    scripted, labels = None, {"source": options.source, "prices": "example"}
    if options.source == "scripted":
        scripted, labels = ScriptedModel(), labels | {"tokens": "estimated"}
        url = f"http://127.0.0.1:{scripted.server_port}/v1"
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="unused", OPENAI_MODEL="scripted")
    elif not all(map(os.environ.get, ("OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"))):
        parser.error("set OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL to the model to record")
    sys.path.insert(0, str(CHECKOUT))

    options.into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for example in options.examples or known:
            store = Path(scratch, example)
            rt.configure(store=store, prices=EXAMPLE_PRICES, labels=labels)
            if example == UNEDITED:
                run_unedited(store)
            else:
                run_cases(example, read_cases(example, options.source), scripted)
            export(store, options.into / f"{example}.{options.source}.jsonl")


if __name__ == "__main__":
    main()
