"""Steps that are opened and ended by id, as a framework's callbacks do."""

import contextvars
import threading

import reflectrace as rt
from reflectrace.capture.episodes import EpisodeSpec
from reflectrace.capture.specs import CritiqueSpec, Spec
from reflectrace.capture.steps import StepsById

EPISODE = EpisodeSpec(kind="other", role="episode", task="poem")
WRITE, JUDGE = Spec(kind="generate"), CritiqueSpec(kind="critique")


def elsewhere(call, *arguments, **options):
    """In another thread, and in a context that knows of no step."""
    thread = threading.Thread(target=contextvars.Context().run, args=(call, *arguments), kwargs=options)
    thread.start()
    thread.join()


def test_each_callback_may_come_from_another_thread(last):
    steps = StepsById()
    elsewhere(steps.start, "run", EPISODE, "graph", {})
    for number, review in enumerate(["NOT APPROVED", "APPROVED"]):
        elsewhere(steps.start, "write", WRITE, "writer", {"topic": "rain"}, parent_id="run")
        elsewhere(steps.end, "write", f"draft {number}")
        elsewhere(steps.start, "judge", JUDGE, "critic", {}, parent_id="run")
        elsewhere(steps.end, "judge", review)
    elsewhere(steps.end, "run", "draft 1")
    episode = last()
    assert (episode.agent, episode.status, episode.verdict) == ("graph", "ok", "converged")
    assert [(one.output, one.passed) for one in episode.attempts] == [("draft 0", False), ("draft 1", True)]
    assert episode.steps[1].input == {"topic": "rain"}


def test_steps_may_overlap_and_end_in_any_order(last):
    steps = StepsById()
    with rt.episode():
        steps.start(1, WRITE, "first", {})
        steps.start(2, WRITE, "second", {})
        steps.start(3, Spec(kind="tool"), "inner", {}, parent_id=1)
        steps.end(1, "a")
        steps.end(3, error=KeyError("gone"))
        steps.end(2, "b")
        steps.end(2, "again"), steps.end("never started")
    root, first, inner, second = last().steps
    assert (first.parent, inner.parent, second.parent) == (root.id, first.id, root.id)
    assert (first.output, inner.error, second.output) == ("a", "KeyError: 'gone'", "b")


def test_the_applications_own_spans_get_the_same_parent(script):
    ran = script("""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        import reflectrace as rt
        from reflectrace.capture.specs import Spec
        from reflectrace.capture.steps import StepsById

        trace.set_tracer_provider(TracerProvider())
        steps = StepsById()
        with rt.episode():
            outer = steps.start(1, Spec(kind="generate"), "outer", {})
            inner = steps.start(2, Spec(kind="tool"), "inner", {}, parent_id=1)
            print(inner.frame.span.parent.span_id == outer.frame.span.get_span_context().span_id)
    """)
    assert ran.out == "True\n"
