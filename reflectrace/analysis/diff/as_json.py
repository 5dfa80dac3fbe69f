"""A comparison as `diff --json` prints it. The keys are a contract, listed in docs/json.md."""

from reflectrace.analysis.diff.comparison import Comparison, Side
from reflectrace.analysis.diff.content import ContentDiff, Field
from reflectrace.analysis.diff.lines import diff_lines, edits
from reflectrace.analysis.diff.prompts import PromptDiff
from reflectrace.analysis.diff.steps import ComparedStep, StepDiff
from reflectrace.analysis.loop.points.history import PointChange
from reflectrace.core.values import Json


def comparison_json(comparison: Comparison) -> dict[str, Json]:
    divergence = comparison.divergence
    return {
        "left": _side(comparison.left),
        "right": _side(comparison.right),
        "between": [note._asdict() for note in comparison.between],
        "steps": [_step(step) for step in comparison.steps],
        "parts_at": divergence.position if divergence else None,
        "output": _output(comparison.output),
        "prompts": [_prompt(prompt) for prompt in comparison.prompts] or None,
        "points": None if comparison.points is None else [_point(one) for one in comparison.points],
    }


def _side(side: Side) -> dict[str, Json]:
    return {
        "episode": side.episode.id,
        "attempt": side.index,
        "output": side.output,
        "passed": side.final.passed,
        "score": side.final.score,
        "scores": dict(side.final.scores) if side.final.scores else None,
        "correct": side.final.correct,
        "input_tokens": side.usage.input_tokens,
        "output_tokens": side.usage.output_tokens,
        "cost_usd": side.usage.cost_usd,
        "duration_s": side.duration_s,
    }


def _point(moved: PointChange) -> dict[str, Json]:
    return {"change": moved.change, "text": moved.point.text, "passage_kept": moved.passage_kept}


def _step(step: StepDiff) -> dict[str, Json]:
    return {
        "change": step.change,
        "kind": step.step.kind,
        "left": _move(step.left),
        "right": _move(step.right),
    }


def _move(move: ComparedStep | None) -> dict[str, Json] | None:
    if move is None:
        return None
    step = move.step
    output = move.result if step.status == "ok" else None
    return {"id": step.id, "name": step.name, "input": move.given, "output": output, "error": step.error}


def _output(output: ContentDiff) -> dict[str, Json]:
    if output.same is None or output.hidden:
        return {"same": output.same, "edits": None, "fields": None}
    rows = output.rows or diff_lines(output.left, output.right)
    return {
        "same": output.same,
        "edits": [edit._asdict() for edit in edits(rows)],
        "fields": _fields(output) if output.fields else None,
    }


def _fields(content: ContentDiff) -> list[Json]:
    return [_field(field) for field in content.fields if field.change != "kept"]


def _field(field: Field) -> dict[str, Json]:
    path = field.left_path if field.right_path is None else field.right_path
    return {"change": field.change, "path": list(path or ()), "left": field.left, "right": field.right}


def _prompt(prompt: PromptDiff) -> dict[str, Json]:
    return {
        "change": prompt.change,
        "left": prompt.left.id if prompt.left else None,
        "right": prompt.right.id if prompt.right else None,
        "settings": _fields(prompt.settings),
        "messages": [
            {"change": diff.change, "role": diff.role, "left": diff.text.left, "right": diff.text.right}
            for diff in prompt.messages
        ],
    }
