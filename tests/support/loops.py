"""Short ways to record a loop with the real decorators."""

import reflectrace as rt

write = rt.generate(lambda text: text, name="write")
judge = rt.critique(lambda review: review, name="judge")
diagnose = rt.reflect(lambda text: text, name="diagnose")
call = rt.tool(lambda argument, result: result, name="call")


def loop(drafts, reviews=(), returns=None, **options):
    """One episode. A review is a bool, a score, a Review, or None for no critique."""
    with rt.episode(**options) as episode:
        for position, draft in enumerate(drafts):
            write(draft)
            if position < len(reviews) and reviews[position] is not None:
                judge(reviews[position])
        episode.output = returns
    with rt.open_store() as store:
        return store.episode(episode.id)


def shape(episode):
    """Each attempt as the names of its steps."""
    return [[step.name for step in attempt.steps if step.role != "attempt"] for attempt in episode.attempts]


def edges(episode, relation):
    """Each end as its name and attempt number."""
    named = {step.id: f"{step.name}{step.attempt or ''}" for step in episode.steps}
    found = (edge for edge in episode.lineage if edge.relation == relation)
    return sorted(
        (named.get(edge.source, "elsewhere"), named.get(edge.target, "elsewhere")) for edge in found
    )
