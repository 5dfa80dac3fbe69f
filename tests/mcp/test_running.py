"""`replay` and `trial`, with a real agent's processes and a scripted model."""

import asyncio
import json
import os
import re
import threading

from reflectrace.core.values import TYPE
from tests.support.mcp_client import serving

# It prints, and reads its input: neither may touch the protocol.
AGENT = """
    import os, sys, httpx2
    import reflectrace as rt

    print("Starting", sys.stdin.read())

    @rt.generate
    def write(task):
        body = {"model": "m", "messages": [{"role": "user", "content": f"Be brief. {task}"}]}
        response = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
        return response.json()["choices"][0]["message"]["content"]

    @rt.critique
    def judge(draft):
        return draft == "good"

    @rt.episode
    def solve(task):
        return judge(write(task)) or judge(write(task))

    if __name__ == "__main__":
        solve("a")
"""


async def test_a_coding_agent_tries_a_fix(script, server, tmp_path):
    # A dollar a request. Two must be left for one to go out.
    os.environ["REFLECTRACE_PRICES"] = json.dumps({"m": [10_000, 0]})
    server.answer = lambda request: "good" if "Rhyme." in json.dumps(request) else "bad"
    script(AGENT), server.requests.clear()
    async with serving("--allow-run", "--max-cost", "5.5") as client:
        await takes_no_command_or_file(client, tmp_path)
        await replays_for_free(client, server, tmp_path / "script_0.py")
        await runs_a_trial(client, server)
        await keeps_to_the_sum_when_calls_overlap_and_are_cancelled(client, server)


async def takes_no_command_or_file(client, tmp_path):
    tools = {tool.name: tool for tool in (await client.session.list_tools()).tools}
    assert [name for name, tool in tools.items() if not tool.annotations.read_only_hint] == [
        "replay",
        "trial",
    ]
    for name in ("command", "baseline", "allow_network", "write_memory", "store"):
        assert "no argument" in await client.refused("trial", add_instruction="x", **{name: "x"})
        assert "no argument" in await client.refused("replay", episode="last", **{name: "x"})
    assert "start of an id" in await client.refused("replay", episode=str(tmp_path / "script_0.py"))
    assert "may not have the key" in await client.refused("trial", output=json.dumps({TYPE: "agent:Other"}))
    assert "`add_instruction`" in await client.refused("trial")
    assert "nothing was run" in await client.refused("trial", add_instruction="x", page=2)


async def replays_for_free(client, server, source):
    same = await client.ask("replay", episode="last")
    assert ("gave the same result" in same.note, "Compared 2 requests" in same.data) == (True, True)
    recorded = source.read_text()
    source.write_text(recorded.replace("brief", "short"))
    changed = await client.ask("replay", episode="last")
    source.write_text(recorded)
    assert ("diverged" in changed.note, "[-brief-]{+short+}" in changed.data) == (True, True)
    assert not server.requests


async def runs_a_trial(client, server):
    origin = (await client.ask("list_episodes", order="oldest")).data.splitlines()[1].split()[0]
    for about in ({}, {"episode": origin}):
        advised = re.search(r"trial\((.+)\)", (await client.ask("why", **about)).data)[1]
        estimate = await client.ask(
            "trial", **dict(re.findall(r'(\w+)="([^"]+)"', advised)), estimate_only=True
        )
        assert ("about $2.00" in estimate.data, server.requests) == (True, [])
    progress = []

    async def note(done, total, message):
        progress.append((done, total))

    result = await client.ask("trial", add_instruction="Rhyme.", on_progress=note)
    assert re.search(r"changed +1 of 1 .*\nunchanged +0 of 1", result.data)
    assert "$3.50 is left" in result.note
    assert progress == [(0, 2), (2, 2)]
    episode, other = re.search(r'diff\(episode="(\w+)", other="(\w+)"\)', result.data).groups()
    assert "good" in (await client.ask("diff", episode=episode, other=other)).data


async def keeps_to_the_sum_when_calls_overlap_and_are_cancelled(client, server):
    asked, released = threading.Event(), threading.Event()
    server.answer = lambda request: (asked.set(), released.wait(60), "bad")[-1]
    first = asyncio.create_task(client.call("trial", add_instruction="Wait.", runs=5))
    assert await asyncio.to_thread(asked.wait, 60)
    second = asyncio.create_task(client.ask("trial", add_instruction="Other.", max_cost=100))
    assert "stuck" in (await client.ask("list_episodes")).note
    first.cancel()
    # Its turn comes only once the first has ended, whose lost request stays charged with what was held for it.
    result = await second
    released.set()
    assert ("stopped early" in result.data, "$1.50 is left" in result.note) == (True, True)
    assert ("--" in result.text, len(server.requests)) == (False, 3)
