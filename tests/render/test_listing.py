import json


def test_a_list_shows_questions_and_marks_a_wrong_answer(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    passed, wrong = {"output": "a", "passed": True}, {"output": "a", "passed": True, "correct": False}
    episodes = [
        {"task": "fdf780f772", "input": "Who\n[b]wrote[/b] Solaris?", "attempts": [passed]},
        {"task": "2026-01-05", "input": "Sum the day's sales.", "attempts": [wrong]},
        {"task": "Name a prime.", "input": "Name a prime.", "attempts": [passed]},
        {"task": "0123456789", "attempts": [passed]},
    ]
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, episodes)))
    cli("import", log)
    listed = " ".join(cli("list").out.split())
    assert "✓ first_try Who [b]wrote[/b] Solaris? 1" in listed
    assert "! first_try wrong 2026-01-05 Sum the day's sales. 1 !" in listed
    assert "✓ first_try Name a prime. 1" in listed
    assert "✓ first_try 0123456789 1" in listed
    assert [one["task"] for one in cli("list", "--json", "--task", "fdf780f772").json] == ["fdf780f772"]
