"""The lines that name an episode."""

from rich.text import Text

from reflectrace.model import EpisodeSummary
from reflectrace.render import marks
from reflectrace.render.episode.listing import agent_name
from reflectrace.render.episode.outline import verdict_line
from reflectrace.render.episode.tree import origin_sentence
from reflectrace.render.text import one_line
from reflectrace_tui.widgets.bars import clickable, dotted, spread

# The agent is named only while the task keeps this many cells.
_MIN_TASK_CELLS = 40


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
    left.append(one_line(episode.task or episode.id[:8]), "bold")
    status = Text("" if episode.status == "ok" else episode.status, marks.STATUS_STYLES[episode.status])
    right = dotted(Text(episode.rerun or "", "cyan"), status, verdict_line(episode))
    named = dotted(Text(agent_name(episode), "dim"), right)
    return spread(
        left, named if width - named.cell_len > min(left.cell_len, _MIN_TASK_CELLS) else right, width
    )
