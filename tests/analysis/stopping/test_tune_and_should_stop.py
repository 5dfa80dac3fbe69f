"""From `import` through `tune` to `rt.should_stop` in a decorated loop."""

import json
import os
from unittest import mock

import pytest

import reflectrace as rt
from reflectrace.analysis.stopping.history import run_of
from reflectrace.analysis.stopping.policy import load_policy
from reflectrace.analysis.stopping.tradeoff import policy_stop, trade_off
from reflectrace.core.values import digest
from tests.analysis.stopping.loops import episode_of, fading, scored, simulated
from tests.support.commands import run_command
from tests.support.paths import SHARED

CORPUS = sorted(SHARED.glob("corpus/*.jsonl"))


def command(store, *arguments):
    with mock.patch.dict(os.environ, REFLECTRACE_STORE=str(store), COLUMNS="200"):
        return run_command(*arguments)


def store_of(folder, records):
    log = folder / "log.jsonl"
    log.write_text("\n".join(map(json.dumps, records)))
    assert command(folder / "store", "import", log).code == 0
    return folder / "store"


def live_stop(record, policy=None):
    """Plays a logged episode through the decorators. Gives the attempt after which the advice is to stop."""

    @rt.generate
    def write(number):
        return record["attempts"][number].get("output")

    @rt.critique
    def judge(number, draft):
        return rt.Review(
            **{key: record["attempts"][number].get(key) for key in ("passed", "score", "feedback")}
        )

    with rt.episode(agent=record["agent"], variant=record["variant"], task=record["task"]):
        for number in range(len(record["attempts"])):
            if judge(number, write(number)).passed is not False:
                break
            if rt.should_stop(policy=policy):
                return number + 1
    return None


@pytest.fixture(autouse=True)
def live_store(tmp_path, monkeypatch):
    monkeypatch.setenv("REFLECTRACE_STORE", str(tmp_path / "live"))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    odd = simulated(4, fading, agent="[red]\x1b[2J")
    return store_of(
        tmp_path_factory.mktemp("tune"), [*simulated(150, fading), *odd, {"attempts": scored(1, 2)}]
    )


def test_tune_prints_the_trade_off_and_its_policy_advises_a_live_loop(store, tmp_path):
    path = tmp_path / "policy.json"
    done = command(store, "tune", "--max-loss", "0.1", "-o", path)
    assert done.code == 0
    for part in ("Policy, limit 10%", "Best fixed cap", "[red]␛[2J *", "1 episode with no pass or fail"):
        assert part in done.out

    records = simulated(30, fading, seed=1)
    stops = [live_stop(record, path) for record in records]
    assert any(stops)
    assert stops == [policy_stop(load_policy(path), run_of(episode_of(record))) for record in records]


def test_json_follows_the_filters(store):
    result = json.loads(command(store, "tune", "--agent", "coder", "--json").out)
    assert (result["episodes"], result["path"], result["too_little_history"]) == (150, None, None)
    saved = result["policy"]["retries_saved"]
    assert saved["low"] < saved["share"] == saved["amount"] / result["futile_retries"] < saved["high"]
    assert result["policy"]["cost_usd_saved"] is None


def test_too_little_history_is_said_and_leaves_the_default_rule(store, tmp_path):
    done = command(store, "tune", "--task", "0-1", "-o", tmp_path / "policy.json")
    assert done.code == 0
    assert "Too little history" in done.out
    assert not load_policy(tmp_path / "policy.json").agents


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["--max-loss", "5"], "0.05 for 5%"), (["--agent", "typo"], "No episode matches")],
)
def test_bad_input_leaves_the_old_policy(store, tmp_path, arguments, complaint):
    path = tmp_path / "policy.json"
    path.write_text("old")
    done = command(store, "tune", "-o", path, *arguments)
    assert (done.code, path.read_text()) == (2, "old")
    assert complaint in done.err


@pytest.mark.skipif(not CORPUS, reason="needs the published logs")
def test_live_advice_on_real_logs_is_what_tune_measures(tmp_path):
    records = [json.loads(line) for path in CORPUS for line in path.read_bytes().splitlines()]
    records = [record for record in records if record["attempts"][0].get("passed") is False]
    held = [record for record in records if int(digest(record["task"]), 16) % 4 == 0]
    held_tasks = {record["task"] for record in held}
    path = tmp_path / "policy.json"
    store = store_of(tmp_path, [record for record in records if record["task"] not in held_tasks])
    measured = json.loads(command(store, "tune", "--json", "-o", path).out)
    for rule, least in (("default_rule", 0.38), ("policy", 0.45)):
        assert measured[rule]["retries_saved"]["share"] >= least
        assert measured[rule]["recoveries_lost"]["share"] <= 0.05

    policy, runs = load_policy(path), [run_of(episode_of(record)) for record in held]
    stops = [live_stop(record, path) for record in held]
    assert stops == [policy_stop(policy, run) for run in runs]
    assert trade_off(zip(runs, stops, strict=True)).retries_saved.value >= 0.45
