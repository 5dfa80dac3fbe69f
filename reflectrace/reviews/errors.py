"""Tell a critique that rejects by raising from one that broke down."""

from collections.abc import Sequence

from reflectrace.reviews.reading import lazy_pattern

# These three match the names of exception classes.
_BREAKDOWN = lazy_pattern(
    r"API|Connect|Timeout|RateLimit|HTTP|URL|OSError|Unicode|BotoCore|ClientError|LinAlg|Statistics", 0
)
_REJECTION = lazy_pattern(
    r"^ValueError$|Assertion|Validat(?:ion|or)(?:Error|Fail)|Reject|Violation|Tripwire|SuggestionError"
    r"|^(?:Model|Tool)Retry|Retry(?:Request|Prompt)|Needs(?:Revision|Retry)|^Invalid(?:Draft|Output|Answer)",
    0,
)
_PARSING = lazy_pattern(
    r"(?:JSON|TOML)Decode|Syntax|Indentation|Parser?(?:Error|Exception)|YAML|ValidationError", 0
)
# These match messages, since Python and many clients raise a plain `ValueError` for their own failures.
_BREAKDOWN_MESSAGE = lazy_pattern(
    r"values to unpack|math domain|empty sequence|argument is empty|closed file|substring not found|not in list"
    r"|could not be broadcast|truth value of|rate.?limit|timed out|quota|api.?key|error code: \d|overloaded"
    r"|connection (?:error|reset|refused|lost|closed|aborted)"
)
_PARSING_MESSAGE = lazy_pattern(r"^invalid literal for|^could not (?:convert|parse)")
_OWN_CHECK_MESSAGE = lazy_pattern(r"type=(?:value|assertion)_error")  # a validator inside a pydantic model
_MESSAGE_START = 500


def is_rejection(classes: Sequence[str], message: str, *, asked_a_model: bool) -> bool:
    """`classes` names the exception's class and, where they are known, its bases."""
    message = message[:_MESSAGE_START]
    if any(map(_BREAKDOWN().search, classes)) or _BREAKDOWN_MESSAGE().search(message):
        return False
    if any(map(_PARSING().search, classes)) or _PARSING_MESSAGE().match(message):
        # After a request, what failed to parse is likelier the judge's reply than the draft.
        return not asked_a_model or bool(_OWN_CHECK_MESSAGE().search(message))
    return any(map(_REJECTION().search, classes))
