"""Tell a complaint from the rest of a critique: verdicts, scores, praise and instructions on how to reply."""

from reflectrace.analysis.loop.points.remark import without_quotes
from reflectrace.reviews.names import WORK
from reflectrace.reviews.phrases import RESERVATION, phrase_of
from reflectrace.reviews.reading import lazy_pattern
from reflectrace.text.similarity import words

_FAULTS = r"(?:issues?|errors?|problems?|bugs?|mistakes?|typos?|concerns?|changes?|complaints?|gaps?)"
_NO_FAULT = lazy_pattern(
    rf"\b(?:no|without|free (?:of|from)|(?:not|n't) (?:find|see|have|contain)(?: any)?) (?:\w+ ){{0,3}}?{_FAULTS}"
    r"|\berror[- ](?:free|handling)|\bnot only\b|\bnothing to \w+|\bstill(?= (?:\w+ly )?(?:good|clear"
    r"|strong|fine|reads))"
    r"|没有?(?:明显的?|发现)?(?:问题|错误)|不错|无误"
)
_MORE_FAULTS = lazy_pattern(
    r"\b(?:no|none|nothing|more|less|would (?:be \w+er|help|benefit)|cannot|un(?!der|i|til)[a-z]{4,}"
    r"|time(?:d )?out|exceed\w*)\b"
    r"|但|不|没|缺|未|错|误|太|过于|应|需|建议|请|问题|无|更"
)
_GOOD = (
    r"(?:good|great|nice|excellent|strong|solid|clear(?:er)?|concise|correct|accurate|fine|engaging|compelling"
    r"|effective|appropriate|readable|clean|thorough|helpful|sound|valid|better|improved|impressive|vivid|logical"
    r"|coherent|consistent|polished|perfect|friendly|professional|informative|right|fixed|resolved|addressed"
    r"|easy to \w+|well[- ]\w+)"
)
_PRAISE = lazy_pattern(
    rf"(?:^|: |\b(?:is|are|was|were|looks?|reads?|seems?|remains?|feels?|has|have|been|provides|offers|makes|does|did"
    rf"|uses|gives|it's|that's) )(?:(?:an?|very|now|much|\w+ly|overall,?|quite|also|still) ){{0,3}}{_GOOD}\b"
    r"|\b(?:i|we) (?:\w+ly )?(?:like|love|appreciate|enjoy)|^thank|\b(?:reads?|flows?|works?|done"
    r"|\w+ed) (?:\w+ )?well\b"
    r"|\b(?:correctly|nicely|effectively|successfully|smoothly|clearly \w+(?:s|ed))\b|^keep (?:up|it up|going)|^[✅✓✔]"
    r"|: (?:ok|pass(?:ed)?|yes|none|n/a)\b|\bpass(?:ed|es)\b"
    r"|很好|不错|清晰|流畅|准确|优秀|合理|出色|良好|正确|生动|完整|得当|谢谢"
)
_REQUEST = lazy_pattern(
    r"(?:[\w ]{1,30}: )?(?:make|ensure|check|verify|confirm|state|explain|show|use|give|handle)\b"
)
# A bare verdict is made of these words alone. Any other word says what is wrong, or where.
_VERDICT_WORD = lazy_pattern(
    rf"(?:{WORK}|{_FAULTS}|\d+\w?|the|this|that|it|its|it's|i|we|a|an|your|my|is|are|was|were|be|been|has"
    rf"|have|had|do|does|did"
    r"|not|no|yes|yet|still|and|but|or|so|of|out|to|for|in|on|with|as|at|there|here|these|those|them|all"
    r"|some|few|several|many|one|two"
    r"|three|more|further|other|following|above|below|overall|final|therefore|however|unfortunately|again"
    r"|please|quite|very"
    r"|plan|proof|attempt|version|submission|verdict|score|rating|grade|result|status|decision|summary"
    r"|feedback|review|critique"
    r"|findings?|list|suggestions?|comments?|notes?|points?|things?|areas?|tests?|cases?|checks?|ran|total"
    r"|skipped|warnings?"
    r"|contains?|found|remains?|remaining|see|needs?|needed|requires?|required|must|should|could|can|cannot"
    r"|\w+n't|meets?"
    r"|work|revis\w+|improv\w+|fix\w*|address\w*|resubmit|rewrite|try|retry|reject\w*|approv\w+|accept\w*"
    r"|pass\w*|fail\w*"
    r"|(?:in)?(?:correct|valid|complete|sufficient|adequate)|wrong|bad|poor|good|ok|okay|ready|enough|close"
    r"|almost|better|start"
    r"|critical|major|minor|high|medium|low|severity|true|false|none|requirements|criteria|standards?|bar"
    r"|publi\w+|exit|before)"
)
_CHINESE_VERDICT = lazy_pattern(
    r"[\W\d]|[不未]?(?:通过|合格|正确)|结论|评分|得分|总分|总体|整体|评价|评审|审核|结果|意见|答案|回答"
    r"|文章|错误|问题|存在|以下|如下|以上|上述"
    r"|一些|几个|需要?|仍然?|还|请|根据|修改|改进|重新|提交|重试|再试|建议|来说|[分后的有了]"
)
_SUMMING_UP = lazy_pattern(r"(?:final |overall )?(?:verdict|decision|score|rating|grade|结论|评分) ?[:：]")
_SCORE = lazy_pattern(
    r"[\w ]{1,30}[:：=] ?[\d.]+(?: ?(?:/|out of) ?\d+|%)?\.?$|(?:i|we)(?:'d| would)? (?:give|rate|score) "
)
_REPLY = r"(?:answer|response|reply|output|plan|solution|code|version|draft|text|function|query|essay|attempt|json)"
_INSTRUCTION = lazy_pattern(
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
    r"|请?(?:只|仅)(?:需要?)?(?:输出|返回|回复)|请?(?:根据|按照?)(?:以上|上述)|不要(?:输出|包含"
    r"|添加)(?:任何)?(?:其他|额外)"
)
_RULE = lazy_pattern(
    r"^(?:please|remember|always|never|do not|don.t|note|reminder|if|all|every|you|only)\b|\b(?:must|will)\b|^请|必须"
)
_PRAISE_HEADING = lazy_pattern(
    r"\W*(?:(?:key |main )?strengths?|pros\b|positives?|praise|what(?:'s| is)? (?:works|worked|went well"
    r"|good)|good\b|resolved"
    r"|fixed|addressed|(?:tests? |checks? )?passed|instructions?|reminders?|rubric|优点|亮点)"
)


