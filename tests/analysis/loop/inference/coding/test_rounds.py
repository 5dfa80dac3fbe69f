"""The edits between two runs of a check are an attempt, whatever the tools and the check are called."""

import json

import anthropic
import pytest

import reflectrace as rt
from reflectrace.analysis.episode import analyse
from reflectrace.importers.transcripts.reading import Transcript
from reflectrace.importers.transcripts.steps import transcript_steps
from reflectrace.integrations.mapping import KindMapping
from tests.support.conversations import (
    CRASH,
    FAILS,
    GREEN,
    PASSES,
    RED,
    RETRY,
    TASK,
    anthropic_reply,
    as_anthropic,
    as_openai,
    as_text,
    bash,
    edit,
    openai_reply,
    write,
)
from tests.support.model_server import Reply

REPRODUCES = bash("python reproduce.py", CRASH, 1)
A, B, C = edit("a(text)"), edit("b(text)"), edit("c(text)")


def read(messages):
    return analyse("0a" * 16, transcript_steps(Transcript(messages), "0a" * 16, 10**18, KindMapping()))


def marks(episode):
    return "".join({True: "+", False: "-", None: "?"}[result] for result in episode.results)


SHAPES = {
    "a retry": (RETRY, "-+", "converged"),
    "several edits are one attempt": ([A, B, bash("ls"), C, PASSES], "+", "first_try"),
    "the same edit again": ([A, FAILS] * 3, "---", "stalled"),
    "back and forth": ([A, FAILS, B, FAILS] * 2, "----", "oscillating"),
    "no gain": ([A, FAILS, B, FAILS, C, FAILS], "---", "churning"),
    "more tests pass": ([A, bash("pytest -q", "3 failed, 1 passed", 1), B, FAILS], "--", "improving"),
    "the first tests pass": ([A, bash("pytest -q", "4 failed", 1), B, FAILS], "--", "improving"),
    "fewer failures of a total": (
        [
            A,
            bash("tox", "Ran 9 tests\nFAILED (failures=2, errors=1)", 1),
            B,
            bash("tox", "Ran 9 tests\nFAILED (failures=1)", 1),
        ],
        "--",
        "improving",
    ),
    "a pass is lost": ([A, PASSES, B, FAILS], "+-", "regressing"),
    "an edit that is never checked": ([A, FAILS, B], "-?", "unknown"),
    "an edit and its check in one command": (
        [
            bash(f"sed -i s/a/{new}/ slug.py && pytest", *result)
            for new, result in (("b", (RED, 1)), ("c", (GREEN,)))
        ],
        "-+",
        "converged",
    ),
    "a pipe hides the exit code": ([A, bash("pytest | tail", RED), B, PASSES], "-+", "converged"),
    "a check that never started": (
        [A, bash("pytest", "pytest: command not found", 127), B, PASSES],
        "+",
        "first_try",
    ),
    "an edit that failed": (
        [A, FAILS, bash("sed -i 's/' slug.py", "sed: unterminated", 1), FAILS],
        "-",
        "unknown",
    ),
    "a search that finds nothing": (
        [A, bash("grep x y.py", "", 1), B, bash("grep x y.py", "", 1), PASSES],
        "+",
        "first_try",
    ),
    "tests fail before any edit": ([FAILS, A, PASSES], "+", "first_try"),
    "a script reproduces the bug": (
        [
            write("reproduce.py"),
            REPRODUCES,
            write("reproduce.py", "assert 0"),
            REPRODUCES,
            A,
            bash("python reproduce.py"),
        ],
        "+",
        "first_try",
    ),
    "such a script under any name": (
        [write("x.py"), bash("python x.py", CRASH, 1), A, bash("python x.py")],
        "+",
        "first_try",
    ),
    "the script still fails after the edit": (
        [write("reproduce.py"), REPRODUCES, A, REPRODUCES, B, bash("python reproduce.py")],
        "-+",
        "converged",
    ),
    "only a reproduction": ([write("reproduce.py"), REPRODUCES] * 3, "?", "unknown"),
    "a script reproduces a second bug": (
        [A, PASSES, write("reproduce.py"), REPRODUCES, B, PASSES],
        "++",
        "first_try",
    ),
    "a failing test is added first": (
        [bash("echo 'X = 1' >> tests/unit/cases.py"), FAILS, A, PASSES],
        "+",
        "first_try",
    ),
    "the fix is stashed to see the test fail": (
        [A, PASSES, bash("git stash"), FAILS, bash("git stash pop")],
        "+",
        "first_try",
    ),
    "a new program": (
        [
            write("check_links.py", "a"),
            bash("python check_links.py", CRASH, 1),
            write("check_links.py", "b"),
            bash("python check_links.py"),
        ],
        "-+",
        "converged",
    ),
}


