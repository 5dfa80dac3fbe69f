"""What is known to be impossible is refused with its reason, before any command starts."""

import json
import re
import sys

import pytest

import reflectrace as rt
from tests.support.model_server import ask

CONVENTIONS = [
    {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "solve"},
    {"openinference.span.kind": "AGENT", "input.value": "task"},
    {"traceloop.span.kind": "workflow"},
    {},
]


@pytest.mark.parametrize("attributes", CONVENTIONS)
def test_an_imported_trace_starts_no_command(attributes, cli, tmp_path):
    def span(number, attributes, **more):
        listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
        times = {"startTimeUnixNano": str(10**18 + number), "endTimeUnixNano": str(10**18 + 9 - number)}
        return {
            "traceId": "a" * 32,
            "spanId": str(number) * 16,
            "name": "run",
            "attributes": listed,
            **times,
            **more,
        }

    request = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
    spans = [span(1, attributes), span(2, request, parentSpanId="1" * 16)]
    file, mark = tmp_path / "trace.json", tmp_path / "ran"
    file.write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
    cli("import", file)
    command = ["--", sys.executable, "-c", f"open({str(mark)!r}, 'w')"]
    for arguments in (["replay", "last"], ["replay", file, *command], ["fork", "last", *command]):
        refused = cli(*arguments)
        assert (refused.code, "another instrumentation" in refused.err) == (2, True)
        assert "python agent.py" not in refused.err
    with pytest.raises(rt.ReflectraceError, match="another instrumentation"):
        rt.replay("last")
    assert not mark.exists()


@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "out.pb"])
def test_our_own_export_replays_once_imported(name, client, server, record, cli, tmp_path):
    solve = rt.episode(lambda task: rt.tool(str.upper)(rt.generate(ask)(client, task)))
    result, origin = record(solve, "a")
    assert cli("export", origin, "-o", tmp_path / name).code == 0
    assert cli("import", tmp_path / name, "--store", tmp_path / "other").code == 0
    with rt.replay("last", store=tmp_path / "other"):
        assert solve("a") == result
    assert server.requests == []


def test_an_episode_that_is_still_running():
    with rt.episode(), pytest.raises(rt.ReflectraceError, match="still running"):
        rt.replay("last")


def test_every_step_that_show_prints_can_be_forked_at_or_says_why_not(client, record, cli):
    @rt.generate
    def write():
        rt.usage("m", 1, 1)
        return "draft"

    @rt.episode
    def solve():
        rt.plan(ask)(client, "plan"), write(), rt.review(passed=False), rt.tool(str)("x"), rt.outcome(False)

    origin = record(solve)[1]
    said = []
    for step_id in re.findall(r"^([0-9a-f]{6}) ", cli("show", origin).out, re.MULTILINE):
        try:
            fork = rt.fork(origin, step_id)
        except rt.ReflectraceError as error:
            stated_by, nearest = re.search(r"rt\.(\w+)\(\).* is (\w{6})\.", str(error)).groups()
            fork = rt.fork(origin, nearest)
            said.append(stated_by)
        with fork:
            solve()
    assert sorted(said) == ["outcome", "review", "usage"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"model": "large"}, "change the model in your code"),
        ({"add_lesson": "Try."}, r'@rt.memory\("read"\)'),
        ({"drop_reflection": True}, "no reflection to drop"),
    ],
)
def test_a_change_for_which_the_agent_has_no_step(change, said, record, cli):
    solve = rt.episode(lambda: rt.generate(lambda: rt.usage("m", 1, 1))())
    origin = record(solve)[1]
    with pytest.raises(rt.ReflectraceError, match=said):
        rt.fork(origin, **change).trial(lambda: pytest.fail("the trial started"), runs=1)
    [(name, value)] = change.items()
    option = [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
    refused = cli("fork", origin, *option, "--", "no-such-command")
    assert (refused.code, bool(re.search(said, refused.err))) == (2, True)
