"""Tell a complaint from the rest of a critique: verdicts, scores, praise and instructions on how to reply."""

from functools import partial

from reflectrace.analysis.loop.points.remark import gist, place_in, without_quotes
from reflectrace.reviews.names import WORK
from reflectrace.reviews.phrases import has_reservation, phrase_of
from reflectrace.reviews.reading import lazy_pattern
from reflectrace.text.searching import any_of, lowered
from reflectrace.text.similarity import words

# These patterns are given `lowered` text.
_pattern = partial(lazy_pattern, flags=0)

_FAULTS = r"(?:issues?|errors?|problems?|bugs?|mistakes?|concerns?|changes?|complaints?|gaps?)"
# Words of fault that deny one.
_NO_FAULT = (
    rf"\b(?:no|without|free (?:of|from)|(?:not|n't) (?:find|see|have|contain)(?: any)?)"
    rf" (?:\w+ ){{0,3}}?(?:{_FAULTS}|typos?)\b(?! (?:handl|check|messag|log|report|cod|case))",
    r"\b(?:error[- ](?:free|handling(?= is| looks))|not only\b|nothing to \w+)",
    r"\bstill(?= (?:\w+ly )?(?:good|clear|strong|fine|reads))",
    *("没有?(?:明显的?|发现)?(?:问题|错误)", "不错", "无误", "请继续(?:努力|保持)", "继续(?:努力|保持)"),
)
_DENIAL = _pattern("|".join(_NO_FAULT))
# Beside those that qualify a critic's pass.
_has_more_faults = any_of(
    r"\b(?:no|none|nothing|more|less|would (?:be (?!over|under|after|either|other)\w+er|help|benefit)"
    r"|cannot|un(?!der|i|til)[a-z]{4,}|time(?:d )?out|exceed\w*|cite|expand|clarify)\b",
    "(?:但|不|没|缺|未|错|误|太|过于|应|需|建议|请|问题|无|更)",
)
# An approval uses these to explain why the draft is right: "Only five are in stock, so no more can be bought."
_REASONING = _pattern(
    r"\b(?:no|none|nothing|more|less|not|never|only|cannot|must|but|(?:al)?though|except|unless|yet|instead"
    r"|exceed\w*|unchanged)\b|n't|[但不没未无]"
)
_GOOD = (
    r"(?:good|great|nice|excellent|strong|solid|clear(?:er)?|concise|correct|accurate|fine|engaging|compelling"
    r"|effective|appropriate|readable|clean|thorough|helpful|sound|valid|better|improved|impressive|vivid|logical"
    r"|coherent|consistent|polished|perfect|friendly|professional|informative|right|fixed|resolved|addressed"
    r"|easy to \w+|well[- ]\w+)"
)
_CALLED_GOOD = rf"(?:(?:an?|very|now|much|\w+ly|overall,?|quite|also|still) ){{0,3}}{_GOOD}\b"
_is_praise = any_of(
    rf"^(?:{_CALLED_GOOD}|thank|keep (?:up|it up|going)|[✅✓✔]|\[x\])",
    r"\b(?:is|are|was|were|looks?|reads?|seems?|remains?|feels?|has|have|been|provides|offers|makes|does|did"
    rf"|uses|gives|it's|that's) {_CALLED_GOOD}",
    r"\b(?:i|we) (?:\w+ly )?(?:like|love|appreciate|enjoy)",
    r"\b(?:reads?|flows?|works?|done|\w{3,}+(?<=ed)) (?:\w+ )?well\b",
    r"\b(?:correctly|nicely|effectively|successfully|smoothly|clearly \w+(?:s|ed)|progress)\b",
    r"\b(?:an? (?:\w+ )?improvement|(\d+)/\1)\b",
    r"\bpass(?:ed|es)(?:\W*$| (?:all|every|the tests))",
    rf": (?:{_CALLED_GOOD}|(?:ok|pass(?:ed)?|yes|none|n/a)\b)",
    *"很好 不错 清晰 流畅 准确 优秀 合理 出色 良好 正确 生动 完整 得当 谢谢".split(),
)
_denies_a_fault = any_of(*_NO_FAULT)
# A critic that goes through the draft passage by passage also lists those that are right.
_CLEARED = _pattern(r"(?:correct|valid|ok|none|no (?:issues?|errors?)(?: found)?)(?:$|[.;]| [-–—(])")
# "Make the ending clear" has a word of praise, and is none.
_REQUEST = _pattern(
    r"(?:[\w ]{1,30}: )?(?:make|ensure|check|verify|confirm|state|explain|show|use|give|handle)\b"
    r"|(?:correct|clean|clear) (?:the|up|your)\b|补充|增加|添加|修改|改为|删"
)
# A bare verdict is made of these words alone. Any other word says what is wrong, or where.
_VERDICT_WORDS = frozenset(
    "the this that it its it's i we a an your my is are was were be been has have had do does did not no yes "
    "yet still and but or so of out to for in on with as at before because there here these those them all "
    "some few several many one two three more further other following follows above below overall final "
    "therefore however unfortunately again please quite very mostly partially partly generally almost enough "
    "plan proof attempt version submission verdict score rating grade result status decision summary feedback "
    "review critique list total room severity requirements criteria bar validation verification execution "
    "evaluation build exit ran skipped finished expected found remaining see needed required must should "
    "could can cannot work resubmit rewrite try retry start wrong bad poor good ok okay ready close better "
    "critical major minor high medium low true false none".split()
)
_VERDICT_FORMS = _pattern(
    rf"{WORK}|{_FAULTS}|\d+\w?|\w+n't|(?:in)?(?:correct|valid|complete|sufficient|adequate)"
    r"|(?:finding|suggestion|comment|note|point|thing|area|test|case|check|warning|standard|reason)s?"
    r"|(?:contain|remain|need|require|meet)s?|(?:revis|improv|fix|address|reject|approv|accept|pass|fail|publi)\w*"
)
# "Test 3 failed" and "The answer should be 42" say something, where "3 tests failed" only counts.
_SPECIFIC = _pattern(
    r"\b(?:test|case|check|point|be|not) #?-?\d|\b(?:no|needs?(?: a| more)?) (?:tests|summary|proof)\b"
)
# A leading `\b` would mean the same, and make `re` try the pattern at every character.
_QUALIFIED_WORK = _pattern(
    rf"(?:the(?<!\wthe)|this(?<!\wthis)|your(?<!\wyour))"
    rf" (?:\w+-)?(?:\w+ed|current|initial|latest|new|\w+'s) (?:{WORK})\b"
)
_CHINESE_VERDICT = _pattern(
    r"(?:[\W\d]|[不未]?(?:通过|合格|正确)|结论|评分|得分|总分|总体|整体|评价|评审|审核|结果|意见|答案|回答"
    r"|文章|错误|问题|存在|以下|如下|以上|上述"
    r"|一些|几个|需要?|仍然?|还|请|根据|修改|改进|重新|提交|重试|再试|建议|来说|[分后的有了])*+"
)
_SUMMING_UP = _pattern(r"(?:final |overall )?(?:verdict|decision|score|rating|grade|结论|评分) ?[:：]")
_SCORE = _pattern(
    r"[\w ]{1,30}+[:：=] ?[\d.]+(?: ?(?:/|out of) ?\d+|%)?\.?$|(?:i|we)(?:'d| would)? (?:give|rate|score) "
    r"|(?:\S++(?<=\S:) )?(?:\d+ validation errors?\b|aborting due to|could not compile)"
)
_REPLY = r"(?:answer|response|reply|output|plan|solution|code|version|draft|text|function|query|essay|attempt|json)"
_INSTRUCTION = _pattern(
    r"(?:(?:please|now|then|and|kindly|remember to|make sure to|be sure to|always|only|just|note:|reminder:"
    r"|you must),? ){0,3}(?:"
    r"(?:respond|reply|answer) (?:only|with|in|using)\b|resubmit\b|try again\b|let me know\b|think step\b"
    rf"|(?:provide|return|output|give|write|send|submit|produce|generate|print)(?: me"
    rf"| back)? (?:only )?(?:your|the|an?) "
    rf"(?:revised|corrected|fixed|new|updated|improved|final|full|complete|whole|entire) (?:\w+ )?{_REPLY}\b"
    rf"|(?:return|output|provide|give|send) (?:only|just|nothing but) (?:the |your |valid )?(?:\w+ )?{_REPLY}\b"
    rf"|(?:wrap|put|enclose|format) your (?:\w+ )?{_REPLY}\b"
    r"|(?:do not|don't) (?:\w+ )(?:anything else|any (?:other|extra|additional) text"
    r"|(?:any )?(?:explanation|commentary))"
    r"|(?:fix|address|correct|revise|rewrite|update|use|incorporate|review)\b.{0,60}"
    r"(?:\b(?:above|accordingly|resubmit|try again)\b|\b(?:this|the|my) (?:feedback|critique|comments)\b"
    rf"|\b(?:these|all(?: the)?|every|each) (?:{_FAULTS}|points?)))"
    rf"|(?:fix|correct|revise|rewrite|update|improve) (?:the|your) {_REPLY}"
    r"(?:\W*$| (?:so (?:that )?(?:it|all|the tests)(?: \w+)? pass|taking|based on|using th|to address|in light of))"
    r"|for (?:further|more) information\b"
    r"|请?(?:只|仅)(?:需要?)?(?:输出|返回|回复)|请?(?:根据|按照?)(?:以上|上述)"
    r"|不要(?:输出|包含|添加)(?:任何)?(?:其他|额外)"
)
# These state what must hold of any draft, rather than what is wrong with this one.
_RULE = _pattern(
    r"^(?:please|remember|always|never|do not|don.t|note|reminder|if|all|every|you|only|output|return|keep"
    r"|write)\b|\b(?:must|will)\b|^请|必须"
)
_STANDING_RULE = _pattern(
    r"(?:please )?(?:remember|reminder|always|keep in mind|as always|you have \d)\b|请?记住"
)
_OVERALL_VERDICT = _pattern(
    r"(?:the|this|your) (?:\w+ ){1,2}(?:(?:is|was) (?:invalid|not valid|rejected)|failed)\W*$"
)
# The critic says what it did, or what the draft is about.
_PREAMBLE = _pattern(
    r"(?:i|we)(?:'ve| have)? (?:\w+ly )?(?:reviewed|read|checked|ran|looked|evaluated)\b|(?:here"
    r"|below)(?:'s| is| are)\b"
    rf"|(?:overall, )?(?:(?:the|this|your) (?:[\w-]+ )?(?:{WORK})|it) (?:now |also )?"
    r"(?:(?:was|has been) (?:checked|reviewed|evaluated|tested|graded)|discusses|covers|describes"
    r"|summari[sz]es|provides|explains|presents|addresses|captures|meets|is about)\b"
)
_REWRITE = _pattern(
    r"(?:(?:here|below)(?:'s| is) (?:an?|the|my) |consider the following )?(?:revised|improved|corrected|rewritten)"
    rf" (?:{WORK}|version)\b(?:[^.:]{{0,100}}:|$)|修改后的?\w{{0,4}}(?:：|$)"
)
_PRAISE_HEADING = _pattern(
    r"\W*(?:(?:key |main )?strengths?|pros\b|positives?|praise|what(?:'s| is)? (?:works|worked|went well"
    r"|good)|good\b|resolved"
    r"|fixed|addressed|(?:tests? |checks? )?passed|instructions?|reminders?|优点|亮点)"
)


