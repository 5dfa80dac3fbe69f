"""Episodes to compare, made by the real importer and analysis."""

from itertools import count

from reflectrace.analysis.diff import diff_attempts
from reflectrace.analysis.episode import analyse
from reflectrace.core import attributes as attr
from reflectrace.importers.plain_log import episode_steps
from reflectrace.model import Step
from reflectrace.render.diff.comparison import render_comparison


def logged(*attempts, episode_id="a1b2c3d4e5", **about):
    return analyse(episode_id, episode_steps({"attempts": list(attempts), **about}, episode_id, 0))


def acting(*actions, **attempt):
    """An attempt of a plain log. An action is its text, or its text and what came of it."""
    steps = []
    for action in actions:
        text, seen = action if isinstance(action, tuple) else (action, "ok")
        steps += [{"kind": "action", "text": text}, {"kind": "observation", "text": seen}]
    return {"steps": steps, **attempt}


def outputs(left, right):
    return diff_attempts(logged({"output": left}, {"output": right}), 1, 2)


def step(kind, name, *inner, attributes=None, status="ok", **content):
    return kind, name, inner, attributes or {}, status, content


def request(*messages, reply="", tokens=None, cost=None, **settings):
    body = {"model": "small", **settings, "messages": [{"role": r, "content": text} for r, text in messages]}
    known = {attr.INPUT_TOKENS: tokens, attr.OUTPUT_TOKENS: None if tokens is None else 0, attr.COST: cost}
    attributes = {key: value for key, value in known.items() if value is not None}
    return step("llm", "chat small", attributes=attributes, input=body, output=reply)


def critique(feedback, passed=False, *inner, **scores):
    attributes = {attr.PASSED: passed, **{attr.SCORES_PREFIX + name: value for name, value in scores.items()}}
    return step("critique", "judge", *inner, attributes=attributes, feedback=feedback)


def recorded(*steps, episode_id="f0e1d2c3b4"):
    """An episode as decorators record it. The clock moves a tenth of a second at each start and end."""
    ticks, made = count(0, 100_000_000), []

    def add(parent, kind, name, inner, attributes, status, content, role=None):
        start = next(ticks)
        own = f"{episode_id}-{start}"
        for child in inner:
            add(own, *child)
        made.append(
            Step(
                own,
                "t",
                parent,
                episode_id,
                kind,
                name,
                start,
                next(ticks),
                status,
                role,
                attributes,
                content,
            )
        )

    add(None, *step("other", "solve", *steps), role="episode")
    return analyse(episode_id, made)


def shown(comparison, width=80, **options):
    return "\n".join(
        line.plain for line in render_comparison(comparison, width=width, colour=False, **options).lines
    )
