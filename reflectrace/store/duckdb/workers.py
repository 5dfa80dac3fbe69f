"""Analyse units on the machine's other cores.

The workers are plain child processes, since `multiprocessing` would run the caller's script again in each. They
end when their pipe closes, so a reader that is killed leaves none behind.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Self

from reflectrace.store.duckdb.rows import Analysed, Job, analysed
from reflectrace.store.duckdb.units import Unit

# Starting a worker takes as long as analysing about this many spans, so less work than that gets none.
SPANS_A_WORKER = 4000
# The reader's own share of the work cannot keep more than this many busy.
_MOST_WORKERS = 6
_UNITS_A_MESSAGE = 8
# A larger unit is analysed where it is, since sending it would double its memory.
_MOST_CHARACTERS = 4_000_000

_START = "import sys; sys.path[:] = sys.argv[1:]; from reflectrace.store.duckdb.workers import serve; serve()"
# With these, importing reflectrace would start to record or to replay.
_NOT_INHERITED = ("REFLECTRACE_RUN", "REFLECTRACE_RERUN")


class Workers:
    """Without `spans`, or with few, there are none. Whatever a worker does not deliver is left to the caller."""

    def __init__(self, spans: int = 0) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        count = min(cores, _MOST_WORKERS, spans // SPANS_A_WORKER)
        # A frozen program's `sys.executable` is no Python.
        self._to_start = count if count > 1 and not getattr(sys, "frozen", False) else 0
        self._processes: list[subprocess.Popen[bytes]] = []
        self._idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
        self._threads = ThreadPoolExecutor(self._to_start or 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for process in self._processes:
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes:
            with suppress(OSError), process:
                pass  # closes its pipes, and waits for it

    def start(self, jobs: Sequence[Job]) -> Callable[[int], Analysed | None]:
        """Gives a function that waits for the result of a unit, by its number."""
        small = [job for job in jobs if _is_small(job.unit)]
        if len(small) > _UNITS_A_MESSAGE:
            self._start_processes()
        futures: dict[int, Future[dict[int, Analysed]]] = {}
        for first in range(0, len(small) if self._processes else 0, _UNITS_A_MESSAGE):
            some = small[first : first + _UNITS_A_MESSAGE]
            futures |= dict.fromkeys((job.unit.number for job in some), self._threads.submit(self._ask, some))
        return lambda number: futures[number].result().get(number) if number in futures else None

    def _start_processes(self) -> None:
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        command, pipe = [sys.executable, "-c", _START, *map(str, sys.path)], subprocess.PIPE
        while self._to_start:
            self._to_start -= 1
            with suppress(OSError):
                process = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe)
                self._processes.append(process)
                self._idle.put(process)

    def _ask(self, jobs: Sequence[Job]) -> dict[int, Analysed]:
        process = self._idle.get()
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            process.stdin.write(pickle.dumps(jobs))
            process.stdin.flush()
            return dict(pickle.load(process.stdout))
        except Exception:
            process.kill()
            return {}
        finally:
            self._idle.put(process)


def _is_small(unit: Unit) -> bool:
    characters = sum(len(line.get("text", "")) for line in unit.texts.values())
    return len(unit.spans) <= SPANS_A_WORKER and characters <= _MOST_CHARACTERS


def serve() -> None:
    # The analysis makes millions of small objects and no cycles.
    gc.set_threshold(50_000)
    # The reader meets any fault again when it does the work itself, and reports it once.
    os.environ["REFLECTRACE_STRICT"] = "1"
    with suppress(Exception, KeyboardInterrupt):
        while True:
            jobs: Sequence[Job] = pickle.load(sys.stdin.buffer)
            results = []
            for job in jobs:
                with suppress(Exception):
                    results.append((job.unit.number, analysed(job)))
            sys.stdout.buffer.write(pickle.dumps(results))
            sys.stdout.buffer.flush()
