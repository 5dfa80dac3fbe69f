"""The arguments that tools share, their schemas, and what to say when they are wrong."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from reflectrace.core.errors import ReflectraceError
from reflectrace.model import FINDING_KINDS, VERDICTS
from reflectrace.store.selection import Selection, build_selection
from reflectrace.text.phrases import quoted

# Models often give one name where a list is asked for.
Names = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
EPISODE = 'The start of an episode\'s id, or "last".'
_PROBLEMS_SHOWN = 5


def described(description: str, default: object = None, **limits: Any) -> Any:
    """A field. With `...` as its default it is required."""
    return Field(default, description=description, **limits)


class Arguments(BaseModel):
    # A misspelt filter that was ignored would select every episode.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    page: int = described("Which page of a long answer.", 1, ge=1)

    @classmethod
    def input_schema(cls) -> dict[str, Any]:
        """Without the titles and null alternatives that pydantic adds, since a model reads this in every session."""
        whole, properties = cls.model_json_schema(), {}
        for name, field in whole["properties"].items():
            kinds = [kind for kind in field.pop("anyOf", []) if kind != {"type": "null"}]
            field |= {"anyOf": kinds} if len(kinds) > 1 else kinds[0] if kinds else {}
            properties[name] = {
                key: value for key, value in field.items() if key != "title" and value not in (None, [], {})
            }
        required = {"required": whole["required"]} if "required" in whole else {}
        return {"type": "object", "properties": properties, **required, "additionalProperties": False}

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> Self:
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            # A value that fits no side of a union fails once for each side.
            problems = {problem["loc"][:1]: problem for problem in error.errors()}.values()
            sentences = [cls._sentence(problem) for problem in problems][:_PROBLEMS_SHOWN]
            raise ReflectraceError(
                f"{' '.join(sentences)} The arguments are: {', '.join(cls.model_fields)}."
            ) from None

    @classmethod
    def _sentence(cls, problem: ErrorDetails) -> str:
        name = str(problem["loc"][0]) if problem["loc"] else ""
        if name not in cls.model_fields:
            close = get_close_matches(name[:60], cls.model_fields, n=1)
            return f"There is no argument {quoted(name)}{f': did you mean `{close[0]}`?' if close else '.'}"
        meaning = cls.model_fields[name].description
        if problem["type"] == "missing":
            return f"`{name}` is required. {meaning}"
        return f"`{name}` cannot be {problem['input']!r:.60}. {problem['msg']}. {meaning}"


class Filters(Arguments):
    agent: str | None = described("Only this agent.")
    variant: str | None = described("Only this variant.")
    task: str | None = described("This task or, if there is none, tasks that contain it.")
    label: Names = described("Labels, each NAME=VALUE.", [])
    verdict: Names = described(f"Any of: stuck, {', '.join(VERDICTS)}.", [])
    finding: Names = described(f"Any of these findings, such as {FINDING_KINDS[0]}.", [])
    cause: Names = described("Any of these causes, by the ids that `why` gives.", [])
    since: str | None = described("An age (2h, 7d) or a date (2026-03-01).")
    search: Names = described("Texts that must all be in a prompt, output or task.", [])

    def selection(self) -> Selection:
        return build_selection(
            agent=self.agent,
            variant=self.variant,
            task=self.task,
            labels=self.label,
            verdicts=self.verdict,
            findings=self.finding,
            causes=self.cause,
            since=self.since,
            search=self.search,
        )
