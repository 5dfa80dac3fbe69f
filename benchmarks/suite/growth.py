"""How time and memory grow with the store, the run and the episode."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from processes import bytes_in, cli, quickest, run
from workloads import SPANS_AN_EPISODE

_WRITERS = 2


def agent(scratch):
    off = run("ours.py", "disabled").json
    yield "A disabled decorator adds", "off at import", f"{off['at_import'] * 1e6:.2f} µs"
    yield "A disabled decorator adds", "turned off later", f"{off['later'] * 1e6:.2f} µs"
    for episodes in (10_000, 100_000):
        peak = run("ours.py", "small_episodes", scratch / "small", episodes).peak_mb
        shutil.rmtree(scratch / "small")
        yield "The agent's peak memory", f"{episodes:,} episodes", _megabytes(peak)
    for rounds in (50, 200):
        sizes = run("ours.py", "journal", scratch / f"rounds-{rounds}", rounds).json
        yield (
            "Journal bytes, against the new text",
            f"{rounds} rounds",
            f"{sizes['journal'] / sizes['text']:.2f}x",
        )


def long_episode(scratch):
    for shape, tool_characters in (("with 40 KB tool results", 40_000), ("of drafts alone", 0)):
        seconds = {}
        for megabytes in (24, 240):
            path = scratch / f"long-{megabytes}"
            run("ours.py", "long_episode", path, megabytes, tool_characters)
            size, ran = bytes_in(path), cli("status", "--store", path)
            shutil.rmtree(path)
            seconds[megabytes] = ran.seconds
            figure = f"{ran.seconds / seconds[24]:.1f}x ({ran.seconds:.1f} s), {_megabytes(ran.peak_mb)}"
            yield "The first read of one episode", f"{size / 1e6:.0f} MB, {shape}", figure


def store(scratch, largest):
    sizes = (largest // 100, largest // 10, largest)
    stores = {spans: scratch / f"spans-{spans}" for spans in sizes}
    for spans, path in stores.items():
        with ThreadPoolExecutor() as pool:
            episodes = spans // SPANS_AN_EPISODE // _WRITERS + 1
            list(pool.map(lambda seed: run("ours.py", "record", path, episodes, seed), range(_WRITERS)))  # noqa: B023
        file, copy = scratch / "export.jsonl", scratch / "copy"
        for name, ran in (
            ("fold", cli("status", "--store", path)),
            ("export", cli("export", "--store", path, "--format", "reflectrace", "-o", file)),
            ("import", cli("import", file, "--store", copy)),
        ):
            yield (
                f"Peak memory of {name}",
                f"{spans:,} spans",
                f"{_megabytes(ran.peak_mb)} ({spans / ran.seconds:,.0f} spans/s)",
            )
        file.unlink(), shutil.rmtree(copy)

    commands = {
        "list": (sizes[0], lambda path: cli("list", "--store", path).seconds),
        "show": (sizes[0], lambda path: cli("show", "last", "--store", path).seconds),
        "The UI's first screen": (
            sizes[0],
            lambda path: run("ours.py", "first_screen", path).json["seconds"],
        ),
        "report": (sizes[1], lambda path: cli("report", "--store", path).seconds),
    }
    for name, (smaller, timed) in commands.items():
        seconds = quickest(
            {spans: lambda s=spans, t=timed: t(stores[s]) for spans in (smaller, largest)}, rounds=4
        )
        ratio = f"{seconds[largest] / seconds[smaller]:.2f}x ({seconds[largest]:.2f} s)"
        yield name, f"{largest:,} spans, against {smaller:,}", ratio


def _megabytes(peak):
    return "unknown here" if peak is None else f"{peak:.0f} MB"
