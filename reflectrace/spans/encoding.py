"""An analysed episode as spans: legible in a backend, and exact when read back."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import Any

import orjson

from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, is_digest, known, text_of
from reflectrace.model import Episode, Step
from reflectrace.recorded.digests import for_export
from reflectrace.spans.attributes import readable_texts, span_name, standard_attributes, text_keys
from reflectrace.spans.decoding import is_added, texts_on, uncorrected_attributes, uncorrected_content
from reflectrace.spans.round_trip import differences, parsed
from reflectrace.spans.span import Event, Link, Span
from reflectrace.spans.summary import summary_attributes, summary_events

# From the ids of another episode and of a step in it, the id of that step's trace.
TraceFinder = Callable[[str, str], str | None]

_INTERRUPTED = "The process died during this step."


def episode_spans(
    episode: Episode, without: Container[str] = (), trace_of: TraceFinder = lambda episode, step: None
) -> Iterator[Span]:
    """All but the steps in `without`, in the order in which they ended, so the verdict comes last."""
    latest_ns = max(step.end_ns or step.start_ns for step in episode.steps)
    steps = sorted(episode.steps, key=lambda step: (step.end_ns or latest_ns, -step.start_ns))
    links, with_summary = _links(episode, without, trace_of), _summary_steps(steps)
    for step in steps:
        if step.id not in without:
            sent = replace(step, content=for_export(step.content)) if step.role == "episode" else step
            span = replace(step_span(sent, latest_ns), links=tuple(links[step.id]))
            if step.id in with_summary:
                attributes = {**span.attributes, **summary_attributes(episode)}
                span = replace(span, attributes=attributes, events=(*span.events, *summary_events(episode)))
            yield span


def _summary_steps(by_end: list[Step]) -> set[str]:
    """The steps that state the verdict: the latest call, and a grade that came after it and may change it."""
    calls = [step for step in by_end if step.role == "episode"]
    if not calls:
        return set()
    latest = max(reversed(calls), key=lambda call: call.status != "running")
    grades = [step for step in by_end[by_end.index(latest) :] if attr.OF_RESULT in step.attributes]
    return {step.id for step in (latest, *grades[-1:])}


def _links(episode: Episode, without: Container[str], trace_of: TraceFinder) -> defaultdict[str, list[Link]]:
    """The lineage, by step. A link is on the later of its two steps, since the earlier may be sent already."""
    traces = {step.id: step.trace_id for step in episode.steps}
    links = defaultdict(list)
    for edge in episode.lineage:
        ends = [(edge.source, edge.source_episode), (edge.target, edge.target_episode)]
        (later, elsewhere), (earlier, other) = ends[::-1] if edge.relation == "informs" else ends
        if elsewhere is not None or later in without:
            continue
        if trace := trace_of(other, earlier) if other else traces.get(earlier):
            relation = "informed_by" if edge.relation == "informs" else edge.relation
            links[later].append(
                Link(trace, earlier, known({attr.RELATION: relation, attr.EPISODE_ID: other}))
            )
    return links


def step_span(step: Step, latest_ns: int = 0) -> Span:
    """A span must have an end, so a step that has none ends at `latest_ns`."""
    # A digest says nothing to a reader, so it is left out here. The corrections bring it back.
    legible = replace(
        step, content={key: value for key, value in step.content.items() if not is_digest(value)}
    )
    # Another instrumentation's attribute under one of our names would be misread, so it is a correction too.
    own = {key: value for key, value in step.attributes.items() if not is_added(key)}
    added = {
        **standard_attributes(step),
        **_text_attributes(legible),
        attr.STATUS: step.status if step.status in ("running", "interrupted") else None,
        attr.UNENDED: True if step.end_ns is None else None,
    }
    span = Span(
        id=step.id,
        trace_id=step.trace_id,
        parent=step.parent,
        name=span_name(step),
        start_ns=step.start_ns,
        end_ns=max(latest_ns, step.start_ns) if step.end_ns is None else step.end_ns,
        client=step.kind == "llm",
        error={"error": _first_line(legible.error), "interrupted": _INTERRUPTED}.get(step.status),
        attributes={key: _flat(value) for key, value in {**own, **known(added)}.items()},
        events=(*_evaluations(legible), *_exception(legible)),
    )
    return replace(span, attributes={**span.attributes, **_corrections(step, span)})


def _corrections(step: Step, span: Span) -> dict[str, Any]:
    """The attributes that hold whatever of the step could not be read back from the span as it is."""
    shown = texts_on(span)
    # Read as strings, since that is how ClickHouse keeps every value.
    read = uncorrected_attributes({key: _as_text(value) for key, value in span.attributes.items()})
    return known(
        {
            attr.EXACT_CONTENT: shown.with_references(
                differences(step.content, uncorrected_content(span, shown))
            ),
            attr.EXACT_ATTRIBUTES: shown.with_references(differences(step.attributes, read)),
        }
    )


def _text_attributes(step: Step) -> dict[str, str | None]:
    keys = text_keys(step.kind, (attr.INPUT_VALUE, attr.OUTPUT_VALUE))
    found = dict(zip(keys, readable_texts(step), strict=True))
    for key, type_key in ((attr.INPUT_VALUE, attr.INPUT_TYPE), (attr.OUTPUT_VALUE, attr.OUTPUT_TYPE)):
        if isinstance(parsed(found.get(key) or ""), dict | list):
            found[type_key] = "application/json"
    return found


def _evaluations(step: Step) -> Iterator[Event]:
    if step.role == "outcome" and (correct := step.attributes.get(attr.CORRECT)) is not None:
        yield _evaluation(step.name, float(correct), "correct" if correct else "incorrect")
    if review := step.review:
        label = None if review.passed is None else "pass" if review.passed else "fail"
        if label or review.score is not None or review.feedback:
            yield _evaluation(step.name, review.score, label, review.feedback)
        for dimension, score in (review.scores or {}).items():
            yield _evaluation(f"{step.name}.{dimension}", score)


def _evaluation(name: str, score: float | None, label: str | None = None, why: str | None = None) -> Event:
    said = {
        attr.EVALUATION_NAME: name,
        attr.EVALUATION_SCORE: None if score is None else float(score),
        attr.EVALUATION_LABEL: label,
        attr.EXPLANATION: why,
    }
    return Event(attr.EVALUATION_EVENT, known(said))


def _exception(step: Step) -> Iterator[Event]:
    said = {
        attr.EXCEPTION_TYPE: step.attributes.get(attr.ERROR_TYPE),
        attr.EXCEPTION_MESSAGE: text_of(step.content.get("error")),
        attr.EXCEPTION_TRACEBACK: text_of(step.content.get("traceback")),
    }
    if attributes := known(said):
        yield Event(attr.EXCEPTION_EVENT, attributes)


def _first_line(error: str | None) -> str:
    """The exception event has the whole message."""
    return (error or "").partition("\n")[0][:200]


def _flat(value: Json) -> Json:
    """Backends disagree on nested values, and OTLP has no integer past 63 bits."""
    if isinstance(value, str | float) or (isinstance(value, int) and value < 2**63):
        return value
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return value
    return _as_text(value)


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()
