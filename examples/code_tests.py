"""Write a function, run unit tests on it, and feed the failures back.

This runs code that a model wrote. It does so in a subprocess with a timeout, which is NOT a sandbox:
the code can read, write and send whatever you can. Use a container for a model or a task you do not trust.

Usage: python examples/code_tests.py ["Write double(n): twice n." "double(2) == 4" "double(0) == 0"]
"""

import json
import os
import re
import subprocess
import sys
import tempfile

from openai import OpenAI

import reflectrace as rt

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
MAX_ATTEMPTS = 4
TIMEOUT_S = 10
# Each test is `CALL == EXPECTED`. What the code itself prints is dropped.
RUNNER = """
import contextlib, io, json, sys
code, tests = json.load(sys.stdin)
failures = []
for test in tests:
    call, _, expected = test.rpartition(" == ")
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            exec(code, names := {})
            got = eval(call, names)
        if got != eval(expected):
            failures.append(f"{call} gave {got!r}, expected {expected}")
    except BaseException as error:
        failures.append(f"{call} raised {type(error).__name__}: {error}")
print(json.dumps(failures))
"""

client = OpenAI()


@rt.generate
def write_code(prompt: str) -> str:
    messages = [
        {"role": "system", "content": "Reply with one short Python function. No comments, no explanation."},
        {"role": "user", "content": prompt},
    ]
    reply = client.chat.completions.create(model=MODEL, messages=messages, max_completion_tokens=200)
    text = reply.choices[0].message.content or ""
    fenced = re.search(r"```\w*\n(.*?)(?:```|\Z)", text, re.DOTALL)
    return (fenced[1] if fenced else text).strip()


@rt.tool
def run_tests(code: str, tests: list[str]) -> list[str]:
    """A line for each test that fails."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            ran = subprocess.run(
                [sys.executable, "-I", "-X", "utf8", "-c", RUNNER],
                input=json.dumps([code, tests]),
                capture_output=True,
                encoding="utf-8",
                cwd=folder,
                timeout=TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            return [f"The tests did not finish in {TIMEOUT_S} seconds."] * len(tests)
    return json.loads(ran.stdout.splitlines()[-1]) if ran.stdout else ["Python exited."] * len(tests)


@rt.critique
def check(code: str, tests: list[str]) -> rt.Review:
    failures = run_tests(code, tests)
    score = 1 - len(failures) / len(tests)
    return rt.Review(passed=not failures, score=score, feedback="\n".join(dict.fromkeys(failures)) or None)


@rt.episode(
    agent="code_tests",
    variant=lambda feed_back: "feedback" if feed_back else "plain-retry",
    task=lambda task: task,
    max_attempts=MAX_ATTEMPTS,
)
def solve(task: str, tests: list[str], hidden_tests: list[str] | None = None, feed_back: bool = True) -> str:
    """Without `feed_back` the loop only tries again: the baseline that feedback has to beat."""
    prompt = task
    for _ in range(MAX_ATTEMPTS):
        code = write_code(prompt)
        review = check(code, tests)
        if hidden_tests:
            # The loop never sees this. It shows where the visible tests pass wrong code.
            rt.outcome(correct=not run_tests(code, tests + hidden_tests))
        if review.passed:
            break
        if feed_back:
            prompt = f"{task}\nThis code is wrong:\n{code}\nFailed tests:\n{review.feedback}\nFix it."
    return code


if __name__ == "__main__":
    task, *tests = sys.argv[1:] or [
        "Write initials(name): the first letter of each word, in capitals.",
        "initials('solid state drive') == 'SSD'",
        "initials('') == ''",
    ]
    if not tests:
        sys.exit('Give at least one test after the task, such as "double(2) == 4".')
    print(solve(task, tests))
