"""`why` ends with a trial's command where a fork can make the change."""

import shlex

import pytest

import reflectrace as rt
from tests.support.model_server import ask

AGENT = "it's $(mine)"
COMPLAINT = "The summary never names the `$(author)` of the 'report' \x1b[2J; it must name them."


@pytest.fixture
def solve(client, server):
    server.answer = lambda request: f"Draft {len(server.requests)}: " + f"word{len(server.requests)} " * 9

    @rt.episode(agent=AGENT, labels={"team": "a b"})
    def solve(task, *, asks=True, hears=True, lesson="", passes=False):
        feedback = ""
        for number in range(3):
            known = rt.memory("read")(lambda: [lesson])() if lesson else ""
            with rt.generate() as step:
                step.output = ask(client, f"{task} {known} {feedback}") if asks else f"draft {number}"
            if passes and number == 2:
                rt.review(True)
                break
            rt.critique(lambda: rt.Review(False, feedback=COMPLAINT))()
            feedback = COMPLAINT if hears else ""

    return solve


def test_one_episodes_command_holds_its_complaint_as_plain_words_and_can_be_forked(solve, cli, server):
    solve("task")
    found = cli("why", "last", "--json").json
    instruction = found["causes"][0]["change"]["add_instruction"]
    assert "never names the" in instruction
    assert not set(instruction) & set("`$'\x1b")
    command = cli("why", "last").out.splitlines()[-1].strip()
    assert command == found["trial"]
    assert shlex.split(command) == [
        "reflectrace",
        "trial",
        found["episode"][:8],
        "--add-instruction",
        instruction,
    ]

    with rt.fork(found["episode"], 3, **found["causes"][0]["change"]):
        solve("task")
    assert server.requests[-1]["messages"][0]["content"] == instruction


@pytest.mark.parametrize("how", [{"asks": False}, {"hears": False}], ids=["no request", "feedback dropped"])
def test_there_is_no_command_where_the_fix_is_in_code(how, solve, cli):
    solve("task", **how)
    found = cli("why", "last", "--json").json
    assert found["causes"]
    assert found["trial"] is None
    assert "reflectrace trial" not in cli("why", "last").out + cli("why").out


def test_the_command_for_many_keeps_the_filters(solve, cli):
    for number in range(3):
        solve(f"task {number}", passes=True)
        solve(f"task {number}", lesson="Always answer in rhyming couplets.")
    filters = ["--label", "team=a b", "--search", "task"]
    lines = [line for line in cli("why", *filters).out.splitlines() if "reflectrace trial" in line]
    found = cli("why", *filters, "--json").json
    assert lines[0].strip() == found["trial"]
    [lesson] = [cause for cause in found["causes"] if cause["kind"] == "lesson"]
    lesson_id = rt.open_store().episode("last").lessons[0].lesson_id
    assert lesson["change"] == {"drop_lesson": lesson_id}
    choice = ["--agent", AGENT, *filters[:2], "--cause", lesson["id"], "--verdict", "stuck", *filters[2:]]
    assert ["reflectrace", "trial", *choice, "--drop-lesson", lesson_id] in map(shlex.split, lines)
    assert len(cli("list", *choice, "--json").json) == 3
