import asyncio
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

import reflectrace as rt

START_METHODS = [method for method in ("fork", "spawn") if method in multiprocessing.get_all_start_methods()]
TOOLS_BY_TASK = """SELECT task, list(output ORDER BY output) FROM steps LEFT JOIN episodes e ON e.id = episode_id
    WHERE kind = 'tool' GROUP BY task"""


@rt.tool
def echo(text):
    return text


async def test_hundreds_of_episodes_at_once_do_not_mix():
    @rt.tool
    async def fetch(task):
        await asyncio.sleep(0)
        return task

    shared_block = rt.plan()

    @rt.episode
    async def solve(task):
        async with shared_block:
            await asyncio.gather(fetch(task), fetch(task), asyncio.to_thread(echo, task))

    await asyncio.gather(*(solve(f"t{n}") for n in range(300)))
    store = rt.open_store()
    assert dict(store.sql(TOOLS_BY_TASK)) == {f"t{n}": [f"t{n}"] * 3 for n in range(300)}
    assert store.sql("SELECT DISTINCT status FROM steps") == [("ok",)]


async def test_cancellation_comes_through_and_ends_the_steps(last):
    begun = asyncio.Event()

    @rt.generate
    async def forever():
        begun.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(rt.episode(forever)())
    await begun.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [(step.status, step.error) for step in last().steps] == [("error", "CancelledError")] * 2


def test_pool_threads_work_for_the_episode_that_submitted_and_no_other():
    with ThreadPoolExecutor(1) as pool:
        solve = rt.episode(lambda task: [pool.submit(echo, task).result(), *pool.map(echo, [task])])
        solve("a")
        solve("b")
        pool.submit(echo, "nobody's").result()
    assert dict(rt.open_store().sql(TOOLS_BY_TASK)) == {"a": ["a", "a"], "b": ["b", "b"], None: ["nobody's"]}


def test_many_threads_in_one_episode(last):
    with rt.episode(), ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(echo, [f"{n} " * 40 for n in range(400)]))
    assert sorted(step.output for step in last().steps[1:]) == sorted(texts)


@pytest.mark.parametrize("method", START_METHODS)
def test_process_pools_work_for_the_episode_that_submitted(script, method):
    script(
        """
        import multiprocessing, sys
        from concurrent.futures import ProcessPoolExecutor
        import reflectrace as rt

        @rt.tool
        def echo(text):
            return text

        @rt.episode
        def solve(task):
            return echo(task)

        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            with rt.episode(task="first"):
                pool, executor = context.Pool(1), ProcessPoolExecutor(1, context)
                pool.map(echo, ["1"])
                executor.submit(echo, "2").result()
            with rt.episode(task="second"):
                pool.apply(echo, ["3"])
                list(pool.imap(echo, ["4"]))
                executor.submit(echo, "5").result()
            pool.apply(echo, ["6"])
            pool.map(solve, ["7", "8"])
            pool.terminate()
        """,
        method,
    )
    store = rt.open_store()
    expected = {"first": ["1", "2"], "second": ["3", "4", "5"], None: ["6"], "7": ["7"], "8": ["8"]}
    assert dict(store.sql(TOOLS_BY_TASK)) == expected
    assert store.sql("SELECT DISTINCT status FROM steps") == [("ok",)]


@pytest.mark.skipif("fork" not in START_METHODS, reason="no fork here")
def test_forking_among_busy_threads_loses_nothing_and_does_not_hang(script, last):
    script("""
        import os, threading, warnings
        import reflectrace as rt
        warnings.simplefilter("ignore")
        echo, done = rt.tool(lambda text: text, name="echo"), threading.Event()

        def busy():
            while not done.wait(0.001):
                rt.tool(len)("noise")

        @rt.episode
        def solve():
            for n in range(15):
                if (child := os.fork()) == 0:
                    echo(n)
                    if n:
                        os._exit(0)
                    return "the child leaves the episode too"
                os.waitpid(child, 0)
            return "the parent's result"

        parent = os.getpid()
        threading.Thread(target=busy, daemon=True).start()
        solve()
        os._exit(0)
    """)
    episode = last()
    assert [step.output for step in episode.steps if step.name == "echo"] == list(range(15))
    assert (episode.status, episode.output) == ("ok", "the parent's result")


def test_an_episode_inside_another_has_its_own_id_in_the_same_trace():
    with rt.episode(agent="outer"):
        with rt.episode(agent="inner"):
            echo("in")
        echo("out")
    store = rt.open_store()
    outer, inner = (store.episode(store.episodes(agent=name)[0].id) for name in ("outer", "inner"))
    assert [step.output for step in (outer.steps[1], inner.steps[1])] == ["out", "in"]
    assert inner.steps[0].trace_id == outer.steps[0].trace_id
