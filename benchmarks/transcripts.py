"""Print the coding-agent figures of docs/limits.md: `python benchmarks/transcripts.py [FOLDER] [--each]`.

The folder has `mini-swe-agent/*.json`, `mini-swe-agent-resolved.txt` (a task and true or false on each line)
and `chat-messages.jsonl`. Without a folder, only the timings are printed.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from reflectrace.cli.import_ import load
from reflectrace.model import Episode
from reflectrace.store.duckdb.reader import Reader
from reflectrace.store.selection import Selection


def imported(path: Path) -> list[Episode]:
    with tempfile.TemporaryDirectory() as folder:
        if problems := load([path], Path(folder) / "store").problems:
            sys.exit("\n".join(problems))
        with closing(Reader(Path(folder) / "store")) as reader:
            return list(reader.episodes(Selection()))


def stated_tokens(file: Path) -> tuple[str, tuple[int, int]]:
    run = json.loads(file.read_bytes())
    responses = [message.get("extra", {}).get("response") for message in run["messages"]]
    usages = [response["usage"] for response in responses if response]
    given, made = (sum(usage[key] for usage in usages) for key in ("prompt_tokens", "completion_tokens"))
    return run["instance_id"], (given, made)


def marks(episode: Episode) -> str:
    return "".join({True: "+", False: "-", None: "?"}[result] for result in episode.results)


def coding_runs(data: Path, *, each: bool) -> None:
    episodes = imported(data / "mini-swe-agent")
    stated = dict(map(stated_tokens, (data / "mini-swe-agent").glob("*.json")))
    lines = (data / "mini-swe-agent-resolved.txt").read_text(encoding="utf-8").splitlines()
    resolved_tasks = {line.split()[0] for line in lines if line.endswith("true")}
    resolved = [episode for episode in episodes if episode.task in resolved_tasks]
    counts = {
        "tokens equal the file's": [
            stated[str(episode.task)] == (episode.usage.input_tokens, episode.usage.output_tokens)
            for episode in episodes
        ],
        "more than one attempt": [episode.attempt_count > 1 for episode in episodes],
        "an attempt after a failed one": [False in episode.results[:-1] for episode in episodes],
        "resolved, and called stuck": [episode.stuck_at is not None for episode in resolved],
    }
    print(f"mini-swe-agent: {dict(Counter(episode.verdict for episode in episodes).most_common())}")
    for name, flags in counts.items():
        print(f"  {name}: {sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.0%})")
    for episode in episodes:
        if each or episode.stuck_at:
            outcome = "resolved" if episode.task in resolved_tasks else "unresolved"
            print(f"  {episode.task} {outcome} {episode.verdict} {marks(episode)}", *episode.finding_kinds)


def customer_conversations(data: Path) -> None:
    episodes = imported(data / "chat-messages.jsonl")
    stuck = sum(episode.stuck_at is not None for episode in episodes)
    retried = sum(episode.attempt_count > 1 for episode in episodes)
    print(f"customer conversations: {len(episodes)}, stuck: {stuck}, more than one attempt: {retried}")


def long_conversation(turns: int) -> None:
    messages = [{"role": "user", "content": "Make the tests pass."}]
    for turn in range(turns):
        command = "pytest" if turn % 2 else f"sed -i 's/{turn}/{turn + 2}/' app.py"
        output = f"<returncode>{turn % 2}</returncode>\n" + f"line of output in turn {turn}\n" * 30
        messages.append({"role": "assistant", "content": f"Turn {turn}.\n```bash\n{command}\n```"})
        messages.append({"role": "user", "content": output})
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "run.json").write_text(json.dumps(messages), encoding="utf-8")
        start = time.process_time()
        load([file], Path(folder) / "store")
        print(f"{turns:,} turns: imported and analysed in {time.process_time() - start:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--each", action="store_true", help="list every run, not only the stuck ones")
    given = parser.parse_args()
    if given.folder:
        coding_runs(given.folder, each=given.each)
        customer_conversations(given.folder)
    for turns in (300, 1200):
        long_conversation(turns)


if __name__ == "__main__":
    main()
