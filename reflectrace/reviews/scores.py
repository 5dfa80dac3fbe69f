"""Find the scores in the lines of a text, on the critic's own scale."""

import re
from collections.abc import Iterator

from reflectrace.reviews.layout import labelled, sentences_of
from reflectrace.reviews.names import LONGEST_NAME, Role, role_of
from reflectrace.reviews.phrases import phrase_of
from reflectrace.reviews.reading import Reading, lazy_pattern, unanimous

# A fraction with no label is a score only on one of these scales: 3/4 and 12/25 may be a share or a date.
_SCALES = (5, 10, 100)

_NUMBER = r"(?<![\w./,-])(?P<number>-?(?:\d{1,6}(?:\.\d{1,20})?|\.\d{1,20}))"
_SCALE = r"(?: ?(?:/|(?:out )?of) ?(?P<scale>\d{1,4}(?:\.0)?)|(?P<percent> ?%))"
# A score is not the start of a range, a date or a sum, and counts no things: "3/5 tests".
_END = (
    r"(?![\w/%]|[.,:-]\d| ?[-–+/] ?\d| ?(?:->|→))"
    r"(?: (?:points|stars))?(?= ?$| ?[^\w ]| (?:overall|because|for|as|since|but|and|due|on a|with|(?-i:[A-Z])))"
)
_SCORE = rf"{_NUMBER}{_SCALE}?+{_END}"
_LEADING = lazy_pattern(rf"[\[(\"' ]{{0,3}}(?:a |(?-i:[A-F])[+-]? \((?=[\d.]+ ?/))?{_SCORE}")
_TRAILING = lazy_pattern(rf"(?:[.!] |[-–—(=] ?|(?:score|rating): ){_NUMBER}{_SCALE}[).]{{0,2}}$")
_AFTER_LABEL = lazy_pattern(
    rf"(?P<label>\w[\w /&'-]{{0,{LONGEST_NAME}}}?)(?: \(| [-–—] | ){_NUMBER}{_SCALE}{_END}"
)
_AWARDED = lazy_pattern(
    r"(?:\b(?:(?:give|giving|rate|rating|score|grade|award) (?:it|this|the|your)(?: [a-z]{1,20}){0,2}?"
    r"|(?:it|this|(?:the|this|your) [a-z]{1,20}) (?:scores|gets|earns|deserves|receives)"
    rf"|overall,?|(?:is|it's) an?) (?:(?:as|at|an?|solid) ){{0,3}}(?P<named>(?:score|rating) of )?"
    rf"|(?P<marked>\[result\]:? \(?)){_SCORE}"
)
_FIRST_LINE = lazy_pattern(r"\d\.\d")
_BRACKETED = lazy_pattern(r"\[\[[\d.]+\]\]\.?")
_FRENCH_SCORE = lazy_pattern(r"\bnote ?: ?[\d.]+ ?/ ?(?:5|10|20|100)\W{0,2}$")
_ENGLISH = lazy_pattern(r"\b(?:the|and|with|this)\b|(?:ness|ity|ery|ency|acy|ship)\b")
_NOT_AWARDED = lazy_pattern(
    r"\b(?:if|once|unless|could|previous\w*|earlier|last|before|gave|was|had|needs?|requires?|least|minimum|aim"
    r"|target|threshold|confidence|to (?:reach|get|earn|achieve)|for a|not|cannot)\b|n't"
)


def read_scores(lines: list[str]) -> Reading:
    totals: list[float] = []
    # Each plain "Score: 4" with the heading above it, which names its dimension when there are several.
    plain: list[tuple[str, float]] = []
    awarded: list[float] = []
    parts: list[tuple[str, re.Match[str]]] = []
    heading = ""
    for line in lines:
        found = list(_labelled_scores(line))
        for label, match in found:
            role = Role.SCORE if label.lower() == "note" and _FRENCH_SCORE().search(line) else role_of(label)
            # A bare "Total: 3" counts something, unless it sums the dimensions above it.
            is_bare = label.isalpha() and not (match["scale"] or match["percent"] or len(parts) > 1)
            if role is Role.TOTAL and not (is_bare and label.lower() == "total"):
                totals.append(float(match["number"]))
            elif role is Role.SCORE or (match["scale"] and _is_verdict(label)):
                plain.append((heading, float(match["number"])))
            elif role is Role.DIMENSION or (match["scale"] and role in (Role.OTHER, Role.FEEDBACK)):
                parts.append((label, match))
        if not found:
            awarded += _awarded(line, line in (lines[0], lines[-1]), len(lines) == 1)
            name = line.partition(":")[0]
            heading = name if len(name) <= LONGEST_NAME and not name.endswith(".") else heading
    scores = _dimensions(parts)
    if len(plain) > 1 and len(dict(plain)) == len(plain) and all(_names_a_part(name) for name, _ in plain):
        scores, plain = scores | dict(plain), []
    # Some judges are asked for the score alone on the first line, and their reasons below it.
    if len(lines) > 1 and _FIRST_LINE().fullmatch(lines[0]) and " " in lines[1] and not (awarded or scores):
        awarded.append(float(lines[0]))
    overall = totals or [score for _, score in plain] or awarded
    if not overall and _may_include_overall(scores, lines):
        scores = {}
    # With overall scores that disagree, the score is unknown, so the dimensions must not supply their mean.
    return Reading(score=unanimous(overall), scores=scores if len(set(overall)) < 2 else {})


