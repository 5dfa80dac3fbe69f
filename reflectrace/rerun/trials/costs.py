"""What forks are likely to cost, by what their recordings did."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from reflectrace.analysis.totals import billed_requests, total
from reflectrace.analysis.tree import Tree
from reflectrace.capture import settings
from reflectrace.core import attributes as attr
from reflectrace.model import Episode, Step, Usage
from reflectrace.providers.prices import Billing
from reflectrace.providers.usage import Tokens
from reflectrace.rerun.trials.subjects import Subject


def likely_cost(subjects: Iterable[Subject], runs: int, *, way: int = 0) -> Usage:
    """Of both arms, if each fork goes on as long as its recording did."""
    usage = total(request for subject in subjects for request in _live_requests(subject, way))
    return replace(usage, cost_usd=usage.cost_usd and usage.cost_usd * runs)


def dearest_requests(subjects: Iterable[Subject]) -> dict[str, Usage]:
    """For each model that will be asked, the highest cost, if any is known, and the longest reply."""
    found: dict[str, Usage] = {}
    for request in (request for subject in subjects for request in _live_requests(subject, -1)):
        model = model_of(request)
        both = (request.usage, found.get(model, Usage()))
        found[model] = Usage(
            output_tokens=max(usage.output_tokens or 0 for usage in both),
            cost_usd=max((usage.cost_usd for usage in both if usage.cost_usd is not None), default=None),
        )
    return found


def model_of(request: Step) -> str:
    return request.attributes.get(attr.REQUEST_MODEL) or request.model or ""


def _live_requests(subject: Subject, way: int) -> Iterator[Step]:
    change = subject.ways[way].change
    for request in requests_from(subject.episode, change.at):
        yield request
        yield _asked_of(change.model, request) if change.model else request


def requests_from(episode: Episode, at: str) -> Iterator[Step]:
    """The billed requests from that step on, which a fork there makes live."""
    steps = episode.steps
    cut_ns = next(step.start_ns for step in steps if step.id == at)
    for request in billed_requests(Tree(steps)):
        if request.start_ns >= cut_ns:
            # The recording may be a fork itself, and have replayed this request.
            attributes = {**request.attributes, **request.attributes_under(attr.REPLAYED_PREFIX)}
            attributes.pop(attr.REPLAYED, None)
            yield replace(request, attributes=attributes)


def _asked_of(model: str, request: Step) -> Step:
    if request.attributes.get(attr.OPERATION) == "embeddings" or model == model_of(request):
        return request
    billing = Billing([model], request.attributes.get(attr.PROVIDER), datetime.now(UTC))
    cost = settings.current().prices.cost(
        Tokens(request.usage.input_tokens, request.usage.output_tokens), billing
    )
    return replace(request, attributes={**request.attributes, attr.REQUEST_MODEL: model, attr.COST: cost})


def has_own_price(model: str) -> bool:
    """Whether the user has priced a model since its requests were recorded."""
    return any(fnmatchcase(model, name) for name in settings.current().prices.rates)
