"""The text below the list, and the messages shown in place of an empty list."""

from collections.abc import Iterator

from rich.text import Text

from reflectrace.model import EpisodeSummary
from reflectrace.render import marks
from reflectrace.render.episode.listing import agent_name, task_title
from reflectrace.render.episode.outline import evidence, verdict_line
from reflectrace.render.episode.overview import STATUS_NOTES
from reflectrace.render.text import literal, one_line
from reflectrace.text.phrases import counted
from reflectrace_tui.widgets.bars import dotted, paragraph
from reflectrace_tui.widgets.headline import origin_line

READING = [Text(), Text("Reading the store…", "dim")]


def evidence_lines(episode: EpisodeSummary, width: int, height: int, quote: str = "") -> list[Text]:
    """`quote` shows the cause that the list is filtered by, and takes the place of the verdict's evidence."""
    status = STATUS_NOTES.get(episode.status)
    message = Text.assemble(
        (f"{status} " if status else "", marks.STATUS_STYLES[episode.status]),
        verdict_line(episode),
        (" (inferred)" if episode.inferred else "", "dim"),
        ": ",
        one_line(evidence(episode).plain, 1000),
    )
    if quote:
        message = Text.assemble(("The cause: ", "cyan"), one_line(quote, 1000))
    # The title leaves out a task that is a hash, which the filter still takes.
    task = one_line(episode.task or "")
    facts = dotted(
        literal(agent_name(episode)),
        "" if task in task_title(episode).plain else f"task {task}",
        counted(episode.span_count, "span"),
        "" if episode.usage.tokens is None else f"{marks.tokens(episode.usage)} tokens",
        "" if episode.duration_s is None else marks.duration(episode.duration_s),
        *(literal(one_line(f"{name}={value}", 40)) for name, value in episode.labels.items()),
    )
    facts.stylize("dim")
    findings = [Text(f"! {'  ! '.join(episode.finding_kinds)}", "yellow")] if episode.finding_kinds else []
    below = [*origin_line(episode, width), *findings]
    return [*paragraph(message, width, max(1, height - len(below))), *below, facts][:height]


def explained(title: str, message: str, width: int) -> list[Text]:
    return [Text(), Text(title, "bold"), Text(), *paragraph(Text(message), width)]


def none_in_window(store: str, window: str, width: int) -> list[Text]:
    message = (
        "To look further back, press / and type an age such as since:30d."
        " An agent sends each episode when it ends, if REFLECTRACE_OTLP is set to the collector's URL."
    )
    watching = paragraph(Text(f"Watching {one_line(store, 400)}", "dim"), width)
    return [*explained(f"No episodes in the last {window}", message, width), Text(), *watching]


def no_episodes(store: str, *, deleted: bool, width: int) -> Iterator[Text]:
    title = "The store was deleted" if deleted else "No episodes yet"
    yield from explained(
        title, "Record your agent in this folder. Its episodes show here as they happen.", width
    )
    yield from (Text(), Text("    reflectrace run -- python agent.py", "cyan"), Text())
    demo, load = ("reflectrace demo", "cyan"), ("reflectrace import FILE", "cyan")
    yield from paragraph(Text.assemble("Or try ", demo, ", or load a log with ", load, "."), width)
    yield from paragraph(Text(f"Watching {one_line(store, 400)}", "dim"), width)