@pytest.mark.parametrize("style", [as_openai, as_anthropic, as_text])
@pytest.mark.parametrize(("moves", "results", "verdict"), SHAPES.values(), ids=SHAPES)
def test_attempts(moves, results, verdict, style):
    episode = read(style(moves))
    assert (marks(episode), episode.verdict) == (results, verdict)


def test_an_attempt_is_its_edits_and_its_review_is_the_failure():
    episode = read(as_openai(RETRY))
    first = episode.attempts[0]
    assert first.output == "sed -i 's/return .*/return text.lower()/' slug.py"
    assert first.feedback == "FAILED tests/test_slug.py::test_accents - assert 'é' == 'e'\n1 failed, 3 passed"
    assert ([attempt.score for attempt in episode.attempts], episode.findings) == ([0.75, 1], ())


EDITORS = {
    "write_file": lambda text: {"path": "slug.py", "content": text},
    "Edit": lambda text: {"file_path": "/app/slug.py", "old_string": "x", "new_string": text},
    "str_replace_editor": lambda text: {
        "command": "str_replace",
        "path": "a.py",
        "old_str": "x",
        "new_str": text,
    },
    "apply_patch": lambda text: {"input": f"*** Begin Patch\n*** Update File: slug.py\n+{text}"},
    "put": lambda text: {"name": "src/slug.rs", "body": text},
    "search_and_replace": lambda text: {"relativePath": "slug.ts", "search": "x", "replace": text},
    "datei_schreiben": lambda text: {"datei": "slug.py", "inhalt": f"def slug():\n    {text}"},
    "mcp__fs__overwrite": lambda text: {"target_file": "Makefile", "file_contents": text},
    "splice": lambda text: {"file": "slug.go", "start_line": 3, "text": text},
    "save_solution": lambda text: {"code": text},
    "sandbox": lambda text: {"cmd": ["bash", "-lc", f"echo '{text}' > slug.py"]},
}


@pytest.mark.parametrize("name", EDITORS)
def test_a_tool_that_edits(name):
    first, second = ((name, EDITORS[name](text), "ok") for text in ("lower()", "fold()"))
    episode = read(as_openai([first, FAILS, second, PASSES]))
    assert marks(episode) == "-+"
    assert "fold()" in episode.attempts[1].output


# The call, what it gives when it fails, and what it gives when it passes. None has an exit code unless it says so.
CHECKS = [
    ("run_tests", {}, RED, GREEN),
    ("verify", {}, "Error: the slug has an accent", "OK"),
    ("grade", {}, "3/5 tests passed", "5/5 tests passed"),
    ("ci", {}, "Passed 0 of 2", "Passed 2 of 2"),
    ("pruefen", {}, json.dumps({"passed": 3, "failed": 1}), json.dumps({"passed": 4, "failed": 0})),
    ("score", {}, json.dumps({"passed": 3, "total": 4}), json.dumps({"passed": 4, "total": 4})),
    ("suite", {}, json.dumps({"failures": ["accents"]}), json.dumps({"failures": []})),
    ("judge", {}, json.dumps({"passed": False, "why": "accent"}), json.dumps({"passed": True})),
    ("harness", {"suite": "unit"}, "FAIL: accents", "PASS"),
    ("try_it", {}, CRASH, json.dumps({"stdout": "e", "exit_code": 0})),
    ("run_file", {"path": "slug.py"}, CRASH, "e"),
    ("sh", {"line": "go test ./..."}, "--- FAIL: TestSlug\nFAIL", "ok  \tslug\t0.01s"),
    (
        "terminal",
        {"command": "cargo nextest run"},
        "4 tests run: 3 passed, 1 failed",
        "4 tests run: 4 passed",
    ),
    ("do", {"command": "rspec"}, "4 examples, 1 failure", "4 examples, 0 failures"),
    (
        "do",
        {"command": "mvn -q verify"},
        "Tests run: 4, Failures: 1, Errors: 0",
        "Tests run: 4, Failures: 0, Errors: 0",
    ),
    ("do", {"command": "dotnet test"}, "Failed! - Failed: 1, Passed: 3", "Passed! - Failed: 0, Passed: 4"),
    ("do", {"command": "node --test"}, "# pass 3\n# fail 1", "# pass 4\n# fail 0"),
    (
        "do",
        {"command": "npm t"},
        "Tests: 1 failed, 3 passed, 4 total",
        "login failed\nTests: 4 passed, 4 total",
    ),
    ("do", {"command": "python -m unittest"}, "FAILED (failures=1)", "OK (expected failures=1)"),
    ("do", {"command": "zig build test"}, "slug.zig:3: error: no\nExit code: 1", "Exit code: 0"),
    ("do", {"command": "just gate"}, "the slug is off\nexit status 2", "exit status 0"),
]


@pytest.mark.parametrize(("name", "arguments", "failure", "success"), CHECKS)
def test_a_check(name, arguments, failure, success):
    assert marks(read(as_openai([A, (name, arguments, failure), B, (name, arguments, success)]))) == "-+"


