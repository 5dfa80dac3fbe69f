"""`--alone`, with real processes: a batch script that keeps a results file, and each kind of function."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import reflectrace as rt
from reflectrace.core import attributes as attr
from reflectrace.journal.launch import Launch, Module
from reflectrace.rerun.alone import NotAloneError, modules_to_import
from reflectrace.rerun.plan import change_for
from reflectrace.rerun.prepared import Prepared

BATCH = """
    import argparse, dataclasses, json, os, httpx2
    import reflectrace as rt

    parser = argparse.ArgumentParser()
    parser.add_argument("results")
    options = parser.parse_args()

    @dataclasses.dataclass
    class Task:
        name: str

    @rt.generate
    def write(task, feedback):
        body = {"model": "m", "messages": [{"role": "user", "content": f"{task.name} {feedback}"}]}
        response = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        return response.json()["choices"][0]["message"]["content"]

    @rt.critique
    def judge(draft):
        return "APPROVED" if draft == "good" else "NOT APPROVED"

    @rt.episode(task=lambda task: task.name)
    def solve(task):
        return judge(write(task, judge(write(task, ""))))

    if __name__ == "__main__":
        rt.configure(variant="v2")
        with open(options.results, "a+") as results:
            results.seek(0)
            done = [json.loads(line)[0] for line in results]
            for name in "ab":
                print(f"{name}\\n" * 300, end="")
                if name not in done:
                    print(json.dumps([name, solve(Task(name))]), file=results)
"""


def test_a_batch_script_that_keeps_its_results(script, server, cli, tmp_path):
    server.answer = lambda request: "good" if "Say good" in str(request) else "bad"
    script(BATCH, "results.jsonl"), server.requests.clear()
    results, origin = (tmp_path / "results.jsonl").read_text(), rt.open_store().episodes(task="b")[0].id

    whole = cli("replay", origin)
    assert (whole.code, "never ran" in whole.out) == (1, True)
    assert "side effects" in whole.err
    assert "try --alone" in whole.err
    log = Path(whole.err.partition("output goes to ")[2].partition(". --show-output")[0])
    assert log.read_text() == "a\n" * 300 + "b\n" * 300
    log.unlink()

    assert (cli("replay", origin, "--alone").code, server.requests) == (0, [])

    change = partial(change_for, at="1:critique", output="NOT APPROVED. Say good.")
    rerun = Prepared(origin, None, (), False, change)
    plans = [rerun.plan, replace(rerun.plan, change=rerun.plan.change.control())]
    with ThreadPoolExecutor() as pool:
        ids = [ran.report.episode_id for ran in pool.map(rerun.runner(alone=True).run, plans)]
    forks = [rt.open_store().episode(fork_id) for fork_id in ids]
    assert [(fork.output, fork.variant) for fork in forks] == [("APPROVED", "v2"), ("NOT APPROVED", "v2")]
    assert cli("replay", ids[0], "--alone").code == 0
    assert (len(server.requests), (tmp_path / "results.jsonl").read_text()) == (2, results)


PACKAGE = {
    "__init__.py": "",
    "tools.py": """
        import reflectrace as rt
        echo = rt.tool(lambda value: value, name="echo")
        judge = rt.critique(lambda draft: draft == "good", name="judge")
    """,
    "late.py": """
        import threading
        import reflectrace as rt
        from .tools import echo

        class Agent:
            def __init__(self, model):
                self.model, self.notes, self._lock = model, [], threading.Lock()

            @rt.episode(agent="method")
            async def run(self, first, /, *rest, key=None):
                with self._lock:
                    return echo([self.model, self.notes, first, rest, key])
    """,
    "__main__.py": """
        import asyncio
        import reflectrace as rt
        from .tools import echo, judge

        @rt.episode(agent="series", series="s", task="t")
        def trial(number):
            judge(rt.generate(str, name="write")(number))

        def lines(task):
            yield echo(task)

        streamed = rt.episode(agent="generator")(lines)

        if __name__ == "__main__":
            open("ran", "a").write("x")
            trial(1), trial(2), trial(3), list(streamed("a"))
            from .late import Agent
            agent = Agent("small")
            agent.notes.append("seen")
            asyncio.run(agent.run(1, 2, 3, key=(4,)))
    """,
}


def test_a_package_with_a_series_a_generator_and_an_async_method(cli, tmp_path):
    (tmp_path / "bench").mkdir()
    for name, source in PACKAGE.items():
        (tmp_path / "bench" / name).write_text(textwrap.dedent(source))
    subprocess.run([sys.executable, "-m", "bench"], cwd=tmp_path, check=True)
    ids = {episode.agent: episode.id for episode in rt.open_store().episodes()}
    codes = {agent: cli("replay", episode_id, "--alone").code for agent, episode_id in ids.items()}
    assert codes == {"series": 0, "generator": 0, "method": 0}
    fork = cli("fork", ids["series"], "--alone", "--at", "2:write", "--output", "good", "--json")
    assert rt.open_store().episode(fork.json["id"]).results == (False, True)
    assert (tmp_path / "ran").read_text() == "x"


IMPOSSIBLE = """
    import sys
    import reflectrace as rt

    class Agent:
        def __init__(self, stream):
            self.out = stream

        @rt.episode(agent="method")
        def run(self): ...

    class Plain:
        def __init__(self):
            self.size = 1

    @rt.episode
    def given_a_file(file): ...

    @rt.episode
    def given_an_object(plain): ...

    def helper():
        return settings

    @rt.episode
    def uses_a_global():
        helper()

    @rt.episode(series="s", task="t")
    def passed_on(notes):
        return rt.generate(str)(notes + "more")

    @rt.episode
    def unread():
        yield from "ab"

    @rt.episode
    def fine(): ...

    def main():
        rt.episode(agent="inner")(helper)()
        with rt.episode(agent="block"): ...

    if __name__ == "__main__":
        settings = 1
        @rt.episode
        def guarded(): ...
        main(), guarded(), uses_a_global(), given_a_file(sys.stdout), given_an_object(Plain()), fine()
        Agent(sys.stdout).run(), passed_on(passed_on("")), next(unread())
