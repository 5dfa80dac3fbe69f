"""Read outputs and reviews again from the raw values, where an older reader than today's has read them.

A step notes which reader gave its output and its review. What has no such note was stated by the user, through
`output=`, `parse=`, `review()` or `--pass`, or was recorded before there were notes. It stays as it is.
"""

from dataclasses import replace

from reflectrace.analysis.loop.conventions import Conventions
from reflectrace.analysis.tree import Tree
from reflectrace.core import attributes as attr
from reflectrace.core.values import Json, is_hidden, known, plain, structured, text_of
from reflectrace.model import Step
from reflectrace.providers.registry import reply_text
from reflectrace.reviews import READER_VERSION
from reflectrace.reviews.critiques import review_attributes, review_in
from reflectrace.reviews.drafts import guessed_output, output_in
from reflectrace.reviews.errors import is_rejection

_REVIEW_KEYS = (attr.PASSED, attr.SCORE)


def reread(tree: Tree, conventions: Conventions | None = None) -> Tree:
    new: dict[str, Step] = {}
    # From the inside out, since a step's result may be the reply of a request within it.
    for step in reversed(tree.order):
        read = _with_output(tree, new.get(step.id, step))
        if step.kind == "critique":
            read = _with_rejection(tree, _with_review(read))
        if read is step:
            continue
        new[step.id] = read
        if step.kind == "llm" and read.text != step.text:
            for block in tree.ancestors(step):
                is_block = block.role is None and block.kind != "memory" and "input" not in block.content
                if is_block and block.content.get("result") == step.text:
                    new[block.id] = replace(block, content={**block.content, "result": read.text})
    steps = [new.get(step.id, step) for step in tree.order] if new else tree.order
    new |= _passed_validations(steps, conventions.validators if conventions else set())
    return tree.with_steps([new.get(step.id, step) for step in tree.order]) if new else tree


def replies_inside(tree: Tree, step: Step) -> list[str]:
    requests = [inner for inner in tree.descendants(step) if inner.kind == "llm"]
    return [
        text for request in sorted(requests, key=lambda inner: inner.end_ns or 0) if (text := request.text)
    ]


def _is_outdated(step: Step, note: str) -> bool:
    version = step.attributes.get(note)
    return isinstance(version, int) and version < READER_VERSION


def _with_output(tree: Tree, step: Step) -> Step:
    result, attributes = step.content.get("result"), step.attributes
    if attr.OUTPUT_READER in attributes:
        is_due = _is_outdated(step, attr.OUTPUT_READER)
    else:
        is_due = "output" not in step.content or step.kind == "llm"
    if not is_due or result is None or is_hidden(result):
        return step
    output: Json
    if step.kind == "llm":
        output = reply_text(result)
    elif attr.SOURCE not in attributes:
        output = output_in(result, step.kind)
    elif step.kind in ("plan", "generate", "reflect"):
        given, replies = step.content.get("input"), replies_inside(tree, step)
        output = guessed_output(result, given, replies, is_draft=step.kind == "generate")
    else:
        return step
    if output == step.content.get("output") or (output is None and step.kind == "llm"):
        return step
    return replace(step, content=known({**step.content, "output": output}))


def _with_review(step: Step) -> Step:
    if not _is_outdated(step, attr.REVIEW_READER):
        return step
    from_output = attr.OUTPUT_PICKED in step.attributes or "result" not in step.content
    said = step.content.get("output" if from_output else "result")
    if said is None or is_hidden(said):
        return step
    review = review_in(said, step.content.get("input"), step.attributes.get(attr.PASS_AT))
    return replace(
        step,
        attributes={**_without_review(step), **review_attributes(review), attr.REVIEW_READER: READER_VERSION},
        content=known({**step.content, "feedback": review.feedback}),
    )


def _without_review(step: Step) -> dict[str, Json]:
    return {
        key: value
        for key, value in step.attributes.items()
        if key not in _REVIEW_KEYS and not key.startswith(attr.SCORES_PREFIX)
    }


def _with_rejection(tree: Tree, step: Step) -> Step:
    """Read the error of a critique that was imported, or recorded before errors were read."""
    if step.status != "error" or attr.REVIEW_READER in step.attributes:
        return step
    name = str(step.attributes.get(attr.ERROR_TYPE)).rpartition(".")[2]
    message = text_of(step.content.get("error")) or ""
    asked_a_model = any(inner.kind == "llm" for inner in tree.descendants(step))
    # The note keeps this reading in an export without content, which lacks the message.
    attributes = {**step.attributes, attr.REVIEW_READER: READER_VERSION}
    if not is_rejection([name], message, asked_a_model=asked_a_model):
        return replace(step, attributes=attributes)
    content = known({"feedback": message or None, **step.content})
    return replace(step, attributes={**attributes, attr.PASSED: False}, content=content)


def _passed_validations(steps: list[Step], validators: set[str]) -> dict[str, Step]:
    """A critic that is seen to reject by raising passes a draft when it returns nothing, or the draft itself."""
    validators |= {step.name for step in steps if step.status == "error" and step.has_review}
    if not validators:
        return {}
    drafts = [step.content.get("result") for step in steps if step.kind == "generate"]
    return {
        step.id: _as_passed(step)
        for step in steps
        if step.has_review and step.status == "ok" and step.name in validators and _says_nothing(step, drafts)
    }


def _says_nothing(critique: Step, drafts: list[Json]) -> bool:
    result, given = critique.content.get("result"), critique.input
    arguments = list(given.values()) if isinstance(given, dict) else []
    if result is None or isinstance(result, int | float):
        # A number is a score, unless it is the draft, parsed.
        is_the_draft = any(str(given).strip() == str(result) and given in drafts for given in arguments)
        return result is None or (is_the_draft and type(result) is not bool)
    return plain(result) in [*arguments, *map(structured, arguments)] or result in drafts


def _as_passed(critique: Step) -> Step:
    """What the user stated stays. What a reader found in the draft's own words is no review, and goes."""
    if attr.REVIEW_READER not in critique.attributes:
        return replace(critique, attributes={attr.PASSED: True, **critique.attributes})
    attributes = {**_without_review(critique), attr.PASSED: True}
    return replace(critique, attributes=attributes, content=known({**critique.content, "feedback": None}))
