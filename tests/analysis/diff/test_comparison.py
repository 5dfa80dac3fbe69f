import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflectrace.analysis.diff import comparison_json, diff_attempts, diff_episodes, similarity_grid
from reflectrace.core import attributes as attr
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.values import hidden
from tests.analysis.diff.runs import acting, critique, logged, outputs, recorded, request, step

SYSTEM, TASK = ("system", "Be brief."), ("user", "Name a river.")


def path(left, right):
    comparison = diff_attempts(logged(acting(*left), acting(*right)), 1, 2)
    return [one.change for one in comparison.steps], comparison.divergence


def test_one_inserted_search_leaves_the_later_steps_kept():
    changes, divergence = path(
        ["Search[a]", "Lookup[b]", "Finish[c]"], ["Search[a]", "Search[z]", "Lookup[b]", "Finish[c]"]
    )
    assert changes == ["kept", "added", "kept", "kept"]
    assert divergence == (1, 2)


def test_an_edited_call_pairs_with_the_one_that_it_resembles():
    changes, _ = path(["Search[long rivers]"], ["Lookup[x]", "Search[tall peaks]", "Search[longest rivers]"])
    assert changes == ["added", "added", "changed"]


def test_another_result_changes_a_step_but_not_the_path():
    assert path([("Poll[job]", "waiting")], [("Poll[job]", "done")]) == (["changed"], None)


def test_paths_part_where_the_shorter_one_ends():
    assert path(["A[1]", "A[1]"], ["A[1]"]) == (["kept", "removed"], (1, 2))


def test_a_long_run_is_aligned_past_a_long_insertion_though_every_result_differs():
    calls = [f"Read[{number}]" for number in range(400)]
    extra = [f"Read[extra {number}]" for number in range(200)]
    changes, _ = path([(call, "old") for call in calls], [(call, "new") for call in extra + calls])
    assert changes == ["added"] * 200 + ["changed"] * 400


actions = st.lists(st.tuples(st.sampled_from(["A[1]", "A[2]", "B[1]"]), st.sampled_from("xy")), max_size=8)


@settings(derandomize=True, deadline=None)
@given(actions, actions)
def test_applying_a_step_diff_to_its_left_side_gives_its_right_side(left, right):
    remaining, result = iter(left), []
    for one in comparison_json(diff_attempts(logged(acting(*left), acting(*right)), 1, 2))["steps"]:
        old = None if one["change"] == "added" else next(remaining)
        if one["change"] != "removed":
            result.append(old if one["change"] == "kept" else (one["right"]["input"], one["right"]["output"]))
    assert result == right
    assert next(remaining, None) is None


def test_the_critic_s_own_steps_and_an_echoed_reply_are_not_in_the_trajectory():
    def attempt(text):
        judging = critique(
            "No.", False, step("tool", "run_tests", result="failed"), request(TASK, reply="No.")
        )
        return step("generate", "write", request(TASK, reply=text), result=text), judging

    comparison = diff_attempts(recorded(*attempt("Nile"), *attempt("Po")), 1, 2)
    assert [(one.step.name, one.change) for one in comparison.steps] == [("write", "changed")]
    assert [len(prompt.messages) for prompt in comparison.prompts] == [1]


def test_what_came_between_is_the_same_in_either_order():
    episode = logged(*({"output": str(n), "feedback": f"f{n}", "reflection": f"r{n}"} for n in range(1, 5)))
    assert [note.text for note in diff_attempts(episode, 4, 2).between] == ["f2", "r2", "f3", "r3"]
    assert diff_attempts(episode, 2, 4).between == diff_attempts(episode, 4, 2).between
    assert diff_attempts(episode, 4, 2).left.output == "4"
    assert diff_attempts(episode, 2, 2).between == ()


def test_a_lesson_written_between_the_attempts_is_a_note_and_not_a_step():
    write = step("memory", "keep", attributes={attr.MEMORY_OPERATION: "write"}, lessons=["Check the map."])
    episode = recorded(
        step("generate", "write", result="a"), critique("No."), write, step("generate", "write", result="b")
    )
    comparison = diff_attempts(episode, 1, 2)
    assert comparison.between == ((1, "critique", "No."), (1, "lesson", "Check the map."))
    assert [one.step.kind for one in comparison.steps] == ["generate"]


@pytest.mark.parametrize("index", [0, -1, 3])
def test_an_attempt_that_does_not_exist_is_named(index):
    with pytest.raises(ReflectraceError, match=f"no attempt {index}: episode a1b2c3d4 has attempts 1 to 2"):
        diff_attempts(logged({}, {}), 1, index)


