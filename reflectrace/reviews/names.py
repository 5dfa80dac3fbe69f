"""What the name of a field, or the label of a line, says about its value."""

from enum import Enum, auto
from functools import lru_cache

from reflectrace.reviews import languages
from reflectrace.reviews.reading import lazy_pattern


class Role(Enum):
    VERDICT = auto()  # holds the decision as a word
    STATUS = auto()  # may hold the decision, or that of one criterion, or anything else
    PASSED = auto()
    FAILED = auto()
    CORRECT = auto()  # such as `is_valid`, which may be only one of several criteria
    INCORRECT = auto()  # the opposite, such as `has_errors`
    SUCCESS = auto()  # may mean only that the critic itself ran without an error
    EXIT_CODE = auto()
    TOTAL = auto()
    SCORE = auto()
    DIMENSION = auto()
    PARTS = auto()  # holds dimensions or checks
    ISSUES = auto()
    FEEDBACK = auto()
    WRAPPER = auto()
    NOT_A_SCORE = auto()  # a count, a confidence, or a number where lower is better
    OTHER = auto()


WORK = (
    "answer|response|draft|code|solution|output|essay|text|work|submission|implementation|plan|report|article"
    "|summary|story|post|translation|query|content|document|function|result|version|revision|task"
)
_WHOLE = (
    "(?:(?:my|the|current|final|overall|total|review|reviewer|critic|judge|critique|evaluation|eval|qa) )*"
)
_IS = rf"(?:(?:is|was|has|did|are|the|all|overall|final|tests?|checks?|quality|review|validation|{WORK}) )*"
_GOALS = (
    "(?:all )?(?:the |success )?(?:criteria|requirements?|standards?|threshold|bar|spec|constraints|goal)"
)
_CHANGE = (
    "(?:revis|improv|refin|rewrit|rework|retry|chang|fix|correction|edit|regenerat|critiqu|work|iterat)[a-z]*"
)
_FAULTS = "(?:issue|error|problem|bug|violation|failure|mistake|defect|flaw|blocker|hallucination)s?"
_DIMENSIONS = (
    "accuracy|clarity|completeness|correctness|coherence|relevance|relevancy|fluency|style|tone|grammar|depth"
    "|structure|readability|creativity|originality|conciseness|helpfulness|faithfulness|groundedness|safety"
    "|consistency|efficiency|engagement|factuality|organi[sz]ation|maintainability|security|specificity"
)

