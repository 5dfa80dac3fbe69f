"""Results go to stdout. Progress and warnings go to stderr."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType

from reflectrace.render.text import safe

# Piped output has no terminal width, but columns need some limit.
_PIPED_WIDTH = 160


def stdout(*, soft_wrap: bool = False) -> Console:
    """With `soft_wrap`, Rich does not break long lines."""
    width = None if sys.stdout.isatty() or "COLUMNS" in os.environ else _PIPED_WIDTH
    return Console(width=width, markup=False, emoji=False, highlight=False, soft_wrap=soft_wrap)


def show(parts: Iterable[RenderableType], console: Console | None = None) -> None:
    console = console or stdout()
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    # Write it ourselves, since Rich exits with 1 when a reader such as `head` closes the pipe.
    sys.stdout.write(re.sub(r" +\n", "\n", captured.get()))


def say(sentence: str) -> None:
    print(safe(sentence))


def note(sentence: str) -> None:
    print(safe(sentence), file=sys.stderr)


def show_json(value: object) -> None:
    # ASCII, so that no control character in a trace reaches the terminal.
    print(json.dumps(value, indent=2, default=str))


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[..., None]]:
    """Gives a function of the amount done, the total and perhaps a new description. A terminal shows it as a bar."""
    if not sys.stderr.isatty():
        yield lambda *progress: None
        return
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(description)

    def advance(done: int, total: int, description: str | None = None) -> None:
        bar.update(task, completed=done, total=total or None, description=description)
        if done < total or not total:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
