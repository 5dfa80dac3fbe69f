"""A document as HTML with no script, which asks the network for nothing: a whole file, or a part of a notebook."""

import html
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import groupby
from math import ceil, floor, log10

from rich.console import Console
from rich.style import Style
from rich.text import Text

from reflectrace.analysis.reporting.wording import with_interval
from reflectrace.render.document.parts import (
    Bar,
    Cell,
    Chart,
    Drawing,
    Paragraph,
    Part,
    Section,
    Series,
    Table,
)
from reflectrace.render.text import safe

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_COLOURS = ("blue", "yellow", "green", "magenta", "cyan", "red")
# A chart's size, and the box of its plot, in the units of its SVG.
_WIDTH, _HEIGHT = 480, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 468, 10, 212
_TICKS, _MOST_LABELS = 4, 15


def html_page(sections: Sequence[Section]) -> str:
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,">
<title>{_text(sections[0].title)}</title>
<style>
{_style("page")}{_style("document")}</style>
</head>
<body>
{_body(sections)}
<footer>Made by reflectrace. Ranges in brackets, bands and whiskers are 95% intervals.</footer>
</body>
</html>
"""


def html_fragment(sections: Sequence[Section]) -> str:
    """For a page that is not ours: its styles apply only inside it, and it takes that page's colours."""
    scoped = re.sub(
        r"(?m)^([^{\n]+)(?=\{)",
        lambda rule: ", ".join(f"div.reflectrace {selector.strip()}" for selector in rule[1].split(",")),
        _style("document"),
    )
    # Without these classes, Jupyter would typeset whatever stands between two dollar signs as mathematics.
    classes = "reflectrace tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><style>{scoped}{_style("notebook")}</style>\n{_body(sections)}</div>'


def _style(name: str) -> str:
    return files("reflectrace.render.document").joinpath(f"{name}.css").read_text(encoding="utf-8")


def _body(sections: Sequence[Section]) -> str:
    return "\n".join(_section(section, "h2" if index else "h1") for index, section in enumerate(sections))


def _text(text: str) -> str:
    return html.escape(safe(text))


def _section(section: Section, heading: str) -> str:
    parts = []
    for charts, group in groupby(section.parts, lambda part: isinstance(part, Chart)):
        drawn = "\n".join(map(_part, group))
        parts.append(f'<div class="charts">{drawn}</div>' if charts else drawn)
    return "\n".join([f"<section><{heading}>{_text(section.title)}</{heading}>", *parts, "</section>"])


def _part(part: Part) -> str:
    match part:
        case Paragraph():
            text = f"<code>{_text(part.text)}</code>" if part.verbatim else _text(part.text)
            layout = " listed" if part.listed else " indented" if part.indented else ""
            return f'<p class="{part.style}{layout}">{text}</p>'
        case Table():
            return _table(part)
        case Chart():
            return _chart(part)
        case Drawing():
            console = Console(force_jupyter=False)
            lines = "\n".join(_line(line, console) for line in part.lines)
            title = f"<summary>{_text(part.title)}</summary>"
            return f"<details{' open' if part.unfolded else ''}>{title}<pre>{lines}</pre></details>"


def _table(table: Table) -> str:
    head = "".join(f"<th>{_text(name)}</th>" for name in table.headings)
    rows = "\n".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in table.rows)
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>\n{rows}</tbody></table></div>'


def _cell(cell: Cell | Bar) -> str:
    if isinstance(cell, Bar):
        drawn = f'<i style="width:{cell.length:.1%}"></i>'
        if cell.low is not None and cell.high is not None:
            drawn += f'<b style="left:{cell.low:.1%};width:{cell.high - cell.low:.1%}"></b>'
        return f'<td><span class="bar {cell.style}">{drawn}</span></td>'
    text = f"<code>{_text(cell.text)}</code>" if cell.verbatim else _text(cell.text)
    aside = f" <small>({_text(cell.aside)})</small>" if cell.aside else ""
    return f'<td class="{cell.style}">{text}{aside}</td>'


def _line(line: Text, console: Console) -> str:
    spans = []
    for text, style, _ in line.render(console):
        whole = console.get_style(line.style) + (style or Style())
        names = [name for name in ("bold", "dim", "underline", "strike") if getattr(whole, name)]
        names += [whole.color.name] if whole.color and whole.color.name in _COLOURS else []
        spans.append(f'<span class="{" ".join(names)}">{_text(text)}</span>' if names else _text(text))
    return "".join(spans)


def _chart(chart: Chart) -> str:
    ticks = [0, 0.25, 0.5, 0.75, 1] if chart.shares else _ticks(chart)
    count = max(len(series.points) for series in chart.series)
    xs = [_LEFT + (_RIGHT - _LEFT) * (index + 0.5) / count for index in range(count)]
    marks = []
    for tick in ticks:
        y = _height(tick, ticks)
        marks.append(f'<path class="grid" d="M{_LEFT} {y}H{_RIGHT}"/>')
        marks.append(
            f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{_text(chart.formatter(tick))}</text>'
        )
    for index in range(0, count, ceil(count / _MOST_LABELS)):
        marks.append(f'<text x="{xs[index]:.1f}" y="{_BOTTOM + 16}">{index + 1}</text>')
    marks.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 4}">attempt</text>')
    legend = []
    for series, colour in zip(chart.series, _COLOURS, strict=False):
        if not any(series.points):
            continue
        marks.append(f'<g class="{colour}">{"".join(_series(chart, series, xs, ticks))}</g>')
        legend.append(f'<span><span class="{colour}">●</span> {_text(series.name)}</span>')
    title = _text(chart.title)
    return (
        f'<figure><figcaption>{title}</figcaption><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img"'
        f' aria-label="{title}">{"".join(marks)}</svg>'
        + (f'<div class="legend">{" ".join(legend)}</div>' if len(chart.series) > 1 else "")
        + "</figure>"
    )


def _series(chart: Chart, series: Series, xs: Sequence[float], ticks: Sequence[float]) -> Iterator[str]:
    known = [(round(x, 1), point) for x, point in zip(xs, series.points, strict=False) if point]
    # More than two bands would hide one another.
    if len(chart.series) <= 2:
        edge = [(x, point.high) for x, point in known] + [(x, point.low) for x, point in reversed(known)]
        corners = " ".join(f"{x},{_height(y, ticks)}" for x, y in edge if y is not None)
        yield f'<polygon points="{corners}"/>'
    yield f'<polyline points="{" ".join(f"{x},{_height(point.value, ticks)}" for x, point in known)}"/>'
    for x, point in known:
        tip = _text(f"{with_interval(point, chart.formatter)}, n = {point.n:,}")
        yield f'<circle cx="{x}" cy="{_height(point.value, ticks)}" r="3.5"><title>{tip}</title></circle>'


def _height(value: float, ticks: Sequence[float]) -> float:
    share = min(1.0, max(0.0, (value - ticks[0]) / (ticks[-1] - ticks[0])))
    return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)


def _ticks(chart: Chart) -> list[float]:
    """Round values that span the points, and their intervals where those are drawn."""
    points = [point for series in chart.series for point in series.points if point]
    values = [point.value for point in points]
    if len(chart.series) <= 2:
        values += [end for point in points for end in (point.low, point.high) if end is not None]
    low, high = min(values), max(values)
    rough = max(high - low, abs(high) / 100) / _TICKS or 1
    unit = 10.0 ** floor(log10(rough))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough)
    first = floor(low / step)
    return [index * step for index in range(first, max(first + 1, ceil(high / step)) + 1)]
