"""Ask which two variants to compare."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from rich.text import Text
from textual.app import App

from reflectrace.core.errors import ReflectraceError
from reflectrace.render.text import one_line
from reflectrace.store.selection import Selection
from reflectrace.text.phrases import counted
from reflectrace_tui.source import Source
from reflectrace_tui.widgets.picker import Picker


@dataclass(frozen=True, slots=True)
class Variant:
    name: str
    # How many episodes each agent has of it.
    episodes: Mapping[str | None, int]

    def row(self) -> Text:
        agents = one_line(", ".join(filter(None, self.episodes)), 24)
        about = " · ".join(filter(None, (agents, counted(sum(self.episodes.values()), "episode"))))
        return Text.assemble(one_line(self.name, 32), (f"  {about}", "dim"))


def variants_in(source: Source, selection: Selection) -> list[Variant]:
    """Those of one agent stand together. For worker threads only."""
    with (
        source.reading() as reader,
        reader.aggregates(replace(selection, variant=None, reruns=False)) as sums,
    ):
        tallies = sums.tallies(("variant", "agent"))
    found = [
        Variant(name, {group[1]: tallies[group].counts.episodes for group in groups})
        for name, groups in groupby(tallies, lambda group: group[0])
        if name is not None
    ]
    if len(found) < 2:
        raise ReflectraceError(
            f"Comparing takes two variants, and these episodes have {'one' if found else 'none'}."
            " Name them with rt.episode(variant=) or REFLECTRACE_VARIANT."
        )
    return sorted(found, key=lambda variant: min(agent or "" for agent in variant.episodes))


def ask_for_two(
    app: App[None], variants: Sequence[Variant], given: str | None, chosen: Callable[[str, str], None]
) -> None:
    """Asks only what is open: `given` is A, and a choice of one is no choice."""

    def ask_for_b(a: Variant) -> None:
        others = [other for other in variants if other is not a]
        others.sort(key=lambda other: other.episodes.keys().isdisjoint(a.episodes))
        if len(others) == 1:
            chosen(a.name, others[0].name)
        else:
            rows = [other.row() for other in others]
            app.push_screen(Picker("B: the variant on trial", rows, lambda b: chosen(a.name, others[b].name)))

    if first := next((variant for variant in variants if variant.name == given), None):
        ask_for_b(first)
    else:
        rows = [variant.row() for variant in variants]
        app.push_screen(Picker("A: the variant to compare against", rows, lambda a: ask_for_b(variants[a])))
