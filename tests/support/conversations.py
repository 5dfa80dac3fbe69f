"""Conversations of a coding agent. A move is a tool's name, its arguments and its result."""

import json

TASK = "Make slug() drop accents."
RED = "FAILED tests/test_slug.py::test_accents - assert 'é' == 'e'\n==== 1 failed, 3 passed in 0.02s ===="
GREEN = "==== 4 passed in 0.02s ===="
CRASH = 'Traceback (most recent call last):\n  File "x.py", line 3\nAssertionError: the accent is still there'


def bash(command, output="", code=0):
    return "bash", {"command": command}, f"<returncode>{code}</returncode>\n<output>\n{output}\n</output>"


def edit(text):
    return bash(f"sed -i 's/return .*/return {text}/' slug.py")


def write(path, text="assert slug('é') == 'e'"):
    return bash(f"cat <<'EOF' > {path}\n{text}\nEOF")


FAILS, PASSES = bash("pytest -q", RED, 1), bash("pytest -q", GREEN)
RETRY = [bash("cat slug.py", "return text"), edit("text.lower()"), FAILS, edit("fold(text)"), PASSES]


def openai_reply(number, name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def anthropic_reply(number, name, arguments):
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": arguments}
    return {"role": "assistant", "content": [{"type": "text", "text": "Next."}, call]}


def as_openai(moves):
    messages = [{"role": "system", "content": "You mend code."}, {"role": "user", "content": TASK}]
    for number, (name, arguments, result) in enumerate(moves):
        answer = {"role": "tool", "tool_call_id": f"call_{number}", "content": result}
        messages += [openai_reply(number, name, arguments), answer]
    return [*messages, {"role": "assistant", "content": "Done."}]


def as_anthropic(moves):
    messages = [{"role": "user", "content": TASK}]
    for number, (name, arguments, result) in enumerate(moves):
        answer = {"type": "tool_result", "tool_use_id": f"toolu_{number}", "content": result}
        messages += [anthropic_reply(number, name, arguments), {"role": "user", "content": [answer]}]
    return [*messages, {"role": "assistant", "content": [{"type": "text", "text": "Done."}]}]


def as_text(moves, label="bash"):
    """The commands are in the replies, and their results in the user's messages."""
    messages = [{"role": "system", "content": "Give one command a turn."}, {"role": "user", "content": TASK}]
    for _, arguments, result in moves:
        reply = f"I go on.\n\n```{label}\n{arguments['command']}\n```"
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": result}]
    return messages