@pytest.mark.parametrize("name", ["run_tests", "submit"])
def test_a_tool_that_is_given_the_program_and_tests_it(name):
    drafts = ["def slug(text):\n    return text", "def slug(text):\n    return fold(text)"]
    episode = read(as_openai([(name, {"code": drafts[0]}, RED), (name, {"code": drafts[1]}, GREEN)]))
    assert (marks(episode), [attempt.output for attempt in episode.attempts]) == ("-+", drafts)


NOTE = ("write_file", {"path": "notes.md", "content": "So far."}, "ok")
NO_LOOPS = {
    "bookings": [("update_booking", {"id": "A1"}, "Error: no seat"), ("check_seats", {}, "0 left")] * 3,
    "research": [NOTE, ("web_search", {"query": "exams"}, "In all, 12 failed and 30 passed.")] * 3,
    "a flaky service": [NOTE, ("weather", {"city": "Oslo"}, "Error: timed out")] * 3,
    "reading a log": [A, ("read_file", {"path": "ci.log"}, RED), B, bash("cat ci.log", RED)],
    "analysing data": [("run_python", {"code": f"print(table[{column}])"}, CRASH) for column in range(3)],
    "installing": [A, bash("npm install test", "", 1), B, bash("npm install test", "", 1)],
}


@pytest.mark.parametrize("moves", NO_LOOPS.values(), ids=NO_LOOPS)
def test_other_use_of_tools_is_one_attempt(moves):
    episode = read(as_openai(moves))
    assert (marks(episode), episode.stuck_at) == ("?", None)


def test_a_chat_with_complaints_is_one_attempt():
    said = ["Move my flight.", "That is wrong, I said May.", "How much?", "My card failed.", "Use the other."]
    messages = []
    for number, text in enumerate(said):
        messages += [
            {"role": "user", "content": text},
            {"role": "assistant", "content": f"See form {number}."},
        ]
    assert marks(read(messages)) == "?"


MOVES = [
    ("open_source", {"file": "slug.py"}, "return text"),
    ("put_source", {"file": "slug.py", "source": "return text.lower()"}, "saved"),
    ("gate", {}, RED),
    ("put_source", {"file": "slug.py", "source": "return fold(text)"}, "saved"),
    ("gate", {}, GREEN),
]


def assert_retried(episode):
    assert (marks(episode), episode.verdict, episode.findings) == ("-+", "converged", ())
    assert episode.attempts[1].output == "write slug.py\nreturn fold(text)"


@pytest.mark.parametrize("records_tools", [False, True])
def test_a_live_agent_on_chat_completions(records_tools, client, server, last):
    for number, (name, arguments, _) in enumerate(MOVES):
        choice = {"index": 0, "message": openai_reply(number, name, arguments), "finish_reason": "tool_calls"}
        server.will_say(Reply(body={"object": "chat.completion", "model": "m", "choices": [choice]}))
    results = iter(result for *_, result in MOVES)

    def call_tool(name, arguments):
        return next(results)

    @rt.episode
    def agent(task):
        messages = [{"role": "user", "content": task}]
        while (
            reply := client.chat.completions.create(model="m", messages=messages).choices[0].message
        ).tool_calls:
            messages.append(reply)
            for call in reply.tool_calls:
                result = (rt.tool(call_tool) if records_tools else call_tool)(
                    call.function.name, call.function.arguments
                )
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    agent(TASK)
    assert_retried(last())


def test_a_live_agent_on_anthropic(server, last):
    for number, (name, arguments, _) in enumerate(MOVES):
        server.will_say(
            Reply(body={"type": "message", "model": "m", **anthropic_reply(number, name, arguments)})
        )
    messages = [{"role": "user", "content": TASK}]
    with anthropic.Anthropic() as claude, rt.episode(agent="coder"):
        for *_, result in MOVES:
            content = claude.messages.create(model="m", max_tokens=9, messages=messages).content
            answer = {"type": "tool_result", "tool_use_id": content[-1].id, "content": result}
            messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [answer]}]
        claude.messages.create(model="m", max_tokens=9, messages=messages)
    assert_retried(last())


def test_a_live_agent_whose_history_is_on_the_server(client, server, last):
    for number, (name, arguments, _) in enumerate(MOVES):
        call = {
            "type": "function_call",
            "call_id": f"c{number}",
            "name": name,
            "arguments": json.dumps(arguments),
        }
        server.will_say(
            Reply(body={"id": f"r{number}", "object": "response", "model": "m", "output": [call]})
        )
    with rt.episode(agent="coder"):
        response = client.responses.create(model="m", input=TASK)
        for *_, result in MOVES:
            answer = {"type": "function_call_output", "call_id": response.output[0].call_id, "output": result}
            response = client.responses.create(model="m", input=[answer], previous_response_id=response.id)
    assert_retried(last())