def names_a_fault(text: str) -> bool:
    own = _NO_FAULT().sub(" ", without_quotes(text).replace("’", "'"))
    return bool(RESERVATION().search(own) or _MORE_FAULTS().search(own))


def is_instruction(sentence: str) -> bool:
    """Whether it says how to reply, which a loop appends to any feedback."""
    return bool(_INSTRUCTION().match(sentence))


def heads_no_complaints(heading: str) -> bool:
    return (
        bool(_PRAISE_HEADING().match(heading))
        and not names_a_fault(heading)
        and "weak" not in heading.lower()
    )


def is_summing_up(line: str) -> bool:
    return bool(_SUMMING_UP().match(line))


def is_bare_verdict(text: str) -> bool:
    return all(map(_VERDICT_WORD().fullmatch, words(text))) or not _CHINESE_VERDICT().sub("", text)


def is_point(text: str) -> bool:
    said = words(text)
    if is_bare_verdict(text) or _SCORE().match(text):
        return False
    if is_instruction(text) or (len(said) < 5 and (verdict := phrase_of(text)) and len(verdict.rest) < 2):
        return False
    if names_a_fault(text):
        return True
    is_praise = _PRAISE().search(without_quotes(text)) or _NO_FAULT().search(text)
    return len(said) > 1 and (not is_praise or bool(_REQUEST().match(text)))


def states_a_fault(text: str) -> bool:
    """Stricter than `names_a_fault`: it describes the draft, where a rule would only say what must hold."""
    return names_a_fault(text) and not _RULE().search(text)