def names_a_fault(text: str, *, is_approval: bool = False) -> bool:
    """In an approval, a negation or a limit is not enough: it takes a word of fault, or a request."""
    own = lowered(without_quotes(text).replace("’", "'"))
    own = _DENIAL().sub(" ", own) if _denies_a_fault(own) else own
    own = _REASONING().sub(" ", own) if is_approval else own
    return _has_more_faults(own) or has_reservation(own)


def is_instruction(sentence: str) -> bool:
    """Whether it says how to reply, which a loop appends to any feedback."""
    return bool(_INSTRUCTION().match(lowered(sentence)))


def heads_no_complaints(heading: str) -> bool:
    heading = lowered(heading)
    return bool(_PRAISE_HEADING().match(heading)) and not names_a_fault(heading) and "weak" not in heading


def heads_a_rewrite(line: str) -> bool:
    """Whether the critic's own version of the draft follows."""
    return bool(_REWRITE().match(lowered(line)))


def is_summing_up(line: str) -> bool:
    return bool(_SUMMING_UP().match(lowered(line)))


def is_bare_verdict(text: str) -> bool:
    return _is_bare_verdict(text := lowered(text), words(text))


def _is_bare_verdict(text: str, its_words: list[str]) -> bool:
    rest = _QUALIFIED_WORK().sub("the answer", text)
    for word in its_words if rest == text else words(rest):
        if word not in _VERDICT_WORDS and not _VERDICT_FORMS().fullmatch(word):
            return bool(_CHINESE_VERDICT().fullmatch(rest))
    return not _SPECIFIC().search(text)


def is_point(text: str) -> bool:
    lower = lowered(text)
    length = len(its_words := words(lower))
    if _is_bare_verdict(lower, its_words) or _SCORE().match(lower) or _INSTRUCTION().match(lower):
        return False
    if length < 5 and (verdict := phrase_of(text)) and len(verdict.rest) < 2:
        return False
    if place_in(text) and _CLEARED().match(lowered(gist(text))):
        return False
    is_harmless = _is_praise(without_quotes(lower)) or _denies_a_fault(lower) or _PREAMBLE().match(lower)
    return (length > 1 and (not is_harmless or bool(_REQUEST().match(lower)))) or names_a_fault(text)


def may_be_fixed(text: str, *, is_aside: bool) -> bool:
    """Whether it would be the template's words, if every critique held it beside points that are its own."""
    text = lowered(text)
    if _STANDING_RULE().match(text) or _OVERALL_VERDICT().match(text):
        return True
    return is_aside and (not names_a_fault(text) or bool(_RULE().search(text)))
