"""One episode as a file in the working folder. For worker threads only."""

from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from reflectrace.core.errors import ReflectraceError
from reflectrace.store.copying import as_local
from reflectrace.store.selection import Selection
from reflectrace_exporters.files import destination
from reflectrace_exporters.formats import DEFAULT, FORMATS, Format
from reflectrace_exporters.outgoing import OutgoingEpisodes
from reflectrace_tui.source import Source


@dataclass(frozen=True, slots=True)
class Choice:
    """A row of the export menu."""

    format: Format
    purpose: str
    content: bool = True

    @property
    def ending(self) -> str:
        if self.format.is_table:
            return f".steps{self.format.ending}"
        return self.format.ending if self.content else f".no-content{self.format.ending}"


CHOICES = [Choice(offered, offered.purpose) for offered in FORMATS.values() if offered.purpose]
CHOICES.insert(1, Choice(DEFAULT, "without the agent's text", content=False))


def export(source: Source, episode_id: str, choice: Choice) -> Path:
    """No file is replaced: a name that is taken gets a number."""
    suffixes = chain([""], (f"-{number}" for number in count(2)))
    paths = (Path.cwd() / f"episode-{episode_id[:8]}{suffix}{choice.ending}" for suffix in suffixes)
    path = next(path for path in paths if not path.exists() and not path.is_symlink())
    with source.reading() as reader, as_local(reader, Selection(ids=[episode_id])) as (local, chosen):
        outgoing = OutgoingEpisodes(local, chosen, content=choice.content)
        if not outgoing.episode_count:
            raise ReflectraceError(f"Episode {episode_id[:8]} is no longer in the store.")
        destination.write(path, choice.format.chunks(outgoing, "steps"))
    return path
