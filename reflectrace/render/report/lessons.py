"""The sections of `lessons`."""

from collections.abc import Iterator
from dataclasses import replace

from reflectrace.analysis.reporting.lessons import STALE_EPISODES, Flag, Lesson, LessonReport
from reflectrace.analysis.reporting.wording import count_of, percent, whole, with_interval
from reflectrace.render.document.parts import Command, Paragraph, Section, closing, opening
from reflectrace.render.episode.listing import SHORT_ID
from reflectrace.render.text import one_line
from reflectrace.text.phrases import counted

_TEXT_WIDTH, _CRITIQUE_WIDTH = 320, 140


def lesson_sections(report: LessonReport, scope: str = "") -> list[Section]:
    shown = len(report.lessons)
    facts = [
        scope,
        "flagged lessons first, then the most recalled",
        f"{shown:,} of {report.count:,}; --limit 0 shows all" if shown < report.count else "",
    ]
    head = opening("Lessons", " · ".join(filter(None, facts)), report.summary)
    return [head, *map(lesson_section, report.lessons), *closing(report.notes)]


def lesson_parts(lesson: Lesson, characters: int) -> list[Paragraph]:
    return [
        Paragraph(one_line(lesson.text, characters), verbatim=True),
        *(
            Paragraph(_why(flag, lesson), "red" if flag == "with_failure" else "yellow")
            for flag in lesson.flags
        ),
        *(Paragraph(fact, "dim") for fact in _facts(lesson)),
    ]


def lesson_section(lesson: Lesson) -> Section:
    parts = [replace(part, indented=True) for part in lesson_parts(lesson, _TEXT_WIDTH)]
    if lesson.fork:
        parts.append(Command(lesson.fork, indented=True))
    return Section(lesson.id + (" (removed)" if lesson.removed else ""), parts)


def _why(flag: Flag, lesson: Lesson) -> str:
    reasons = {
        "with_failure": "attempts that had it passed clearly less often than others",
        "never_recalled": "later attempts were made, and none was given it",
        "near_duplicate": f"it rewords {lesson.duplicate_of}",
        "stale": f"not recalled in its agent's latest {STALE_EPISODES} episodes",
    }
    return f"! {flag}: {reasons[flag]}"


def _facts(lesson: Lesson) -> Iterator[str]:
    use = [counted(lesson.writes, "write"), counted(lesson.recalls, "recall")]
    if lesson.recalls:
        use.append(
            "prompts not recorded" if lesson.in_prompt is None else f"{lesson.in_prompt:,} reached a prompt"
        )
    if lesson.prompt_tokens:
        use.append(f"about {whole(lesson.prompt_tokens)} prompt tokens")
    yield " · ".join(use)
    if passing := lesson.pass_rate:
        without = (
            "" if lesson.pass_rate_without is None else f"; without it, {percent(lesson.pass_rate_without)}"
        )
        yield f"Attempts with it passed {count_of(passing)}, {with_interval(passing, percent)}{without}"
    if source := lesson.source:
        attempt = f", attempt {source.attempt}" if source.attempt else ""
        critique = f', after "{one_line(source.critique, _CRITIQUE_WIDTH)}"' if source.critique else ""
        yield f"From {source.episode[:SHORT_ID]}{attempt}{critique}"
    else:
        yield "The step that wrote it is not in this store"