def test_two_episodes_part_at_the_critique_that_differs():
    left = logged({"output": "a", "feedback": "Too short."}, {"output": "b"})
    right = logged({"output": "a", "feedback": "Too long."}, {"output": "c"}, episode_id="other")
    comparison = diff_episodes(left, right)
    assert comparison.steps[comparison.divergence.position].step.kind == "critique"
    assert (comparison.output.left, comparison.output.right) == ("b", "c")


def test_an_episode_that_passes_early_is_set_against_the_same_attempts_of_a_longer_one():
    failing = [{"output": text, "passed": False, "feedback": "Wrong."} for text in ("a", "b", "c", "d")]
    passing = logged(failing[0], {"output": "e", "passed": True}, episode_id="other")
    steps = diff_episodes(logged(*failing), passing).steps
    assert [step.change for step in steps] == ["kept"] * 2 + ["changed"] * 2 + ["removed"] * 4


def test_prompts_are_compared_by_message_and_a_resent_history_once():
    looked = [("assistant", "Looking."), ("tool", "Nile")]
    episode = recorded(
        step("generate", "write", request(SYSTEM, TASK), request(SYSTEM, TASK, *looked), result="Nile"),
        critique("No."),
        step(
            "generate",
            "write",
            request(SYSTEM, ("user", "Name a short river."), *looked, model="large"),
            result="Po",
        ),
    )
    (prompt,) = comparison_json(diff_attempts(episode, 1, 2))["prompts"]
    assert [message["change"] for message in prompt["messages"]] == ["kept", "changed", "kept", "kept"]
    assert prompt["settings"] == [{"change": "changed", "path": ["model"], "left": "small", "right": "large"}]


def test_the_json_keys_are_the_promised_ones():
    episode = logged(
        acting("Go[a]", output="to the Nile", score=0.5, feedback="No."), acting("Go[b]", output="to the Po")
    )
    found = json.loads(json.dumps(comparison_json(diff_attempts(episode, 1, 2))))
    assert list(found) == ["left", "right", "between", "steps", "parts_at", "output", "prompts", "points"]
    assert found["left"] == {
        "episode": "a1b2c3d4e5",
        "attempt": 1,
        "output": "to the Nile",
        "score": 0.5,
        **dict.fromkeys("passed scores correct input_tokens output_tokens cost_usd duration_s".split()),
    }
    assert found["between"] == [{"attempt": 1, "kind": "critique", "text": "No."}]
    move = {
        "id": episode.attempts[0].actions[0].id,
        "name": "Go",
        "input": "Go[a]",
        "output": "ok",
        "error": None,
    }
    assert found["steps"][0] | {"right": None} == {
        "change": "changed",
        "kind": "tool",
        "left": move,
        "right": None,
    }
    assert found["output"] == {
        "same": False,
        "edits": [{"at": 7, "removed": "Nile", "added": "Po"}],
        "fields": None,
    }
    assert (found["parts_at"], found["prompts"]) == (0, None)


def test_unknown_outputs_are_null_and_make_no_kept_step():
    found = comparison_json(outputs(None, None))
    assert found["output"] == {"same": None, "edits": None, "fields": None}
    assert found["steps"] == []


def grid(*texts):
    return similarity_grid(logged(*({"output": text} for text in texts)))


def test_the_grid_shows_a_cycle_and_what_is_unknown():
    assert grid("red", "blue", "red", None) == [[1, 0, 1, None], [0, 1, 0, None], [1, 0, 1, None], [None] * 4]


def test_only_equal_texts_get_1():
    long = " ".join(map(str, range(3000)))
    assert grid(long, long + "!")[0][1] == grid("a b", "a  b")[0][1] == grid("", " ")[0][1] == 0.99


def test_hidden_outputs_are_equal_or_unknown():
    assert grid(hidden("a"), hidden("b"), hidden("a"))[0] == [1, None, 1]


def test_attempts_without_outputs_are_compared_by_their_calls():
    first, *_ = similarity_grid(logged(acting("Go[a]"), acting("Go[b]"), acting("Go[a]"), {"output": "x"}))
    assert 0 < first[1] < first[2] == 1
    assert first[3] is None


def test_a_sample_estimates_the_similarity_of_long_texts(monkeypatch):
    texts = (" ".join(map(str, range(start, start + 4000))) for start in (0, 2000))
    monkeypatch.setattr("reflectrace.analysis.diff.grid.COMPARED_FEATURES", 1500)
    assert grid(*texts)[0][1] == pytest.approx(0.5, abs=0.08)


def test_far_apart_attempts_are_tested_only_for_equality():
    first, *_ = grid(*(f"draft {number}" for number in (*range(120), 0)))
    assert first[100] > 0
    assert (first[119], first[120]) == (None, 1)
