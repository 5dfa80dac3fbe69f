"""What the commands say of the sample traces, which are imported and hold forks."""

import json

from reflectrace.journal import location


def test_the_counts_and_commands_for_the_samples_say_what_they_leave_out(cli):
    cli("demo", "--json", "--store", str(location.locate(None)))
    why = cli("why")
    assert "86 episodes · 32 stuck" in why.out
    assert "98 episodes · 38 stuck" in (footer := " ".join(cli("list").err.split()))
    assert "includes 12 replays and forks (6 stuck)" in footer

    assert why.out.count("reflectrace trial") == why.out.count("add the agent's command") > 0
    assert "add the agent's command" in cli("why", "aa430f19").out.splitlines()[-1]
    assert "saved no command" in cli("lessons", "--json").json["notes"][-1]


def imported(cli, path, *episodes):
    lines = [{"attempts": [{"output": "a", "passed": passed}] * 3, **about} for passed, about in episodes]
    path.write_text("\n".join(map(json.dumps, lines)))
    cli("import", str(path))


def test_a_task_that_is_a_hash_is_shown_as_its_question(cli, tmp_path):
    about = {"task": "5a8b57f25542995d1e6f1371", "input": "Who wrote it?"}
    imported(cli, tmp_path / "log.jsonl", (False, about | {"variant": "a"}), (True, about | {"variant": "b"}))
    for command in (["report"], ["compare", "a", "b"], ["check", "--max-stuck", "0"]):
        assert "Who wrote it?" in cli(*command).out
    assert cli("compare", "a", "b", "--json").json["flipped"][0]["task"] == about["task"]


def test_variants_with_no_task_in_common_are_shown_a_task_of_each(cli, tmp_path):
    imported(
        cli, tmp_path / "log.jsonl", *((True, {"task": f"poem, {name}", "variant": name}) for name in "ab")
    )
    message = " ".join(cli("compare", "a", "b").err.split())
    assert '"poem, a" and "poem, b"' in message
    assert "rt.episode(task=)" in message