"""


def test_each_impossible_case_has_its_reason_and_no_side_effect(script, cli, tmp_path):
    script(IMPOSSIBLE)
    ids = {episode.agent: episode.id for episode in rt.open_store().episodes()}
    reasons = {
        "block": "it is a `with` block",
        "inner": "inside a function",
        "guarded": "defines or decorates guarded under",
        "uses_a_global": "uses settings, which script_0.py sets only under",
        "given_a_file": "its argument file holds a <TextIOWrapper>",
        "given_an_object": "its argument plain holds a __main__:Plain, which cannot be rebuilt",
        "method": "whose out could not be recorded. Its constructor cannot make it again without stream",
        "unread": "did not read",
    }
    for agent, reason in reasons.items():
        refused = cli("replay", ids[agent], "--alone")
        assert (refused.code, reason in refused.err) == (2, True), refused.err
    assert "only the script can pass them on" in cli("fork", ids["passed_on"], "--alone").err
    assert "one or the other" in cli("replay", ids["fine"], "--alone", "--", "python").err

    path, results = tmp_path / "script_0.py", tmp_path / "results.txt"
    source = path.read_text()
    results.write_text("kept")
    overwrite = "open('results.txt', 'w')\n"
    for changed, reason in [
        (overwrite + source.replace('__name__ == "__main__"', "True"), "has no `if __name__"),
        (overwrite + source + "def go(): fine()\ngo()", "would run fine, from line"),
        (overwrite + source, "would overwrite"),
        (source + "list(map(lambda _: fine(), 'a'))", "starts an episode"),
        ("def (", "cannot be read"),
    ]:
        path.write_text(changed)
        refused = cli("replay", ids["fine"], "--alone")
        assert (refused.code, reason in refused.err) == (2, True), refused.err
    assert (results.read_text(), len(rt.open_store().episodes())) == ("kept", len(ids))


def test_a_trace_never_chooses_what_is_imported(script, cli, tmp_path, last):
    script("import reflectrace as rt\nrt.episode(lambda: 1)()")
    cli("export", "-o", tmp_path / "out.jsonl")
    assert str(tmp_path) not in (tmp_path / "out.jsonl").read_text()
    refused = cli("replay", tmp_path / "out.jsonl", "--alone")
    assert (refused.code, "never chooses what is imported" in refused.err) == (2, True)

    episode = last()
    altered = replace(episode, steps=(replace(episode.steps[0], attributes={attr.FUNCTION: "this:s"}),))
    launch = Launch(["python"], ".", "run", functions={"agent:solve": Module("agent.py", "agent", False)})
    with pytest.raises(NotAloneError, match="would not give this:s"):
        modules_to_import(altered, launch, None)
    with pytest.raises(NotAloneError, match="earlier release"):
        modules_to_import(episode, replace(launch, functions=None), None)
