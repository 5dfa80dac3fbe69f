"""Find the phrases that set an agent's stuck episodes apart from its recovered ones, and put them in order."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import chain
from math import ceil, sqrt
from typing import NamedTuple

from reflectrace.analysis.causes.association import MOST_ROUNDS, Association, Comparison, Exposure
from reflectrace.analysis.causes.cause import EVIDENCE, Evidence
from reflectrace.model import STUCK, EpisodeSummary, FindingKind

# With fewer stuck or recovered episodes than this, nothing is called clear.
FEWEST_EPISODES = 10
# These restate that a loop is stuck, or say what it did at its end.
SYMPTOMS: frozenset[FindingKind] = frozenset(
    (
        "repeated_output",
        "repeated_actions",
        "repeated_critique",
        "repeated_lesson",
        "repeated_point",
        "best_not_returned",
        "rejected_but_returned",
        "unreviewed_result",
        "continued_after_pass",
    )
)
# The kinds that are known only by their words. The others are faults, whatever they go with.
WORDED = ("complaint", "lesson")

# For each kind, the chance that noise gives a clear cause. It is shared among all the phrases that were tried.
_FALSE_ALARMS = 0.01
_WEAK_P, _LEAST_RATIO, _LEAST_FAULT_RATIO = 0.05, 1.25, 1.15
# Shares of the stuck episodes. What may be chance needs the first, and a fault that is no excess needs the second.
_RARE_SHARE, _COMMON_SHARE = 0.03, 0.25
_BOILERPLATE_SHARE = 0.9
_FEWEST_TASKS = 3
# Two phrases word one cause when this share of the later one comes from the same texts.
_RELATED_SHARE = 0.1
# Phrases are picked from this many episodes a side, and this many of them are then counted in all the episodes.
_SAMPLE, _MOST_PHRASES = 600, 150
# The part of its episodes' waste that is put down to a fault at the least, or to what cannot be compared.
_LEAST_BLAME = 0.25


class Mark(NamedTuple):
    """A signal without its quote, which `place` finds again."""

    episode: str
    round: int
    phrases: str
    place: int


@dataclass(frozen=True, slots=True)
class Candidate:
    kind: str
    phrase: str
    # One for each episode that has it.
    marks: Sequence[Mark]
    stuck: Sequence[EpisodeSummary]
    recovered: int
    ratio: float | None
    p: float
    evidence: Evidence
    # The share of the agent's waste that would go if the association were a cause.
    weight: float

    @property
    def rank(self) -> tuple[int, float, str]:
        return EVIDENCE.index(self.evidence), -self.weight, self.phrase


def futile_attempts(episode: EpisodeSummary) -> int:
    return max(1, episode.attempt_count - (episode.stuck_at or 1) + 1)


class Agent:
    """One agent's selected episodes."""

    def __init__(self, episodes: Sequence[EpisodeSummary]) -> None:
        self.stuck = {episode.id: episode for episode in episodes if episode.verdict in STUCK}
        # A loop that only scores never passes, and rising is the nearest that it comes.
        passes = any(True in episode.results for episode in episodes)
        self.recovery = "converged" if passes else "improving"
        self.recovered = {episode.id: episode for episode in episodes if episode.verdict == self.recovery}
        self.too_few = min(len(self.stuck), len(self.recovered)) < FEWEST_EPISODES
        self._exposures = dict(self._exposed())
        self._comparison = Comparison(self._exposures.values())
        self._waste = self._shares_of_waste()
        self.costliest = max(self._waste, key=self._waste.__getitem__, default="")
        self._tasks = len({episode.task for episode in self.stuck.values()})

    def _exposed(self) -> Iterator[tuple[str, Exposure]]:
        # Variants are taken together only when none of them has episodes on both sides.
        stuck, recovered = ({one.variant for one in side.values()} for side in (self.stuck, self.recovered))
        numbers = (
            {variant: number for number, variant in enumerate(stuck | recovered)} if stuck & recovered else {}
        )
        for episode in chain(self.stuck.values(), self.recovered.values()):
            rounds = min(MOST_ROUNDS, episode.attempt_count - episode.results.count(True))
            yield episode.id, Exposure(numbers.get(episode.variant, 0), episode.id in self.stuck, rounds)

    def _shares_of_waste(self) -> dict[str, float]:
        """In the best unit that is known for every stuck episode."""
        episodes = self.stuck.values()
        units: list[list[float | None]] = [
            [episode.stuck_cost_usd for episode in episodes],
            [episode.stuck_tokens for episode in episodes],
            [futile_attempts(episode) for episode in episodes],
        ]
        amounts = [amount or 0 for amount in next((u for u in units if None not in u and any(u)), [])]
        total = sum(amounts)
        return {name: amount / total for name, amount in zip(self.stuck, amounts, strict=True)}

    def candidates(self, kind: str, marks: Sequence[Mark]) -> list[Candidate]:
        """Phrases that come from the same texts are one cause."""
        wanted, tried = self._promising(marks, worded=kind in WORDED)
        places: defaultdict[str, list[Mark]] = defaultdict(list)
        for mark in marks:
            for phrase in wanted.intersection(mark.phrases.split()):
                places[phrase].append(mark)
        judged = (self._judge(kind, phrase, found, tried) for phrase, found in places.items())
        ranked = sorted(filter(None, judged), key=lambda candidate: candidate.rank)
        if kind in WORDED:
            # Of one complaint's phrases, the one that all its wordings share has the strongest evidence.
            ranked.sort(key=lambda candidate: (EVIDENCE.index(candidate.evidence), candidate.p))
        chosen: list[Candidate] = []
        owners: dict[int, int] = {}
        for candidate in ranked:
            if kind not in WORDED and any(candidate.phrase.startswith(f"{one.phrase}-") for one in chosen):
                continue
            shared = Counter(owners[mark.place] for mark in candidate.marks if mark.place in owners)
            related = (
                chosen[n] for n, count in shared.items() if count >= _RELATED_SHARE * len(candidate.marks)
            )
            explained = {mark.episode for one in related for mark in one.marks}
            rest = [
                one for one in candidate.marks if one.episode not in explained and one.place not in owners
            ]
            if len(rest) < len(candidate.marks):
                alone = 2 * len(rest) > len(candidate.marks) and self._judge(
                    kind, candidate.phrase, rest, tried
                )
                if not alone or alone.evidence != candidate.evidence:
                    continue
            for mark in candidate.marks:
                owners.setdefault(mark.place, len(chosen))
            chosen.append(candidate)
        return chosen

    def _promising(self, marks: Sequence[Mark], *, worded: bool) -> tuple[set[str], int]:
        """The phrases that are worth counting in full, and the number that they were picked from."""
        sides = []
        for side in (self.stuck, self.recovered):
            sample = set(list(side)[:: ceil(len(side) / _SAMPLE) or 1] if worded else side)
            texts = (mark.phrases.split() for mark in marks if mark.episode in sample)
            rounds = sum(self._exposures[name].rounds for name in sample)
            sides.append((Counter(chain.from_iterable(texts)), (len(sample), rounds)))
        (in_stuck, stuck_sizes), (in_recovered, recovered_sizes) = sides
        fewest = min(3, ceil(len(self.stuck) / 2)) if worded else 1
        common = [phrase for phrase, count in in_stuck.items() if count >= fewest]
        wanted: set[str] = set()
        # What lasts through an episode stands out by episodes, and what comes and goes does so by attempts.
        for size, other in zip(stuck_sizes, recovered_sizes, strict=True):
            share = size / (size + other + 1)
            totals = ((phrase, in_stuck[phrase] + in_recovered[phrase]) for phrase in common)
            excess = (((in_stuck[phrase] - share * total) / sqrt(total), phrase) for phrase, total in totals)
            wanted.update(phrase for _, phrase in nlargest(_MOST_PHRASES, excess))
        return wanted, sum(count >= fewest for count in (in_stuck + in_recovered).values())

    def _judge(self, kind: str, phrase: str, marks: Sequence[Mark], tried: int) -> Candidate | None:
        stuck = [self.stuck[mark.episode] for mark in marks if mark.episode in self.stuck]
        recovered = sum(mark.episode in self.recovered for mark in marks)
        if len(stuck) < min(2, len(self.stuck)):
            return None
        exposures = self._exposures
        found = self._comparison.of(
            Counter((exposures[mark.episode], mark.round) for mark in marks if mark.episode in exposures)
        )
        evidence = self._evidence(kind, phrase, found, stuck, recovered, tried)
        if evidence is None:
            return None
        blame = _LEAST_BLAME if found.ratio is None or evidence == "symptom" else 1 - 1 / found.ratio
        if kind not in WORDED:
            blame = max(blame, _LEAST_BLAME)
        elif evidence != "clear":
            # The best of very many phrases owes much of its lead to luck.
            blame /= 2
        # Of two phrases that explain nearly as much, the longer says more.
        weight = blame * sum(self._waste[episode.id] for episode in stuck) * (1 if "-" in phrase else 0.85)
        ratio = None if evidence == "symptom" else found.ratio
        return Candidate(kind, phrase, marks, stuck, recovered, ratio, found.p, evidence, weight)

    def _evidence(
        self,
        kind: str,
        phrase: str,
        found: Association,
        stuck: Sequence[EpisodeSummary],
        recovered: int,
        tried: int,
    ) -> Evidence | None:
        """None for what is not worth telling."""
        if kind == "finding" and phrase in SYMPTOMS:
            return "symptom"
        share = len(stuck) / len(self.stuck)
        # The words of one task, run many times, say nothing of the agent.
        fewest_tasks = min(_FEWEST_TASKS, ceil(self._tasks / 3))
        if kind != "finding" and len({episode.task for episode in stuck}) < fewest_tasks:
            return None
        more_likely = (found.ratio or 0) >= _LEAST_RATIO
        if more_likely and not self.too_few and found.p * tried < _FALSE_ALARMS:
            return "clear"
        everywhere = share >= _BOILERPLATE_SHARE and recovered >= _BOILERPLATE_SHARE * len(self.recovered)
        only_stuck = not recovered and len(stuck) >= FEWEST_EPISODES and tried < _MOST_PHRASES
        if kind not in WORDED:
            # A test runner's own error is in every critique, too.
            boilerplate = kind == "error" and everywhere and recovered > 0
            commoner = share * len(self.recovered) > recovered or not self.recovered
            # Episodes that recover in spite of a failing tool do not make it sound.
            common = share >= _COMMON_SHARE and (commoner or kind == "tool_failure")
            worth = not boilerplate and (common or found.ratio is None or found.ratio >= _LEAST_FAULT_RATIO)
        else:
            # Among very many phrases, some always look good, and a single word of prose means little.
            unlikely = found.p < _WEAK_P and found.p * tried < 1
            telling = "-" in phrase or tried < _MOST_PHRASES
            if found.ratio is None:
                worth = only_stuck or (telling and not recovered and share >= _COMMON_SHARE)
            else:
                worth = more_likely and (unlikely or only_stuck or (telling and self.too_few))
            worth = worth and not everywhere
        return None if not worth or share < _RARE_SHARE else "too_few" if self.too_few else "weak"
