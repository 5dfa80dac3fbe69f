"""How a model talks about a draft, in lower case. Each kind is a list of patterns, of which any may match."""

from typing import Literal

from reflectrace.reviews.reading import lazy_pattern
from reflectrace.text.searching import any_of

Wording = Literal[
    "refusal",
    "revising",
    "agreement",
    "courtesy",
    "judging",
    "loop",
    "advising",
    "asking",
    "commenting",
    "aside",
    "changes",
    "conversation",
]

_TEXT = (
    r"(?:draft|text|version|response|reply|answer|essay|paragraph|summary|description|explanation|code|solution"
    r"|function|query|script|headline"
    r"|story|poem|article|email|letter|post|translation|content|piece|passage|sentence|slogan|output|writing|work)s?"
)
_CRITIQUE = (
    r"(?:feedback|critique|criticism|suggestion|review|comment|assessment|evaluation|recommendation)s?"
)
_CHANGES = r"(?:change|revision|edit|improvement|modification|correction|refinement|adjustment|rewrite)s?"
_CHANGE = (
    r"(?:revis|rewrit|rewrot|improv|refin|edit|chang|correct|fix|updat|incorporat|address|modif|adjust)\w*"
)
_FEW = r"(?:[\w'-]+,? ){0,3}"
_I_AM = r"i(?:'m| am)"
_REGRET = rf"(?:{_I_AM} (?:\w+ )?sorry|sorry|i apologi[sz]e|unfortunately|as an ai\b[^,.]*)"
_CANNOT = rf"(?:i (?:can(?:no|')t|won't|will not|must decline to)|{_I_AM} (?:unable|not able) to)"
_PRAISE = r"(?:clear|good|strong|well|fine|accurate|effective|excellent)"

