"""`reflectrace run`, on real processes."""

import inspect
import json
import os
import signal
import subprocess
import sys
import time

import httpx
import pytest

import reflectrace as rt
from reflectrace.cli import launch, run
from tests.support.plain_agent import TASKS

VERDICTS = {
    f"Write a line about {task}.": found
    for task, found in zip(TASKS, [(2, "converged"), (4, "stalled"), (4, "stalled")], strict=True)
}
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")


def verdicts(episodes):
    assert {episode.status for episode in episodes} == {"ok"}
    return sorted((episode.task, (episode.attempt_count, episode.verdict)) for episode in episodes)


def test_a_script_keeps_its_streams_exit_code_and_sitecustomize(write, start_run, episodes, tmp_path):
    write("own/sitecustomize.py", "MARK = 'own'")
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(tmp_path / "own"), os.environ.get("PYTHONPATH")])
    )
    write(
        "agent.py",
        """
        import sitecustomize, sys, poet
        for line in sys.stdin:
            poet.solve(line.strip())
        clients = {"openai", "anthropic", "aiohttp", "botocore", "grpc", "requests", "duckdb"}
        print(sitecustomize.MARK, sys.argv[1:], clients & sys.modules.keys())
        sys.exit(7)
        """,
    )
    process = start_run("agent.py", "--agent", "x")
    out, err = process.communicate("\n".join(TASKS), timeout=120)

    assert (process.returncode, out) == (7, "own ['--agent', 'x'] set()\n")
    assert err == "3 episodes: 1 converged, 2 stuck ($0.00032 spent while stuck). Look with: reflectrace\n"
    assert verdicts(episodes()) == sorted(VERDICTS.items())
    assert {episode.agent for episode in episodes()} == {"agent"}


def test_a_module_and_its_children_are_recorded_and_replayed(write, cli, episodes, server):
    write("job/__init__.py", "")
    write(
        "job/work.py",
        """
        def work(task):
            import poet
            poet.solve(task)
        """,
    )
    write(
        "job/__main__.py",
        """
        import multiprocessing, subprocess, sys
        from job.work import work

        if __name__ == "__main__":
            method = "fork" if sys.platform == "linux" else "spawn"
            with multiprocessing.get_context(method).Pool(1) as pool:
                pool.map(work, ["rain on a tin roof"])
            child = multiprocessing.get_context("spawn").Process(target=work, args=["snow in the old harbour"])
            child.start()
            child.join()
            subprocess.run([sys.executable, "-c", "import poet; poet.solve('wind over dry grass')"], check=True)
        """,
    )
    assert cli("run", "--agent", "poet", "--variant", "v2", sys.executable, "-m", "job").code == 0
    assert verdicts(episodes()) == sorted(VERDICTS.items())
    assert {(episode.agent, episode.variant) for episode in episodes()} == {("poet", "v2")}

    server.requests.clear()
    replayed = cli("replay", episodes()[0].id, "--json").json
    assert (replayed["divergence"], replayed["requests_compared"], server.requests) == (None, 4, [])
    assert rt.open_store().episode(replayed["id"]).variant == "v2"


def test_pytest_with_a_failing_test(write, cli, episodes):
    write(
        "test_poems.py",
        """
        import poet, pytest

        @pytest.mark.parametrize("task", poet.TASKS)
        def test_drums(task):
            assert "drums" in poet.solve(task)
        """,
    )
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    assert cli("run", "--", sys.executable, "-m", "pytest", "-q", "--tb=no", "test_poems.py").code == 1
    assert verdicts(episodes()) == sorted(VERDICTS.items())


@posix
def test_a_server_is_read_while_it_runs_and_gets_the_signal(write, start_run, episodes):
    write(
        "serve.py",
        """
        import poet
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                poet.solve(poet.TASKS[int(self.path[1:])])
                self.send_response(204)
                self.end_headers()

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        print(server.server_port, flush=True)
        server.serve_forever()
        """,
    )
    process = start_run("serve.py")
    port = int(process.stdout.readline())
    for number in range(3):
        httpx.get(f"http://127.0.0.1:{port}/{number}", timeout=60, verify=False)
    for _ in range(300):
        if {episode.status for episode in episodes()} == {"ok"}:
            break
        time.sleep(0.2)
    assert verdicts(episodes()) == sorted(VERDICTS.items())

    process.terminate()
    assert "3 episodes: 1 converged, 2 stuck" in process.communicate(timeout=60)[1]
    assert process.returncode == -signal.SIGTERM


