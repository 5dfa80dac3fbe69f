"""Jobs that only reflectrace has: `ours.py JOB ARGUMENT...`. Prints its figures as JSON."""

import asyncio
import json
import os
import sys
import time
import timeit
from pathlib import Path

from processes import bytes_in
from workloads import Texts, resending_agent

import reflectrace as rt


def record(store, episodes, seed=0):
    rt.configure(store=store)
    solve = resending_agent(Texts(int(seed)), rt.episode, rt.generate, rt.tool, rt.critique)
    for number in range(int(episodes)):
        solve(f"task {seed}/{number}")


def journal(store, rounds):
    """The journal's size, and that of the text that was new."""
    rt.configure(store=store)
    texts, sizes = Texts(), []

    def counted(size):
        sizes.append(size)
        return texts(size)

    resending_agent(counted, rt.episode, rt.generate, rt.tool, rt.critique, int(rounds))("task")
    return {"journal": bytes_in(Path(store) / "journal"), "text": sum(sizes)}


def long_episode(store, megabytes, tool_characters):
    """One episode of rejected 5 KB drafts, with a journal of about this size."""
    rt.configure(store=store)
    texts = Texts()
    write, judge = (
        rt.generate(lambda feedback: texts(5000)),
        rt.critique(lambda draft: "NOT APPROVED. " + texts(386)),
    )
    tool_characters = int(tool_characters)
    read = rt.tool(lambda page: texts(tool_characters))
    with rt.episode(task="long"):
        feedback = None
        for page in range(int(megabytes) * 1_000_000 // (6800 + tool_characters * 21 // 20)):
            if tool_characters:
                read(page)
            feedback = judge(write(feedback))


def small_episodes(store, episodes):
    rt.configure(store=store)
    write, judge = rt.generate(lambda task: f"a draft for {task}"), rt.critique(lambda draft: False)
    solve = rt.episode(lambda task: judge(write(task)) or judge(write(task)))
    for number in range(int(episodes)):
        solve(f"task {number}")


def disabled():
    """What the decorator adds to a call, when tracing was off at import and when it was turned off later."""

    def bare(text):
        return text

    late = rt.generate(bare)
    os.environ["REFLECTRACE_DISABLED"] = "1"
    seconds = [
        min(timeit.repeat(lambda f=f: f("x"), number=100_000, repeat=7)) / 1e5
        for f in (bare, rt.generate(bare), late)
    ]
    return {"at_import": max(0, seconds[1] - seconds[0]), "later": seconds[2] - seconds[0]}


def first_screen(store):
    from reflectrace_tui.app import ReflectraceApp

    async def wait_for_rows():
        async with ReflectraceApp(Path(store)).run_test(size=(120, 40)) as pilot:
            while (
                "task&#160;" not in pilot.app.export_screenshot().partition("verdict")[2].partition("age")[2]
            ):
                await pilot.pause(0.01)
            return time.perf_counter()

    start = time.perf_counter()
    return {"seconds": asyncio.run(asyncio.wait_for(wait_for_rows(), 120)) - start}


if __name__ == "__main__":
    jobs = {
        job.__name__: job for job in (record, journal, long_episode, small_episodes, disabled, first_screen)
    }
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
