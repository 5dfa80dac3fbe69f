"""`why` over a store: its JSON, its filter, and the same causes in `report` and in Python."""

import json
from dataclasses import asdict

import pytest

import reflectrace as rt
from tests.support.planted import logs, unsourced


def test_a_cause_is_found_filtered_by_and_reported(cli, tmp_path):
    def marked_up(chance, attempt):
        unsourced(chance, attempt)
        attempt["feedback"] += " <b>[red]"

    log = tmp_path / "log.jsonl"
    log.write_text("\n".join(map(json.dumps, logs(60, plant=marked_up, in_stuck=0.8))))
    cli("import", log)
    found = cli("why", "--json").json
    top = found["causes"][0]
    assert top["evidence"] == "clear"
    assert top["change"] is found["trial"] is None  # an imported log cannot be forked
    assert "association" in found["notes"][0]

    listed = cli("list", "--cause", top["id"], "--limit", 0, "--json").json
    assert len(listed) == top["episodes"]
    assert sum(row["stuck"] for row in listed) / 30 == top["stuck_share"]
    assert cli("why", "--verdict", "stuck", "--json").json["causes"][0] == top
    assert f"reflectrace list --cause {top['id']}" in cli("why").out

    assert cli("report", "--json").json["causes"][0] == top
    page = cli("report", "--format", "html").out
    assert "lacks a citation" in page
    assert "<b>[red]" not in page

    with rt.open_store() as store:
        assert asdict(store.causes().causes[0]) == asdict(store.report().causes[0]) == top
        assert len(store.episodes(cause=top["id"])) == top["episodes"]
        example = top["examples"][0]
        [step] = [step for step in store.episode(example["episode"]).steps if step.id == example["step"]]
        assert example["quote"] in step.review.feedback


def test_an_exception_is_a_cause_once_and_not_for_each_step_that_it_passes(cli):
    @rt.generate
    def write(number):
        raise TimeoutError(f"the model took {number} s")

    @rt.episode(agent="slow")
    def solve(number):
        for _ in range(2):
            rt.generate(lambda: "The same draft.")()
            rt.critique(lambda: False)()
        write(number)

    for number in range(3):
        with pytest.raises(TimeoutError):
            solve(number)
    [error] = [cause for cause in cli("why", "--json").json["causes"] if cause["kind"] == "error"]
    assert (error["episodes"], error["stuck_share"], error["recovered_share"]) == (3, 1, None)
    assert "TimeoutError: the model took" in error["summary"]


@pytest.mark.parametrize("typed", ["", "citation", "complaint:", "nonsense:word"])
def test_what_is_no_cause_is_refused(cli, typed):
    refused = cli("list", "--cause", typed)
    assert (refused.code, "is not a cause" in refused.err) == (2, True)
