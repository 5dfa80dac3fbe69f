"""What the output of a test run says: pytest, unittest, cargo, jest, or a home-made report."""

from reflectrace.reviews.reading import NO_VOTES, Votes, lazy_pattern

_COUNTED = r"\d{1,9} (?:(?:unit )?tests? |test cases? |checks? )?(?:passed|failed|errors?|passing|failing)"
_OTHER_COUNT = r"\d{1,9} [a-z ]{1,20}"
_SUMMARY = lazy_pattern(
    rf"[= ]*+(?:tests?(?: results?)?: (?:ok\. |failed\. )?|results?: |found )?(?:{_OTHER_COUNT}, )?{_COUNTED}"
    rf"(?:(?:[,;]| and) {_OTHER_COUNT}){{0,8}}(?:$|[.:;!]| in \d| \(| =)"
)
_COUNT = lazy_pattern(r"(\d{1,9}) (?:(?:unit )?tests? |test cases? |checks? )?(pass|fail|error)")
_TESTS = "(?:(?:unit )?tests?|test cases|checks|assertions)"
_SHARE = lazy_pattern(
    rf"\W{{0,4}}(?:results?: )?(?:only )?(?P<before>(?:{_TESTS} )?(?:passed|failed):? )?"
    r"(?P<some>\d{1,9})(?: ?/ ?| of | out of )"
    rf"(?P<all>\d{{1,9}})(?: {_TESTS})?(?P<after> (?:are )?(?:pass|fail)(?:ed|ing)?)?(?:$|[.,;:!]| \()"
)
_ALL = lazy_pattern(
    rf"\W{{0,4}}(?:(?:all (?:\d+ |the )?)?{_TESTS} (?:have |are |now )?pass(?:ed|ing)?(?: successfully)?[.!]?$"
    rf"|(?P<failed>(?:(?:some|all|the) )?{_TESTS} fail(?:ed)?(?:[.!]|$)|not all {_TESTS} pass))"
)
_UNITTEST = lazy_pattern(r"FAILED \((?:failures|errors)=|FAILED \S+::|--- FAIL: ", 0)
_SECTION = lazy_pattern(
    r"\W{0,4}(?:the following )?(?:test\w{0,2} (pass|fail)(?:ed|ing)"
    r"|(pass|fail)(?:ed|ing)(?: tests)?)\W{0,2}:\W{0,3}(.*)"
)
_NOTHING = lazy_pattern(r"\W*+(?:none|0|n/a|nothing)?\W*+$")
# An error of a model's API is the critic's own, and says nothing of the work.
_CRASH = lazy_pattern(
    r"Traceback \(most recent call last\)|(?:E +)?(?!API|RateLimit)[A-Z]\w{2,30}Error(?::|$)|error\[E\d+\]", 0
)
_ASSERTION = lazy_pattern(
    r"assert .{1,2000}?(?:==| is ) ?([^#]{1,2000})#[\w ]{0,30}\b(?:output|got|actual|returned):(.*)"
)


def run_votes(lines: list[str]) -> Votes:
    """One failure fails the run, however many passes are listed before it."""
    votes = {*map(_line_vote, lines), _sections_vote(lines)} - {None}
    return frozenset({all(votes)}) if votes else NO_VOTES


def shows_crash(lines: list[str]) -> bool:
    return any(_CRASH().match(line) or _contradicted(line) for line in lines)


def is_count(line: str) -> bool:
    return _line_vote(line) is not None or bool(_SECTION().match(line))


def _line_vote(line: str) -> bool | None:
    if _UNITTEST().match(line):
        return False
    if (share := _SHARE().match(line)) and (word := share["before"] or share["after"]) and int(share["all"]):
        return int(share["some"]) == (0 if "fail" in word.lower() else int(share["all"]))
    if summary := _SUMMARY().match(line):
        kinds = {kind.lower() for count, kind in _COUNT().findall(summary[0]) if int(count)}
        return kinds == {"pass"} if kinds else None
    whole = _ALL().match(line)
    return not whole["failed"] if whole else None


def _sections_vote(lines: list[str]) -> bool | None:
    """A report with a heading for the tests that passed and one for those that failed."""
    sections: dict[str, list[str]] = {}
    entries: list[str] = []
    for line in lines:
        if heading := _SECTION().match(line):
            entries = sections.setdefault((heading[1] or heading[2]).lower(), [])
        entries.append(heading[3] if heading else line)
    filled = {kind: [entry for entry in listed if entry.strip()] for kind, listed in sections.items()}
    listed = {kind for kind, found in filled.items() if found and not _NOTHING().match(found[0])}
    if "fail" in listed and filled["fail"][0].lower() not in ("no", "false"):
        return False
    return True if "pass" in listed and "fail" in sections else None


def _contradicted(line: str) -> bool:
    """An assertion with a comment that gives another result than the expected one."""
    found = _ASSERTION().match(line) if "#" in line else None
    return bool(found and _without_spaces_or_quotes(found[1]) != _without_spaces_or_quotes(found[2]))


def _without_spaces_or_quotes(value: str) -> str:
    return value.replace(" ", "").replace('"', "").replace("'", "")
