"""The step of an episode that shows a cause. For worker threads only."""

from collections.abc import Sequence

from reflectrace.analysis.causes.signals import Signal, signals_of
from reflectrace.analysis.tree import Tree
from reflectrace_tui.source import Source


def proof_in(source: Source, episode_id: str, causes: Sequence[str]) -> Signal | None:
    """The first place at which one of the causes shows. They are ids, as the filter takes them."""
    episode = source.episode(episode_id)
    wanted = [(cause if ":" in cause else f"finding:{cause}").split(":", 1) for cause in causes]
    for signal in signals_of(episode, Tree(episode.steps)):
        if any(kind == signal.kind and phrase in signal.phrases.split() for kind, phrase in wanted):
            return signal
    return None
