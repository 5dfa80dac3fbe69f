"""A learned policy, and its file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from reflectrace.errors import ReflectraceError


@dataclass(frozen=True, slots=True)
class Policy:
    caps: Mapping[str | None, int]


def load_policy(path: str | PathLike[str]) -> Policy:
    try:
        return Policy(dict(json.loads(Path(path).read_bytes())["caps"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ReflectraceError(f"{path} is not a stop policy: make one with `reflectrace tune`.") from error
