"""What `reflectrace run` adds to a program. As a script, it is that program: `running.py SHAPE REQUESTS`."""

import json
import random
import sys
import time

_SIZES = (1000, 10_000)
_CLIENTS = {"openai", "anthropic", "httpx", "httpx2", "aiohttp", "botocore", "grpc", "requests", "urllib3"}
_PROGRAM = "{}\nimport sys, time; print([time.process_time(), *sys.modules])"
_ROUNDS = 15


def start_up(scratch):
    import ast

    from processes import quickest, run

    under_run = ("-m", "reflectrace", "run", "--store", scratch / "start", "--", sys.executable)

    def report(*command):
        return ast.literal_eval(run(*command).out)

    for title, source in (("no client", ""), ("httpx", "import httpx"), ("openai", "import openai")):
        program = ("-c", _PROGRAM.format(source))
        jobs = {
            "plain": lambda program=program: report(*program)[0],
            "run": lambda program=program: report(*under_run, *program)[0],
        }
        least = quickest(jobs, _ROUNDS)
        added = _CLIENTS & (set(report(*under_run, *program)) - set(report(*program)))
        figure = f"{(least['run'] - least['plain']) * 1e3:+.0f} ms on {least['plain'] * 1e3:.0f}"
        yield "Start-up of the program", title, f"{figure}; clients added: {sorted(added) or 'none'}"

    def until_it_starts(*command):
        before = time.time()
        return float(run(*command, "-c", "import time; print(time.time())").out) - before

    least = quickest({"plain": until_it_starts, "run": lambda: until_it_starts(*under_run)}, _ROUNDS)
    yield (
        "Before the program starts",
        "the command itself",
        f"{(least['run'] - least['plain']) * 1e3:+.0f} ms",
    )


def growth(scratch):
    from processes import cli, run

    for shape in ("batch", "questions", "one-loop"):
        for size in _SIZES:
            store = scratch / f"{shape}-{size}"
            agent = run("running.py", shape, size, store)
            read = cli("status", "--store", store)
            each = f"{agent.json / size * 1e3:.2f} ms a request, {agent.peak_mb or 0:.0f} MB"
            yield (
                f"{shape}, {size:,} requests",
                each,
                f"analysis {read.cpu_seconds or read.seconds:.1f} s, {read.peak_mb or 0:.0f} MB",
            )


def _agent(shape, requests, store):
    """The model is a transport in the process, so all the time but httpx's own is ours."""
    import httpx

    import reflectrace as rt

    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlu", k=6)) for _ in range(5000)]

    def text(length):
        return " ".join(chance.choices(words, k=length))

    def answer(request):
        reply = f"NOT APPROVED. {text(30)}" if b"an editor" in request.content else text(80)
        choice = {"message": {"role": "assistant", "content": reply}}
        return httpx.Response(
            200, json={"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 9}}
        )

    def ask(system, prompt):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        reply = client.post("/v1/chat/completions", json={"model": "gpt-4o-mini", "messages": messages})
        return reply.json()["choices"][0]["message"]["content"]

    rt.configure(store=store)
    rt.instrument()
    client = httpx.Client(base_url="http://127.0.0.1", transport=httpx.MockTransport(answer))
    ask("Warm up.", "The first request loads the prices.")
    start = time.process_time()
    rounds = {"batch": 4, "questions": 0, "one-loop": requests // 2}[shape]
    for _ in range(requests // (2 * rounds or 1)):
        prompt = task = f"Write about {text(12)}."
        for _ in range(rounds):
            draft = ask("You are a poet.", prompt)
            prompt = f"{task}\nDraft: {draft}\nNotes: {ask('You are an editor.', draft)}"
        if not rounds:
            ask("You are a poet.", task)
    print(json.dumps(time.process_time() - start))


if __name__ == "__main__":
    _agent(sys.argv[1], int(sys.argv[2]), sys.argv[3])
