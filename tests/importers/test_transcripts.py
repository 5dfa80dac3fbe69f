import gzip
import json

import pytest

from tests.importers.traces import episodes
from tests.support.conversations import GREEN, RED, RETRY, TASK, as_anthropic, as_openai, as_text

MESSAGES = as_openai(RETRY)
RECORD = {"task_id": 0, "model": "gpt-4o-mini", "messages": MESSAGES}


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def with_each_reply(messages, fields):
    return [{**message, **fields} if message["role"] == "assistant" else message for message in messages]


def tokens(episode):
    return episode.usage.input_tokens, episode.usage.output_tokens


@pytest.mark.parametrize(
    ("data", "tasks"),
    [
        (MESSAGES, [TASK]),
        (as_anthropic(RETRY), [TASK]),
        ({"system": "You mend code.", "messages": as_anthropic(RETRY), "id": "a"}, ["a"]),
        (RECORD, ["0"]),
        ([RECORD, {**RECORD, "task_id": "b"}], ["0", "b"]),
        (lines([RECORD, {**RECORD, "task_id": "b", "attempts": 2}]), ["0", "b"]),
        (lines([MESSAGES, as_anthropic(RETRY)]), [TASK] * 2),
        ([MESSAGES, as_anthropic(RETRY)], [TASK] * 2),
        (lines(MESSAGES), [TASK]),
        (lines(MESSAGES * 2), [TASK] * 2),
    ],
    ids=range(10),
)
def test_each_form_is_imported_once(data, tasks, bring):
    assert bring(data).code == 0
    again = bring(data, "--json").json
    assert (again["added"], again["already_there"]) == (0, len(tasks))
    assert [(episode.task, episode.results) for episode in episodes()] == [
        (task, (False, True)) for task in tasks
    ]


@pytest.mark.parametrize("value", [MESSAGES, RECORD], ids=["bare", "record"])
def test_a_file_that_is_saved_differently_is_the_same_episode(value, bring):
    pretty = json.dumps(value, indent=2, ensure_ascii=False, sort_keys=True).replace("\n", "\r\n")
    bring(value)
    for data in (pretty.encode("utf-8-sig"), pretty.encode("utf-16"), gzip.compress(pretty.encode())):
        assert bring(data, "--json").json["already_there"] == 1
    assert len(episodes()) == 1


def test_mini_swe_agent(bring, cli):
    response = {"model": "gpt-4o-mini", "usage": {"prompt_tokens": 100, "completion_tokens": 7}}
    bring(
        {
            "trajectory_format": "mini-swe-agent-1",
            "instance_id": "slugs__slugs-7",
            "info": {"exit_status": "Submitted", "model_stats": {"instance_cost": 0.25}},
            "messages": with_each_reply(as_text(RETRY), {"extra": {"response": response}}),
        }
    )
    (episode,) = episodes()
    assert (episode.agent, episode.task, episode.verdict) == ("mini-swe-agent", "slugs__slugs-7", "converged")
    assert (tokens(episode), episode.usage.cost_usd) == ((500, 35), pytest.approx(0.25))
    assert "pytest -q → exit 1 FAILED" in cli("show", "last").out
    assert "{+fold(text" in cli("diff", "last", "--view", "output").out


def test_swe_agent_has_its_task_in_the_name_and_only_totals(cli, tmp_path):
    commands = [
        "open slug.py",
        "edit 1:1\nlower()\nend_of_edit",
        "pytest",
        "edit 1:1\nfold()\nend_of_edit",
        "pytest",
    ]
    results = ["1: text", "File updated.", RED, "File updated.", GREEN]
    moves = [("", {"command": command}, result) for command, result in zip(commands, results, strict=True)]
    system, *history = as_text(moves, label="")
    example = [{**message, "is_demo": True} for message in history[:3]]
    totals = {"tokens_sent": 1001, "tokens_received": 53}
    run = {"trajectory": [], "history": [system, *example, *history], "info": {"model_stats": totals}}
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "slugs__slugs-7.traj").write_text(json.dumps(run), encoding="utf-8")
    cli("import", tmp_path / "runs")
    (episode,) = episodes()
    assert (episode.agent, episode.task, episode.results) == ("swe-agent", "slugs__slugs-7", (False, True))
    assert (tokens(episode), sum(step.kind == "llm" for step in episode.steps)) == ((1001, 53), 5)


CACHED = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (MESSAGES, (None, None)),
        ({**RECORD, "usage": {"prompt_tokens": 1000, "completion_tokens": 31}}, (1000, 31)),
        (with_each_reply(as_anthropic(RETRY), {"usage": CACHED}), (600, 30)),
        ({**RECORD, "usage": {"prompt_tokens": "n/a", "completion_tokens": 31}}, (None, 31)),
    ],
    ids=["none", "of the run", "of each reply", "in part"],
)
def test_usage(data, expected, bring):
    bring(data)
    assert tokens(episodes()[0]) == expected


def test_an_outcome_shows_a_false_approval(bring):
    bring({**RECORD, "resolved": False})
    assert episodes()[0].finding_kinds == ("false_approval",)


def test_the_pass_option_overrules_the_reading_of_a_check(bring):
    bring(RECORD, "--pass", r"\b5 passed")
    assert episodes()[0].results == (False, False)


@pytest.mark.parametrize("variable", [{}, {"REFLECTRACE_CONTENT": "0"}], ids=["masked", "without content"])
def test_a_secret_is_not_stored(variable, bring, monkeypatch, cli):
    secret = "sk-" + "a1B2" * 12
    for name, value in variable.items():
        monkeypatch.setenv(name, value)
    bring(json.dumps(RECORD).replace("text.lower()", secret).replace("test_accents", secret))
    shown = cli("show", "last", "--json").out
    assert episodes()[0].results == (False, True)
    assert secret not in shown
    assert ("fold(text)" in shown) == (not variable)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        ({"messages": "hello"}, '"messages" must be a list of messages'),
        ({"messages": []}, 'none of its messages has the role "assistant"'),
        (MESSAGES[:2], 'none of its messages has the role "assistant"'),
        ([*MESSAGES[:3], 7], "message 4 must be an object"),
        ({"messages": [{"from": "human", "value": "Hi"}]}, 'message 1 has no "role"'),
        ({"messages": [{"role": 3, "content": "Hi"}]}, '"role" must be a name'),
        ([*MESSAGES, {"role": "user.", "content": "Hi"}], '"role" must be a name'),
        ({"trajectory": []}, 'no "history" or "messages"'),
        ({"dialogue": MESSAGES}, 'nor "messages"'),
        (lines(MESSAGES[:4]) + '{"role"\n' + lines(MESSAGES[5:]), "line 5: not valid JSON"),
        (json.dumps(RECORD)[:-30], "not valid JSON"),
    ],
    ids=range(11),
)
def test_a_file_that_is_not_understood_is_refused(data, reason, bring, store_path):
    ran = bring(data)
    assert (ran.code, store_path.exists()) == (2, False)
    assert reason in " ".join(ran.err.split())
