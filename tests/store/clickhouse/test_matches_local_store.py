"""Each question is put to both stores, which hold the same episodes."""

import json
from contextlib import closing
from dataclasses import asdict, replace
from typing import get_args

import pytest

from reflectrace.store.interface import Order
from reflectrace.store.opening import open_reader
from reflectrace.store.selection import Selection, parse_time
from tests.store.clickhouse.agents import ODD


def rounded(value):
    """Engines add doubles up in different orders, and only a local store saves the commands that a fork runs."""
    if isinstance(value, dict) and "notes" in value:
        value = value | {"notes": [note for note in value["notes"] if "saved no command" not in note]}
    return json.loads(
        json.dumps(value, default=str), parse_float=lambda text: f"{round(float(text), 9) + 0:.7g}"
    )


@pytest.fixture(scope="module")
def readers(fleet):
    with closing(open_reader(fleet.local)) as local, closing(open_reader(fleet.url)) as remote:
        local.refresh(), remote.refresh()
        yield local, remote


@pytest.fixture
def both(cli, fleet):
    def run(*arguments):
        local, remote = (cli("--store", store, *arguments, "--json") for store in (fleet.local, fleet.url))
        assert remote.code == local.code, remote.err
        assert rounded(remote.json) == rounded(local.json)
        return local.json

    return run


@pytest.mark.parametrize(
    "filters",
    [
        {},
        {"agent": ODD, "task": ODD, "labels": {ODD: ODD}},
        {"agent": "coder", "variant": "plain", "verdicts": ["stuck", "converged"]},
        {"task": "task 1"},
        {"task": "ASK 1"},
        {"labels": {"team": None}},
        {"labels": {"team": ""}},
        {"findings": ["false_approval", "repeated_output"]},
        {"search": ["mend FAULT 2", "reflective"]},
        {"search": ['"naïve"\nüber']},
        {"search": ["units are mixed"]},
        {"since": parse_time("10m"), "reruns": False},
    ],
    ids="-".join,
)
def test_filters_pick_the_same_episodes_and_totals(readers, filters):
    local, remote = readers
    selection = Selection(**filters)
    assert remote.summaries(selection) == local.summaries(selection) != []
    assert rounded(asdict(remote.totals(selection))) == rounded(asdict(local.totals(selection)))


@pytest.mark.parametrize(
    ("words", "found"),
    [
        *((words, True) for words in ('a_key_in_a_text": "is', "its value", "passed", "text", '"')),
        *((words, False) for words in ("a_field", "role", "null", "$rt", "input/", "model:Review")),
    ],
)
def test_a_search_reads_texts_and_not_the_json_around_them(readers, words, found):
    local, remote = ({one.id for one in reader.summaries(Selection(search=[words]))} for reader in readers)
    assert remote == local
    assert bool(local) == found


def test_nothing_matches_in_both(readers):
    for reader in readers:
        assert reader.summaries(Selection(agent="nobody \udc80", task="\udc80")) == []
        assert asdict(reader.totals(Selection(task="none such"))) == asdict(
            readers[0].totals(Selection(agent="x"))
        )
        assert reader.position(Selection(), "newest", "0" * 32) is None
        assert reader.known_ids([]) == set()


@pytest.mark.parametrize("order", get_args(Order))
def test_pages_are_in_the_same_order(readers, order):
    local, remote = readers
    page = local.summaries(Selection(), order, 60, 7)
    assert remote.summaries(Selection(), order, 60, 7) == page
    assert remote.position(Selection(), order, page[3].id) == 10


def test_whole_episodes_are_the_same(readers):
    """But for the edges that lead in from a later episode, which only that one's spans have."""
    local, remote = ({one.id: one for one in reader.episodes(Selection())} for reader in readers)
    assert remote.keys() == local.keys() == readers[1].known_ids([*local, "0" * 32])
    assert local
    for key, episode in local.items():
        own = {step.id for step in episode.steps}
        stated = {
            one for one in episode.lineage if (one.target if one.relation == "informs" else one.source) in own
        }
        assert set(remote[key].lineage) == stated
        assert replace(remote[key], lineage=()) == replace(episode, lineage=())


def test_show_and_diff(both):
    [episode] = both("list", "--task", "in a series")
    assert both("show", episode["id"][:8])["attempt_count"] == 3
    assert both("diff", episode["id"][:6])
    assert both("show", "last")["id"] == both("list", "--limit", 1)[0]["id"]


@pytest.mark.parametrize(
    "options", [(), ("--by", "agent,variant,model,day,label:team", "--latency-budget", 0.002)]
)
def test_report(cli, fleet, options):
    local, remote = (
        cli("--store", store, "report", *options, "--json").json for store in (fleet.local, fleet.url)
    )
    assert rounded(remote) == rounded(local | {"causes": []})
    assert local["episodes"] > 80


def test_why_finds_the_same_causes_and_offers_no_trial(cli, fleet):
    local, remote = (cli("--store", store, "why", "--json").json for store in (fleet.local, fleet.url))
    # Only the episodes of a local store can be forked.
    assert local["trial"]
    unchangeable = [cause | {"change": None, "needs_command": False} for cause in local["causes"]]
    assert rounded(remote) == rounded(local | {"trial": None, "causes": unchangeable})


@pytest.mark.parametrize("command", ["list", "why", "report", "lessons", "tune"])
def test_a_cause_is_refused_as_a_filter(cli, fleet, command):
    refused = cli("--store", fleet.url, command, "--cause", "error:typeerror")
    assert refused.code == 2
    assert "keeps no causes to filter by" in " ".join(refused.err.split())


def test_compare(both):
    assert both("compare", "plain", "reflective")["gained"] == 6


def test_check(both):
    limits = ["--max-stuck", "0%", "--min-pass-rate", "0.99", "--max-cost", "0.0001", "--max-p95", "0.00001"]
    found = both("check", *limits, "--max-reflection-share", "0.01", "--forbid", "false_approval")
    assert [(check["passed"], bool(check["episodes"])) for check in found["checks"]] == [(False, True)] * 6
    assert not found["passed"]


@pytest.mark.parametrize("filters", [(), ("--agent", "learner", "--verdict", "first_try")])
def test_lessons(cli, fleet, filters):
    command = ["lessons", "--limit", 0, *filters, "--json"]
    local, remote = (cli("--store", store, *command).json for store in (fleet.local, fleet.url))
    assert "saved no command" in remote["notes"][-1]
    assert rounded(remote) == rounded(local)
    assert local["recalls"] >= 4


def test_tune(both):
    assert both("tune", "--agent", "coder")


@pytest.mark.parametrize("form", [("--format", "episode-log"), ("--format", "csv", "--view", "attempts")])
def test_export(cli, fleet, form):
    local, remote = (
        cli("export", "--store", store, "--task", "task 3", "-o", "-", *form)
        for store in (fleet.local, fleet.url)
    )
    assert sorted(remote.out.splitlines()) == sorted(local.out.splitlines()) != []
