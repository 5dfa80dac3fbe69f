"""An analysed episode as spans: legible in a backend, and exact when read back."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import replace
from typing import Any

import orjson

from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, is_digest, text_of
from reflectrace.model import Episode, Step
from reflectrace.spans.attributes import shown_texts, span_name, standard_attributes, text_homes
from reflectrace.spans.decoding import apparent_content, is_added, own_attributes, shown_on
from reflectrace.spans.round_trip import differences, parsed
from reflectrace.spans.span import Event, Link, Span
from reflectrace.spans.summary import summary_attributes

# From the ids of another episode and of a step in it, the id of that step's trace.
TraceFinder = Callable[[str, str], str | None]

_INTERRUPTED = "The process died during this step."


def episode_spans(
    episode: Episode, without: Container[str] = (), trace_of: TraceFinder = lambda episode, step: None
) -> Iterator[Span]:
    """All but the steps in `without`, in the order in which they ended, so the verdict comes last."""
    horizon = max(step.end_ns or step.start_ns for step in episode.steps)
    steps = sorted(episode.steps, key=lambda step: (step.end_ns or horizon, -step.start_ns))
    links, carriers = _links(episode, without, trace_of), _carriers(steps)
    for step in steps:
        if step.id not in without:
            more = summary_attributes(episode) if step.id in carriers else {}
            span = step_span(step, horizon)
            yield replace(span, attributes={**span.attributes, **more}, links=tuple(links[step.id]))


def _carriers(by_end: list[Step]) -> set[str]:
    """The steps that state the verdict: the latest call, and a grade that came after it and may change it."""
    calls = [step for step in by_end if step.role == "episode"]
    if not calls:
        return set()
    latest = max(reversed(calls), key=lambda call: call.status != "running")
    grades = [step for step in by_end[by_end.index(latest) :] if attr.OF_RESULT in step.attributes]
    return {step.id for step in (latest, *grades[-1:])}


def _links(episode: Episode, without: Container[str], trace_of: TraceFinder) -> defaultdict[str, list[Link]]:
    """Each on the later of its two steps, since the earlier may have been sent by then."""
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
                Link(trace, earlier, _known({attr.RELATION: relation, attr.EPISODE_ID: other}))
            )
    return links


def step_span(step: Step, horizon: int = 0) -> Span:
    """A span must have an end, so a step that has none is drawn as far as `horizon`."""
    # A digest says nothing to a reader, so it travels among the corrections only.
    legible = replace(step, content={key: one for key, one in step.content.items() if not is_digest(one)})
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
        end_ns=max(horizon, step.start_ns) if step.end_ns is None else step.end_ns,
        client=step.kind == "llm",
        error={"error": _first_line(legible.error), "interrupted": _INTERRUPTED}.get(step.status),
        attributes={key: _flat(value) for key, value in {**own, **_known(added)}.items()},
        events=(*_evaluations(legible), *_exception(legible)),
    )
    return replace(span, attributes={**span.attributes, **_corrections(step, span)})


def _corrections(step: Step, span: Span) -> dict[str, Any]:
    shown = shown_on(span)
    # Checked against the worst that happens on the way: ClickHouse keeps every value as a string.
    read = own_attributes({key: _spelled(value) for key, value in span.attributes.items()})
    return _known(
        {
            attr.EXACT_CONTENT: shown.folded(differences(step.content, apparent_content(span, shown))),
            attr.EXACT_ATTRIBUTES: shown.folded(differences(step.attributes, read)),
        }
    )


def _text_attributes(step: Step) -> dict[str, str | None]:
    homes = text_homes(step.kind, (attr.INPUT_VALUE, attr.OUTPUT_VALUE))
    found = dict(zip(homes, shown_texts(step), strict=True))
    for home, type_key in ((attr.INPUT_VALUE, attr.INPUT_TYPE), (attr.OUTPUT_VALUE, attr.OUTPUT_TYPE)):
        if isinstance(parsed(found.get(home) or ""), dict | list):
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
    return Event(attr.EVALUATION_EVENT, _known(said))


def _exception(step: Step) -> Iterator[Event]:
    said = {
        attr.EXCEPTION_TYPE: step.attributes.get(attr.ERROR_TYPE),
        attr.EXCEPTION_MESSAGE: text_of(step.content.get("error")),
        attr.EXCEPTION_TRACEBACK: text_of(step.content.get("traceback")),
    }
    if known := _known(said):
        yield Event(attr.EXCEPTION_EVENT, known)


def _first_line(error: str | None) -> str:
    """The exception event has the whole message."""
    return (error or "").partition("\n")[0][:200]


def _flat(value: Json) -> Json:
    """Backends disagree on nested values, and OTLP has no integer past 63 bits."""
    if isinstance(value, str | float) or (isinstance(value, int) and value < 2**63):
        return value
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return value
    return _spelled(value)


def _spelled(value: Json) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}