@posix
def test_a_killed_command_keeps_what_it_did(write, start_run, episodes):
    write(
        "agent.py",
        """
        import os, signal, sys, poet
        signal.signal(signal.SIGINT, lambda *_: print("own handler", flush=True))
        poet.solve(poet.TASKS[0])
        poet.judge(poet.write(poet.TASKS[1], None, None))
        print(os.getpid(), flush=True)
        sys.stdin.read()
        """,
    )
    process = start_run("agent.py")
    pid = int(process.stdout.readline())
    assert [episode.status for episode in episodes()] == ["ok", "running"]
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "own handler\n"

    os.kill(pid, signal.SIGKILL)
    assert process.communicate(timeout=60)[1].startswith("2 episodes: 1 converged, 1 interrupted.")
    assert process.returncode == -signal.SIGKILL
    assert [(episode.status, episode.results) for episode in episodes()] == [
        ("ok", (False, True)),
        ("interrupted", (False,)),
    ]


def test_rules_reach_a_script_and_its_replay_and_an_error_fails_only_its_own_task(
    write, cli, episodes, tmp_path
):
    write(
        "agent.py",
        """
        import poet

        def lookup(task):
            with open("lookups", "a") as file:
                file.write("x")
            return task

        TOOLS = [lookup]
        for task in poet.TASKS:
            poet.solve(TOOLS[0](task))
        raise OSError("disk full")
        """,
    )
    rules = ["--kind", "tool=agent.lookup", "--kind", "critique=judge", "--kind", "plan=nothing"]
    ran = cli("run", *rules, "--pass", "^APPROVED", "--", sys.executable, "agent.py")
    assert (ran.code, ran.err.splitlines()[0]) == (1, "No function had a name that fits --kind plan=nothing.")
    found = episodes()
    assert [(one.task, (one.attempt_count, one.verdict)) for one in found] == list(VERDICTS.items())
    assert [one.status for one in found] == ["ok", "ok", "error"]
    assert [[step.input for step in one.steps if step.kind == "tool"] for one in found] == [
        [{"task": task}] for task in TASKS
    ]

    replayed = cli("replay", found[1].id, "--json").json
    assert (replayed["divergence"], replayed["requests_compared"], replayed["steps_served"]) == (None, 8, 1)
    assert (tmp_path / "lookups").read_text() == "xxx"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["-c", "pass"], "Nothing was recorded: the command made no request"),
        (
            ["-I", "-c", "pass"],
            "Nothing was recorded: the command started no Python, or one that does not read",
        ),
    ],
)
def test_it_says_why_nothing_was_recorded(cli, arguments, reason):
    ran = cli("run", "--", sys.executable, *arguments)
    assert (ran.code, ran.err[: len(reason)]) == (0, reason)


def test_it_says_that_a_python_has_no_reflectrace(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    python = tmp_path / "bare" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    ran = cli("run", "--", python, "-c", "import http.client, sys; sys.exit(3)")
    assert ran.code == 3
    assert "cannot import reflectrace (ModuleNotFoundError" in ran.err


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["no-such-program"], 127, "Cannot run no-such-program"),
        (["--kind", "judge", "python"], 2, "--kind takes KIND=PATTERN"),
        (["--pass", "(", "python"], 2, "--pass takes a regular expression"),
        (["--pass-at", "nan", "python"], 2, "--pass-at takes a number"),
    ],
)
def test_bad_input_is_refused(cli, arguments, code, message):
    ran = cli("run", *arguments)
    assert (ran.code, ran.err[: len(message)]) == (code, message)


def test_a_program_that_asks_no_model_does_not_load_reflectrace(cli, tmp_path):
    source = "import json, sys; json.dump(list(sys.modules), open(sys.argv[1], 'w'))"
    cli("run", "--", sys.executable, "-c", source, tmp_path / "modules")
    assert "reflectrace" not in json.loads((tmp_path / "modules").read_text())


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--agent", "a", "--variant", "-b", "--store", "s", "--agent", "c"],
        ["--kind", "tool=x", "--pass", "OK", "--kind", "critique=y", "--pass-at", "7"],
    ],
)
def test_the_quick_start_reads_the_options_as_the_full_one_does(options, cli, monkeypatch):
    arguments, started = ["run", *options, "--", "python", "--", "--agent"], []
    monkeypatch.setattr(run, "launch", lambda *given: started.append(given))
    cli(*arguments)

    quick = inspect.signature(launch.launch).bind(**launch.plain_arguments(arguments))
    quick.apply_defaults()
    assert started == [quick.args]


@pytest.mark.parametrize(
    "line",
    ["list -- x", "run --", "run x", "run --help -- x", "run --pass-at high -- x", "run python a -- b"],
)
def test_any_other_command_line_is_left_to_the_full_start(line):
    assert launch.plain_arguments(line.split()) is None


def test_the_command_starts_before_the_heavy_imports(script):
    source = """
        import subprocess, sys
        from reflectrace.__main__ import main
        def report(*arguments, **options):
            print(sorted({"typer", "rich", "duckdb", "reflectrace.capture"} & sys.modules.keys()))
            sys.exit()
        subprocess.Popen, sys.argv = report, ["reflectrace", "run", "--", "true"]
        main()
    """
    assert script(source).out == "[]\n"
