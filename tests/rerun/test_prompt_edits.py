"""A fork that adds an instruction to prompts, or replaces text in them."""

import json
import sys

import pytest

import reflectrace as rt
from reflectrace.rerun.plan import Change, Plan
from tests.support import plain_agent
from tests.support.model_server import Reply, ask

RULE = "Quote the failing assertion."


def texts(server):
    return [[message["content"] for message in request["messages"]] for request in server.requests]


@pytest.fixture
def solve(client):
    draft = rt.generate(lambda: ask(client, 'Write "a poem"\nfür mich'), name="draft")
    judge = rt.critique(lambda: ask(client, "Judge the poem"), name="judge")
    learn = rt.reflect(lambda: ask(client, "Learn"), name="learn")
    return rt.episode(lambda: [(draft(), judge(), learn()) for _ in range(2)])


@pytest.mark.parametrize(("to", "place"), [("generate", 0), ("critique", 1), ("reflect", 2)])
def test_only_the_later_requests_of_one_kind_get_the_instruction(to, place, solve, record, server):
    with rt.fork(record(solve)[1], 2, add_instruction=RULE, to=to) as fork:
        solve()
    assert [RULE in sent for sent in texts(server)] == [at == place for at in range(3)]
    assert server.requests[place]["messages"][0] == {"role": "system", "content": RULE}
    assert (fork.checked.requests_edited, fork.checked.requests_of_unknown_kind) == (1, 0)


def test_replacements_are_made_in_one_pass_and_show_in_a_diff(solve, record, server, cli):
    origin = record(solve)[1]
    with rt.fork(
        origin, 2, replace={'"a poem"\nfür': "no poem für", "mich": "mich, Write", "Write": "Sing"}
    ) as fork:
        solve()
    assert texts(server) == [["Sing no poem für mich, Write"], ["Judge the poem"], ["Learn"]]
    assert "Sing" in cli("diff", origin, fork.episode_id, "--view", "prompt").out


def test_a_resent_history_and_a_retry_have_each_edit_once(client, record, server):
    retrying = client.with_options(max_retries=1)

    @rt.episode
    def solve():
        chat = [{"role": "system", "content": "Be brief."}]
        for _ in range(2):
            chat.append({"role": "user", "content": "Again"})
            with rt.generate():
                retrying.embeddings.create(model="e", input="Be brief.")
                reply = retrying.chat.completions.create(model="m", messages=chat, stream=True)
                said = "".join(part.choices[0].delta.content or "" for part in reply if part.choices)
            chat.append({"role": "assistant", "content": said})

    origin = record(solve)[1]
    server.will_say("", Reply(status=500), "I will be brief and kind")
    with rt.fork(origin, add_instruction=RULE, replace=("brief", "brief and kind")):
        solve()
    embeddings = [request for request in server.requests if "input" in request]
    assert [(request["input"], RULE in str(request)) for request in embeddings] == [("Be brief.", False)] * 2
    server.requests[:] = [request for request in server.requests if "messages" in request]
    opening = [f"Be brief and kind.\n\n{RULE}", "Again"]
    assert texts(server) == [opening, opening, [*opening, "I will be brief and kind", "Again"]]


def test_the_nearest_step_decides_also_inside_another_episode(client, record, server):
    look_up = rt.tool(lambda: [ask(client, "tool"), rt.generate(lambda: ask(client, "inner draft"))()])
    helper = rt.episode(lambda: ask(client, "helper"), agent="helper")

    @rt.episode(agent="outer")
    def solve():
        with rt.generate():
            ask(client, "draft"), look_up(), rt.critique(lambda: ask(client, "critique"))(), helper()

    solve()
    server.requests.clear()
    with rt.fork(rt.open_store().episodes(agent="outer")[0].id, add_instruction=RULE) as fork:
        solve()
    assert [sent[-1] for sent in texts(server) if RULE in sent] == ["draft", "inner draft", "helper"]
    assert fork.checked.requests_edited == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"replace": {"Judge": "x"}}, "give --to critique"),
        ({"replace": {"gpt": "x"}}, "in no drafting prompt"),
        ({"replace": {"poem": "x", "user": "y"}}, 'Replacing "user"'),
        ({"replace": {"": "x"}}, "is empty"),
        ({"replace": "poem"}, "pairs"),
        ({"replace": [("poem", "x"), ("poem", "y")]}, "twice"),
        ({"add_instruction": " "}, "not empty"),
        ({"add_instruction": RULE, "to": "tool"}, "not for 'tool'"),
        ({"add_instruction": RULE, "at": "2:reflect"}, "Fork it earlier"),
        ({"to": "critique"}, "give one"),
    ],
)
def test_an_edit_that_cannot_act_is_refused_before_any_request(change, message, solve, record, server):
    origin = record(solve)[1]
    with pytest.raises(rt.ReflectraceError, match=message), rt.fork(origin, **change):
        solve()
    assert not server.requests


def test_an_edit_that_the_live_part_misses_is_reported(client, record, caplog):
    words = ["old words"]
    solve = rt.episode(lambda: rt.generate(lambda: ask(client, words[0]))())
    origin, words[0] = record(solve)[1], "other words"
    with rt.fork(origin, replace={"old": "new"}):
        solve()
    assert "replace changed nothing" in caplog.text


def test_unmarked_requests_are_told_by_the_recording_and_a_new_sort_is_counted(
    client, record, server, caplog
):
    def say(system, text):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        return client.chat.completions.create(model="m", messages=messages).choices[0].message.content

    @rt.episode
    def solve():
        notes = ""
        for number in range(4):
            poem = say(f"You write poems for children. {notes}", "A poem on rain")
            if (notes := say("You judge poems.", f"Judge this: {poem}")) == "APPROVED":
                return
            if number == 1:
                say("You keep a diary of failures.", "What went wrong today?")

    server.will_say(
        "Rain falls on the roof", "NOT APPROVED. It is too dark.", "Rain sings on the roof", "APPROVED"
    )
    origin = record(solve)[1]
    server.will_say(
        "Drops dance down the lane", "No: too short.", "A storm is coming in", "No: sad.", "Much."
    )
    server.will_say("Puddles hold the sky", "APPROVED")
    with rt.fork(origin, add_instruction=RULE) as fork:
        solve()
    assert [at for at, sent in enumerate(texts(server)) if RULE in sent[0]] == [0, 2, 5]
    assert fork.checked.requests_of_unknown_kind == 1
    assert "left a request unedited" in caplog.text


def test_a_change_reaches_a_child_process_whole_and_is_described():
    change = Change(at="a", add_instruction=RULE, replace=[("ä\n", '"b"')], to="critique")
    plan = Plan(source="s", store="s", episode_id="e", change=change)
    assert Plan.from_json(plan.as_json()) == plan
    assert f"the instruction {json.dumps(RULE)} in critique prompts" in change.describe()
    assert change.control().describe() is None


def test_the_command_edits_a_program_that_was_recorded_by_run(cli, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.answer = plain_agent.answer
    (tmp_path / "poet.py").write_text(f"{plain_agent.SOURCE}\nsolve({plain_agent.TASKS[1]!r})\n", "utf-8")
    cli("run", "--", sys.executable, "poet.py")
    server.requests.clear()
    pairs = ["--replace", "snow", "- snow", "--replace", "Write", "Sing"]
    told = cli("fork", "last", "--add-instruction", RULE, *pairs, "--json").json
    drafts = [RULE in str(request) for request in server.requests]
    assert (drafts, told["requests_edited"]) == ([True, False] * 4, 4)
    assert "Sing a line about - snow" in str(server.requests[0])