# The first that matches the whole name decides.
_NAMES = {
    Role.VERDICT: rf"{_WHOLE}(?:verdict|decision|judge?ment|ruling|approval status|binary score|pass (?:or )?fail)"
    r"|(?:final|overall) (?:status|result|assessment|evaluation|recommendation|outcome)",
    Role.PASSED: rf"{_IS}(?:pass(?:ed|es|ing)?|approved?|approval|accept(?:ed|able)?|good enough|satisfactory"
    rf"|satisfied|sufficient|lgtm|(?:meets?|passes|satisfies) {_GOALS}|{_GOALS} (?:met|satisfied|achieved))"
    r"|is final|met|(?:num|n) passed|(?:passed|pass|passing) (?:count|tests|all)",
    Role.FAILED: rf"{_IS}(?:fail(?:ed|s|ing)?|reject(?:ed)?|revise|retry|not (?:approved|passed)"
    rf"|(?:needs?|requires?|should|must) (?:more |further |another )?{_CHANGE}|{_CHANGE} (?:needed|required|requested))"
    r"|(?:num|n) failed|(?:failed|fail|failing) (?:count|tests|checks|cases)",
    Role.CORRECT: rf"{_IS}(?:correct|valid|complete|done|finished|good|ready(?: to [a-z]+)?|solved|resolved|verified"
    r"|compliant|grounded|adequate|accurate|found solution)",
    Role.INCORRECT: rf"(?:has|have|contains|found|any) (?:critical |major |blocking )?{_FAULTS}"
    rf"|{_IS}(?:incorrect|invalid|wrong|incomplete)|(?:should )?continue(?: {_CHANGE})?",
    Role.SUCCESS: rf"{_IS}(?:success|successful|succeeded|ok|okay)",
    Role.EXIT_CODE: "return ?code|exit ?(?:code|status)",
    Role.TOTAL: r"(?:(?:final|overall|total|average|avg|mean|weighted|aggregate|composite|combined|holistic"
    r"|global|general|summary|cumulative) )+(?:quality )?(?:score|rating|grade|points|quality|mark|impression)"
    r"|bottom line|all in all|altogether|in (?:total|sum|summary)|total|overall|average|final|holistic|combined"
    r"|summary",
    Role.SCORE: rf"{_WHOLE}(?:(?:quality|numeric|{WORK}) )?(?:score|rating|grade|reward|stars)",
    Role.STATUS: rf"{_WHOLE}(?:(?:test|validation|verification) )?"
    "(?:status|result|outcome|evaluation|assessment|conclusion|label|(?:next )?action)",
    Role.ISSUES: rf"(?:(?:critical|major|blocking|remaining|validation|num|n) )?{_FAULTS}(?: found| detected| count)?"
    "|required (?:changes|fixes)",
    Role.NOT_A_SCORE: r"(?:.* )?(?:confidence|certainty|probability|risk|toxicity|severity|bias|hallucination|error"
    r"|loss|penalty|perplexity|difficulty|priority|max|maximum|min|minimum|threshold|target|passing|previous|prior|last"
    r"|old|earlier|best|expected|example|weight|scale|attempts?|round|iteration|step|page|part|date|due|deadline"
    r"|time|progress|tests?|count|tokens|cost|seconds|ms|latency|duration|id|index|line|version|length|words"
    r"|temperature|epoch|seed|ratio|out of)(?: .*)?",
    Role.PARTS: r"(?:[a-z]+ )?(?:scores|ratings|grades|dimensions|criteria|rubric|breakdown|aspects|checks|results"
    r"|evaluations|verdicts)|tests|test cases",
    Role.DIMENSION: rf"(?:[a-z]+ )?(?:{_DIMENSIONS}|quality)|.+ (?:score|rating)",
    Role.FEEDBACK: r"(?:[a-z]+ ){0,2}(?:feedback|critiques?|criticisms?|comments?|reasons?|reasoning|rationale"
    r"|explanation|justification|suggestions?|recommendations?|improvements?|fix(?:es)?|advice|hints?|notes?|review"
    r"|reflections?|analysis|weakness(?:es)?|concerns|findings|objections|gaps?|instructions?|guidance|details?"
    r"|issues|description)|missing(?: .+)?|superfluous|message|msg|summary|why|stdout|stderr|traceback",
    Role.WRAPPER: "(?:final )?output|data|value|response|structured response|parsed|pydantic|json dict|raw|root"
    "|content|text",
}
_NAME = lazy_pattern("|".join(f"(?P<{role.name}>{source})" for role, source in _NAMES.items()))
_FOREIGN_NAMES = {
    Role.TOTAL: f"(?:{languages.OVERALL}) ?(?:{languages.SCORE})|(?:{languages.SCORE}) (?:{languages.OVERALL})"
    f"|{languages.TOTAL}",
    Role.SCORE: languages.SCORE,
    Role.STATUS: f"(?:(?:{languages.OVERALL}) ?)?(?:{languages.RESULT})(?: (?:{languages.OVERALL}))?",
    Role.PASSED: f"(?:是否)?(?:{languages.PASSED})",
}
_FOREIGN_NAME = lazy_pattern(
    "|".join(f"(?P<{role.name}>{source})" for role, source in _FOREIGN_NAMES.items())
)
_WORD = lazy_pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", 0)

# Anything longer is a sentence, not a name.
LONGEST_NAME = 60


def role_of(name: str) -> Role:
    """`isGoodEnough`, `is_good_enough` and `Is good enough?` are one name."""
    return _role(name) if len(name) <= LONGEST_NAME else Role.OTHER


@lru_cache(maxsize=1024)
def _role(name: str) -> Role:
    found = _NAME().fullmatch(" ".join(_WORD().findall(name)))
    found = found or _FOREIGN_NAME().fullmatch(name.replace("_", " ").strip(" :"))
    return Role[found.lastgroup] if found and found.lastgroup else Role.OTHER
