"""The words that pass or fail a piece of work, and those that qualify or retract a pass."""

from dataclasses import dataclass
from typing import Literal, cast

from reflectrace.reviews import languages
from reflectrace.reviews.names import WORK
from reflectrace.reviews.reading import lazy_pattern
from reflectrace.text.searching import any_of, lowered

# `firm` words are used for verdicts alone. `plain` ones also occur in prose, and `praise` often precedes a rejection.
Strength = Literal["firm", "plain", "praise"]


@dataclass(frozen=True, slots=True)
class Phrase:
    passed: bool
    strength: Strength
    in_capitals: bool
    # What comes before the verdict, as in "the answer is correct".
    subject: str
    # What follows the verdict.
    rest: str


_CHANGES = (
    "(?:revisions?|improvements?|changes?|work|rework|refinement|fix(?:es|ing)?"
    "|corrections?|edits?|rewrite|critique)"
)
_SOME = "(?:(?:a|any|some|more|further|other|major|minor|significant|substantial|additional|remaining|critical) ){0,3}"
_FAULTS = "(?:issues?|errors?|problems?|bugs?|violations?|mistakes?)"
_GOALS = "(?:all |every )?(?:of )?(?:the )?(?:\\w+ )?(?:criteria|requirements?|standards?|bar|constraints)"
_PHRASES = {
    "pass_firm": rf"approved?|accepted|lgtm|looks good to me|ship it|no {_SOME}{_CHANGES} (?:is |are )?"
    rf"(?:needed|required|necessary)|(?:needs|requires|does not (?:need|require)) (?:no|any) {_SOME}{_CHANGES}",
    "fail_firm": rf"reject(?:ed)?|(?:dis|un)approved|denied|(?:needs?|requires?) {_SOME}{_CHANGES}"
    "|request(?:ing)? changes"
    rf"|{_SOME}{_CHANGES} (?:is |are )?(?:needed|required|requested)|(?:needs to|must) be (?:revised|rewritten)"
    "|unsatisfactory|unacceptable",
    "pass_plain": r"pass(?:ed|es)?|accept(?:able)?|correct|valid|satisfactory|sufficient|good enough|compliant"
    r"|verified|success(?:ful)?|good to go|ready(?: (?:to|for) (?:be )?(?:publi|ship|merg|submi|releas|prod)\w+)?"
    rf"|no {_SOME}{_FAULTS}(?: (?:were |was )?(?:found|detected|identified))?|no {_SOME}changes"
    "|no (?:further|more) (?:suggestions|comments|feedback)"
    rf"|nothing to (?:improve|change|fix)|(?:meets?|satisf(?:y|ies)) {_GOALS}|all {_GOALS} (?:are |have been )?"
    "(?:met|satisfied)",
    "fail_plain": r"fail(?:ed|s|ure)?|incorrect|wrong|invalid|insufficient|inadequate|incomplete|non ?compliant"
    rf"|(?:please )?revise(?: and resubmit)?|retry|redo|rewrite|try again|{_FAULTS} (?:found|detected)",
    "pass_praise": "ok(?:ay)?|(?:all |looks )?good|fine|perfect|excellent|final|done|complete",
    "fail_praise": "bad|poor",
}
_SUBJECT = (
    rf"(?:(?:(?:the|this|your) )?(?:\w+ed |\w+'s |student |current |final |new )?(?:{WORK})|this|it|everything|i|we)"
    r"(?:'s| is| are| looks| has been)? (?:found |see |have )?"
    r"|i(?: am|'m)? mark(?:ing)? (?:it|this) (?:as )?"
)
_ADVERBS = (
    "(?:(?:now|still|yet|quite|fully|hereby|therefore|clearly|completely|entirely|factually|already"
    "|strong(?:ly)?|weak(?= reject)) ){0,2}"
)
_NOT = r"(?:(?:does |do |did |has |will )?not|can ?not|can't|(?:is|does|do|did|wo)n't|(?:am |are )?unable to)"
_PHRASE = lazy_pattern(
    r"[^\w\"'`~]{0,8}+(?:(?:overall|so|therefore|thus|yes|no|otherwise),? (?=the |this |it |i ))?"
    rf"(?P<subject>{_SUBJECT})?{_ADVERBS}(?P<negated>{_NOT} {_ADVERBS}(?:be |been )?)?(?:"
    + "|".join(f"(?P<{name}>{source})" for name, source in _PHRASES.items())
    # What may follow a verdict. Any other word makes it prose: "pass the list", "correct the date".
    + rf")(?: (?:it|this|(?:this|the|your) (?:{WORK})(?= ?$|[.!]| until| yet| as)))?"
    r"(?P<rest>$|[.!,;:)\]].*| [^\w/|&].*| (?:as is|as written|as it|because|since|due to|until|yet|before|overall"
    r"|in its|for (?:publi|releas|merg|prod|submi)|with (?:minor |optional |a few )*(?:nit|sugg|comm|note|warn)).*)"
)
# We cannot read a condition in another language, so a pass in one counts only if nothing follows it.
_FOREIGN_PHRASE = lazy_pattern(
    rf"[^\w\"'`]{{0,8}}(?:(?P<passed>{languages.PASSED})[^\w?]{{0,4}}"
    rf"|(?:(?:{languages.NOT})(?:{languages.PASSED})|{languages.FAILED})(?P<rest> ?(?:[.!,;:(\]].*)?))"
)
# The classes that graders are asked to choose from. They are verdicts only as a whole text, or a label's value.
_CLASS = lazy_pattern(
    r"(?P<negated>not |un|ir|in|non.?)?(?:funny|relevant|factual|grounded|supported|faithful|helpful|useful|accurate)"
    r"|(?P<failed>hallucinated|major revisions?|(?-i:I))"
)
_JOINED = lazy_pattern(r"(?<=[a-z])[_-](?=[a-z])")
_QUOTED = lazy_pattern(r"""^["'`]([^"'`]{1,40})["'`][.,]?$""")
_ANSWER = lazy_pattern(
    rf"\W{{0,4}}(?:(yes|true|✅|✓|✔|{languages.YES})|no|false|❌|✗|✘|{languages.NO})(?:\W{{0,3}}$|[.,;!] | [-–—(])"
)