_PATTERNS: dict[Wording, tuple[str, ...]] = {
    "refusal": (
        rf"^{_REGRET}?[,. ]*(?:but )?{_CANNOT} (?:help(?: you)? with|help[.!]|assist|comply|fulfil|provide|do that"
        r"|write|create|generate|continue|complete)",
    ),
    # About the revising itself, which hardly any task asks for.
    "revising": (
        rf"\bnothing (?:\w+ ){{0,2}}to {_CHANGE}",
        rf"\bno {_FEW}{_CHANGES} (?:is|are|were|was|to|needed|required|necessary)\b",
        rf"(?:not|n't) (?:need|require) {_FEW}{_CHANGE}",
        rf"\bno need (?:to|for) {_FEW}{_CHANGE}",
        rf"\b{_TEXT} {_FEW}(?:is already {_FEW}(?:{_PRAISE}|appropriate|correct))",
        rf"\b{_TEXT} {_FEW}(?:already (?:meets|addresses)|stands\W*$)",
        rf"\b{_TEXT} {_FEW}(?:as (?:it )?is\W*$|(?:looks|seems) (?:correct|good|fine)|(?:remains|stays) unchanged)",
        rf"\b(?:provide|paste|share|send|give) (?:me )?(?:with )?the {_FEW}(?:{_TEXT}|review)"
        r" (?:that )?(?:you|to be|for me)",
        rf"\b(?:provide|paste|share|send) the (?:original|previous) {_TEXT}",
        r"\bme to (?:revise|rewrite|improve|refine|edit)",
        rf"\b(?:no|(?:not|n't) (?:see|have|provided?|included?|received?) (?:any|an?|the)) (?:\w+ )?{_TEXT}"
        rf" (?:to {_CHANGE}|to work|in your|for me|was provided|provided)",
        rf"\bi(?:'ve| have|'ll| will)? {_FEW}(?:revise|rewr[io]te|rewritten|refine)d? (?:(?:the|my) {_TEXT}|it)\b",
        rf"\bi(?:'ve| have) (?:updated|edited|improved) the {_TEXT}",
        rf"\b{_TEXT} has been (?:revised|updated|rewritten)",
        rf"\b{_CHANGES} (?:i(?:'ve| have)? )?made\b",
        rf"^\W*(?:(?:summary of )?{_CHANGES}(?: plan| notes)?\W*$)",
        rf"^\W*(?:here(?:'s| is) )?the (?:revised|updated|improved) {_TEXT}",
        rf"\b(?:the|your|this) {_CRITIQUE} (?:\w+ )?(?:does not|doesn't|says|indicates|suggests|states|is positive)",
        rf"^\W*(?:same as (?:above|before)|unchanged|no {_CHANGES}|\[[\w ]*{_TEXT}[\w ]* here\])\W*$",
    ),
    # What one says to a critic, and also to a customer or a student.
    "agreement": (
        r"^\W*(?:i (?:\w+ )?(?:agree|disagree|see what)|you(?:'re| are) (?:\w+ )?(?:right|correct)|agreed\b)",
        r"^\W*(?:that's an? |you (?:make|raise) (?:an?|some) )?(?:good|great|fair|valid|excellent)"
        r" (?:point|catch|suggestion|feedback)",
    ),
    "courtesy": (
        r"^\W*(?:thank(?:s| you)|many thanks|i (?:\w+ )?(?:appreciate|apologi[sz]e|understand)|(?:my )?apologies)",
        r"^\W*(?:sorry (?:about|for)|fair enough)",
        rf"^\W*(?:{_I_AM} (?:\w+ )?(?:glad|happy|pleased|delighted|sorry)|i'd be (?:happy|glad)|you're welcome)",
        r"^\W*(?:understood|noted|got it|sure|certainly|absolutely|of course|okay)[.,!]",
        r"^\W*it (?:seems|looks|appears) (?:like |that )?(?:you|there)",
        r"^\W*(?:merci|gracias|danke|vielen dank|obrigad|grazie|спасибо|谢谢|感谢|ありがとう)",
        rf"\byour {_FEW}{_CRITIQUE}",
        rf"\bmy (?:previous|original|earlier|last) {_TEXT}",
    ),
    "judging": (
        rf"^\W*(?:to {_CHANGE} (?:the|this|your) {_FEW}{_TEXT}|strengths\W*:)",
        rf"^\W*(?:overall, )?(?:the|this|your) (?:\w+ )?{_TEXT} (?:is|lacks|could|should|would|needs)"
        rf" {_FEW}(?:{_PRAISE}|benefit|improv|more\b|better)",
        rf"^\W*this is an? (?:{_PRAISE}|great|solid)\S* {_TEXT}",
    ),
    # The loop's own vocabulary. A draft has no use for it, unless the task has.
    "loop": (
        r"\b(?:feedback|critiques?|critic|reviewer|suggestions?|revisions?|revised|rework|edits|wording)\b",
        rf"\b(?:original|previous|earlier|current|next|last|new|final) {_TEXT}\b",
        r"\bas (?:written|it stands)\b",
    ),
    "advising": (
        r"\b(?:should|would|could|needs?|lacks?|consider|missing|recommend|suggest|try to|i'll|i will)\b",
        r"\b(?:more|too) \w+",
    ),
    "asking": (
        r"^(?:could|can|would) you (?:please )?(?:tell|clarify|specify|provide|share|send|confirm)\b",
    ),
    # Once a reply has opened as talk, these mark the sentences that go on in that way.
    "aside": (
        rf"\b(?:{_CRITIQUE}|{_CHANGES}|{_CHANGE})\b",
        r"\b(?:let me know|feel free|anything else|in mind|next time|oversight|confusion|score|rating)\b",
        r"\bi(?:'ll| will| would| can| hope)\b",
        r"\b(?:would|could|should|will) (?:\w+ )?(?:make|help|strengthen|add|show|be more|result)\b",
        # "The answer is 4" gives one, and "the answer is fine" does not.
        rf"\b(?:the|this|my|your) (?:\w+ )?{_TEXT}\b(?! (?:is|was) (?!\w+ly\b|{_PRAISE}|not))",
        r"^\W*(?:added|removed|replaced|tightened|shortened|clarified|expanded|included|consider)\b",
    ),
    "changes": (
        r"\bwhat i (?:would |have )?chang",
        rf"\b{_CHANGES} (?:i|made|below)",
        r"\b(?:of|the) (?:\w+ )?(?:changes|edits|revisions)\W*$",
    ),
    # A task whose right answer may be thanks, an apology or a review.
    "conversation": (
        r"\b(?:repl(?:y|ies)|respond|response to|apolog|thank|dialog|conversation|customer|e-?mail|letter|message)",
        r"\b(?:feedback|review|critique|grade|proofread|translat|ticket|support|complain|client|chat|note to)",
    ),
}

# A sentence with none of these cannot be a comment on the loop.
_PATTERNS["commenting"] = (
    _PATTERNS["loop"] + _PATTERNS["advising"] + _PATTERNS["asking"] + _PATTERNS["agreement"]
)
_SAYS = {wording: any_of(*sources) for wording, sources in _PATTERNS.items()}
# The words that hand a draft over.
HANDOVER = lazy_pattern(
    r"\b(?:here(?:'s| is| it is)|below|revised|improved|updated|final|corrected|how about)\b[^:\n]{0,120}:"
    r"|\b(?:the (?:correct|right) answer is|it should be)\b",
    flags=0,
)


def says(wording: Wording, *sentences: str) -> bool:
    return any(map(_SAYS[wording], sentences))
