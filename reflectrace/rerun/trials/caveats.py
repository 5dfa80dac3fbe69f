"""What a reader of a trial's result must know before trusting it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from reflectrace.analysis.trials import Pair
from reflectrace.rerun.trials.subjects import Design, Subject
from reflectrace.text.phrases import counted, quoted

_RECORD_AN_OUTCOME = "a kinder critic proves nothing. Record the truth with rt.outcome()."


def kinder_critic(subjects: Sequence[Subject], design: Design) -> Iterator[str]:
    """`subjects` are those that only their critic judges."""
    if any(subject.full_length for subject in subjects):
        yield (
            "The critic is code that was not recorded, so a fork passes if its loop ends before the last attempt."
            " A pass at the last attempt is missed, and code that gives up sooner looks like a pass."
            " Mark the check with @rt.critique or `run --kind critique=NAME` to be sure."
        )
    if any(map(_touches_the_critic, subjects)):
        yield f"The change touches the critic, and no outcome checks it: {_RECORD_AN_OUTCOME}"
    elif subjects and design.edits_code:
        yield f"The critic alone judges these forks. If the edit touches it, {_RECORD_AN_OUTCOME}"


def _touches_the_critic(subject: Subject) -> bool:
    change, episode = subject.ways[0].change, subject.episode
    at = next(step for step in episode.steps if step.id == change.at)
    return bool(
        (change.edits_prompts and change.to == "critique")
        or (change.output is not None and at.kind == "critique")
        or (change.model and "critique" in episode.usage_by_kind)
    )


def about_the_forks(
    pairs: Sequence[Pair], subjects: Sequence[Subject], unapplied: Mapping[str, int]
) -> Iterator[str]:
    for arm in ("changed", "unchanged"):
        crashes = Counter(filter(None, (getattr(pair, arm).crash for pair in pairs)))
        for reason, _ in crashes.most_common(1):
            forks = counted(crashes.total(), f"{arm} fork")
            most = ", most often" if len(crashes) > 1 else ""
            yield f"{forks} crashed, which counts as a failure{most}: {quoted(reason, 200)}"
    if unjudged := sum(not pair.is_judged for pair in pairs):
        yield (
            f"In {counted(unjudged, 'pair')} of forks, the last critique said neither pass nor fail."
            " Those pairs are in neither arm."
        )
    for sentence, times in unapplied.items():
        yield f"In {counted(times, 'case')}: {sentence}"
    first_choice = {subject.episode.id: subject.ways[0].change.at for subject in subjects}
    if restarted := {pair.episode for pair in pairs if pair.at != first_choice[pair.episode]}:
        yield (
            f"In {counted(len(restarted), 'episode')} the code left the recording before it got stuck,"
            " so both forks ran from attempt 1."
        )