CONDITION = lazy_pattern(
    r"\b(?:if|unless|once|when|whether|until|provided|providing|assuming|pending|subject to|conditional(?:ly)?"
    r"|on condition|as long as|only after|after you|would|could|might|reply|respond|say|said|previous(?:ly)?"
    r"|earlier|or (?-i:[A-Z]{2,}))\b|\?"
)
RETRACTION = lazy_pattern(
    r"\W{0,6}(?:but|except|if|once|until|before|provided|assuming|pending|subject to|conditional|on condition"
    r"|as long as|only|after|not\b|no\W*$|with (?:changes|reserv|cond)|however,? (?:\w+ ){1,4}must|wait|actually)"
)
_holds_reservation = any_of(
    r"\b(?<!no )(?<!without )(?:but|however|although|though|except|unless|yet|still|should|must|needs?|could|consider"
    r"|please|not|never|only|too|instead|missing|miss(?:es|ed)|lack\w*|omit\w*|ignor\w+|wrong|incorrect\w*|unclear"
    r"|vague|weak|fail\w*|crash\w*|break\w*|broken|bugs?|errors?|issues?|problems?|typos?|fix|add|remove|rewrite"
    r"|shorten|replace|improve|suggest\w*|hallucinat\w+|fabricat\w+|mistakes?|inaccura\w+|unsupported|flaw\w*"
    r"|contradict\w*|violat\w+|misleading|unsafe|toxic|harmful)\b",
    *("n't", "❌", "✗", "✘"),
    *(rf"{mark} (?:no|false)\W{{0,3}}(?:\n|$)" for mark in (":", r"\?")),
)


def has_reservation(text: str) -> bool:
    """Whether it finds a fault, or asks for a change."""
    return _holds_reservation(lowered(text))


def phrase_of(text: str) -> Phrase | None:
    """The verdict that the text opens with."""
    bare = quoted[1] if (quoted := _QUOTED().match(text.strip())) else text.strip()
    found = _PHRASE().fullmatch(_JOINED().sub(" ", bare) if "_" in bare or "-" in bare else bare)
    if not found:
        foreign = _FOREIGN_PHRASE().fullmatch(text.strip())
        if foreign is None:
            return None
        strength: Strength = "plain" if foreign["passed"] else "firm"
        return Phrase(bool(foreign["passed"]), strength, foreign[0].isupper(), "", foreign["rest"] or "")
    name = next(name for name in _PHRASES if found[name])
    sense, kind = name.split("_")
    if found["negated"] and sense == "fail":
        return None
    if found["negated"] and found[name].lower() in ("perfect", "excellent"):
        return None
    passed = sense == "pass" and not found["negated"]
    return Phrase(passed, cast(Strength, kind), found[name].isupper(), found["subject"] or "", found["rest"])


def yes_or_no(text: str) -> bool | None:
    found = _ANSWER().match(text)
    return bool(found[1]) if found else None


def class_verdict(text: str) -> bool | None:
    found = _CLASS().fullmatch(text.replace("_", " ").strip("\"'`[]. "))
    return not (found["negated"] or found["failed"]) if found else None


def verdict_word(text: str) -> bool | None:
    """The verdict in a field or after a label that is known to hold one, so that even weak wording counts."""
    text = text.strip().strip("\"'`")
    phrase = phrase_of(text)
    if (passed := class_verdict(text)) is not None:
        return passed
    if phrase is None:
        return None if RETRACTION().match(text.partition(" ")[2]) else yes_or_no(text)
    hedged = RETRACTION().match(phrase.rest) or (phrase.strength == "praise" and has_reservation(phrase.rest))
    following = phrase_of(phrase.rest[1:]) if phrase.rest.startswith(",") else None
    offers_choice = following is not None and following.in_capitals and following.passed != phrase.passed
    return None if offers_choice or (phrase.passed and hedged) else phrase.passed
