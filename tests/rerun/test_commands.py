"""`replay` and `fork` with real processes, the pytest fixture, and the shipped samples."""

import importlib.util
import multiprocessing
import os
import shutil
import subprocess
import sys

import pytest

import reflectrace as rt
from reflectrace.cli.demo import sample_files
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"
# Plain httpx2 starts much faster than the SDK above it.
AGENT = """
    import os, sys, httpx2
    import reflectrace as rt

    @rt.generate
    def write(task, feedback):
        body = {"model": "m", "messages": [{"role": "user", "content": f"Be brief. {task} {feedback}"}]}
        response = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        return response.json()["choices"][0]["message"]["content"]

    @rt.critique
    def judge(draft):
        return "APPROVED" if draft == "good" else "NOT APPROVED"

    @rt.episode
    def solve(task):
        return judge(write(task, judge(write(task, ""))))

    if __name__ == "__main__":
        for task in sys.argv[1:]:
            solve(task)
"""


def test_replay_reuses_the_command_and_exits_1_on_a_changed_word(script, server, cli, tmp_path):
    script(AGENT, "a", "b", "c"), server.requests.clear()
    origin = rt.open_store().episodes(task="b")[0].id
    same = cli("replay", origin[:8])
    assert (same.code, "script_0.py a b c" in same.err, "same result" in same.out) == (0, True, True)
    source = tmp_path / "script_0.py"
    source.write_text(source.read_text().replace("brief", "short"))
    changed = cli("replay", origin, "--", sys.executable, source, "b")
    assert (changed.code, "Be [-brief-]{+short+}. b" in changed.out) == (1, True)
    assert cli("replay", origin, "--ignore", "brief|short", "--json").json["divergence"] is None
    elsewhere = cli("replay", origin, "--", sys.executable, "-c", "raise SystemExit(3)")
    assert (elsewhere.code, "never ran" in elsewhere.out, "code 3" in elsewhere.out) == (1, True, True)
    assert (server.requests, len(rt.open_store().episodes())) == ([], 6)


def test_a_trace_from_elsewhere_never_chooses_the_command(script, server, cli, tmp_path, store_path):
    script(AGENT, "a")
    [journal] = store_path.glob("journal/*.jsonl")
    cli("import", journal, "--store", tmp_path / "imported")
    cli("export", "-o", tmp_path / "out.jsonl")
    assert "script_0" not in (tmp_path / "out.jsonl").read_text()
    shutil.copytree(store_path, tmp_path / "copied")
    for arguments in (
        ["last", "--store", tmp_path / "imported"],
        ["last", "--store", tmp_path / "copied"],
        [tmp_path / "out.jsonl"],
    ):
        refused = cli("replay", *arguments)
        assert (refused.code, "no saved command" in refused.err) == (2, True)


def test_a_command_with_a_secret_is_not_kept(script, server, store_path):
    script("import reflectrace as rt; rt.episode(lambda: None)()", "--password", "hunter22")
    assert "hunter22" not in next(store_path.glob("journal/*.jsonl")).read_text()


def test_fork_once_and_as_a_trial(script, server, cli):
    server.answer = lambda request: "good" if "Say good" in str(request) else "bad"
    script(AGENT, "a", "b"), server.requests.clear()
    origin = rt.open_store().episodes(task="a")[0].id
    once = cli("fork", origin, "--at", "1:critique", "--output", "NOT APPROVED. Say good.", "--json")
    assert (once.json["verdict"], once.json["origin"], "live" in once.err, len(server.requests)) == (
        "converged",
        origin,
        True,
        1,
    )
    trial = cli("fork", origin, "--at", "1:critique", "--output", "Say good.", "--runs", 1)
    assert all(
        said in trial.out for said in ("1 of 1 passed", "0 of 1 passed", "+100 points", "may be chance")
    )
    assert cli("fork", origin, "--runs", 2).code == 2


@pytest.mark.parametrize(
    "method", [one for one in ("fork", "spawn") if one in multiprocessing.get_all_start_methods()]
)
def test_episodes_and_tools_in_process_pools(method, script, cli, tmp_path):
    script(
        """
        import multiprocessing, os, sys
        import reflectrace as rt

        @rt.tool
        def work(text):
            open("ran", "a").write(text)
            return os.getpid()

        @rt.episode
        def inside(task):
            return work(task)

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                pool.map(inside, ["a"])
                with rt.episode(task="b") as episode:
                    episode.output = pool.map(work, ["b"])
        """,
        method,
    )
    assert [cli("replay", one.id).code for one in rt.open_store().episodes()] == [0, 0]
    assert (tmp_path / "ran").read_text() == "ab"


def test_the_pytest_fixture(script, server, cli, tmp_path):
    script(AGENT, "a")
    cli("export", "last", "-o", tmp_path / "episode.jsonl")
    (tmp_path / "test_agent.py").write_text(
        "import sys\n"
        "def test_unused(): assert 'reflectrace' not in sys.modules\n"
        "def test_same(reflectrace_replay):\n"
        "    from script_0 import solve\n"
        "    with reflectrace_replay('episode.jsonl'):\n"
        "        assert solve('a') == 'NOT APPROVED'\n"
        "def test_changed(reflectrace_replay):\n"
        "    with reflectrace_replay('episode.jsonl'):\n"
        "        pass\n"
    )
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "1 failed, 2 passed" in ran.stdout
    assert len(rt.open_store().episodes()) == 1


@pytest.mark.parametrize(
    "file", [file for file in sample_files() if "langgraph" not in file.name], ids=lambda file: file.stem
)
def test_the_shipped_samples_replay_offline(file, cli, server):
    cli("import", file)
    store = rt.open_store()
    episodes = [store.episode(one.id) for one in store.episodes()]
    os.environ["OPENAI_MODEL"] = next(
        step.attributes["gen_ai.request.model"] for step in episodes[0].steps if step.kind == "llm"
    )
    spec = importlib.util.spec_from_file_location(episodes[0].agent, EXAMPLES / f"{episodes[0].agent}.py")
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    for episode in episodes:
        with rt.replay(episode.id) as run:
            try:
                assert example.solve(**episode.steps[0].input) == episode.steps[0].output
            except Exception as error:
                if type(error).__name__ != episode.steps[0].attributes.get("error.type"):
                    raise
        again = store.episode(run.episode_id)
        assert (again.verdict, again.finding_kinds, again.status) == (
            episode.verdict,
            episode.finding_kinds,
            episode.status,
        )
    assert server.requests == []


def test_a_task_that_a_script_runs_twice_gets_its_recordings_in_order(script, cli):
    script("""
        import reflectrace as rt
        runs, tool = [], rt.tool(lambda number: number)
        solve = rt.episode(lambda task: runs.append(tool(len(runs))))
        solve("same"), solve("same")
    """)
    assert [cli("replay", one.id).code for one in rt.open_store().episodes()] == [0, 0]