def _may_include_overall(scores: dict[str, float], lines: list[str]) -> bool:
    """Whether the first or last label may mean "overall" in a language that we do not know."""
    unknown = [name for name in (*list(scores)[:1], *list(scores)[-1:]) if role_of(name) is Role.OTHER]
    if not "".join(scores).isascii():
        return bool(unknown)
    # French has these two words too.
    known = [
        name
        for name in scores
        if role_of(name) is Role.DIMENSION and name.lower() not in ("structure", "style")
    ]
    if len(scores) < 3 or known or any(map(_ENGLISH().search, lines)):
        return False
    # The labels may be English all the same, so only a score that could sum up the others is suspect.
    others = {name: [score for other, score in scores.items() if other != name] for name in unknown}
    return any(min(rest) <= scores[name] <= max(rest) for name, rest in others.items())


def score_in(text: str) -> float | None:
    """The score at the start of a field that is known to hold one."""
    found = _within_scale(_LEADING().match(text))
    return float(found["number"]) if found else None


def dimension_name(label: str) -> str:
    """`clarity_score` is the dimension `clarity`."""
    return label[:-6] if label.lower().endswith((" score", "_score")) else label


def _is_verdict(label: str) -> bool:
    """As in "Verdict: 7/10" and "PASS (9/10)", but not "Passed: 3/5", which counts tests."""
    return role_of(label) in (Role.VERDICT, Role.STATUS) or (
        label != "PASSED" and label.isupper() and bool(phrase_of(label))
    )


def _names_a_part(heading: str) -> bool:
    return bool(heading) and role_of(heading) in (Role.DIMENSION, Role.OTHER) and not heading[-1].isdigit()


def _within_scale(found: re.Match[str] | None) -> re.Match[str] | None:
    return None if found and found["scale"] and float(found["number"]) > float(found["scale"]) else found


def _labelled_scores(line: str) -> Iterator[tuple[str, re.Match[str]]]:
    pair = labelled(line)
    if pair and ":" in line[: LONGEST_NAME + 1] and not _LEADING().match(pair[1]):
        last = _within_scale(_TRAILING().search(pair[1][-40:]))
        if last and last["scale"] and role_of(pair[0]) not in (Role.FEEDBACK, Role.SCORE):
            yield pair[0], last
            return
    for sentence in sentences_of(line):
        pair = labelled(sentence)
        if pair and (found := _within_scale(_LEADING().match(pair[1]))):
            yield pair[0], found
        elif (found := _within_scale(_AFTER_LABEL().match(sentence))) and (
            role_of(found["label"]) is not Role.OTHER or sentence[found.end("label") + 1] in "(-–—"
        ):
            yield found["label"], found


def _awarded(line: str, is_first_or_last: bool, is_only_line: bool) -> Iterator[float]:
    """Scores with no label: on their own, or given in a sentence."""
    for sentence in sentences_of(line):
        if is_first_or_last and (found := _within_scale(_LEADING().match(sentence))):
            if (
                _on_usual_scale(found)
                or _BRACKETED().fullmatch(sentence)
                or (is_only_line and line.strip("[].% ") == found["number"])
            ):
                yield float(found["number"])
        elif found := _within_scale(_AWARDED().search(sentence)):
            is_hypothetical = " if " in sentence or _NOT_AWARDED().search(sentence, 0, found.start())
            has_scale = _on_usual_scale(found) or "on a scale" in sentence.lower()
            if not is_hypothetical and (found["named"] or found["marked"] or has_scale):
                yield float(found["number"])


def _on_usual_scale(found: re.Match[str]) -> bool:
    return bool(found["scale"]) and float(found["scale"]) in _SCALES


def _dimensions(parts: list[tuple[str, re.Match[str]]]) -> dict[str, float]:
    """A label that we do not know names a dimension only beside other scores. Alone, "Sent: 3/10" is a date."""
    scales = [found["scale"] for _, found in parts]
    known = any(role_of(label) is Role.DIMENSION for label, _ in parts)
    alike = len(parts) > 1 and len(set(scales)) == 1 and _on_usual_scale(parts[0][1])
    if not (known or alike):
        return {}
    return {dimension_name(label): float(found["number"]) for label, found in parts}
