"""The lines that name an episode."""

from rich.text import Text

from reflectrace.model import EpisodeSummary
from reflectrace.render import marks
from reflectrace.render.episode.listing import SHORT_ID, agent_name, task_title
from reflectrace.render.episode.outline import verdict_line
from reflectrace.render.episode.tree import origin_sentence
from reflectrace_tui.widgets.bars import clickable, dotted, spread

# The agent is named only while the task keeps this many cells.
_MIN_TASK_CELLS = 56


def origin_line(episode: EpisodeSummary, width: int) -> list[Text]:
    """For a replay or fork: of what, and the keys that lead there."""
    if not episode.rerun:
        return []
    keys = Text("  ").join(
        clickable(Text.assemble((key, "bold blue"), f" {does}"), action)
        for key, does, action in (("O", "origin", "origin"), ("D", "diff with it", "diff_origin"))
    )
    return [spread(Text(f"↳ {origin_sentence(episode)}", "cyan"), keys, width)]


def episode_headline(episode: EpisodeSummary | None, screen: str, width: int) -> Text:
    left = Text.assemble(clickable(Text("‹ ", "dim"), "back"), (f"{screen}  ", "bold magenta"))
    if episode is None:
        return left
    left.append(Text.assemble(task_title(episode) or episode.id[:SHORT_ID], style="bold"))
    status = Text("" if episode.status == "ok" else episode.status, marks.STATUS_STYLES[episode.status])
    damaged = Text("damaged" if episode.damaged else "", "bold red")
    inferred = Text("inferred" if episode.inferred else "", "italic")
    right = dotted(Text(episode.rerun or "", "cyan"), status, damaged, verdict_line(episode), inferred)
    named = dotted(Text(agent_name(episode), "dim"), right)
    return spread(
        left, named if width - named.cell_len > min(left.cell_len, _MIN_TASK_CELLS) else right, width
    )
