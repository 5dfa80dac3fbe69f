"""Turn the recording of unmarked code on and off, for the whole process."""

import os
from collections.abc import Callable, Iterable

from reflectrace.capture import interception, settings, steps
from reflectrace.core import faults
from reflectrace.core.errors import ReflectraceError
from reflectrace.core.numbers import number
from reflectrace.integrations import functions
from reflectrace.integrations.automatic import AutomaticEpisodes
from reflectrace.integrations.frameworks import loading
from reflectrace.integrations.options import VARIABLE, Options

# What `reflectrace run` or a parent process was told. It stays, unless `instrument` says otherwise.
_from_environment: Options | None = None


def instrument(
    agent: str | None,
    variant: str | None,
    kinds: str | Iterable[str],
    passes: str | None,
    pass_at: float | None,
) -> None:
    if pass_at is not None and number(pass_at) is None:
        raise ReflectraceError(f"pass_at= takes a number, not {pass_at!r}.")
    options = Options(agent, [kinds] if isinstance(kinds, str) else list(kinds), passes, number(pass_at))
    options.mapping()
    if _from_environment is not None:
        options = options.over(_from_environment)
    if settings.disabled():
        return
    settings.configure(variant=variant)
    os.environ.update(options.variables(os.environ))
    start(options)


def start_from_environment() -> None:
    global _from_environment
    with faults.guarded(f"start recording as {VARIABLE} asks"):
        if not settings.disabled():
            _from_environment = Options.from_json(os.environ[VARIABLE])
            start(_from_environment)


def start(options: Options | None) -> Callable[[], None]:
    """None turns it off. Returns a function that ends the open episodes, and puts back what was there before."""
    before = interception.automatic
    if isinstance(before, AutomaticEpisodes):
        before.close_all()
    steps.set_up()
    interception.automatic = AutomaticEpisodes(options) if options else None
    functions.mark(options or Options())
    if options is not None:
        loading.install()
        options.note("loaded")

    def stop() -> None:
        start(before.options if isinstance(before, AutomaticEpisodes) else None)

    return stop
